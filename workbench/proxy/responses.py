"""Responses on their way to the program: as they came from the server, or built by the proxy."""

import json
import zlib
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass

from workbench.providers.backend import ModelError, status_error
from workbench.providers.formats import FORMATS
from workbench.providers.wire_format import RenderedBody, WireFormat
from workbench.session.wire import RecordedResponse
from workbench.util.json_fields import Json

READABLE_ENCODINGS = ("gzip", "deflate", "identity")

_BODY_HEADERS = ("content-type", "content-length", "content-encoding")
# The headers that a client acts on. Others are never stored, since a gateway may put a credential in any of them.
_STORED_HEADERS = ("content-type", "request-id", "x-request-id", "retry-after", "retry-after-ms", "x-should-retry")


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

    @classmethod
    def rendered(cls, body: RenderedBody, status: int = 200, headers: Iterable[tuple[str, str]] = ()) -> "HttpResponse":
        """A response of the proxy's own making, with those of `headers` that do not describe a body."""
        kept = [(name, value) for name, value in headers if name.lower() not in _BODY_HEADERS]
        return cls(ResponseHead(status, [*kept, ("content-type", body.content_type)]), body.body)

    def converted(self, wire_format: WireFormat, *, streams: bool) -> "HttpResponse":
        """The same reply as a stream or in one piece. A failure stays as it is."""
        accumulator = wire_format.accumulator(self.head.get("content-type"))
        accumulator.feed(self.body)
        try:
            return reply_response(wire_format, accumulator.response(), self.head, streams=streams)
        except ModelError:
            return self


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """A function that undoes a content encoding chunk by chunk. It raises `zlib.error` for any other bytes."""
    if encoding.lower() in ("", "identity"):
        return bytes
    return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress  # 32 accepts both gzip and deflate


def error_response(status: int, kind: str, message: str, *, retry: bool = False) -> HttpResponse:
    """The proxy's own error, in the form that the APIs share, so that the program's SDK shows its message."""
    body = FORMATS["messages"].render_error(kind, f"workbench attach: {message}")
    return HttpResponse.rendered(body, status, [("x-should-retry", json.dumps(retry))])


def model_error_of(response: HttpResponse) -> ModelError:
    """The error that a response with a status other than 200 stands for."""
    try:
        body = json.loads(response.body)
    except (ValueError, RecursionError):
        body = response.body.decode(errors="replace")
    return status_error(response.head.status, body, {})


def reply_response(wire_format: WireFormat, response: Json, head: ResponseHead, *, streams: bool) -> HttpResponse:
    """A reply as the API would send it, with the headers of `head`."""
    return HttpResponse.rendered(wire_format.render_response(response, streams=streams), headers=head.headers)
