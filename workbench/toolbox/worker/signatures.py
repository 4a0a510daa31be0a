"""From a function's type hints and docstring to a schema, and from JSON arguments back to its types."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from workbench.authoring import ToolError

if TYPE_CHECKING:
    from pydantic import BaseModel

Json = dict[str, Any]
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_INDENTED = r"(?:\n+[ \t].*)*\n*"
# A docstring's notes on arguments, in Google's, Sphinx's or NumPy's style. They go into the schema instead.
_ARGUMENT_NOTES = re.compile(
    rf"^(?:Args|Arguments|Params|Parameters):{_INDENTED}|^[:@](?:param|arg|type) .*{_INDENTED}"
    rf"|^Parameters\n-+\n(?:[\w*, ]+(?: ?:.*)?$(?!\n-){_INDENTED})*",
    re.MULTILINE,
)


def named_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A function's parameters, without `*args` and `**kwargs`."""
    return [each for each in inspect.signature(function).parameters.values() if each.kind not in _VARIADIC]


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    """Whether a function has `**kwargs`."""
    return any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())


def accepted_arguments(function: Callable[..., Any], arguments: Json) -> Json:
    """Those of `arguments` that a function can take."""
    names = {each.name for each in named_parameters(function)}
    return {name: value for name, value in arguments.items() if name in names or takes_any_keyword(function)}


@cache
def _arguments_model(function: Callable[..., Any]) -> "type[BaseModel]":
    """A pydantic model with a field for each of a function's parameters."""
    from pydantic import ConfigDict, Field, create_model
    from pydantic.fields import FieldInfo

    hints = get_type_hints(function, include_extras=True)
    fields: Json = {}
    # Fields go by position under an alias, since an argument may have a name that pydantic keeps for itself.
    for n, parameter in enumerate(named_parameters(function)):
        default = ... if parameter.default is parameter.empty else parameter.default
        annotation = hints.get(parameter.name, Any)
        notes = getattr(annotation, "__metadata__", ())  # a plain string in Annotated is a description
        descriptions = [Field(description=note) for note in notes if isinstance(note, str)]
        hint = Annotated[annotation, *descriptions, Field(alias=parameter.name)]  # type: ignore[valid-type]
        fields[f"argument_{n}"] = (hint, default if isinstance(default, FieldInfo) else Field(default))
    config = ConfigDict(extra="allow" if takes_any_keyword(function) else "forbid")
    return create_model(function.__name__, __config__=config, **fields)


def definition_of(function: Callable[..., Any]) -> Json:
    """A function's tool definition, from its name, docstring and type hints."""
    import docstring_parser

    docstring = inspect.getdoc(function) or ""
    documented = docstring_parser.parse(docstring)
    schema = _arguments_model(function).model_json_schema()
    schema = _tidy(schema, schema.get("$defs", {}), ())
    without_definitions = {key: value for key, value in schema.items() if key != "$defs"}
    if "#/$defs/" not in str(without_definitions):  # only recursive types are still referred to
        schema.pop("$defs", None)
    for parameter in documented.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name].setdefault("description", " ".join(parameter.description.split()))
    description = _ARGUMENT_NOTES.sub("", docstring) if documented.params else docstring
    return {"name": function.__name__, "description": description.strip(), "input_schema": schema}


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
    from pydantic import ValidationError

    try:
        parsed = _arguments_model(function).model_validate(arguments)
    except ValidationError as error:  # a rule that the schema could not express
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        raise ToolError(" ".join(faults), code="invalid_arguments", suggestion="Correct that and call again.") from None
    named = {each.name: getattr(parsed, f"argument_{n}") for n, each in enumerate(named_parameters(function))}
    return named | (parsed.model_extra or {})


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
