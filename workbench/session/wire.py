"""An attached program's exact exchanges, as the `wire` field of a step keeps them. These fields are the file format.

A request repeats nearly all of the one before it, so it is stored as the pieces to copy from that one and the new text.
"""

import zlib
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

import msgspec
from msgspec import Struct

from workbench.errors import InputError
from workbench.session.steps import Step
from workbench.util.align import common_start
from workbench.util.json_fields import Json

MAX_BODY_BYTES = 64 * 2**20  # twice what the API takes

_CUT = b'",'  # ends most JSON strings, and is never inside a character
_SHORTEST_COPY = 32
_BLOCK = 1024

Piece = str | tuple[int, int]  # new text, or the offset and length of bytes in the base


class Body(Struct, frozen=True, omit_defaults=True):
    pieces: list[Piece]
    base: int = 0  # the earlier step whose request it copies from


class Response(Struct, frozen=True, omit_defaults=True):
    status: int
    headers: dict[str, str]
    zlib: bytes  # the body, which as a stream of events is ten times its text
    dropped: bool = False  # the connection ended before the body did

    @property
    def body(self) -> bytes:
        try:
            return zlib.decompressobj().decompress(self.zlib, MAX_BODY_BYTES)
        except zlib.error as error:
            raise InputError(f"A recorded response is damaged: {error}.") from None


class Wire(Struct, frozen=True, omit_defaults=True):
    response: Response
    request: Body | None = None  # as it went up
    original: Body | None = None  # as the program sent it, where edits changed it
    headers: dict[str, str] = {}  # the request's API version and betas
    replaces: int = 0  # with no request: the program was given this response in place of that step's

    def stored(self) -> Json:
        return msgspec.json.decode(msgspec.json.encode(self), type=Json)


def wire_of(step: Step | None) -> Wire | None:
    stored = getattr(step, "wire", None)
    try:
        return msgspec.convert(stored, Wire) if stored else None
    except msgspec.ValidationError as error:
        raise InputError(f"A recorded exchange is damaged: {error}.") from None


def pieces_of(body: bytes, base: bytes) -> list[Piece]:
    """How to make `body`, which is UTF-8, out of `base`."""
    alike = _common_length(body, base)
    *parts, last = base[alike:].split(_CUT)
    parts = [*(part + _CUT for part in parts), last]
    offsets = dict(zip(parts, accumulate(map(len, parts), initial=alike), strict=False))
    runs: list[bytearray | range] = [range(alike)]
    *parts, last = body[alike:].split(_CUT)
    for part in (*(part + _CUT for part in parts), last):
        run = runs[-1]
        if isinstance(run, range) and base.startswith(part, run.stop):
            runs[-1] = range(run.start, run.stop + len(part))
        elif len(part) >= _SHORTEST_COPY and part in offsets:
            runs.append(range(offsets[part], offsets[part] + len(part)))
        elif isinstance(run, bytearray):
            run += part
        else:
            runs.append(bytearray(part))
    return [(run.start, len(run)) if isinstance(run, range) else run.decode() for run in runs if run]


def _common_length(left: bytes, right: bytes) -> int:
    """How many bytes the two begin with in common, in whole characters."""
    starts = range(0, min(len(left), len(right)), _BLOCK)
    length = next((n for n in starts if left[n : n + _BLOCK] != right[n : n + _BLOCK]), starts[-1] if starts else 0)
    length += common_start(left[length : length + _BLOCK], right[length : length + _BLOCK])
    while 0 < length < len(left) and left[length] & 0xC0 == 0x80:
        length -= 1
    return length


def request_body(steps: Mapping[int, Step], step_id: int, *, original: bool = False) -> bytes:
    """A step's request as it went up, or as the program sent it. Each byte is copied once, however long the chain."""
    body = _body_at(steps, step_id, original)
    size = sum(len(piece.encode()) if isinstance(piece, str) else piece[1] for piece in body.pieces)
    if not 0 <= size <= 2 * MAX_BODY_BYTES:
        raise _damaged()
    result = bytearray(size)
    wanted = [(0, 0, size)]  # where in the result, from where in `body`, and how many bytes
    while wanted := _copy(body, wanted, result):
        if body.base >= step_id:
            raise _damaged()
        step_id = body.base
        body = _body_at(steps, step_id, original)
    return bytes(result)


def _copy(body: Body, wanted: list[tuple[int, int, int]], result: bytearray) -> list[tuple[int, int, int]]:
    """Fill in what `body` spells out, and return what is wanted from its base."""
    pieces = [piece.encode() if isinstance(piece, str) else range(piece[0], sum(piece)) for piece in body.pieces]
    starts = list(accumulate(map(len, pieces), initial=0))
    from_base = []
    for target, source, length in wanted:
        if source < 0 or source + length > starts[-1]:
            raise _damaged()
        while length > 0:
            n = bisect_right(starts, source) - 1
            part = pieces[n][source - starts[n] : source - starts[n] + length]
            if isinstance(part, range):
                from_base.append((target, part.start, len(part)))
            else:
                result[target : target + len(part)] = part
            target, source, length = target + len(part), source + len(part), length - len(part)
    return from_base


def _body_at(steps: Mapping[int, Step], step_id: int, original: bool) -> Body:
    wire = wire_of(steps.get(step_id))
    if not wire or not wire.request:
        raise _damaged()
    return wire.original if original and wire.original else wire.request


def _damaged() -> InputError:
    return InputError("A recorded request cannot be put together, because a line of the session is damaged.")


def betas_of(headers: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(headers.get("anthropic-beta", "").replace(",", " ").split())
