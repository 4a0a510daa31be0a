"""Fitting a tool's own schema to the API's rules, and a call's arguments back to that schema."""

import hashlib
import re
from typing import Any

from workbench.toolbox.worker import Json

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def legal_key(name: str) -> str:
    """An argument's name as the API accepts it. A changed one ends in a hash, so that no two become the same."""
    if re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name):
        return name
    readable = re.sub(r"[^a-zA-Z0-9_.-]+", "_", name).strip("_")[:55] or "argument"
    return f"{readable}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def offered_definition(definition: Json) -> Json:
    """A definition whose schema has no union at its top, and only legal argument names. Most are left as they are."""
    schema = _flattened(definition.get("input_schema"))
    properties = _properties(schema)
    if any(legal_key(name) != name for name in properties):
        schema = schema | {"properties": {legal_key(name): _labelled(name, each) for name, each in properties.items()}}
        if isinstance(schema.get("required"), list):
            schema["required"] = [legal_key(name) for name in schema["required"]]
    return definition | {"input_schema": schema} if schema else definition


def own_arguments(definition: Json, arguments: Json) -> Json:
    """A call's arguments under the names of the tool's own definition."""
    schema = _flattened(definition.get("input_schema"))
    names = {legal_key(name): name for name in _properties(schema)}
    return without_default_nulls(schema, {names.get(key, key): value for key, value in arguments.items()})


def without_default_nulls(schema: Any, arguments: Json) -> Json:
    """Leave out a null that the argument's type forbids but that is its default, as with `author: str = None`."""
    properties = _properties(schema)

    def is_default_null(field: Any) -> bool:
        if not isinstance(field, dict) or field.get("default", "") is not None:
            return False
        types = [member.get("type") for member in field.get("anyOf", [field]) if isinstance(member, dict)]
        return all(isinstance(kind, str) and kind != "null" for kind in types)

    dropped = [name for name, value in arguments.items() if value is None and is_default_null(properties.get(name))]
    return {name: value for name, value in arguments.items() if name not in dropped}


def _properties(schema: Any) -> Json:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _labelled(name: str, field: Any) -> Any:
    """A renamed argument's schema says what its real name is."""
    if legal_key(name) == name or not isinstance(field, dict):
        return field
    return field | {"description": f"{name}: {field['description']}" if field.get("description") else name}


def _flattened(schema: Any) -> Any:
    """Merge the branches at the top of a schema into one object. The tool itself still checks which go together."""
    if not isinstance(schema, dict) or not any(isinstance(schema.get(key), list) for key in _COMBINATORS):
        return schema
    variants = {name: [field] for name, field in _properties(schema).items()}
    required = list(schema.get("required", ()))
    for key in _COMBINATORS:
        branches = [_flattened(_resolved(each, schema)) for each in schema.get(key, ()) if isinstance(each, dict)]
        for branch in branches:
            for name, field in _properties(branch).items():
                if field not in variants.setdefault(name, []):
                    variants[name].append(field)
            for name in branch.get("required", ()):
                if key == "allOf" or all(name in other.get("required", ()) for other in branches):
                    required.append(name)
    properties = {name: fields[0] if len(fields) == 1 else {"anyOf": fields} for name, fields in variants.items()}
    rest = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "discriminator")}
    return rest | {"type": "object", "properties": properties, "required": list(dict.fromkeys(required))}


def _resolved(branch: Json, schema: Json) -> Json:
    """The definition that a branch refers to, or else the branch."""
    section, _, name = str(branch.get("$ref", "")).removeprefix("#/").partition("/")
    target: Json = schema.get(section, {}).get(name, branch)
    return target
