"""The limits on what a session can hold: only values that its file gives back unchanged."""

import json
import math
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from workbench.errors import InputError

T = TypeVar("T", bound=Struct)

MAX_NESTING = 100  # of a call's arguments, and of a transcript
MAX_RECORD_NESTING = MAX_NESTING + 20  # with the step around them
MAX_RECORD_BYTES = 320_000_000  # a tool's longest result, were every character escaped

_CONTAINERS = (dict, list, tuple)
_ENCODING_ERRORS = (ValueError, TypeError, RecursionError)


class Unstorable(InputError):
    """A value is past a limit of the session format."""


def check_nesting(encoded: bytes, value: object, limit: int = MAX_NESTING) -> None:
    """Raise a ValueError if `value`, whose JSON is `encoded`, is nested more than `limit` levels deep."""
    # This is true of most values, and far cheaper than a walk.
    if len(encoded) <= limit or encoded.count(b"{") + encoded.count(b"[") <= limit:
        return
    level = [msgspec.to_builtins(value) if isinstance(value, Struct) else value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, _CONTAINERS)]
        if not containers:
            return
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    raise ValueError(f"it is nested more than {limit} levels deep")


def parse_json(data: bytes) -> object:
    """Parse JSON from outside, or raise a ValueError if it is invalid or nested too deep.

    msgspec is faster, but refuses NaN, a BOM, and the lone surrogate that JavaScript leaves when it cuts an emoji in
    two. `json` takes those, and says in which line a real error is.
    """
    try:
        try:
            value = msgspec.json.decode(data)
        except ValueError:
            value = json.loads(data)
        check_nesting(data, value)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_NESTING} levels deep") from None
    return value


def encode_json(value: object) -> bytes:
    """Encode a value that `parse_json` gave, compactly. A lone surrogate, which msgspec refuses, becomes an escape."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def storable(value: T) -> T:
    """Return `value` as it will be read back from the file, or raise `Unstorable`.

    What JSON in UTF-8 cannot represent, such as NaN or a lone surrogate, is turned into text.
    """
    with suppress(*_ENCODING_ERRORS):
        if _read_back(value, type(value)) == value:
            return value
    try:
        return _read_back(_with_escapes(msgspec.to_builtins(value)), type(value))
    except _ENCODING_ERRORS as error:
        cause = "it is nested too deep" if isinstance(error, RecursionError) else error
        raise Unstorable(f"The {type(value).__name__.lower()} cannot be kept in a session: {cause}.") from None


def _read_back(value: object, kind: type[T]) -> T:
    encoded = msgspec.json.encode(value)
    if len(encoded) > MAX_RECORD_BYTES:
        raise ValueError(f"it is larger than {MAX_RECORD_BYTES // 10**6} MB")
    check_nesting(encoded, value, MAX_RECORD_NESTING)
    return msgspec.json.decode(encoded, type=kind)


def _with_escapes(value: Any) -> Any:
    """Replace everything that JSON in UTF-8 cannot represent with text that names it."""
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()  # lone surrogates
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case dict():
            return {_with_escapes(key): _with_escapes(item) for key, item in value.items()}
        case list() | tuple():
            return [_with_escapes(item) for item in value]
    return value
