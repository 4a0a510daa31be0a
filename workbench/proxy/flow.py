"""One request's way up and its reply's way back. It outlives the client's connection, so a retry can take it over."""

import asyncio
import time
import zlib
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from msgspec import structs

from workbench.providers.anthropic.stream import StreamFolder, reply_of
from workbench.providers.backend import ModelError
from workbench.proxy.intercepts import Intercepts
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.recorder import Recorder, RoundTrip
from workbench.proxy.requests import Keys, ParsedRequest
from workbench.proxy.responses import Dropped, HttpResponse, Parts, ResponseHead, decoder, failure_of, written
from workbench.proxy.view import View
from workbench.session.blocks import without
from workbench.session.steps import Reply, Stop
from workbench.util.json_fields import Json, as_text


@dataclass(frozen=True)
class Shared:
    """What every flight works with."""

    recorder: Recorder
    view: View
    holds: Intercepts
    observer: ProxyObserver
    replaying: bool


class _Arrival:
    """A response as far as it has come."""

    def __init__(self, head: ResponseHead, on_delta: Callable[[str, str], None]) -> None:
        self.head = head
        self.raw = bytearray()
        self.plain = bytearray()
        self.dropped = False
        self.assembler = StreamFolder(head.get("content-type"), on_delta)
        self._decode = decoder(head.get("content-encoding"))

    def feed(self, chunk: bytes) -> None:
        self.raw += chunk
        try:
            data = self._decode(chunk)
        except zlib.error:  # it still reaches the program, and is recorded as an answer that is no message
            return
        self.plain += data
        self.assembler.feed(data)

    @property
    def seems_over(self) -> bool:
        return self.plain[-40:].rstrip(b"\r\n }").endswith(b'"message_stop"')

    def message(self) -> Json:
        if self.head.status != 200:
            raise failure_of(HttpResponse(self.head, bytes(self.plain)))
        return self.assembler.message()


class Flow:
    def __init__(self, shared: Shared, turn: RoundTrip, fetch: Callable[[bytes], Parts]) -> None:
        self.turn = turn
        self.attempt = 0  # the client's own count of its retries
        self._shared = shared
        self._fetch = fetch
        self._streams = turn.parsed.streams  # what the present client wants
        self._client: asyncio.Task[object] | None = None
        self._attended = asyncio.Event()
        self._outbox: asyncio.Queue[ResponseHead | bytes | Dropped | None] = asyncio.Queue()
        self._delayed = False  # by us, so a client that gives up will probably be back
        self._answering = False
        self._arrival: _Arrival | None = None
        self.task = asyncio.create_task(self._fly())

    @property
    def abandoned(self) -> bool:
        return not self._attended.is_set()

    def is_retried_by(self, parsed: ParsedRequest, keys: Keys, attempt: int) -> bool:
        """Claude Code retries a stream without streaming, and may then ask for fewer tokens."""
        ours = self.turn.parsed
        return (
            self._delayed
            and not self._answering
            and (self.abandoned or attempt > self.attempt)
            and keys.values == self.turn.keys.values
            and without(parsed.settings, "max_tokens") == without(ours.settings, "max_tokens")
            and parsed.digests == ours.digests
        )

    async def answer(self, parsed: ParsedRequest, attempt: int) -> Parts:
        """The response, for the client of the task that asks. An earlier client is cut off."""
        if self._client:
            self._client.cancel()
        client = self._client = asyncio.current_task()
        self._streams, self.attempt = parsed.streams, attempt
        self._attended.set()
        part: ResponseHead | bytes | Dropped | None = b""
        try:
            while isinstance(part := await self._outbox.get(), ResponseHead | bytes):
                yield part
            if part:
                raise part
        finally:
            if self._client is client:
                self._client = None
                self._attended.clear()
                if isinstance(part, ResponseHead | bytes) and (self._answering or not self._delayed):
                    self.task.cancel()  # as if the program had hung up on the API itself

    def _send(self, *parts: ResponseHead | bytes | Dropped | None) -> None:
        self._answering = True
        for part in parts:
            self._outbox.put_nowait(part)

    async def _fly(self) -> None:
        try:
            await self._hold_request()
            began = time.monotonic()
            try:
                await self._receive()
            finally:  # a reply is paid for even where the program hangs up on its last bytes
                outcome = self._record(round(time.monotonic() - began, 3))
                if outcome and self._answering:
                    self._shared.recorder.give(self.turn, outcome[1]["content"])
            if not self._answering:
                await self._hold_reply(outcome)
        finally:
            self._send(Dropped())  # which only a client that has not had the end will see

    async def _hold_request(self) -> None:
        shared, turn = self._shared, self.turn
        if hold := shared.holds.hold("request", turn):
            self._delayed = True
            await shared.holds.release_of(hold)
            with shared.recorder.saving():
                if not shared.replaying and (results := hold.edited_results):
                    shared.recorder.take_results(turn, hold.branch, results)
                shared.recorder.set_up(turn)
            shared.view.notice(turn)
            await self._attended.wait()  # nothing is paid for a program that has given up for good
        turn.sent = shared.recorder.rewriter.body(turn.parsed, turn.edits, turn.prompt)

    async def _receive(self) -> None:
        """Pass the response on as it comes, unless it may have to be held."""
        passed = 0
        async with aclosing(self._fetch(self.turn.sent)) as parts:
            head = await anext(parts)
            assert isinstance(head, ResponseHead)
            arrival = self._arrival = _Arrival(head, self._on_delta)
            wanted_as_it_is = not self.abandoned and self._streams == self.turn.parsed.streams
            if wanted_as_it_is and not self._shared.holds.may_hold_reply(self.turn):
                self._send(head)
            else:
                self._delayed = True
            try:
                async for chunk in parts:
                    assert isinstance(chunk, bytes)
                    arrival.feed(chunk)
                    # A client may ask again on seeing the last event, and by then the reply must be recorded.
                    if self._answering and not arrival.seems_over:
                        self._send(bytes(arrival.raw[passed:]))
                        passed = len(arrival.raw)
            except Dropped:
                arrival.dropped = True
        if self._answering:
            self._send(bytes(arrival.raw[passed:]), Dropped() if arrival.dropped else None)
            await asyncio.sleep(0)  # the client's turn, so that it does not wait for our bookkeeping

    def _on_delta(self, kind: str, text: str) -> None:
        if self._shared.recorder.branch(self.turn) is self._shared.recorder.session.branch:
            self._shared.observer.on_delta(kind, text)

    def _record(self, seconds: float) -> tuple[Reply, Json] | None:
        """Returns the reply and its message, where one came."""
        shared, turn, arrival = self._shared, self.turn, self._arrival
        hung_up = Stop(reason="cancelled", message="The program hung up before the reply was whole.")
        if not arrival:
            with shared.recorder.saving():
                shared.recorder.add(turn, hung_up)
            return None
        cancelled = bool(self.task.cancelling())
        answer = HttpResponse(arrival.head, turn.keys.hidden(bytes(arrival.plain)), arrival.dropped)
        try:
            message = arrival.message()
        except ModelError as error:
            stop = hung_up if cancelled else Stop(reason=error.reason, message=str(error), failed=True)
            said, partial = turn.keys.hidden_in([stop.message, error.partial])
            shared.recorder.end(turn, structs.replace(stop, message=said, partial=partial), answer)
            return None
        if (shown := turn.keys.hidden_in(message)) != message:  # a stream may hold the key in pieces
            answer = written(shown, arrival.head, streams=turn.parsed.streams)
        reply = structs.replace(reply_of(shown, as_text(turn.parsed.field("model"))), seconds=seconds)
        if shared.replaying:
            reply = structs.replace(reply, origin="recorded", usage={}, cost=0, seconds=0)
        reply = shared.recorder.end(turn, reply, answer)
        shared.view.notice(turn)
        return reply, message

    async def _hold_reply(self, outcome: tuple[Reply, Json] | None) -> None:
        shared, turn, arrival = self._shared, self.turn, self._arrival
        assert arrival
        answer = HttpResponse(arrival.head, bytes(arrival.raw), arrival.dropped)
        hold = shared.holds.hold("reply", turn) if outcome else None
        if hold:
            await shared.holds.release_of(hold)
        edited = hold.edited_reply if hold else None
        await self._attended.wait()
        if outcome:
            reply, message = outcome
            if edited:
                message = message | {"content": edited.content, "stop_reason": edited.stop_reason}
            if edited or self._streams != turn.parsed.streams:
                answer = written(message, arrival.head, streams=self._streams)
            if edited:
                shared.recorder.take_reply(turn, reply, edited, answer)
                shared.view.notice(turn)
            shared.recorder.give(turn, message["content"], edited.tell if edited else "")
        self._send(answer.head, answer.body, Dropped() if answer.dropped else None)
