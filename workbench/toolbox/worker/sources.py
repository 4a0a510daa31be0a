"""Importing tools/ from the text that the workbench read, not from disk.

So every worker runs the same version, the last good one can stay in force, and no stale bytecode is used.
The project's other modules are read from disk, and noted.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

PACKAGE = "tools"
_STANDARD_LIBRARY = str(Path(importlib.__file__).parents[1])

project_modules: list[str] = []  # the file of each module outside tools/ that was imported and is not installed


def is_installed(file: str) -> bool:
    """Whether a module's file belongs to Python or to an installed package, and so not to the project."""
    return file.startswith(f"{_STANDARD_LIBRARY}/") or "/site-packages/" in file or "/dist-packages/" in file


class _SourceTextLoader(SourceFileLoader):
    """Loads a module from the given text."""

    def __init__(self, name: str, path: str, text: str) -> None:
        super().__init__(name, path)
        self.text = text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.text, self.path, "exec", dont_inherit=True)


class _ProjectModuleLoader(SourceFileLoader):
    """Notes the file, and ignores its bytecode, which would pass for current after two saves in one second."""

    def get_code(self, fullname: str) -> CodeType:
        project_modules.append(self.path)
        return compile(decode_source(self.get_data(self.path)), self.path, "exec", dont_inherit=True)


class _ProjectModuleFinder:
    """Finds modules as Python does, and gives those of the project to `_ProjectModuleLoader`."""

    def __init__(self) -> None:
        self.finders = sys.meta_path[sys.meta_path.index(PathFinder) :]  # with those of editable installs

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] == "workbench":
            return None
        for finder in self.finders:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if type(spec.loader) is SourceFileLoader and spec.origin and not is_installed(spec.origin):
                spec.loader = _ProjectModuleLoader(name, spec.origin)
            return spec
        return None


class _ToolsPackageFinder:
    """Finds the package `tools` and its modules among the given sources."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.root = Path.cwd()
        self.paths = {module_name(path): path for path in sources}
        self.home = self.root / next(iter(sources), PACKAGE).partition("/")[0]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if found := self.paths.get(name):
            file = str(self.root / found)
            return spec_from_file_location(name, file, loader=_SourceTextLoader(name, file, self.sources[found]))
        if name == PACKAGE:  # ours, even where some installed package has the same name
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(self.home)]
            return spec
        return None


class _SiblingFinder:
    """Makes `import orders` give the module `tools.orders`.

    It is asked last, so that tools/calendar.py does not hide the standard library's `calendar`.
    """

    def __init__(self, sources: dict[str, str]) -> None:
        self.names = {".".join(module_name(path).split(".")[:2]) for path in sources}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, _SiblingLoader()) if f"{PACKAGE}.{name}" in self.names else None


class _SiblingLoader(Loader):
    """Loads `tools.NAME`, and registers that same module as `NAME`."""

    def exec_module(self, module: ModuleType) -> None:
        real = f"{PACKAGE}.{module.__name__}"
        # A circular import keeps this module rather than the real one, so it forwards every attribute.
        vars(module)["__getattr__"] = lambda attribute: getattr(sys.modules[real], attribute)
        sys.modules[module.__name__] = importlib.import_module(real)


def module_name(path: str) -> str:
    """The module of a tool file: "tools/shop/orders.py" is "tools.shop.orders"."""
    return ".".join([PACKAGE, *path.removesuffix(".py").removesuffix("/__init__").split("/")[1:]])


def install(sources: dict[str, str]) -> None:
    """Make the sources, given by path, importable in this process."""
    sys.path.insert(0, str(Path.cwd()))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _ProjectModuleFinder())
    sys.meta_path.insert(0, _ToolsPackageFinder(sources))
    sys.meta_path.append(_SiblingFinder(sources))
