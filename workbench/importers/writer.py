"""Appending what another program's loop did to a session, one step after another."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from msgspec import structs

from workbench.providers.content import blocks_of, output_of, quoted, stop_reason_of
from workbench.providers.prices import cost_of
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Fork, Notice, Reply, Result, Setup, Step, User, text_blocks
from workbench.session.tree import Session
from workbench.util.json_fields import Json, as_amount, as_count, as_dict, as_id, as_text, as_time

S = TypeVar("S", bound=Step)

MAX_AGENT_DEPTH = 20
_COMMAND = "<command-name>"
# How Claude Code opens text that it adds to the user's turn.
_INJECTED = (
    "<system-reminder>",
    "<local-command-",
    _COMMAND,
    "<bash-",
    "<ide_",
    "<task-notification>",
    "<user-prompt-submit-hook>",
    "[Request interrupted by user",
)


def is_injected(block: Json) -> bool:
    text = as_text(block.get("text")).strip()
    return text.startswith(_INJECTED) and text.endswith((">", "]"))


def command_for_model(newest_first: Iterable[Json]) -> Json | None:
    """The last slash command among these blocks, unless Claude Code has answered it by itself."""
    for block in newest_first:
        text = as_text(block.get("text")).lstrip()
        if text.startswith((_COMMAND, "<local-command-std")):
            return block if text.startswith(_COMMAND) else None
    return None


class StepWriter:
    """The place where one agent's next step goes."""

    def __init__(
        self, session: Session, tip: int = 0, scope: str = "", waiting: Iterable[Call] = (), undated: float = 0
    ) -> None:
        self.session = session
        self.tip = tip
        self.scope = scope
        self.waiting = list(waiting)  # the last reply's calls that have no result yet
        self.undated = undated  # where given, a step without a time has that of the step before it, or else this
        self.agent: AgentSpec | None = None  # where given, a setup of it precedes each reply that needs one
        self.in_force: AgentSpec | None = None

    def add(self, step: S) -> S:
        if self.undated and not step.at:
            step = structs.replace(step, at=self.session.steps[self.tip].at if self.tip else self.undated)
        step = self.session.add(structs.replace(step, scope=self.scope) if self.scope else step, self.tip)
        self.tip = step.id
        if isinstance(step, Reply):
            self.waiting = step.calls
        elif isinstance(step, User):
            self.waiting = []
            if self.scope:
                self.in_force = None  # a sub-agent's setup lasts until its next message
        return step

    def fork(self, label: str, at: float = 0) -> None:
        """Begin a branch here, unless nothing follows yet."""
        if (left := self.session.branch_of(self.tip).tip) != self.tip:
            self.add(Fork(left=left, label=label, at=at))

    def branch(self, label: str, at: float = 0) -> "StepWriter":
        """A writer for another branch from the root."""
        writer = StepWriter(self.session, undated=self.undated)
        writer.fork(label, at)
        return writer

    def set_up(self, model: str = "", at: float = 0) -> None:
        """Put `agent` in force, on `model` from now on if one is named."""
        if self.agent and model and model != self.agent.model:
            self.agent = structs.replace(self.agent, model=model)
        if self.agent and self.agent is not self.in_force:
            if self.agent != self.in_force:
                self.add(Setup(spec=self.agent, at=at))
            self.in_force = self.agent

    def inside(self, call: Call) -> "StepWriter | None":
        """A writer for the sub-agent that answers `call`. Go on from its tip when it is done."""
        if call.reply.depth >= MAX_AGENT_DEPTH:
            self.session.problems.append(f"Sub-agents nested more than {MAX_AGENT_DEPTH} deep were left out.")
            return None
        return StepWriter(self.session, self.tip, call.inner_scope, undated=self.undated)

    def message(self, message: Json) -> None:
        """A Messages API message, which may also hold what a response does, a `timestamp` and a `cost`."""
        at = as_time(message.get("timestamp"))
        if message.get("role") == "assistant":
            self.reply(message, at)
            return
        blocks = blocks_of(message.get("content"), "user")
        spoken = [block for block in blocks if block["type"] != "tool_result"]
        for block in blocks:
            if block["type"] == "tool_result":
                self.result(block, at)
        if message.get("role") == "user" and len(spoken) == len(blocks):
            self.say(spoken, at)
        else:
            self.notice(spoken, at)

    def say(self, blocks: list[Json], at: float = 0) -> None:
        """The user's turn, with what was injected into it set apart. A sub-agent's task stays whole."""
        if self.scope or not blocks:
            self.add(User(content=blocks, at=at))
            return
        command = command_for_model(reversed(blocks)) if all(map(is_injected, blocks)) else None
        for injected, run in groupby(blocks, lambda block: block is not command and is_injected(block)):
            kind = Notice if injected else User
            self.add(kind(content=list(run), at=at))

    def notice(self, blocks: list[Json], at: float = 0, *, restarts: bool = False) -> None:
        if blocks:
            self.add(Notice(content=blocks, at=at, restarts=restarts))

    def reply(self, message: Json, at: float = 0, seconds: float = 0) -> None:
        blocks = list(_pairable(blocks_of(message.get("content"), "assistant")))
        model = as_text(message.get("model"))
        usage = {key: as_count(n) if isinstance(n, int) else n for key, n in as_dict(message.get("usage")).items()}
        self.set_up(model, at)
        cost = as_amount(message.get("cost"))
        reply = Reply(
            content=blocks,
            stop_reason=stop_reason_of(blocks, as_text(message.get("stop_reason"))),
            stop_details=as_dict(message.get("stop_details")) or None,
            model=model,
            usage=usage,
            cost=cost_of(model, usage) if cost is None else cost,
            seconds=seconds,
            at=at,
        )
        self.add(reply)

    def call_for(self, call_id: str) -> Call | None:
        """The waiting call with this id, or the first of them where the source has no ids."""
        return next((call for call in self.waiting if call.id == call_id or not call_id), None)

    def result(self, block: Json, at: float = 0, seconds: float = 0) -> None:
        """A `tool_result` block. One that answers no waiting call is kept as a notice."""
        call_id, content = as_id(block.get("tool_use_id")), output_of(block.get("content"))
        if call := self.call_for(call_id):
            self.waiting = [other for other in self.waiting if other is not call]
            failed = block.get("is_error") is True
            self.add(Result(index=call.index, content=content, is_error=failed, seconds=seconds, at=at))
        else:
            heading = text_blocks(f"[The result of {call_id or 'a call'}, which this history does not ask for]")
            self.notice(heading + blocks_of(content, "tool"), at)


def _pairable(blocks: list[Json]) -> Iterator[Json]:
    """Give each call an id, and each server call one result at most."""
    answered: set[str] = set()
    for position, block in enumerate(blocks):
        if block["type"] == "tool_use":
            yield block | {"id": as_id(block.get("id")) or f"call_{position}"}
        elif call_id := as_id(block.get("tool_use_id")):
            yield quoted(block) if call_id in answered else block
            answered.add(call_id)
        else:
            answered.discard(as_id(block.get("id")))
            yield block
