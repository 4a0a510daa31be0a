"""Checks of a tool call before it runs: the tool's name, its prerequisites and its arguments."""

import json
import re
from collections.abc import Callable
from datetime import datetime, time
from difflib import get_close_matches
from functools import lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from workbench.session.spec import AgentSpec, Tool
from workbench.toolbox.outputs import ToolFailure
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

MAX_ERRORS = 5
_FORMAT_EXAMPLES = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:30:00Z",
    "time": "09:30:00Z",
    "email": "name@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
# jsonschema lets these pass unless further packages are installed.
_FORMAT_PARSERS: dict[str, Callable[[str], object]] = {
    "date-time": datetime.fromisoformat,
    "time": time.fromisoformat,
    "uri": re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S*").fullmatch,
}
# Unicode classes and escapes, named groups, look-behinds, control characters and the class of everything.
_JAVASCRIPT_ONLY = re.compile(r"\\[pPu]\{|\(\?<|\\k<|\\c[A-Za-z]|\[\^\]|\\[wds]-[^\]]")
_RULES = {
    "enum": "one of {}",
    "const": "exactly {}",
    "pattern": "a string that matches {}",
    "type": "of type {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters long",
    "maxLength": "at most {} characters long",
    "minItems": "a list of at least {} items",
    "maxItems": "a list of at most {} items",
    "format": "in {} format",
}


def unknown_tool(name: str, spec: AgentSpec) -> ToolFailure:
    """The failure for a call to a tool that the agent does not have, with the most similar names."""
    nearest = get_close_matches(name, spec.tools_by_name, n=3, cutoff=0)
    suggestion = f"The nearest names are: {', '.join(nearest)}." if nearest else "Answer without tools."
    return ToolFailure(error="unknown_tool", message=f"There is no tool named {name}.", suggestion=suggestion)


def missing_prerequisite(name: str, required: list[str]) -> ToolFailure:
    """The failure for a call made before the tools that it `requires` have succeeded."""
    names = " and ".join(required)
    message = f"{name} may be called only after {names} has succeeded."
    return ToolFailure(error="prerequisite", message=message, suggestion=f"Call {names} first.")


@lru_cache(maxsize=512)
def _validator(encoded_schema: bytes) -> "Validator":
    """Compile a schema. It comes encoded so that it can be the cache's key."""
    from jsonschema import Draft202012Validator, FormatChecker, validators  # slow to import
    from referencing import Registry

    schema = _without_foreign_patterns(msgspec.json.decode(encoded_schema))
    validator_class = validators.validator_for(schema, default=Draft202012Validator)
    validator_class.check_schema(schema)
    formats = FormatChecker(())
    formats.checkers.update(validator_class.FORMAT_CHECKER.checkers)
    for name, parse in _FORMAT_PARSERS.items():
        formats.checks(name, raises=ValueError)(partial(_parses, parse))
    # An empty registry keeps a $ref from being fetched.
    return validator_class(schema, format_checker=formats, registry=Registry())


def _without_foreign_patterns(node: Any) -> Any:
    """Leave to the tool itself the patterns that only JavaScript can read, such as those with \\p{L}."""
    if isinstance(node, list):
        return [_without_foreign_patterns(item) for item in node]
    if not isinstance(node, dict):
        return node
    unchecked: set[str] = set()
    if isinstance(node.get("pattern"), str) and _is_foreign(node["pattern"]):
        unchecked.add("pattern")
    if isinstance(node.get("patternProperties"), dict) and any(map(_is_foreign, node["patternProperties"])):
        unchecked.update(("patternProperties", "additionalProperties"))
    return {key: _without_foreign_patterns(value) for key, value in node.items() if key not in unchecked}


def _is_foreign(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return bool(_JAVASCRIPT_ONLY.search(pattern))
    return False


def _parses(parse: Callable[[str], object], value: object) -> bool:
    return not isinstance(value, str) or bool(parse(value))


def preload_validator() -> None:
    """Import jsonschema now, so that the first tool call does not wait for it."""
    _validator(b"{}")


def schema_error(schema: Json) -> str | None:
    """What makes `schema` invalid as a JSON Schema, or None if it is valid."""
    from jsonschema import SchemaError

    try:
        _validator(msgspec.json.encode(schema))
    except SchemaError as error:
        location = ".".join(map(str, error.absolute_path)) or "schema"
        return f"{location}: {error.message}"
    return None


def check_arguments(tool: Tool, arguments: Any) -> ToolFailure | None:
    """Validate a call's arguments against the tool's schema. Returns the failure, or None if they are valid."""
    if not isinstance(arguments, dict):
        message = f"The arguments of {tool.name} are not a JSON object."
        return _invalid(message, f"Call it like this: {json.dumps(example_value(tool.schema), ensure_ascii=False)}")
    if tool.kind == "external":  # its schema came from a transcript, which is only data
        return None
    from workbench.toolbox.worker.schemas import without_default_nulls  # kept out of the launch

    try:
        validator = _validator(msgspec.json.encode(tool.schema))
        errors = list(islice(validator.iter_errors(without_default_nulls(tool.schema, arguments)), MAX_ERRORS))
    except Exception as error:  # jsonschema has no one type for a bad schema, reference or pattern
        reason = str(error).partition("\n")[0]
        return ToolFailure(error="invalid_schema", message=f"The schema of {tool.name} cannot be used: {reason}")
    if not errors:
        return None
    messages, suggestions = zip(*map(_explain, errors), strict=True)
    distinct_suggestions = dict.fromkeys(suggestions)
    return _invalid(" ".join(messages), " ".join(distinct_suggestions))


def _invalid(message: str, suggestion: str) -> ToolFailure:
    return ToolFailure(error="invalid_arguments", message=message, suggestion=suggestion)


def _explain(error: "ValidationError") -> tuple[str, str]:
    """Two sentences for the model: which argument broke which rule, and how to correct it."""
    if error.context:  # in a union, the member of the right type has the most useful error
        error = next((inner for inner in error.context if inner.validator != "type"), error.context[0])
    name = ".".join(map(str, error.absolute_path)) or "the arguments"
    schema = error.schema if isinstance(error.schema, dict) else {}
    rule = str(error.validator)
    example = json.dumps(example_value(schema), ensure_ascii=False)
    if rule not in _RULES:
        message = error.message
        if len(message) >= 300:
            message = f"{message[:150]}…{message[-150:]}"
        return f"In {name}, {message} (rule: {rule}).", f"Give {name} in this form: {example}."
    bound = error.validator_value
    wanted = _RULES[rule].format(bound if isinstance(bound, str) else json.dumps(bound, ensure_ascii=False))
    given = json.dumps(error.instance, ensure_ascii=False)[:100]
    such_as = "" if example == '""' else f", such as {example}"
    return f"{name} must be {wanted}, and {given} is not (rule: {rule}).", f"Make {name} {wanted}{such_as}."


def example_value(schema: Any) -> Any:
    """An example value for a schema, to show to a model or to start an edit from. It may not meet every rule."""
    if not isinstance(schema, dict):
        return None
    for key in ("examples", "enum"):
        if isinstance(schema.get(key), list) and schema[key]:
            return schema[key][0]
    for key in ("const", "default"):
        if schema.get(key) is not None:
            return schema[key]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return example_value(options[0])
    kind = schema.get("type", "object" if "properties" in schema else "string")
    if isinstance(kind, list) and kind:
        kind = kind[0]
    match kind:
        case "object":
            fields = schema.get("properties", {})
            return {name: example_value(fields.get(name, {})) for name in schema.get("required", ())}
        case "integer" | "number":
            lowest = schema["exclusiveMinimum"] + 1 if "exclusiveMinimum" in schema else schema.get("minimum", 1)
            return min(lowest, schema.get("maximum", lowest))
        case "array":
            return [example_value(schema.get("items", {}))]
        case "boolean":
            return False
    return _FORMAT_EXAMPLES.get(schema.get("format", "")) or _string_matching(schema.get("pattern", ""))


def _string_matching(pattern: str) -> str:
    """A string that fits a simple pattern, such as an id's. Otherwise an empty one."""
    text = re.sub(r"\\d|\[0-9\]", "1", pattern.strip("^$"))  # a digit becomes 1
    text = re.sub(r"\[(\w)[^\]]*\]", r"\1", text)  # [a-z] becomes a
    text = re.sub(r"(.)\{(\d{1,2})(,\d*)?\}", lambda found: found[1] * int(found[2]), text)  # a{3} becomes aaa
    text = re.sub(r"[+*?\\]", "", text)
    try:
        return text if re.search(pattern, text) else ""
    except re.error:
        return ""
