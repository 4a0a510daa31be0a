"""An attached program's exact HTTP requests and responses, as a step's `wire` field stores them.

The fields of these classes are the file format. A request repeats nearly all of the one before it, so it is stored as
ranges to copy from that one, and the new text.
"""

import zlib
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

import msgspec
from msgspec import Struct

from workbench.errors import InputError
from workbench.session.steps import Reply, Step, WireFormatName
from workbench.util.align import common_start
from workbench.util.json_fields import Json

MAX_BODY_BYTES = 64 * 2**20  # twice what the API takes
# The `Reply.prefix` of another program's reply in OpenAI's formats, where reasoning holds whatever comes before it.
PROGRAM_PREFIX = "program"

_SEPARATOR = b'",'  # ends most JSON strings, and is never inside a character
_SHORTEST_COPY = 32  # bytes; a shorter match is not worth a reference
_CHUNK_BYTES = 1024  # compared at a time when looking for the first difference

BodyPiece = str | tuple[int, int]  # new text, or the offset and length of bytes in the base


class RecordedBody(Struct, frozen=True, omit_defaults=True):
    """A request body, stored as its difference from an earlier one. `request_body` rebuilds it."""

    pieces: list[BodyPiece]
    base: int = 0  # the earlier step whose request it copies from


class RecordedResponse(Struct, frozen=True, omit_defaults=True):
    """An HTTP response as it was received."""

    status: int
    headers: dict[str, str]
    zlib: bytes  # the body, compressed: an event stream is ten times the size of its text
    dropped: bool = False  # the connection ended before the body did

    @property
    def body(self) -> bytes:
        """The body, decompressed, up to `MAX_BODY_BYTES`."""
        try:
            return zlib.decompressobj().decompress(self.zlib, MAX_BODY_BYTES)
        except zlib.error as error:
            raise InputError(f"A recorded response is damaged: {error}.") from None


class Wire(Struct, frozen=True, omit_defaults=True):
    """One recorded HTTP request and its response."""

    response: RecordedResponse | None = None  # a transcript records only the request
    request: RecordedBody | None = None  # as it was sent to the API
    original: RecordedBody | None = None  # as the program sent it, where edits changed it
    headers: dict[str, str] = {}  # the request's API version and betas
    replaces: int = 0  # with no request: the program was given this response in place of that step's
    format: WireFormatName = "messages"
    partial: bool = False  # a transcript held the request's history and tools, but not its options

    def stored(self) -> Json:
        """Return it as plain JSON, for a step's `wire` field."""
        return msgspec.json.decode(msgspec.json.encode(self), type=Json)


def wire_of(step: Step | None) -> Wire | None:
    """Return the request and response that a step recorded, if any. Raise an error if they are damaged."""
    stored = getattr(step, "wire", None)
    try:
        return msgspec.convert(stored, Wire) if stored else None
    except msgspec.ValidationError as error:
        raise InputError(f"A recorded request or response is damaged: {error}.") from None


def wire_format_of(reply: Reply) -> WireFormatName:
    """Return the format of the request that a reply answered."""
    return reply.endpoint.format if reply.endpoint else "messages"


def pieces_of(body: bytes, base: bytes) -> list[BodyPiece]:
    """Describe `body`, which is UTF-8, as new text and ranges to copy from `base`."""
    shared = _common_length(body, base)
    base_parts = _split(base[shared:])
    offsets = dict(zip(base_parts, accumulate(map(len, base_parts), initial=shared), strict=False))
    runs: list[bytearray | range] = [range(shared)]  # new bytes, or a range of `base`
    for part in _split(body[shared:]):
        run = runs[-1]
        if isinstance(run, range) and base.startswith(part, run.stop):
            runs[-1] = range(run.start, run.stop + len(part))
        elif len(part) >= _SHORTEST_COPY and part in offsets:
            runs.append(range(offsets[part], offsets[part] + len(part)))
        elif isinstance(run, bytearray):
            run.extend(part)
        else:
            runs.append(bytearray(part))
    return [(run.start, len(run)) if isinstance(run, range) else run.decode() for run in runs if run]


def _split(data: bytes) -> list[bytes]:
    """Split after each separator, so that the parts join up to `data` again."""
    *parts, last = data.split(_SEPARATOR)
    return [part + _SEPARATOR for part in parts] + [last]


def _common_length(left: bytes, right: bytes) -> int:
    """Return the length in bytes of the longest common prefix that ends on a whole character."""
    start = 0
    for start in range(0, min(len(left), len(right)), _CHUNK_BYTES):
        if left[start : start + _CHUNK_BYTES] != right[start : start + _CHUNK_BYTES]:
            break
    length = start + common_start(left[start : start + _CHUNK_BYTES], right[start : start + _CHUNK_BYTES])
    while 0 < length < len(left) and left[length] & 0xC0 == 0x80:  # a UTF-8 continuation byte
        length -= 1
    return length


def request_body(steps: Mapping[int, Step], step_id: int, *, original: bool = False) -> bytes:
    """Rebuild a step's request as it was sent to the API or, with `original`, as the program sent it.

    Each byte is copied once, however long the chain of bases is.
    """
    body = _body_at(steps, step_id, original)
    size = sum(len(piece.encode()) if isinstance(piece, str) else piece[1] for piece in body.pieces)
    if not 0 <= size <= 2 * MAX_BODY_BYTES:
        raise _damaged_request()
    result = bytearray(size)
    wanted = [(0, 0, size)]  # where in the result, from where in `body`, and how many bytes
    while wanted := _fill_in(body, wanted, result):
        if body.base >= step_id:  # a base is always an earlier step; anything else could loop for ever
            raise _damaged_request()
        step_id = body.base
        body = _body_at(steps, step_id, original)
    return bytes(result)


def _fill_in(body: RecordedBody, wanted: list[tuple[int, int, int]], result: bytearray) -> list[tuple[int, int, int]]:
    """Copy the wanted ranges that `body` holds as text into `result`, and return those to be taken from its base."""
    pieces = [
        piece.encode() if isinstance(piece, str) else range(piece[0], piece[0] + piece[1]) for piece in body.pieces
    ]
    starts = list(accumulate(map(len, pieces), initial=0))
    from_base = []
    for target, source, length in wanted:
        if source < 0 or source + length > starts[-1]:
            raise _damaged_request()
        while length > 0:
            index = bisect_right(starts, source) - 1
            offset = source - starts[index]
            part = pieces[index][offset : offset + length]
            if isinstance(part, range):
                from_base.append((target, part.start, len(part)))
            else:
                result[target : target + len(part)] = part
            target += len(part)
            source += len(part)
            length -= len(part)
    return from_base


def _body_at(steps: Mapping[int, Step], step_id: int, original: bool) -> RecordedBody:
    wire = wire_of(steps.get(step_id))
    if not wire or not wire.request:
        raise _damaged_request()
    return wire.original if original and wire.original else wire.request


def _damaged_request() -> InputError:
    return InputError("A recorded request cannot be rebuilt, because a line of the session is damaged.")


def betas_of(headers: Mapping[str, str]) -> tuple[str, ...]:
    """Return the beta features that a request's headers turn on."""
    return tuple(headers.get("anthropic-beta", "").replace(",", " ").split())
