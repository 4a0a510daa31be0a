"""A flow: one request on its way to the model, and the response on its way back to the program."""

import asyncio
import time
import zlib
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import structs

from workbench.providers.anthropic.stream import reply_from_message
from workbench.providers.backend import ModelError
from workbench.providers.wire_format import WireFormat
from workbench.proxy.follower import BranchFollower
from workbench.proxy.interceptor import Interceptor
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.placement import RoundTrip
from workbench.proxy.recorder import Recorder
from workbench.proxy.requests import ParsedRequest, RequestSecrets
from workbench.proxy.responses import (
    ConnectionDropped,
    HttpResponse,
    ResponseHead,
    ResponseStream,
    decompressor,
    model_error_of,
    reply_response,
)
from workbench.session.blocks import without
from workbench.session.steps import Endpoint, Reply, Stop
from workbench.session.wire import PROGRAM_PREFIX
from workbench.util.json_fields import Json, as_text

# What is queued for the client: a head, chunks of the body, and then None for a proper end or else the exception.
_OutboxItem = ResponseHead | bytes | ConnectionDropped | None


@dataclass(frozen=True)
class ProxyContext:
    """The parts of an attachment that every flow uses."""

    recorder: Recorder
    follower: BranchFollower
    interceptor: Interceptor
    observer: ProxyObserver
    replaying: bool


class _ReceivedReply(NamedTuple):
    step: Reply  # as it was recorded, with secrets masked
    response: Json  # as the server sent it


class _IncomingResponse:
    """A response, as far as it has arrived."""

    def __init__(self, wire_format: WireFormat, head: ResponseHead, on_delta: Callable[[str, str], None]) -> None:
        self.head = head
        self.raw = bytearray()
        self.decompressed = bytearray()
        self.dropped = False
        self._accumulator = wire_format.accumulator(head.get("content-type"), on_delta)
        self._decompress = decompressor(head.get("content-encoding"))

    def feed(self, chunk: bytes) -> None:
        self.raw += chunk
        try:
            data = self._decompress(chunk)
        except zlib.error:  # the program still gets these bytes, and the response is recorded as a failure
            return
        self.decompressed += data
        self._accumulator.feed(data)

    @property
    def has_last_event(self) -> bool:
        return self._accumulator.has_ended

    def response(self) -> Json:
        """The model's reply. Raises `ModelError` where the response is an error or is incomplete."""
        if self.head.status != 200:
            raise model_error_of(HttpResponse(self.head, bytes(self.decompressed)))
        return self._accumulator.response()


class Flow:
    """Holds, forwards and records one round trip, in a task of its own.

    It outlives the client's connection. A client that times out while something is held can therefore retry and take
    the flow over, and the model is asked only once.
    """

    def __init__(self, context: ProxyContext, trip: RoundTrip, fetch: Callable[[bytes], ResponseStream]) -> None:
        self.trip = trip
        self._context = context
        self._recorder = context.recorder
        self._fetch = fetch
        self._client: asyncio.Task[object] | None = None  # the handler of the connection that waits for the response
        self._client_connected = asyncio.Event()
        self._client_streams = trip.request.streams
        self._retry_count = 0  # as the client counts
        self._outbox: asyncio.Queue[_OutboxItem] = asyncio.Queue()
        self._delayed = False  # we made the client wait, so if it gives up it will probably retry
        self._response_started = False
        self._incoming: _IncomingResponse | None = None
        self.task = asyncio.create_task(self._run())

    # The client's side

    @property
    def abandoned(self) -> bool:
        """Whether no client is waiting for the response."""
        return not self._client_connected.is_set()

    @property
    def is_streaming(self) -> bool:
        """Whether the client has had the start of the response, and may be acting on it."""
        return self._response_started

    def is_retried_by(self, request: ParsedRequest, secrets: RequestSecrets, retry_count: int) -> bool:
        """Whether a new request should take this flow over.

        Claude Code retries a stream without streaming, and may then ask for fewer tokens.
        """
        first_try = self.trip.request
        return (
            self._delayed
            and not self._response_started
            and (self.abandoned or retry_count > self._retry_count)
            and secrets.api_keys == self.trip.secrets.api_keys
            and without(request.settings, "max_tokens") == without(first_try.settings, "max_tokens")
            and request.digests == first_try.digests
        )

    async def respond(self, request: ParsedRequest, retry_count: int) -> ResponseStream:
        """Yield the response to the calling task's client. An earlier client is disconnected."""
        if self._client:
            self._client.cancel()
        client = self._client = asyncio.current_task()
        self._client_streams = request.streams
        self._retry_count = retry_count
        self._client_connected.set()
        reached_end = False
        try:
            item = await self._outbox.get()
            while isinstance(item, ResponseHead | bytes):
                yield item
                item = await self._outbox.get()
            reached_end = True
            if isinstance(item, ConnectionDropped):
                raise item
        finally:
            if self._client is client:
                self._client = None
                self._client_connected.clear()
                expects_retry = self._delayed and not self._response_started
                if not reached_end and not expects_retry:
                    self.task.cancel()  # as if the program had disconnected from the API itself

    def _send_to_client(self, *items: _OutboxItem) -> None:
        self._response_started = True
        for item in items:
            self._outbox.put_nowait(item)

    def _end_response(self, last_chunk: bytes, *, dropped: bool) -> None:
        self._send_to_client(last_chunk, ConnectionDropped() if dropped else None)

    # The flow's own task

    async def _run(self) -> None:
        try:
            await self._intercept_request()
            started_at = time.monotonic()
            try:
                await self._forward()
            finally:  # a reply is paid for even where the program disconnects before its last bytes
                reply = self._record_response(seconds=round(time.monotonic() - started_at, 3))
                if reply and self._response_started:
                    self._recorder.mark_delivered(self.trip, reply.response)
            if not self._response_started:
                await self._deliver_buffered(reply)
        finally:
            self._send_to_client(ConnectionDropped())  # only a client that has not had the end reads this far

    async def _intercept_request(self) -> None:
        """Hold the request if it should be, and take over the edits made meanwhile."""
        context, trip = self._context, self.trip
        intercept = context.interceptor.intercept("request", trip)
        if not intercept:
            return
        self._delayed = True
        version = await context.interceptor.wait_for_release(intercept)
        with self._recorder.saving():
            if version.edited_results and not context.replaying:
                self._recorder.move_to_edited_results(trip, version.branch, version.edited_results)
            self._recorder.apply_prompt_edits(trip)
        context.follower.on_progress(trip)
        await self._client_connected.wait()  # do not pay for a request whose program has given up for good

    async def _forward(self) -> None:
        """Send the request, and stream the response to the client unless it has to be buffered."""
        trip = self.trip
        trip.sent_body = self._recorder.rewriter.body(trip.request, trip.edits, trip.prompt)
        bytes_passed = 0
        async with aclosing(self._fetch(trip.sent_body)) as stream:
            head = await anext(stream)
            assert isinstance(head, ResponseHead)
            incoming = self._incoming = _IncomingResponse(trip.request.format, head, self._on_delta)
            if self._must_buffer():
                self._delayed = True
            else:
                self._send_to_client(head)
            try:
                async for chunk in stream:
                    assert isinstance(chunk, bytes)
                    incoming.feed(chunk)
                    # A client may send its next request on seeing the last event, so that waits until we can record.
                    if self._response_started and not incoming.has_last_event:
                        self._send_to_client(bytes(incoming.raw[bytes_passed:]))
                        bytes_passed = len(incoming.raw)
            except ConnectionDropped:
                incoming.dropped = True
        if self._response_started:
            self._end_response(bytes(incoming.raw[bytes_passed:]), dropped=incoming.dropped)
            await asyncio.sleep(0)  # let the client's handler write first, so that it does not wait for the recording

    def _must_buffer(self) -> bool:
        return self.abandoned or self._client_wants_other_form or self._context.interceptor.may_hold_reply(self.trip)

    @property
    def _client_wants_other_form(self) -> bool:
        """Whether a retry asks for a stream where the first try did not, or the reverse."""
        return self._client_streams != self.trip.request.streams

    def _on_delta(self, kind: str, text: str) -> None:
        if self._recorder.branch_of(self.trip) is self._recorder.session.branch:
            self._context.observer.on_delta(kind, text)

    def _record_response(self, seconds: float) -> _ReceivedReply | None:
        """Record the reply and return it or, where none came, record a stop."""
        trip, incoming = self.trip, self._incoming
        disconnected = Stop(reason="cancelled", message="The program disconnected before the reply was complete.")
        if not incoming:
            with self._recorder.saving():
                self._recorder.add(trip, disconnected)
            return None
        response = HttpResponse(incoming.head, trip.secrets.mask(bytes(incoming.decompressed)), incoming.dropped)
        try:
            received = incoming.response()
        except ModelError as error:
            failed = Stop(reason=error.reason, message=str(error), failed=True)
            stop = disconnected if self.task.cancelling() else failed
            text, partial = trip.secrets.mask_json([stop.message, error.partial])
            self._recorder.record_response(trip, structs.replace(stop, message=text, partial=partial), response)
            return None
        masked = trip.secrets.mask_json(received)
        if masked != received:  # a stream may split a secret across events, where masking its bytes misses it
            response = reply_response(trip.request.format, masked, incoming.head, streams=trip.request.streams)
        reply = structs.replace(_reply_step(trip, masked), seconds=seconds)
        if self._context.replaying:
            reply = structs.replace(reply, origin="recorded", usage={}, cost=0, seconds=0)
        reply = self._recorder.record_response(trip, reply, response)
        self._context.follower.on_progress(trip)
        return _ReceivedReply(reply, received)

    async def _deliver_buffered(self, reply: _ReceivedReply | None) -> None:
        """Send a buffered response to the client, after holding its reply if that should be."""
        incoming = self._incoming
        assert incoming
        edited = await self._intercept_reply() if reply else None
        await self._client_connected.wait()
        response = HttpResponse(incoming.head, bytes(incoming.raw), incoming.dropped)
        trip, wire_format = self.trip, self.trip.request.format
        if reply and edited:
            message = {"content": edited.content, "stop_reason": edited.stop_reason}
            rewritten = wire_format.write_response(message, reply.response)
            response = reply_response(wire_format, rewritten, incoming.head, streams=self._client_streams)
            self._recorder.move_to_edited_reply(trip, reply.step, edited, response)
            self._recorder.rewriter.note_edited_reply(as_text(rewritten.get("id")), trip.sent_body, rewritten)
            self._context.follower.on_progress(trip)
            self._recorder.mark_delivered(trip, rewritten, note=edited.tell)
        elif reply:
            if self._client_wants_other_form:
                response = reply_response(wire_format, reply.response, incoming.head, streams=self._client_streams)
            self._recorder.mark_delivered(trip, reply.response)
        self._send_to_client(response.head)
        self._end_response(response.body, dropped=response.dropped)

    async def _intercept_reply(self) -> Reply | None:
        """Hold the reply if it should be. Returns the edit to deliver in its place, if there is one."""
        interceptor = self._context.interceptor
        intercept = interceptor.intercept("reply", self.trip)
        if not intercept:
            return None
        version = await interceptor.wait_for_release(intercept)
        return version.edited_reply


def _reply_step(trip: RoundTrip, response: Json) -> Reply:
    """A response as a step. In OpenAI's formats it keeps the server's own entries, for a fork to send back."""
    wire_format = trip.request.format
    message = wire_format.read_response(response)
    reply = reply_from_message(message, trip.request.model)
    if wire_format.name == "messages":
        return reply
    endpoint = Endpoint(format=wire_format.name, server=trip.server)
    return structs.replace(reply, endpoint=endpoint, native=message["native"], prefix=PROGRAM_PREFIX)
