"""TOML files, read into typed structures, with errors that name the key and its line."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from workbench.agent.files import BrokenFile

T = TypeVar("T")
Keys = tuple[str, ...]  # the path to a value, such as ("tools", "refund"); a list index is given as digits

_KEY = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED = rf"{_KEY}(?:[ \t]*\.[ \t]*{_KEY})*"
# A line that is a [table] or [[array]] header, or begins `key =`. The groups: brackets, header, key.
_STATEMENT = re.compile(rf"[ \t]*(?:(\[\[?)[ \t]*({_DOTTED})[ \t]*\]+[ \t]*(?:#|$)|({_DOTTED})[ \t]*=)")
_type_info: Callable[[type], msgspec.inspect.Type] = cache(msgspec.inspect.type_info)


def parse_toml(text: str, path: str, shape: type[T]) -> T:
    """Parse a file's text into the type `shape`. Raises BrokenFile."""
    try:
        data = tomllib.loads(text)
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        number = int(line[1]) if line else text.rstrip().count("\n") + 1
        raise BrokenFile(path, number, f"not valid TOML: {error}") from None
    except RecursionError:
        raise BrokenFile(path, 1, "nested too deeply") from None
    try:
        _check(data, _type_info(shape), ())
        return msgspec.convert(data, shape)
    except _BadKey as error:
        raise BrokenFile(path, line_of_key(text, error.keys), str(error)) from None
    except msgspec.ValidationError as error:
        keys = _keys_at_fault(data, shape, str(error))
        message = str(error).partition(" - at `")[0].replace(" | null", "").replace("`object`", "`table`")
        raise BrokenFile(path, line_of_key(text, keys), f"{'.'.join(keys)}: {message}".removeprefix(": ")) from None


def line_of_key(text: str, keys: Keys) -> int:
    """The line that sets a key, or failing that the one that comes nearest."""
    table: Keys = ()
    header_counts: Counter[Keys] = Counter()
    longest_match, best_line = 0, 1
    for number, line in enumerate(text.split("\n"), 1):
        statement = _STATEMENT.match(line)
        if not statement:
            continue
        brackets, header, key = statement.groups()
        names = tuple(name.strip("\"'") for name in re.findall(_KEY, header or key))
        if header:
            table = (*names, str(header_counts[names])) if brackets == "[[" else names
            header_counts[names] += 1
        matched = _common_prefix_length(table if header else table + names, keys)
        if matched > longest_match:
            longest_match, best_line = matched, number
    return best_line


def _common_prefix_length(first: Keys, second: Keys) -> int:
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length


class _BadKey(Exception):
    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def _check(value: Any, shape: msgspec.inspect.Type, keys: Keys) -> None:
    """Raise for an unknown key or an invalid choice. msgspec's own errors would not say what is allowed."""
    if isinstance(shape, msgspec.inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, item in value.items():
            if key not in fields:
                raise _BadKey((*keys, key), f"unknown key {'.'.join((*keys, key))}. {_hint(key, list(fields))}")
            _check(item, fields[key], (*keys, key))
    elif isinstance(shape, msgspec.inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _check(item, shape.value_type, (*keys, key))
    elif isinstance(shape, msgspec.inspect.CollectionType) and isinstance(value, list):
        for position, item in enumerate(value):
            _check(item, shape.item_type, (*keys, str(position)))
    elif isinstance(shape, msgspec.inspect.LiteralType) and value not in shape.values:
        allowed = ", ".join(f'"{each}"' for each in shape.values if each)
        raise _BadKey(keys, f"{'.'.join(keys)} is {value!r}, and must be one of {allowed}")


def _hint(key: str, known: list[str]) -> str:
    from difflib import get_close_matches

    near = get_close_matches(key.lower(), known, n=1)
    return f"Did you mean {near[0]}?" if near else f"The keys here are: {', '.join(known)}."


def _keys_at_fault(data: Any, shape: type[T], message: str) -> Keys:
    """The keys of the value that msgspec's error message is about. This removes entries from `data`.

    The message has [...] in place of a dictionary's key. That key is found by removing entries until the error changes.
    """
    keys, node = [], data
    for name, index in re.findall(r"\.([\w-]+)|\[(\d+|\.\.\.)\]", message.partition(" - at `$")[2]):
        if index.isdigit():
            keys.append(index)
            node = node[int(index)]
            continue
        if index == "...":
            while _validation_error(data, shape) == message:
                name, value = node.popitem()
            node[name] = value
        keys.append(name)
        node = node[name]
    return tuple(keys)


def _validation_error(data: Any, shape: type[T]) -> str:
    try:
        msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
