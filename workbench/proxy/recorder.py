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
from workbench.formats.anthropic_messages import blueprint_of
from workbench.formats.fields import as_dict
from workbench.formats.writer import Writer
from workbench.proxy.answers import Answer
from workbench.proxy.asked import Asked, Keys, Message, message_of
from workbench.proxy.places import Conversations, Place
from workbench.proxy.rewriting import Edits, Prompt, Rewriter
from workbench.session.blueprint import Blueprint, Json
from workbench.session.edits import reused
from workbench.session.paths import pending_calls
from workbench.session.steps import Fork, Notice, Origin, Reply, Result, Setup, Step, Stop, User
from workbench.session.tree import Branch, Session
from workbench.session.wire import RELEASED, Body, Wire, betas_of, pieces_of, request_body

S = TypeVar("S", bound=Step)
Ending = TypeVar("Ending", Reply, Stop)

_STORED_HEADERS = ("anthropic-version", "anthropic-beta")


@dataclass(eq=False)
class Turn:
    """One request and what answers it."""

    asked: Asked
    keys: Keys
    headers: dict[str, str]
    sub_agent: str
    conversations: Conversations
    place: Place  # after its last message, and then after its reply
    tip: int
    edits: Edits
    is_new: bool  # not a request that was made before
    prompt: Prompt = field(default_factory=Prompt)
    sent: bytes = b""


class _Writer(Writer):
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
        self._blueprints: dict[object, Blueprint] = {}
        self._latest = 0, b"", b""  # the last exchange's step, and its request as sent and as the program made it
        self._unsaved = False

    def branch(self, turn: Turn) -> Branch:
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

    def begin(self, asked: Asked, keys: Keys, headers: Mapping[str, str]) -> Turn:
        """Add what is new in a request to the conversation that it goes on with."""
        sub_agent = headers.get("x-claude-code-agent-id", "")
        conversations = self._agents[headers.get("x-claude-code-session-id", ""), sub_agent]
        place, known = conversations.find(asked.messages)
        new = asked.messages[known:]
        stored = {name: headers[name] for name in _STORED_HEADERS if name in headers}
        turn = Turn(asked, keys, stored, sub_agent, conversations, place, place.tip, place.edits, is_new=bool(new))
        with self.saving():
            if new:
                self._add_messages(turn, new)
            self.set_up(turn)
        return turn

    def _add_messages(self, turn: Turn, messages: list[Message]) -> None:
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

    def _label(self, turn: Turn) -> str:
        if turn.sub_agent:
            return f"sub-agent {turn.sub_agent}"
        aside = not turn.asked.has_tools and any(setup.blueprint.tools for setup in self.session.setups)
        return "side call" if aside else "conversation"

    def _make_room(self, turn: Turn, label: str = "asked again") -> None:
        """Go on past the stops and setups that follow the turn. Where anything else does, fork."""
        last = tip = self.branch(turn).tip
        while tip != turn.tip and turn.tip and isinstance(step := self.session.steps[tip], Stop | Setup):
            tip = step.parent
        turn.tip = last if tip == turn.tip else self.session.add(Fork(label=label), turn.tip).id

    def add(self, turn: Turn, step: S) -> S:
        self._make_room(turn)
        step = self.session.add(step, turn.tip)
        turn.tip = step.id
        return step

    def set_up(self, turn: Turn) -> None:
        """Put the request's agent in force, with the prompt edits made so far."""
        turn.prompt = self.rewriter.prompt(turn.asked)
        self._put_in_force(turn)

    def _put_in_force(self, turn: Turn) -> None:
        self._make_room(turn)
        if (setup := self.setup(turn, turn.prompt)).blueprint != self.branch(turn).trail.blueprint():
            self.add(turn, setup)

    def setup(self, turn: Turn, prompt: Prompt) -> Setup:
        betas = betas_of(turn.headers)
        key = (*turn.asked.settings.items(), prompt.edits, betas)
        if key not in self._blueprints:
            fields = {name: turn.asked.field(name) for name in turn.asked.settings} | {"system": prompt.value}
            self._blueprints[key] = structs.replace(blueprint_of(turn.keys.hidden_in(fields)), betas=betas)
        return Setup(blueprint=self._blueprints[key], origin="edited" if prompt.edits else "live")

    def take_results(self, turn: Turn, branch: Branch, results: dict[str, Result]) -> None:
        """Move the turn to the branch where its results were edited, with what the request said after them."""
        heard = (step for step in branch.trail.steps if isinstance(step, User | Notice))
        answered = {step_id for step in heard for step_id in (step.id, step.source)}
        said: list[Step] = []
        for step in reversed(self.session.path(turn.tip)):
            if isinstance(step, Reply):
                turn.tip = max(each.result.id for each in branch.trail.by_step[step.id] if each.result)
                break
            if isinstance(step, User | Notice) and step.id not in answered:
                said.insert(0, step)
        for step in branch.trail.steps:  # the edit has brought its notices along
            if isinstance(step, Notice) and step.parent == turn.tip:
                turn.tip = step.id
        for step in said:
            self.add(turn, reused(step))
        turn.edits = turn.place.edits = replace(turn.edits, results=turn.edits.results | results)
        turn.place.tip = turn.tip

    def end(self, turn: Turn, step: Ending, answer: Answer) -> Ending:
        """Add the reply, or the stop that says why there is none, with the exchange."""
        sent = turn.keys.hidden(turn.sent)
        original = sent if turn.sent is turn.asked.body else turn.keys.hidden(turn.asked.body)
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

    def _base(self, turn: Turn) -> tuple[int, bytes, bytes]:
        base, steps = turn.place.wire, self.session.steps
        if base in (0, self._latest[0]):
            return self._latest
        return base, request_body(steps, base), request_body(steps, base, original=True)

    def give(self, turn: Turn, content: list[Json], tell: str = "") -> None:
        """The program gets the reply at the turn's tip, so its next request may go on from there."""
        reply = message_of(json.dumps({"role": "assistant", "content": content}).encode())
        place = turn.place = turn.place.followed_by(reply, turn.tip)
        notes = {reply.calls[-1]: tell} if tell and reply.calls else {}
        place.edits = replace(turn.edits, notes=turn.edits.notes | notes)
        place.given_at = time.monotonic()
        turn.conversations.note_calls(reply, place)
        self.rewriter.note_thinking(reply, turn.prompt)

    def take_reply(self, turn: Turn, old: Reply, edited: Reply, answer: Answer) -> None:
        """Move the turn to an edit of its reply, and keep what the program gets for a replay."""
        turn.tip = edited.id
        wire = Wire(response=answer.stored(), replaces=old.id)
        with self.saving():
            self.add(turn, Stop(reason=RELEASED, message="The program was given this edit.", wire=wire.stored()))
