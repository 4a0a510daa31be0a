"""Hand-written definitions, and the dispatchers and tables that lead from their names to functions."""

import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from workbench.toolbox.worker import Json
from workbench.toolbox.worker.declared import api_definition
from workbench.toolbox.worker.signatures import named_parameters, takes_any_keyword

_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters")
_DATED_TYPE = re.compile(r"\w+_20\d{6}")
_DISPATCHER = re.compile(
    r"_?(execute|exec|run|call|dispatch|handle|process|invoke|use|route)(\w*(tool|function|call)s?(_a?sync)?)?"
    r"|tool_(dispatch(er)?|router|executor|handler)",
    re.IGNORECASE,
)
_NAME_PARAMETER = re.compile(r"((tool|function|func|fn)_?)?name|tool")
_ARGUMENTS_PARAMETER = re.compile(r"((tool|function|func|fn)_)?(args|arguments|inputs?|params|parameters)(_\w+)?")


def members(value: Any) -> list[Any]:
    """The items of a list or a tuple, or the values of a dict."""
    if type(value) is dict:
        return list(value.values())
    return list(value) if type(value) in (list, tuple) else []


def is_set_aside(variable: str) -> bool:
    """Whether a variable's name says that what it holds is not on offer."""
    return bool(re.match(r"_|(disabled|excluded|blocked|denied|deprecated|unused|old)_", variable, re.IGNORECASE))


def listed_in_tools(module: ModuleType) -> list[Json]:
    """The definitions in a file's `TOOLS`."""
    listed = getattr(module, "TOOLS", None)
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list | tuple) else []


def name_in(entry: Json) -> str:
    return str(_inner(entry).get("name", ""))


def central_list(modules: dict[str, ModuleType]) -> str | None:
    """The file whose `TOOLS` gathers the definitions of other files, and so says which of theirs are on offer."""
    declared_elsewhere = {
        name_in(entry)
        for module in modules.values()
        if not listed_in_tools(module)
        for entry in written_definitions(module)
    }
    for path, module in modules.items():
        if any(name_in(entry) in declared_elsewhere for entry in listed_in_tools(module)):
            return path
    return None


def written_definitions(module: ModuleType) -> list[Json]:
    """A file's definitions: those in `TOOLS`, or else those in its other lists, or else those in its variables.

    So a definition that was taken out of a list stays out.
    """
    if listed := listed_in_tools(module):
        return listed
    values = [value for name, value in vars(module).items() if not is_set_aside(name)]
    collections = [members(value) for value in values if not _is_definition(value)]
    in_lists = [entry for entries in collections if entries and _is_definition(entries[0]) for entry in entries]
    return [entry for entry in in_lists or values if _is_definition(entry)]


def _is_definition(entry: Any) -> bool:
    if type(entry) is not dict:
        return False
    inner = _inner(entry)
    if not isinstance(inner.get("name"), str):
        return False
    kind = str(entry.get("type"))
    if kind == "function" or _DATED_TYPE.fullmatch(kind):
        return True
    schemas = [inner[key] for key in _SCHEMA_KEYS if isinstance(inner.get(key), dict)]
    return any(schema.get("type") == "object" or "properties" in schema or "json" in schema for schema in schemas)


def _inner(entry: Json) -> Json:
    """The part of a definition that has its name, which OpenAI and Bedrock each wrap."""
    inner = entry.get("function") or entry.get("toolSpec")
    return inner if isinstance(inner, dict) else entry


def anthropic_form(entry: Json) -> Json:
    """Convert a definition in the form of OpenAI, Bedrock or MCP, and leave out any function that it holds."""
    inner = _inner(entry)
    schema = inner.get("parameters") or inner.get("inputSchema")
    if inner is entry and schema is None and entry.get("type") != "function":
        return {key: value for key, value in entry.items() if not callable(value)}
    if isinstance(schema, dict):
        schema = schema.get("json", schema)
    return api_definition(inner.get("name"), inner.get("description"), schema)


def is_run_by_the_api(definition: Json) -> bool:
    """Whether a definition is a server tool's. Anthropic's bash, editor, memory and computer tools are the caller's."""
    return not str(definition.get("type", "custom")).startswith(("custom", "bash", "text_editor", "memory", "computer"))


def line_of_definition(text: str, name: str) -> int | None:
    """The line where a `name` key has this value."""
    found = re.search(rf"""name["']?\s*[:=]\s*["']{re.escape(name)}["']""", text)
    return text.count("\n", 0, found.start()) + 1 if found else None


def table_entries(module: ModuleType, name: str) -> list[Callable[..., Any]]:
    """The functions that a file's dicts, such as `HANDLERS`, hold under a tool's name."""
    tables = [value for key, value in vars(module).items() if type(value) is dict and not key.startswith("__")]
    return [table[name] for table in tables if callable(table.get(name))]


def is_dispatcher(function: Any) -> bool:
    """Whether a function is named like `execute_tool`, and takes a tool's name and then its arguments."""
    if not inspect.isfunction(function) or not _DISPATCHER.fullmatch(function.__name__):
        return False
    parameters = named_parameters(function)
    if not parameters or not _NAME_PARAMETER.fullmatch(parameters[0].name):
        return False
    if len(parameters) == 1:
        return takes_any_keyword(function)
    return all(each.default is not each.empty for each in parameters[2:])


def through_dispatcher(dispatcher: Callable[..., Any], name: str) -> Callable[[Json], Any]:
    """Call a tool as its dispatcher wants: with keywords, with a dict, or with JSON text."""
    parameters = named_parameters(dispatcher)
    if len(parameters) == 1:
        return lambda arguments: dispatcher(name, **arguments)
    if parameters[1].annotation in (str, "str"):
        return lambda arguments: dispatcher(name, json.dumps(arguments))
    return lambda arguments: dispatcher(name, arguments)


def takes_whole_input(function: Callable[..., Any], definition: Json) -> bool:
    """Whether a function has one parameter, such as `tool_input`, that is meant for all of a call's arguments."""
    with suppress(TypeError, ValueError, AttributeError):  # it has no signature, or the schema is malformed
        names = [each.name for each in named_parameters(function)]
        offered = definition.get("input_schema", {}).get("properties", {})
        return len(names) == 1 and names[0] not in offered and bool(_ARGUMENTS_PARAMETER.fullmatch(names[0]))
    return False
