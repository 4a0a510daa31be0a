"""From a function's type hints to a schema, and from JSON arguments back to its types.

The standard library's hints are handled in `hints`. A function with any other is left to the project's pydantic.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from workbench.authoring import ToolError
from workbench.toolbox.worker import Json
from workbench.toolbox.worker.hints import NO_DEFAULT, TypedField, UnknownHint, converted_fields, object_schema

if TYPE_CHECKING:
    from pydantic import BaseModel

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def underlying(function: Any) -> Any:
    """The function behind decorators and `partial`."""
    function = inspect.unwrap(function)
    return underlying(function.func) if isinstance(function, partial) else function


def _documented(function: Any) -> Any:
    """What holds a function's name and docstring. A `partial` has none unless it was given them."""
    return function.func if isinstance(function, partial) and not hasattr(function, "__name__") else function


def name_of(function: Callable[..., Any]) -> str:
    """The name of a function, or of a callable object's class."""
    return getattr(_documented(function), "__name__", type(function).__name__)


def named_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A function's parameters, without `*args`, `**kwargs` and those that a `partial` has filled in."""
    bound = function.keywords if isinstance(function, partial) else {}
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.kind not in _VARIADIC and each.name not in bound]


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    """Whether a function has `**kwargs`."""
    return any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())


def accepted_arguments(function: Callable[..., Any], arguments: Json) -> Json:
    """Those of `arguments` that a function can take."""
    names = {each.name for each in named_parameters(function)}
    return {name: value for name, value in arguments.items() if name in names or takes_any_keyword(function)}


@cache
def _parameter_fields(function: Callable[..., Any]) -> dict[str, TypedField]:
    """The parameters with their hints. The return type is left unread, as it may exist only for a type checker."""
    parameters = named_parameters(function)
    written = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    names = getattr(underlying(function), "__globals__", {})
    hints = get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)
    return {
        each.name: TypedField(hints.get(each.name, Any), each.default is NO_DEFAULT, each.default)
        for each in parameters
    }


def _descriptions(hint: Any) -> list[str]:
    """A plain string in Annotated is a description."""
    return [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]


def _plain_schema(function: Callable[..., Any]) -> Json:
    """A function's schema, made without pydantic. Raises UnknownHint."""
    fields = _parameter_fields(function)
    definitions: Json = {}
    schema = object_schema(fields, definitions)
    for name, field in fields.items():
        if descriptions := _descriptions(field.hint):
            described = schema["properties"][name] | {"description": descriptions[-1]}
            schema["properties"][name] = dict(sorted(described.items()))
    others = {"additionalProperties": takes_any_keyword(function)}
    for name, definition in definitions.items():
        if "properties" in definition:  # with pydantic too, a dataclass or a TypedDict follows the function
            definitions[name] = others | definition
    return {"$defs": dict(sorted(definitions.items()))} | others | schema


@cache
def _arguments_model(function: Callable[..., Any]) -> "type[BaseModel] | None":
    """A pydantic model with a field for each of a function's parameters, or None if its hints need none."""
    try:
        _plain_schema(function)
    except UnknownHint as unknown:
        try:
            from pydantic import ConfigDict, Field, TypeAdapter, create_model  # noqa: F401 (pydantic 1 lacks it)
            from pydantic.fields import FieldInfo
        except ImportError:
            raise TypeError(f"{unknown} needs pydantic 2, which the tools' Python does not have") from None
    else:
        return None
    fields: Json = {}
    # Fields go by position under an alias, since an argument may have a name that pydantic keeps for itself.
    for n, (name, field) in enumerate(_parameter_fields(function).items()):
        default = ... if field.required else field.default
        descriptions = [Field(description=note) for note in _descriptions(field.hint)]
        parts = (field.hint, *descriptions, Field(alias=name))
        hint = Annotated[parts]  # type: ignore[valid-type]
        fields[f"argument_{n}"] = (hint, default if isinstance(default, FieldInfo) else Field(default))
    config = ConfigDict(extra="allow" if takes_any_keyword(function) else "forbid")
    return create_model(name_of(function), __config__=config, **fields)


def definition_of(function: Callable[..., Any]) -> Json:
    """A function's tool definition, from its name and type hints, with its whole docstring as the description."""
    model = _arguments_model(function)
    schema = model.model_json_schema() if model else _plain_schema(function)
    schema = _tidy(schema, schema.get("$defs", {}), ())
    without_definitions = {key: value for key, value in schema.items() if key != "$defs"}
    if "#/$defs/" not in str(without_definitions):  # only recursive types are still referred to
        schema.pop("$defs", None)
    docstring = inspect.getdoc(_documented(function)) or ""
    return {"name": name_of(function), "description": docstring, "input_schema": schema}


def _tidy(node: Any, definitions: Json, expanding: tuple[str, ...]) -> Any:
    """Drop the titles, which cost tokens and say nothing, and write out each reference that is not recursive."""
    if isinstance(node, list):
        return [_tidy(item, definitions, expanding) for item in node]
    if not isinstance(node, dict):
        return node
    name = str(node.get("$ref", "")).removeprefix("#/$defs/")
    if name in definitions and name not in expanding:
        rest = {key: value for key, value in node.items() if key != "$ref"}
        return _tidy(definitions[name] | rest, definitions, (*expanding, name))
    tidied = {key: value for key, value in node.items() if key != "title"}
    for key in tidied.keys() - ("default", "const", "enum", "examples"):
        if key in ("properties", "$defs"):  # their keys are the user's names, which may well be "title"
            tidied[key] = {name: _tidy(field, definitions, expanding) for name, field in tidied[key].items()}
        else:
            tidied[key] = _tidy(tidied[key], definitions, expanding)
    return tidied


def typed_arguments(function: Callable[..., Any], arguments: Json) -> Json:
    """Convert JSON arguments to a function's types, such as dates, enums and models. Raises ToolError."""
    fields, model = _parameter_fields(function), _arguments_model(function)
    try:
        if model is None:
            return arguments | converted_fields(fields, arguments)
        parsed = model.model_validate(arguments)
    except ValueError as error:  # a rule that the schema could not express
        raise invalid_arguments(error) from None
    return {name: getattr(parsed, f"argument_{n}") for n, name in enumerate(fields)} | (parsed.model_extra or {})


def invalid_arguments(error: ValueError) -> ToolError:
    """The failure for arguments that pydantic, or our own conversion, turned down."""
    message = f"{error}."
    if hasattr(error, "errors"):
        message = " ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
    return ToolError(message, code="invalid_arguments", suggestion="Correct that and call again.")


def signature_mismatch(function: Callable[..., Any], schema: Json) -> str | None:
    """How a hand-written schema and its function differ, in a way that would make a valid call fail."""
    parameters = named_parameters(function)
    offered, required = schema.get("properties", {}), schema.get("required", [])
    names = [parameter.name for parameter in parameters]
    extra = [name for name in offered if name not in names]
    if extra and not takes_any_keyword(function):
        return f"the schema has {extra[0]}, which the function does not take"
    needed = [each.name for each in parameters if each.default is each.empty and each.name not in required]
    if needed:
        return f"the function needs {needed[0]}, which the schema does not require"
    return None


def uses_name(function: Any, name: str) -> bool:
    """Whether a function's code reads an attribute, or imports a module, of this name."""
    code = getattr(underlying(function), "__code__", None)
    return code is not None and name in code.co_names
