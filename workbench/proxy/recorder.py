"""Traffic to steps."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from msgspec import structs

from workbench.errors import StorageError
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import spec_of
from workbench.proxy.conversations import Conversations, HistoryNode
from workbench.proxy.requests import Keys, Message, ParsedRequest, message_of
from workbench.proxy.responses import HttpResponse
from workbench.proxy.rewriting import Edits, Rewriter, SystemPrompt
from workbench.session.edits import reused
from workbench.session.paths import pending_calls
from workbench.session.spec import AgentSpec
from workbench.session.steps import Fork, Notice, Origin, Reply, Result, Setup, Step, Stop, User
from workbench.session.tree import Branch, Session
from workbench.session.wire import Body, Wire, betas_of, pieces_of, request_body
from workbench.util.json_fields import Json, as_dict

S = TypeVar("S", bound=Step)
Ending = TypeVar("Ending", Reply, Stop)

_STORED_HEADERS = ("anthropic-version", "anthropic-beta")


@dataclass(eq=False)
class RoundTrip:
    """One request and what answers it."""

    parsed: ParsedRequest
    keys: Keys
    headers: dict[str, str]
    sub_agent: str
    conversations: Conversations
    place: HistoryNode  # after its last message, and then after its reply
    tip: int
    edits: Edits
    is_new: bool  # not a request that was made before
    prompt: SystemPrompt = field(default_factory=SystemPrompt)
    sent: bytes = b""


class _Writer(StepWriter):
    origin: Origin = "live"
    seconds = 0.0

    def add(self, step: S) -> S:
        timing = {"seconds": self.seconds} if isinstance(step, Result) else {}
        return super().add(structs.replace(step, origin=self.origin, **timing))


class Recorder:
    def __init__(self, session: Session, on_notice: Callable[[str], None]) -> None:
        self.session = session
        self.rewriter = Rewriter()
        self._on_notice = on_notice
        self._agents: defaultdict[tuple[str, str], Conversations] = defaultdict(Conversations)
        self._specs: dict[object, AgentSpec] = {}
        self._latest = 0, b"", b""  # the last exchange's step, and its request as sent and as the program made it
        self._unsaved = False

    def branch(self, turn: RoundTrip) -> Branch:
        return self.session.branch_of(turn.tip)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """A full disk must not break the program: the steps wait in memory for the next write."""
        try:
            with self.session.together():
                yield
            self._unsaved = False
        except StorageError as error:
            if not self._unsaved:
                self._on_notice(f"{error} The run goes on, and is saved as soon as that is possible.")
            self._unsaved = True

    def begin(self, parsed: ParsedRequest, keys: Keys, headers: Mapping[str, str]) -> RoundTrip:
        """Add what is new in a request to the conversation that it goes on with."""
        sub_agent = headers.get("x-claude-code-agent-id", "")
        conversations = self._agents[headers.get("x-claude-code-session-id", ""), sub_agent]
        place, known = conversations.find(parsed.messages)
        new = parsed.messages[known:]
        stored = {name: headers[name] for name in _STORED_HEADERS if name in headers}
        turn = RoundTrip(
            parsed, keys, stored, sub_agent, conversations, place, place.tip, place.edits, is_new=bool(new)
        )
        with self.saving():
            if new:
                self._add_messages(turn, new)
            self.set_up(turn)
        return turn

    def _add_messages(self, turn: RoundTrip, messages: list[Message]) -> None:
        self._make_room(turn, "another history" if turn.tip else self._label(turn))
        writer = _Writer(self.session, turn.tip, waiting=pending_calls(self.session.path(turn.tip)))
        # What comes up to the last reply happened before we looked, so it counts as neither a call nor a cost.
        past = max((count for count, message in enumerate(messages, 1) if message.from_model), default=0)
        if turn.place.given_at and not past:
            writer.seconds = round(time.monotonic() - turn.place.given_at, 3)
        for n, message in enumerate(messages):
            writer.origin = "recorded" if n < past else "live"
            data = as_dict(json.loads(turn.keys.hidden(message.raw)))
            writer.message({"role": data.get("role"), "content": data.get("content")})
            turn.place = turn.place.followed_by(message, writer.tip)
        turn.tip = writer.tip

    def _label(self, turn: RoundTrip) -> str:
        if turn.sub_agent:
            return f"sub-agent {turn.sub_agent}"
        aside = not turn.parsed.has_tools and any(setup.spec.tools for setup in self.session.setups)
        return "side call" if aside else "conversation"

    def _make_room(self, turn: RoundTrip, label: str = "asked again") -> None:
        """Go on past the stops and setups that follow the turn. Where anything else does, fork."""
        last = tip = self.branch(turn).tip
        while tip != turn.tip and turn.tip and isinstance(step := self.session.steps[tip], Stop | Setup):
            tip = step.parent
        turn.tip = last if tip == turn.tip else self.session.add(Fork(label=label), turn.tip).id

    def add(self, turn: RoundTrip, step: S) -> S:
        self._make_room(turn)
        step = self.session.add(step, turn.tip)
        turn.tip = step.id
        return step

    def set_up(self, turn: RoundTrip) -> None:
        """Put the request's agent in force, with the prompt edits made so far."""
        turn.prompt = self.rewriter.prompt(turn.parsed)
        self._put_in_force(turn)

    def _put_in_force(self, turn: RoundTrip) -> None:
        self._make_room(turn)
        if (setup := self.setup(turn, turn.prompt)).spec != self.branch(turn).history.spec():
            self.add(turn, setup)

    def setup(self, turn: RoundTrip, prompt: SystemPrompt) -> Setup:
        betas = betas_of(turn.headers)
        key = (*turn.parsed.settings.items(), prompt.edits, betas)
        if key not in self._specs:
            fields = {name: turn.parsed.field(name) for name in turn.parsed.settings} | {"system": prompt.value}
            self._specs[key] = structs.replace(spec_of(turn.keys.hidden_in(fields)), betas=betas)
        return Setup(spec=self._specs[key], origin="edited" if prompt.edits else "live")

    def take_results(self, turn: RoundTrip, branch: Branch, results: dict[str, Result]) -> None:
        """Move the turn to the branch where its results were edited, with what the request said after them."""
        heard = (step for step in branch.history.steps if isinstance(step, User | Notice))
        answered = {step_id for step in heard for step_id in (step.id, step.source)}
        said: list[Step] = []
        for step in reversed(self.session.path(turn.tip)):
            if isinstance(step, Reply):
                turn.tip = max(each.result.id for each in branch.history.by_step[step.id] if each.result)
                break
            if isinstance(step, User | Notice) and step.id not in answered:
                said.insert(0, step)
        for step in branch.history.steps:  # the edit has brought its notices along
            if isinstance(step, Notice) and step.parent == turn.tip:
                turn.tip = step.id
        for step in said:
            self.add(turn, reused(step))
        turn.edits = turn.place.edits = replace(turn.edits, results=turn.edits.results | results)
        turn.place.tip = turn.tip

    def end(self, turn: RoundTrip, step: Ending, answer: HttpResponse) -> Ending:
        """Add the reply, or the stop that says why there is none, with the exchange."""
        sent = turn.keys.hidden(turn.sent)
        original = sent if turn.sent is turn.parsed.body else turn.keys.hidden(turn.parsed.body)
        base, base_sent, base_original = self._base(turn)
        wire = Wire(
            response=answer.stored(),
            request=Body(pieces_of(sent, base_sent), base),
            original=None if original is sent else Body(pieces_of(original, base_original), base),
            headers=turn.headers,
        )
        with self.saving():
            self._put_in_force(turn)  # another request with the same history may have come in between
            step = self.add(turn, structs.replace(step, wire=wire.stored()))
        self._latest = step.id, sent, original
        turn.place.wire = step.id
        return step

    def _base(self, turn: RoundTrip) -> tuple[int, bytes, bytes]:
        base, steps = turn.place.wire, self.session.steps
        if base in (0, self._latest[0]):
            return self._latest
        return base, request_body(steps, base), request_body(steps, base, original=True)

    def give(self, turn: RoundTrip, content: list[Json], tell: str = "") -> None:
        """The program gets the reply at the turn's tip, so its next request may go on from there."""
        reply = message_of(json.dumps({"role": "assistant", "content": content}).encode())
        place = turn.place = turn.place.followed_by(reply, turn.tip)
        notes = {reply.calls[-1]: tell} if tell and reply.calls else {}
        place.edits = replace(turn.edits, notes=turn.edits.notes | notes)
        place.given_at = time.monotonic()
        turn.conversations.note_calls(reply, place)
        self.rewriter.note_thinking(reply, turn.prompt)

    def take_reply(self, turn: RoundTrip, old: Reply, edited: Reply, answer: HttpResponse) -> None:
        """Move the turn to an edit of its reply, and keep what the program gets for a replay."""
        turn.tip = edited.id
        wire = Wire(response=answer.stored(), replaces=old.id)
        with self.saving():
            self.add(turn, Stop(reason="released", message="The program was given this edit.", wire=wire.stored()))
