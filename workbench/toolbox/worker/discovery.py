"""Finding the tools in tools/*.py, however they were declared."""

import importlib
import inspect
import json
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.authoring import OPTIONS_ATTRIBUTE
from workbench.toolbox.worker import Json, written
from workbench.toolbox.worker.declared import DiscoveredTool
from workbench.toolbox.worker.libraries import function_tool, is_declared, is_tool_class, tools_of
from workbench.toolbox.worker.schemas import offered_definition
from workbench.toolbox.worker.signatures import name_of, signature_mismatch, underlying
from workbench.toolbox.worker.sources import module_name
from workbench.toolbox.worker.unused import is_tool_file, should_import, unused_files

_LIST_OF_TOOLS = re.compile(r"([a-z]\w*_)?tools", re.IGNORECASE)
_TABLE_OF_TOOLS = re.compile(r"([a-z]\w*_)?tools|tools?_(registry|map|functions)", re.IGNORECASE)


class ToolRegistry:
    """Imports the tool files, and holds the tools and the problems that it finds in them."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.root = Path.cwd()
        self.tools: dict[str, DiscoveredTool] = {}
        self.problems: list[Json] = []
        self.modules: dict[str, ModuleType] = {}
        self._adapted: dict[int, Any] = {}  # the objects that are already registered, by id
        self._empty: set[int] = set()  # those of them that hold no tool, such as a server that has none
        self._without_function: dict[str, DiscoveredTool] = {}  # hand-written definitions, by name
        self._used: set[str] = set()  # the files that declare a tool, hold its function or failed to load
        for path, text in sources.items():
            if should_import(path, text):
                self._import(path)
        for path in sources:
            if is_tool_file(path) and module_name(path) in sys.modules:  # another file may have imported it
                self.modules.setdefault(path, sys.modules[module_name(path)])
        self._add_definitions()  # first, since a hand-written one wins over what a decorator would work out
        for scan in (self._scan_objects, self._scan_listed_functions, self._scan_classes):
            for path, module in self.modules.items():
                scan(path, module)
        for name, tool in self._without_function.items():
            self._report(tool.path, tool.line, f"{name} is defined, but no file in tools/ has a function of that name")
        for path, line, message in unused_files(sources, self._used):
            self._report(path, line, message)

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
            error_path, line = self._error_location(error) or (path, 1)
            self._report(error_path, line, message, fatal=True)
            self._used.update((path, error_path))

    def _error_location(self, error: BaseException) -> tuple[str, int] | None:
        """The innermost file and line of a traceback that is in a tool file."""
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        for file, line in reversed(frames):
            if path := self._relative(file):
                return path, line or 1
        return None

    def _add_definitions(self) -> None:
        central = written.central_list(self.modules)
        for path, module in sorted(self.modules.items(), key=lambda item: not hasattr(item[1], "TOOLS")):
            decides_itself = central is None or bool(written.listed_in_tools(module))
            for entry in written.written_definitions(module):
                name = written.name_in(entry)
                if decides_itself:
                    self._add_definition(path, entry)
                    continue
                self._used.add(path)
                if name not in self.tools:
                    line = written.line_of_definition(self.sources[path], name) or 1
                    self._report(path, line, f"{name} is not offered. To offer it, add it to TOOLS in {central}")

    def _add_definition(self, path: str, entry: Json) -> None:
        """Register a hand-written definition, with whatever runs it."""
        definition = written.anthropic_form(entry)
        name = str(definition.get("name", ""))
        self._used.add(path)
        if name in self.tools and self.tools[name].definition == definition:  # the list was imported into another file
            return
        text = self.sources[path]
        line = written.line_of_definition(text, name) or text.count("\n", 0, max(text.find(name), 0)) + 1
        tool = DiscoveredTool(name, define=lambda: definition, invoke=None, path=path, line=line)
        functions = self._functions_for(entry, name, path)
        dispatcher = None if written.is_run_by_the_api(definition) else self._dispatcher(path)
        has_own_function = len(functions) == 1 and self._file_of(functions[0]) is not None
        if dispatcher and not (has_own_function and not _mismatch(functions[0], definition)):
            tool.function = dispatcher
            tool.invoke = written.through_dispatcher(dispatcher, name)
        elif len(functions) > 1:
            files = " and ".join(self._file_of(function) or "a package" for function in functions)
            self._report(path, line, f"{files} each have a function {name}: import the tool's own into this file")
        elif functions:
            self._bind(tool, functions[0])
        elif definition.get("type", "custom") == "custom":
            self._without_function[name] = tool
        tool.code_path = self._file_of(tool.function) or path
        self._add(tool)

    def _functions_for(self, entry: Json, name: str, path: str) -> list[Callable[..., Any]]:
        """What a definition may be run by: a function that it holds, one of its name, or an entry in a table."""
        held = [value for value in entry.values() if callable(value)]
        if held:
            return held
        for other, text in self.sources.items():  # a file of plain functions in a sub-folder is not imported yet
            is_new = other not in self.modules and other not in self._used and is_tool_file(other)
            if is_new and f"def {name}(" in text and not self.functions(name, path):
                self._import(other)
        named = self.functions(name, path)
        if any(self._file_of(function) for function in named):
            return named
        in_tables = {id(each): each for module in self.modules.values() for each in written.table_entries(module, name)}
        return list(in_tables.values()) or named

    def _dispatcher(self, near: str) -> Callable[..., Any] | None:
        """The one dispatcher in the file `near`, or else the one in all of tools/."""
        for modules in ([self.modules[near]], self.modules.values()):
            values = (value for module in modules for value in vars(module).values())
            found = {value for value in values if written.is_dispatcher(value) and self._file_of(value)}
            if len(found) == 1:
                dispatcher: Callable[..., Any] = found.pop()
                return dispatcher
        return None

    def _bind(self, tool: DiscoveredTool, function: Callable[..., Any]) -> None:
        """Have a function run the calls of a hand-written definition."""
        tool.function = function
        tool.options = getattr(function, OPTIONS_ATTRIBUTE, {})
        if written.takes_whole_input(function, tool.definition):
            tool.invoke = function
            return
        tool.invoke = lambda arguments: function(**arguments)
        if mismatch := _mismatch(function, tool.definition):
            self._report(tool.path, tool.line, f"{tool.name}: {mismatch}")

    def _scan_objects(self, path: str, module: ModuleType) -> None:
        """Register what is declared in a file's variables, in its lists of tools, and as methods of its objects."""
        for name, value in list(vars(module).items()):
            listed = written.members(value) if _LIST_OF_TOOLS.fullmatch(name) else []
            for candidate in (value, *listed):
                self._add_object(path, candidate)

    def _add_object(self, path: str, value: Any) -> None:
        methods = [getattr(value, name) for name in self._tool_methods(type(value))]
        for candidate in filter(is_declared, (value, *methods)):
            key = candidate.__func__ if inspect.ismethod(candidate) else candidate
            if id(key) not in self._adapted:  # else this file imported it from another
                self._adapted[id(key)] = key
                self._adapt(path, candidate)
            if id(key) not in self._empty:
                self._used.add(path)
            self._adapted[id(type(value))] = type(value)  # so that no second instance is made

    def _adapt(self, path: str, value: Any) -> None:
        try:
            tools = tools_of(value)
        except Exception as error:  # such as from a version of its library that works in another way
            self._report(path, 1, f"a {type(value).__name__} cannot be read: {error!r}", fatal=True)
            return
        if not tools:
            self._empty.add(id(value))
        for tool in tools:
            self._add_declared(path, tool)

    def _add_declared(self, path: str, tool: DiscoveredTool) -> None:
        if tool.function is None:  # an MCP server does not say
            tool.function = next(iter(self.functions(tool.name, path)), None)
        tool.path, tool.line = self._location_of(tool.function) or (path, 1)
        tool.options = getattr(tool.function, OPTIONS_ATTRIBUTE, {})
        if self._without_function.pop(tool.name, None):  # that definition was made from this tool, for some API
            del self.tools[tool.name]
        existing = self.tools.get(tool.name)
        if existing and (existing.code_path == tool.path or (existing.path, existing.line) == (tool.path, tool.line)):
            return  # it has a hand-written definition, or was reached by another way
        if tool.lacks:
            tool.invoke = None
            message = f"{tool.name} cannot run here: it needs {tool.lacks}, which only its library's own loop has"
            self._report(tool.path, tool.line, f"{message}. Wrap it in a `@tool` function that supplies that")
        self._add(tool)

    def _scan_listed_functions(self, path: str, module: ModuleType) -> None:
        """Register the plain functions in a list or a dict such as `TOOLS`. No other plain function is a tool."""
        has_definitions = any(tool.code_path for tool in self.tools.values())  # then a dict only finds their functions
        for name, value in vars(module).items():
            listed = {}
            if written.is_set_aside(name):
                continue
            if type(value) in (list, tuple) and _LIST_OF_TOOLS.fullmatch(name):
                listed = {name_of(each): each for each in value}
            elif type(value) is dict and _TABLE_OF_TOOLS.fullmatch(name) and not has_definitions:
                listed = value
            for tool_name, function in listed.items():
                if not (inspect.isroutine(function) or isinstance(function, partial)):
                    continue
                self._used.add(path)
                is_known = any(tool.function == function for tool in self.tools.values())
                if not is_known and tool_name not in self.tools:
                    self._add_declared(path, function_tool(function, str(tool_name)))

    def _scan_classes(self, path: str, module: ModuleType) -> None:
        """Make an instance of each class that declares tools and has none. A base of another class is left alone."""
        for cls in [value for value in vars(module).values() if isinstance(value, type)]:
            is_new = cls.__module__ == module.__name__ and id(cls) not in self._adapted
            if not is_new or not (is_tool_class(cls) or self._tool_methods(cls)) or type.__subclasses__(cls):
                continue
            if any(isinstance(getattr(tool.function, "__self__", None), cls) for tool in self.tools.values()):
                continue
            try:
                instance = cls()
            except Exception as error:
                self._used.add(path)
                line = self.sources[path].partition(f"class {cls.__name__}")[0].count("\n") + 1
                reason = str(error).partition("\n")[0]
                advice = f"Add a line such as `{cls.__name__.lower()} = {cls.__name__}(...)`"
                self._report(path, line, f"{cls.__name__} has tools, but no instance ({reason}). {advice}")
            else:
                self._add_object(path, instance)

    def _tool_methods(self, cls: type) -> list[str]:
        """The names of the methods that are declared as tools, if the class is from a tool file."""
        if not str(cls.__module__).startswith(module_name("tools/__init__.py")):
            return []
        attributes = {name: inspect.getattr_static(cls, name, None) for name in dir(cls)}
        return [name for name, value in attributes.items() if is_declared(getattr(value, "__func__", value))]

    def _add(self, tool: DiscoveredTool) -> None:
        self._used.update(filter(None, (tool.path, tool.code_path)))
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


def _mismatch(function: Callable[..., Any], definition: Json) -> str | None:
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # lint reports a malformed schema
        return signature_mismatch(function, definition["input_schema"])
    return None
