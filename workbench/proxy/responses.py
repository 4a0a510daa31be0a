"""Responses on their way to the program: as they came, or written by us."""

import json
import zlib
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass

from workbench.providers.anthropic.stream import StreamFolder
from workbench.providers.backend import ModelError, status_error
from workbench.session.wire import Response
from workbench.util.json_fields import Json, as_dict

READABLE_ENCODINGS = ("gzip", "deflate", "identity")

_ABOUT_THE_BODY = ("content-type", "content-length", "content-encoding")
# The headers that a client acts on. Others are never stored, since a gateway may put a credential in any of them.
_STORED_HEADERS = ("content-type", "request-id", "retry-after", "retry-after-ms", "x-should-retry")


class Dropped(Exception):
    """The connection ended before the body did."""


@dataclass(frozen=True)
class ResponseHead:
    status: int
    headers: list[tuple[str, str]]
    reason: str | None = None

    def get(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")


Parts = AsyncGenerator[ResponseHead | bytes, None]  # a head, then pieces of the body. It may raise `Dropped`


@dataclass(frozen=True)
class HttpResponse:
    """A whole response."""

    head: ResponseHead
    body: bytes
    dropped: bool = False

    @classmethod
    def recorded(cls, response: Response) -> "HttpResponse":
        headers = [(name, value) for name, value in response.headers.items() if name in _STORED_HEADERS]
        return cls(ResponseHead(response.status, headers), response.body, response.dropped)

    def stored(self) -> Response:
        headers = {name: value for name in _STORED_HEADERS if (value := self.head.get(name))}
        return Response(self.head.status, headers, zlib.compress(self.body), self.dropped)

    async def parts(self) -> Parts:
        yield self.head
        yield self.body
        if self.dropped:
            raise Dropped

    def recast(self, *, streams: bool) -> "HttpResponse":
        """The same reply as a stream or in one piece. A failure stays as it is."""
        assembler = StreamFolder(self.head.get("content-type"))
        assembler.feed(self.body)
        try:
            return written(assembler.message(), self.head, streams=streams)
        except ModelError:
            return self


def decoder(encoding: str) -> Callable[[bytes], bytes]:
    """Undoes a content encoding, a piece at a time. Bytes that are not in that encoding raise `zlib.error`."""
    return bytes if encoding.lower() in ("", "identity") else zlib.decompressobj(zlib.MAX_WBITS | 32).decompress


def refusal(status: int, kind: str, message: str, *, retry: bool = False) -> HttpResponse:
    """An error of ours, in the API's form so that the program's SDK shows its message."""
    body = json.dumps({"type": "error", "error": {"type": kind, "message": f"workbench attach: {message}"}})
    headers = [("content-type", "application/json"), ("x-should-retry", json.dumps(retry))]
    return HttpResponse(ResponseHead(status, headers), body.encode())


def failure_of(answer: HttpResponse) -> ModelError:
    try:
        said = json.loads(answer.body)
    except (ValueError, RecursionError):
        said = answer.body.decode(errors="replace")
    return status_error(answer.head.status, said, {})


def written(message: Json, like: ResponseHead, *, streams: bool) -> HttpResponse:
    """A message as the API would send it."""
    headers = [(name, value) for name, value in like.headers if name.lower() not in _ABOUT_THE_BODY]
    if streams:
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
    else:
        body = json.dumps(message)
    kind = "text/event-stream; charset=utf-8" if streams else "application/json"
    return HttpResponse(ResponseHead(200, [*headers, ("content-type", kind)]), body.encode())


def _events(message: Json) -> Iterator[Json]:
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details") if key in message}
    yield {"type": "message_start", "message": message | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(message["content"]):
        start, deltas = _in_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 0} | as_dict(message.get("usage"))}
    yield {"type": "message_stop"}


def _in_deltas(block: Json) -> tuple[Json, list[Json]]:
    match block:
        case {"type": "text", "text": text}:
            return block | {"text": ""}, [{"type": "text_delta", "text": text}]
        case {"type": "thinking", "thinking": thinking, "signature": signature}:
            deltas = [
                {"type": "thinking_delta", "thinking": thinking},
                {"type": "signature_delta", "signature": signature},
            ]
            return block | {"thinking": "", "signature": ""}, deltas
        case {"input": arguments}:
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
    return block, []
