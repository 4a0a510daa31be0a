"""Schemas and values for the standard library's type hints. They equal pydantic's, which a project may not have."""

import dataclasses
import inspect
import re
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from workbench.toolbox.worker import Json
from workbench.toolbox.worker.results import jsonable

NO_DEFAULT = inspect.Parameter.empty
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_COLLECTIONS = {list: list, abc.Sequence: list, set: set, frozenset: frozenset, tuple: tuple}


class UnknownHint(Exception):
    """A type hint that takes pydantic to understand."""


class TypedField(NamedTuple):
    """A function's parameter, or a field of a dataclass or a TypedDict."""

    hint: Any
    required: bool
    default: Any = NO_DEFAULT


def _iso(text: str) -> str:
    """Write a time as Python 3.10 reads it: with no Z, and with six digits after the point."""
    text = re.sub(r"\.(\d+)", lambda digits: "." + digits[1][:6].ljust(6, "0"), text)
    return re.sub("[Zz]$", "+00:00", text)


# The types that travel as strings, each with its format and its parser.
_STRINGS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    date: ("date", date.fromisoformat),
    datetime: ("date-time", lambda text: datetime.fromisoformat(_iso(text))),
    time: ("time", lambda text: time.fromisoformat(_iso(text))),
    UUID: ("uuid", UUID),
    Path: ("path", Path),
    bytes: ("binary", str.encode),
}


def object_schema(fields: dict[str, TypedField], definitions: Json) -> Json:
    """The schema of an object. The classes that it refers to are added to `definitions`. Raises UnknownHint."""
    properties = {}
    for name, field in fields.items():
        schema = _schema(field.hint, definitions)
        if type(field.default).__module__.startswith("pydantic"):  # Field(...) as a default
            raise UnknownHint(field.default)
        if field.default is not NO_DEFAULT and type(field.default) is not object:  # a bare object is a sentinel
            is_bytes = isinstance(field.default, bytes)
            schema["default"] = field.default.decode(errors="replace") if is_bytes else jsonable(field.default)
        properties[name] = dict(sorted(schema.items()))
    required = [name for name, field in fields.items() if field.required]
    if required:
        return {"properties": properties, "required": required, "type": "object"}
    return {"properties": properties, "type": "object"}


def _schema(hint: Any, definitions: Json) -> Json:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind is Annotated:
        if not all(isinstance(note, str) for note in arguments[1:]):
            raise UnknownHint(hint)
        return _schema(arguments[0], definitions)
    if kind in (Any, object):
        return {}
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    if kind in _STRINGS:
        return {"format": _STRINGS[kind][0], "type": "string"}
    if kind is Decimal:
        return {"anyOf": [{"type": "number"}, {"type": "string"}]}
    if kind is Literal:
        return _choices(arguments, single="const")
    if kind in (Union, UnionType):
        members = sorted(arguments, key=lambda member: member is NoneType)
        return {"anyOf": [_schema(member, definitions) for member in members]}
    if kind is tuple and arguments and arguments[-1] is not ...:
        items = [_schema(item, definitions) for item in arguments]
        return {"maxItems": len(items), "minItems": len(items), "prefixItems": items, "type": "array"}
    if kind in _COLLECTIONS:
        array = {"items": _schema(arguments[0] if arguments else Any, definitions), "type": "array"}
        return array | {"uniqueItems": True} if kind in (set, frozenset) else array
    if kind in (dict, abc.Mapping) and arguments[:1] in ((), (str,), (int,), (Any,)):
        values = _schema(arguments[1] if arguments else Any, definitions)
        return {"additionalProperties": values or True, "type": "object"}
    if not isinstance(hint, type) or arguments:
        raise UnknownHint(hint)
    name = hint.__name__
    if name in definitions and definitions[name]["title"] is not hint:  # two classes share the name
        raise UnknownHint(hint)
    if name not in definitions:
        definitions[name] = {"title": hint}  # first, since the class may refer to itself. Titles are never sent
        definitions[name] |= _class_schema(hint, definitions)
    return {"$ref": f"#/$defs/{name}"}


def _choices(choices: abc.Sequence[Any], *, single: str) -> Json:
    values = jsonable(choices)
    schema = {"const": values[0]} if len(values) == 1 and single == "const" else {"enum": values}
    types = {_JSON_TYPES.get(type(value)) for value in values}
    if len(types) == 1 and None not in types:
        schema["type"] = types.pop()
    return schema


def _class_schema(cls: Any, definitions: Json) -> Json:
    if issubclass(cls, Enum):
        schema = _choices(list(cls), single="enum")
    elif _is_pydantic_1_model(cls):
        schema = dict(cls.schema(ref_template="#/$defs/{model}"))
        definitions |= schema.pop("definitions", {})
        schema.pop("title", None)
    else:
        schema = object_schema(_fields(cls), definitions)
    docstring = inspect.cleandoc(cls.__doc__ or "")
    is_generated = docstring == "An enumeration." or docstring.startswith(f"{cls.__name__}(")
    if docstring and not is_generated:
        schema["description"] = docstring
    return dict(sorted(schema.items()))


def _is_pydantic_1_model(cls: Any) -> bool:
    return hasattr(cls, "parse_obj") and not hasattr(cls, "model_validate")


def _fields(cls: Any) -> dict[str, TypedField]:
    """The fields of a dataclass or a TypedDict. Raises UnknownHint for any other class."""
    is_typed_dict = hasattr(cls, "__required_keys__")
    if any(name.startswith("__pydantic") for name in dir(cls)) or not (is_typed_dict or dataclasses.is_dataclass(cls)):
        raise UnknownHint(cls)
    hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    fields = {}
    if is_typed_dict:
        for name, hint in hints.items():
            marker = getattr(get_origin(hint), "_name", "")
            if marker in ("Required", "NotRequired"):
                fields[name] = TypedField(get_args(hint)[0], marker == "Required")
            else:
                fields[name] = TypedField(hint, name in cls.__required_keys__)
        return fields
    for field in dataclasses.fields(cls):
        if field.metadata or not field.init:
            raise UnknownHint(cls)
        default = NO_DEFAULT if field.default is dataclasses.MISSING else field.default
        required = default is NO_DEFAULT and field.default_factory is dataclasses.MISSING
        fields[field.name] = TypedField(hints[field.name], required, default)
    return fields


def converted_fields(fields: dict[str, TypedField], given: Json) -> Json:
    """The given values of these fields, as their types. Raises ValueError, which names the field."""
    values = {}
    for name, field in fields.items():
        if name in given:
            try:
                values[name] = _converted(field.hint, given[name])
            except (ValueError, TypeError, ArithmeticError, AssertionError) as error:
                raise ValueError(f"{name}: {error}") from None
        elif field.required:
            raise ValueError(f"{name}: Field required")
    return values


def _converted(hint: Any, value: Any) -> Any:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind is Annotated:
        return _converted(arguments[0], value)
    if kind in (Any, object) or (kind in _JSON_TYPES and type(value) is kind):
        return value
    if kind in (int, float) and isinstance(value, int | float) and (kind is float or value == int(value)):
        return kind(value)
    if kind is Decimal:
        return Decimal(str(value))
    if kind in _STRINGS and isinstance(value, str):
        return _STRINGS[kind][1](value)
    if kind is Literal and value in jsonable(arguments):
        return arguments[jsonable(arguments).index(value)]
    if kind in (Union, UnionType):
        return _converted_member(arguments, value)
    if kind is tuple and arguments and arguments[-1] is not ... and isinstance(value, list):
        return tuple(_converted(*pair) for pair in zip(arguments, value, strict=True))
    if kind in _COLLECTIONS and isinstance(value, list):
        return _COLLECTIONS[kind](_converted(arguments[0] if arguments else Any, item) for item in value)
    if kind in (dict, abc.Mapping) and isinstance(value, dict):
        keys, items = arguments or (str, Any)
        return {int(key) if keys is int else key: _converted(items, item) for key, item in value.items()}
    if isinstance(kind, type) and issubclass(kind, Enum):
        return kind(value)
    if _is_pydantic_1_model(kind):
        return kind.parse_obj(value)
    if isinstance(value, dict):
        with suppress(UnknownHint):
            values = converted_fields(_fields(kind), value)
            return value | values if issubclass(kind, dict) else kind(**values)
    raise ValueError(f"{value!r} is not a valid {getattr(kind, '__name__', kind)}")


def _converted_member(members: tuple[Any, ...], value: Any) -> Any:
    """A value as the member of a union that fits best: its own type, or else the one that has most of its keys."""
    if type(value) in members:
        return value

    def keys_known(member: Any) -> int:
        return len(value.keys() & getattr(member, "__annotations__", {})) if isinstance(value, dict) else 0

    errors = []
    for member in sorted(members, key=keys_known, reverse=True):
        try:
            return _converted(member, value)
        except (ValueError, TypeError, ArithmeticError) as error:
            errors.append(error)
    raise errors[0]
