"""TOML files, read into typed structures, with errors that name the key and its line."""

import re
import tomllib
from typing import Any, TypeVar

import msgspec

from workbench.agent.files import BrokenFile, line_of

T = TypeVar("T")


def parse_toml(text: str, path: str, shape: type[T]) -> T:
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise BrokenFile(path, int(line[1]) if line else text.count("\n") + 1, f"not valid TOML: {error}") from None
    except RecursionError:
        raise BrokenFile(path, 1, "nested too deeply") from None
    try:
        _check_keys(data, msgspec.inspect.type_info(shape), "")
        return msgspec.convert(data, shape)
    except _UnknownKey as error:
        raise BrokenFile(path, line_of(text, error.key), str(error)) from None
    except msgspec.ValidationError as error:
        key = re.search(r"\.(\w+)[^.]*`$", str(error))
        message = str(error).replace(" | null", "").replace("`$.", "`")
        raise BrokenFile(path, line_of(text, key[1]) if key else 1, message) from None


class _UnknownKey(Exception):
    def __init__(self, key: str, inside: str, known: list[str]) -> None:
        from difflib import get_close_matches

        near = get_close_matches(key.lower(), known, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The keys here are: {', '.join(known)}."
        super().__init__(f"unknown key {inside}{key}. {hint}")
        self.key = key


def _check_keys(value: Any, shape: msgspec.inspect.Type, inside: str) -> None:
    if isinstance(shape, msgspec.inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, item in value.items():
            if key not in fields:
                raise _UnknownKey(key, inside, list(fields))
            _check_keys(item, fields[key], f"{inside}{key}.")
    elif isinstance(shape, msgspec.inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _check_keys(item, shape.value_type, f"{inside}{key}.")
    elif isinstance(shape, msgspec.inspect.CollectionType) and isinstance(value, list):
        for item in value:
            _check_keys(item, shape.item_type, inside)
