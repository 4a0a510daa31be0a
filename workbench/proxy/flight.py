"""One request's way up and its reply's way back. It outlives the client's connection, so a retry can take it over."""

import asyncio
import time
import zlib
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from msgspec import structs

from workbench.formats.fields import as_text
from workbench.loop.runner import CANCELLED
from workbench.models.protocol import ModelError
from workbench.models.stream import Assembler, reply_of
from workbench.proxy.answers import Answer, Dropped, Head, Parts, decoder, failure_of, written
from workbench.proxy.asked import Asked, Keys
from workbench.proxy.holds import Holds
from workbench.proxy.observer import Observer
from workbench.proxy.recorder import Recorder, Turn
from workbench.proxy.view import View
from workbench.session.blocks import without
from workbench.session.blueprint import Json
from workbench.session.steps import Reply, Stop


@dataclass(frozen=True)
class Shared:
    """What every flight works with."""

    recorder: Recorder
    view: View
    holds: Holds
    observer: Observer
    replaying: bool


class _Arrival:
    """A response as far as it has come."""

    def __init__(self, head: Head, on_delta: Callable[[str, str], None]) -> None:
        self.head = head
        self.raw = bytearray()
        self.plain = bytearray()
        self.dropped = False
        self.assembler = Assembler(head.get("content-type"), on_delta)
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
            raise failure_of(Answer(self.head, bytes(self.plain)))
        return self.assembler.message()


class Flight:
    def __init__(self, shared: Shared, turn: Turn, fetch: Callable[[bytes], Parts]) -> None:
        self.turn = turn
        self.attempt = 0  # the client's own count of its retries
        self._shared = shared
        self._fetch = fetch
        self._streams = turn.asked.streams  # what the present client wants
        self._client: asyncio.Task[object] | None = None
        self._attended = asyncio.Event()
        self._outbox: asyncio.Queue[Head | bytes | Dropped | None] = asyncio.Queue()
        self._delayed = False  # by us, so a client that gives up will probably be back
        self._answering = False
        self._arrival: _Arrival | None = None
        self.task = asyncio.create_task(self._fly())

    @property
    def abandoned(self) -> bool:
        return not self._attended.is_set()

    def is_retried_by(self, asked: Asked, keys: Keys, attempt: int) -> bool:
        """Claude Code retries a stream without streaming, and may then ask for fewer tokens."""
        ours = self.turn.asked
        return (
            self._delayed
            and not self._answering
            and (self.abandoned or attempt > self.attempt)
            and keys.values == self.turn.keys.values
            and without(asked.settings, "max_tokens") == without(ours.settings, "max_tokens")
            and asked.history == ours.history
        )

    async def answer(self, asked: Asked, attempt: int) -> Parts:
        """The response, for the client of the task that asks. An earlier client is cut off."""
        if self._client:
            self._client.cancel()
        client = self._client = asyncio.current_task()
        self._streams, self.attempt = asked.streams, attempt
        self._attended.set()
        part: Head | bytes | Dropped | None = b""
        try:
            while isinstance(part := await self._outbox.get(), Head | bytes):
                yield part
            if part:
                raise part
        finally:
            if self._client is client:
                self._client = None
                self._attended.clear()
                if isinstance(part, Head | bytes) and (self._answering or not self._delayed):
                    self.task.cancel()  # as if the program had hung up on the API itself

    def _send(self, *parts: Head | bytes | Dropped | None) -> None:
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
        turn.sent = shared.recorder.rewriter.body(turn.asked, turn.edits, turn.prompt)

    async def _receive(self) -> None:
        """Pass the response on as it comes, unless it may have to be held."""
        passed = 0
        async with aclosing(self._fetch(self.turn.sent)) as parts:
            head = await anext(parts)
            assert isinstance(head, Head)
            arrival = self._arrival = _Arrival(head, self._on_delta)
            wanted_as_it_is = not self.abandoned and self._streams == self.turn.asked.streams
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
        hung_up = Stop(reason=CANCELLED, message="The program hung up before the reply was whole.")
        if not arrival:
            with shared.recorder.saving():
                shared.recorder.add(turn, hung_up)
            return None
        cancelled = bool(self.task.cancelling())
        answer = Answer(arrival.head, turn.keys.hidden(bytes(arrival.plain)), arrival.dropped)
        try:
            message = arrival.message()
        except ModelError as error:
            stop = hung_up if cancelled else Stop(reason=error.reason, message=str(error), failed=True)
            said, partial = turn.keys.hidden_in([stop.message, error.partial])
            shared.recorder.end(turn, structs.replace(stop, message=said, partial=partial), answer)
            return None
        if (shown := turn.keys.hidden_in(message)) != message:  # a stream may hold the key in pieces
            answer = written(shown, arrival.head, streams=turn.asked.streams)
        reply = structs.replace(reply_of(shown, as_text(turn.asked.field("model"))), seconds=seconds)
        if shared.replaying:
            reply = structs.replace(reply, origin="recorded", usage={}, cost=0, seconds=0)
        reply = shared.recorder.end(turn, reply, answer)
        shared.view.notice(turn)
        return reply, message

    async def _hold_reply(self, outcome: tuple[Reply, Json] | None) -> None:
        shared, turn, arrival = self._shared, self.turn, self._arrival
        assert arrival
        answer = Answer(arrival.head, bytes(arrival.raw), arrival.dropped)
        hold = shared.holds.hold("reply", turn) if outcome else None
        if hold:
            await shared.holds.release_of(hold)
        edited = hold.edited_reply if hold else None
        await self._attended.wait()
        if outcome:
            reply, message = outcome
            if edited:
                message = message | {"content": edited.content, "stop_reason": edited.stop_reason}
            if edited or self._streams != turn.asked.streams:
                answer = written(message, arrival.head, streams=self._streams)
            if edited:
                shared.recorder.take_reply(turn, reply, edited, answer)
                shared.view.notice(turn)
            shared.recorder.give(turn, message["content"], edited.tell if edited else "")
        self._send(answer.head, answer.body, Dropped() if answer.dropped else None)
