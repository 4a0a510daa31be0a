"""Finding the tools in tools/*.py, however they were declared."""

import importlib
import inspect
import json
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.authoring import OPTIONS_ATTRIBUTE
from workbench.toolbox.worker.signatures import definition_of, disagreement, typed_arguments
from workbench.toolbox.worker.sources import module_name
from workbench.util.json_fields import Json

OWN_PACKAGES = (
    f"Tools run on the workbench's own Python ({sys.executable}). To use your project's packages, start it there with "
    "`uv run --with PATH/TO/ITS/CHECKOUT workbench`, or install it into the project's environment."
)


@dataclass
class Found:
    name: str
    path: str
    line: int
    define: Callable[[], Json]
    invoke: Callable[[Json], Any] | None  # None: a definition with no function
    options: Json = field(default_factory=dict)
    returns_blocks: bool = False
    code_path: str = ""  # where the function is, if not beside its definition


class Catalogue:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.root = Path.cwd()
        self.tools: dict[str, Found] = {}
        self.problems: list[Json] = []
        self.modules: dict[str, ModuleType] = {}
        self._adapted: set[int] = set()
        for path in sources:
            name = path.partition("/")[2]
            if "/" not in name and not name.startswith(("test_", "conftest")):
                self._import(path)
        # A hand-written definition wins over what a decorator would work out.
        for scan in (self._scan_list, self._scan_objects):
            for path, module in self.modules.items():
                scan(path, module)

    def functions(self, name: str, near: str) -> list[Callable[..., Any]]:
        """Those that a name may mean. Having it in the file `near`, or in a file of that name, settles it."""
        found = {path: f for path, module in self.modules.items() if callable(f := getattr(module, name, None))}
        own = {path: function for path, function in found.items() if self._place(function)}
        nearest = [own[path] for path in (near, f"{Path(near).parent}/{name}.py") if path in own]
        return nearest[:1] or list({id(function): function for function in (own or found).values()}.values())

    def describe(self) -> Json:
        tools = []
        functions = {
            name for module in self.modules.values() for name, value in vars(module).items() if callable(value)
        }
        for found in self.tools.values():
            options = dict(found.options)
            if callable(dry_run := options.get("dry_run")):
                options["dry_run"] = name_of(dry_run)
                functions.add(name_of(dry_run))
            facts = {"path": found.path, "line": found.line, "code_path": found.code_path or found.path}
            try:
                described = facts | {"definition": found.define(), "options": options, "runs": bool(found.invoke)}
                tools.append(json.loads(json.dumps(described)))
            except Exception as error:
                reason = str(error).partition("\n")[0]
                self._report(found.path, found.line, f"{found.name} cannot be described: {reason}", fatal=True)
        return {"tools": tools, "functions": list(functions), "problems": self.problems}

    def _import(self, path: str) -> None:
        try:
            self.modules[path] = importlib.import_module(module_name(path))
        except BaseException as error:  # sys.exit() at the top of a file too
            places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
            if isinstance(error, SyntaxError):
                places.append((error.filename or "", error.lineno))
            ours = [(own, line or 1) for file, line in places if (own := self._relative(file))]
            message = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
            hint = f". {OWN_PACKAGES}" if isinstance(error, ModuleNotFoundError) else ""
            self._report(*(ours[-1] if ours else (path, 1)), message + hint, fatal=True)

    def _scan_list(self, path: str, module: ModuleType) -> None:
        entries = getattr(module, "TOOLS", None)
        for entry in entries if isinstance(entries, list | tuple) else ():
            if isinstance(entry, dict):
                self._add_definition(path, _anthropic_form(entry))

    def _add_definition(self, path: str, definition: Json) -> None:
        name = str(definition.get("name", ""))
        if name in self.tools and self.tools[name].define() == definition:  # the list was imported into another file
            return
        text = self.sources[path]
        named = re.search(rf"""name["']?\s*[:=]\s*["']{re.escape(name)}["']""", text)
        line = text.count("\n", 0, named.start() if named else max(text.find(name), 0)) + 1
        found = Found(name, path, line, lambda: definition, None)
        functions = self.functions(name, path)
        if len(functions) > 1:
            files = " and ".join((self._place(function) or ("a package",))[0] for function in functions)
            self._report(path, line, f"{files} each have a function {name}: import the tool's own into this file")
        elif functions:
            function = functions[0]
            found.invoke = lambda arguments: function(**arguments)
            found.options = getattr(function, OPTIONS_ATTRIBUTE, {})
            found.code_path = (self._place(function) or (path, 0))[0]
            with suppress(TypeError, ValueError, AttributeError):  # lint has more to say of a malformed schema
                if "input_schema" in definition and (how := disagreement(function, definition["input_schema"])):
                    self._report(path, line, f"{name}: {how}")
        elif definition.get("type", "custom") == "custom":
            self._report(path, line, f"{name} is defined, but no file in tools/ has a function of that name")
        self._add(found)

    def _scan_objects(self, path: str, module: ModuleType) -> None:
        for value in self._candidates(module):
            identity = id(value.__func__ if inspect.ismethod(value) else value)
            if identity not in self._adapted and (adapted := _adapt(value)):
                self._adapted.add(identity)  # another file may import it
                found, function = adapted
                found.path, found.line = self._place(function) or (path, 1)
                first = self.tools.get(found.name)
                if not first or first.code_path != found.path:
                    self._add(found)

    def _candidates(self, module: ModuleType) -> Iterator[Any]:
        """A file's variables, the entries of its `TOOLS`, and the `@tool` methods of its objects."""
        listed = getattr(module, "TOOLS", None)
        for value in [*vars(module).values(), *(listed if isinstance(listed, list | tuple) else ())]:
            yield value
            if type(value).__module__ in {each.__name__ for each in self.modules.values()}:
                methods = inspect.getmembers_static(type(value), lambda member: hasattr(member, OPTIONS_ATTRIBUTE))
                yield from (getattr(value, name) for name, _ in methods)

    def _add(self, found: Found) -> None:
        if first := self.tools.get(found.name):
            self._report(found.path, found.line, f"not loaded: {first.path} also has a tool named {found.name}")
        else:
            self.tools[found.name] = found

    def _place(self, function: Any) -> tuple[str, int] | None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        path = self._relative(code.co_filename) if code else None
        return (path, code.co_firstlineno) if code and path else None

    def _relative(self, file: str) -> str | None:
        path = file.removeprefix(f"{self.root}/")
        return path if path in self.sources else None

    def _report(self, path: str, line: int, message: str, *, fatal: bool = False) -> None:
        problem = {"path": path, "line": line, "message": message, "fatal": fatal}
        if problem not in self.problems:
            self.problems.append(problem)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _anthropic_form(entry: Json) -> Json:
    """A `TOOLS` list may also be written for OpenAI."""
    if not isinstance(function := entry.get("function"), dict):
        return entry
    schema = function.get("parameters", {"type": "object"})
    return {"name": function.get("name"), "description": function.get("description", ""), "input_schema": schema}


def _adapt(value: Any) -> tuple[Found, Any] | None:
    """A tool and its underlying function. Frameworks are known by their class names, so none is imported."""
    bases = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}
    function: Any
    declared = value.__func__ if inspect.ismethod(value) else value
    if callable(value) and inspect.getattr_static(declared, OPTIONS_ATTRIBUTE, None) is not None:
        found = Found(value.__name__, "", 0, lambda: definition_of(value), lambda a: value(**typed_arguments(value, a)))
        function = value
    elif "langchain_core.BaseTool" in bases:
        function = getattr(value, "func", None) or getattr(value, "coroutine", None)
        has_own_arun = not type(value)._arun.__module__.startswith("langchain_core")
        invoke = value.ainvoke if has_own_arun or inspect.iscoroutinefunction(function) else value.invoke
        found = Found(value.name, "", 0, lambda: _langchain_definition(value), invoke)
    elif "anthropic.BaseFunctionTool" in bases:
        function = value.func
        found = Found(value.name, "", 0, value.to_dict, value.call, returns_blocks=True)
    else:
        return None
    found.options = getattr(function, OPTIONS_ATTRIBUTE, {})
    return found, function


def _langchain_definition(tool: Any) -> Json:
    convert = importlib.import_module("langchain_core.utils.function_calling").convert_to_openai_tool
    return _anthropic_form(convert(tool))
