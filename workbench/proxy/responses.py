"""Responses on their way to the program: as they came from the server, or built by the proxy."""

import json
import zlib
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass

from workbench.providers.anthropic.stream import StreamAccumulator
from workbench.providers.backend import ModelError, status_error
from workbench.session.wire import RecordedResponse
from workbench.util.json_fields import Json, as_dict

READABLE_ENCODINGS = ("gzip", "deflate", "identity")

_BODY_HEADERS = ("content-type", "content-length", "content-encoding")
# The headers that a client acts on. Others are never stored, since a gateway may put a credential in any of them.
_STORED_HEADERS = ("content-type", "request-id", "retry-after", "retry-after-ms", "x-should-retry")


class ConnectionDropped(Exception):
    """The connection ended before the body was complete."""


@dataclass(frozen=True)
class ResponseHead:
    """A response's status line and headers."""

    status: int
    headers: list[tuple[str, str]]
    reason: str | None = None

    def get(self, name: str) -> str:
        """The value of a header, named in lower case. Empty where it is missing."""
        return next((value for key, value in self.headers if key.lower() == name), "")


# Yields a head and then chunks of the body. It may raise `ConnectionDropped`.
ResponseStream = AsyncGenerator[ResponseHead | bytes, None]


@dataclass(frozen=True)
class HttpResponse:
    """A response whose body has all arrived or, if `dropped`, all of it that ever will."""

    head: ResponseHead
    body: bytes
    dropped: bool = False

    @classmethod
    def from_stored(cls, response: RecordedResponse) -> "HttpResponse":
        headers = [(name, value) for name, value in response.headers.items() if name in _STORED_HEADERS]
        return cls(ResponseHead(response.status, headers), response.body, response.dropped)

    def stored(self) -> RecordedResponse:
        headers = {name: self.head.get(name) for name in _STORED_HEADERS if self.head.get(name)}
        return RecordedResponse(self.head.status, headers, zlib.compress(self.body), self.dropped)

    async def stream(self) -> ResponseStream:
        yield self.head
        yield self.body
        if self.dropped:
            raise ConnectionDropped

    def converted(self, *, streams: bool) -> "HttpResponse":
        """The same reply as a stream or in one piece. A failure stays as it is."""
        folder = StreamAccumulator(self.head.get("content-type"))
        folder.feed(self.body)
        try:
            return message_response(folder.message(), self.head, streams=streams)
        except ModelError:
            return self


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """A function that undoes a content encoding chunk by chunk. It raises `zlib.error` for any other bytes."""
    if encoding.lower() in ("", "identity"):
        return bytes
    return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress  # 32 accepts both gzip and deflate


def error_response(status: int, kind: str, message: str, *, retry: bool = False) -> HttpResponse:
    """The proxy's own error, in the API's form so that the program's SDK shows its message."""
    body = json.dumps({"type": "error", "error": {"type": kind, "message": f"workbench attach: {message}"}})
    headers = [("content-type", "application/json"), ("x-should-retry", json.dumps(retry))]
    return HttpResponse(ResponseHead(status, headers), body.encode())


def model_error_of(response: HttpResponse) -> ModelError:
    """The error that a response with a status other than 200 stands for."""
    try:
        body = json.loads(response.body)
    except (ValueError, RecursionError):
        body = response.body.decode(errors="replace")
    return status_error(response.head.status, body, {})


def message_response(message: Json, head: ResponseHead, *, streams: bool) -> HttpResponse:
    """A message as the API would send it, with those headers of `head` that do not describe the body."""
    headers = [(name, value) for name, value in head.headers if name.lower() not in _BODY_HEADERS]
    if streams:
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
    else:
        body = json.dumps(message)
    content_type = "text/event-stream; charset=utf-8" if streams else "application/json"
    return HttpResponse(ResponseHead(200, [*headers, ("content-type", content_type)]), body.encode())


def _events(message: Json) -> Iterator[Json]:
    """The events of a stream that adds up to a message."""
    stop_fields = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details") if key in message}
    yield {"type": "message_start", "message": message | dict.fromkeys(stop_fields) | {"content": []}}
    for index, block in enumerate(message["content"]):
        start, deltas = _split_block(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": stop_fields, "usage": {"output_tokens": 0} | as_dict(message.get("usage"))}
    yield {"type": "message_stop"}


def _split_block(block: Json) -> tuple[Json, list[Json]]:
    """A content block as a stream has it: an empty block, and the deltas that fill it."""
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
