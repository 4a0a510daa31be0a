"""What a session can hold: only that which its file gives back unchanged."""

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

_UNFIT = (ValueError, TypeError, RecursionError)


class Unstorable(InputError):
    """A value is past a limit of the session format."""


def check_nesting(encoded: bytes, value: object, limit: int = MAX_NESTING) -> None:
    """Raise a ValueError if `value` is nested too deep. Its JSON mostly settles that without a walk."""
    if encoded.count(b"{") + encoded.count(b"[") <= limit:
        return
    level = [msgspec.to_builtins(value) if isinstance(value, Struct) else value]
    for _ in range(limit + 1):
        if not (containers := [item for item in level if isinstance(item, dict | list | tuple)]):
            return
        level = [item for outer in containers for item in (outer.values() if isinstance(outer, dict) else outer)]
    raise ValueError(f"it is nested more than {limit} levels deep")


def parse_json(data: bytes) -> object:
    """JSON, or a ValueError. Unlike msgspec, `json` takes the half emoji that JavaScript leaves in a cut string."""
    with suppress(RecursionError):
        value = json.loads(data)
        check_nesting(data, value)
        return value
    raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")


def storable(value: T) -> T:
    """`value` as it will be read back. What JSON in UTF-8 has no form for is spelled out as text."""
    with suppress(*_UNFIT):
        if _read_back(value, type(value)) == value:
            return value
    try:
        return _read_back(_spelled_out(msgspec.to_builtins(value)), type(value))
    except _UNFIT as error:
        cause = "it is nested too deep" if isinstance(error, RecursionError) else error
        raise Unstorable(f"The {type(value).__name__.lower()} cannot be kept in a session: {cause}.") from None


def _read_back(value: object, kind: type[T]) -> T:
    encoded = msgspec.json.encode(value)
    if len(encoded) > MAX_RECORD_BYTES:
        raise ValueError(f"it is larger than {MAX_RECORD_BYTES // 10**6} MB")
    check_nesting(encoded, value, MAX_RECORD_NESTING)
    return msgspec.json.decode(encoded, type=kind)


def _spelled_out(value: Any) -> Any:
    match value:
        case str():
            return value.encode(errors="backslashreplace").decode()  # lone surrogates
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case dict():
            return {_spelled_out(key): _spelled_out(item) for key, item in value.items()}
        case list() | tuple():
            return [_spelled_out(item) for item in value]
    return value
