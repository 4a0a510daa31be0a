"""Finding the tools in tools/*.py, however they were declared."""

import importlib
import inspect
import json
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.authoring import OPTIONS_ATTRIBUTE
from workbench.toolbox.worker import Json
from workbench.toolbox.worker.schemas import offered_definition
from workbench.toolbox.worker.signatures import definition_of, name_of, signature_mismatch, typed_arguments, underlying
from workbench.toolbox.worker.sources import module_name

MISSING_PACKAGE_HINT = (
    f"Tools run on the workbench's own Python ({sys.executable}). To use your project's packages, start it there with "
    "`uv run --with PATH/TO/ITS/CHECKOUT workbench`, or install it into the project's environment."
)


@dataclass
class DiscoveredTool:
    """A tool that is declared in a file, whichever way it was declared."""

    name: str
    define: Callable[[], Json]  # builds its definition, which may be slow or fail
    invoke: Callable[[Json], Any] | None  # None for a definition with no function
    path: str = ""
    line: int = 0
    options: Json = field(default_factory=dict)
    returns_blocks: bool = False  # a list of content blocks that it returns is sent as blocks
    code_path: str = ""  # the file of the function that a hand-written definition names
    from_docstring: bool = False  # its description is a whole docstring, with the notes on arguments

    @cached_property
    def definition(self) -> Json:
        return self.define()


class ToolRegistry:
    """Imports the tool files, and holds the tools and the problems that it finds in them."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.root = Path.cwd()
        self.tools: dict[str, DiscoveredTool] = {}
        self.problems: list[Json] = []
        self.modules: dict[str, ModuleType] = {}
        self._adapted: set[int] = set()  # the ids of the objects that are already registered
        for path in sources:
            name = path.partition("/")[2]
            if "/" not in name and not name.startswith(("test_", "conftest")):
                self._import(path)
        # A hand-written definition wins over what a decorator would work out.
        for path, module in self.modules.items():
            self._scan_list(path, module)
        for path, module in self.modules.items():
            self._scan_objects(path, module)

    def functions(self, name: str, near: str) -> list[Callable[..., Any]]:
        """The functions that `name` may refer to. More than one means that it is ambiguous.

        The one in the file `near` wins, then the one in NAME.py. Those defined in tools/ win over imported ones.
        """
        by_file = {}
        for path, module in self.modules.items():
            value = getattr(module, name, None)
            if callable(value):
                by_file[path] = value
        own = {path: function for path, function in by_file.items() if self._location_of(function)}
        for path in (near, f"{Path(near).parent}/{name}.py"):
            if path in own:
                return [own[path]]
        distinct = {id(function): function for function in (own or by_file).values()}
        return list(distinct.values())

    def describe(self) -> Json:
        """The tools, the names of all functions, and the problems, as JSON for the workbench."""
        tools = []
        functions = {
            name for module in self.modules.values() for name, value in vars(module).items() if callable(value)
        }
        for tool in self.tools.values():
            options = dict(tool.options)
            dry_run = options.get("dry_run")
            if callable(dry_run):
                options["dry_run"] = name_of(dry_run)
                functions.add(name_of(dry_run))
            try:
                described = {
                    "path": tool.path,
                    "line": tool.line,
                    "code_path": tool.code_path or tool.path,
                    "definition": offered_definition(tool.definition),
                    "from_docstring": tool.from_docstring,
                    "options": options,
                    "runs": bool(tool.invoke),
                }
                tools.append(json.loads(json.dumps(described)))  # what is not JSON must fail here, for this tool alone
            except Exception as error:
                reason = str(error).partition("\n")[0]
                self._report(tool.path, tool.line, f"{tool.name} cannot be described: {reason}", fatal=True)
        return {"tools": tools, "functions": list(functions), "problems": self.problems}

    def _import(self, path: str) -> None:
        try:
            self.modules[path] = importlib.import_module(module_name(path))
        except BaseException as error:  # sys.exit() at the top of a file too
            detail = error.msg if isinstance(error, SyntaxError) else error
            message = f"{type(error).__name__}: {detail}"
            if isinstance(error, ModuleNotFoundError):
                message += f". {MISSING_PACKAGE_HINT}"
            error_path, line = self._error_location(error) or (path, 1)
            self._report(error_path, line, message, fatal=True)

    def _error_location(self, error: BaseException) -> tuple[str, int] | None:
        """The innermost file and line of a traceback that is in a tool file."""
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        for file, line in reversed(frames):
            if path := self._relative(file):
                return path, line or 1
        return None

    def _scan_list(self, path: str, module: ModuleType) -> None:
        """Register the hand-written definitions in a file's `TOOLS` list."""
        for entry in _tools_list(module):
            if isinstance(entry, dict):
                self._add_definition(path, _anthropic_form(entry))

    def _add_definition(self, path: str, definition: Json) -> None:
        """Register a hand-written definition, with the function of the same name if there is exactly one."""
        name = str(definition.get("name", ""))
        if name in self.tools and self.tools[name].define() == definition:  # the list was imported into another file
            return
        line = _line_of_definition(self.sources[path], name)
        tool = DiscoveredTool(name, define=lambda: definition, invoke=None, path=path, line=line)
        functions = self.functions(name, path)
        if len(functions) > 1:
            files = " and ".join(self._file_of(function) or "a package" for function in functions)
            self._report(path, line, f"{files} each have a function {name}: import the tool's own into this file")
        elif functions:
            function = functions[0]
            tool.invoke = lambda arguments: function(**arguments)
            tool.options = getattr(function, OPTIONS_ATTRIBUTE, {})
            tool.code_path = self._file_of(function) or path
            if "input_schema" in definition:
                with suppress(TypeError, ValueError, AttributeError):  # lint reports a malformed schema
                    if mismatch := signature_mismatch(function, definition["input_schema"]):
                        self._report(path, line, f"{name}: {mismatch}")
        elif definition.get("type", "custom") == "custom":
            self._report(path, line, f"{name} is defined, but no file in tools/ has a function of that name")
        self._add(tool)

    def _scan_objects(self, path: str, module: ModuleType) -> None:
        """Register a file's `@tool` functions and its LangChain and Anthropic SDK tools."""
        for value in self._candidates(module):
            identity = id(value.__func__ if inspect.ismethod(value) else value)
            if identity in self._adapted:  # this file imported it from another
                continue
            adapted = _adapt(value)
            if adapted is None:
                continue
            self._adapted.add(identity)
            tool, function = adapted
            tool.path, tool.line = self._location_of(function) or (path, 1)
            existing = self.tools.get(tool.name)
            has_written_definition = existing is not None and existing.code_path == tool.path
            if not has_written_definition:
                self._add(tool)

    def _candidates(self, module: ModuleType) -> Iterator[Any]:
        """A file's variables, the entries of its `TOOLS`, and the `@tool` methods of its objects."""
        tool_modules = {each.__name__ for each in self.modules.values()}
        for value in [*vars(module).values(), *_tools_list(module)]:
            yield value
            if type(value).__module__ in tool_modules:
                for name in dir(type(value)):
                    if hasattr(inspect.getattr_static(type(value), name, None), OPTIONS_ATTRIBUTE):
                        yield getattr(value, name)

    def _add(self, tool: DiscoveredTool) -> None:
        if first := self.tools.get(tool.name):
            self._report(tool.path, tool.line, f"not loaded: {first.path} also has a tool named {tool.name}")
        else:
            self.tools[tool.name] = tool

    def _location_of(self, function: Any) -> tuple[str, int] | None:
        """The file and line that define a function, if that is a tool file."""
        code = getattr(underlying(function), "__code__", None)
        path = self._relative(code.co_filename) if code else None
        return (path, code.co_firstlineno) if code and path else None

    def _file_of(self, function: Any) -> str | None:
        location = self._location_of(function)
        return location[0] if location else None

    def _relative(self, file: str) -> str | None:
        path = file.removeprefix(f"{self.root}/")
        return path if path in self.sources else None

    def _report(self, path: str, line: int, message: str, *, fatal: bool = False) -> None:
        problem = {"path": path, "line": line, "message": message, "fatal": fatal}
        if problem not in self.problems:
            self.problems.append(problem)


def _tools_list(module: ModuleType) -> Sequence[Any]:
    entries = getattr(module, "TOOLS", None)
    return entries if isinstance(entries, list | tuple) else ()


def _line_of_definition(text: str, name: str) -> int:
    """The line where a `name` key has this value, or else the first line that mentions it."""
    as_value = re.search(rf"""name["']?\s*[:=]\s*["']{re.escape(name)}["']""", text)
    offset = as_value.start() if as_value else max(text.find(name), 0)
    return text.count("\n", 0, offset) + 1


def _anthropic_form(entry: Json) -> Json:
    """Convert a definition in OpenAI's form. Any other is returned as it is."""
    function = entry.get("function")
    if not isinstance(function, dict):
        return entry
    schema = function.get("parameters", {"type": "object"})
    return {"name": function.get("name"), "description": function.get("description", ""), "input_schema": schema}


def _adapt(value: Any) -> tuple[DiscoveredTool, Any] | None:
    """If `value` is a tool, return it with its underlying function.

    Frameworks are recognised by their class names, so that none has to be imported.
    """
    bases = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}
    function: Any
    declared = value.__func__ if inspect.ismethod(value) else value
    if callable(value) and inspect.getattr_static(declared, OPTIONS_ATTRIBUTE, None) is not None:
        tool = DiscoveredTool(
            name_of(value),
            from_docstring=True,
            define=lambda: definition_of(value),
            invoke=lambda arguments: value(**typed_arguments(value, arguments)),
        )
        function = value
    elif "langchain_core.BaseTool" in bases:
        function = getattr(value, "func", None) or getattr(value, "coroutine", None)
        has_own_arun = not type(value)._arun.__module__.startswith("langchain_core")
        invoke = value.ainvoke if has_own_arun or inspect.iscoroutinefunction(function) else value.invoke
        tool = DiscoveredTool(value.name, define=lambda: _langchain_definition(value), invoke=invoke)
    elif "anthropic.BaseFunctionTool" in bases:
        function = value.func
        tool = DiscoveredTool(value.name, define=value.to_dict, invoke=value.call, returns_blocks=True)
    else:
        return None
    tool.options = getattr(function, OPTIONS_ATTRIBUTE, {})
    return tool, function


def _langchain_definition(tool: Any) -> Json:
    # LangChain is the user's dependency and not ours, so the type checker must not look for it.
    function_calling = importlib.import_module("langchain_core.utils.function_calling")
    return _anthropic_form(function_calling.convert_to_openai_tool(tool))
