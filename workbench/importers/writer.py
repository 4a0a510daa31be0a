"""Turns another program's messages into steps of a session. Every importer and the proxy write through it."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, TypeVar

from msgspec import structs

from workbench.importers.injected import is_injected, split_by_name, typed_flags
from workbench.providers.content import blocks_of, quoted, stop_reason_of, tool_result_content
from workbench.providers.prices import cost_of
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Fork, Notice, Reply, Result, Setup, Step, User, text_blocks
from workbench.session.tree import Session
from workbench.session.wrappers import SKILL_OPENING
from workbench.util.json_fields import Json, as_amount, as_count, as_dict, as_id, as_text, as_time

S = TypeVar("S", bound=Step)

MAX_AGENT_DEPTH = 20
_RESPONSE_FIELDS = frozenset({"model", "cost", "stop_reason", "stop_details"})


class StepWriter:
    """A cursor that appends one agent's steps to a session.

    Attributes:
        tip: The id of the step that the next one follows. 0 is the root.
        scope: Empty for the main agent; for a sub-agent, the `Step.scope` of its steps.
        waiting: The last reply's calls that have no result yet.
        default_time: If set, a step without a time takes that of the step before it, and the first step takes this.
        agent: If set, a `Setup` step for it is written before the next reply, unless it is in force already.
        is_repeating: The steps are history that another run made, so they are marked as reused and not counted.
        model_prefix: What the agent's model has before the name that a reply gives.
        in_force: The agent of the last `Setup` step.
    """

    def __init__(
        self, session: Session, tip: int = 0, scope: str = "", waiting: Iterable[Call] = (), default_time: float = 0
    ) -> None:
        self.session = session
        self.tip = tip
        self.scope = scope
        self.waiting = list(waiting)
        self.default_time = default_time
        self.agent: AgentSpec | None = None
        self.model_prefix = ""
        self.is_repeating = False
        self.in_force: AgentSpec | None = None

    def add(self, step: S) -> S:
        """Append a step after `tip`, and return it as the session stored it."""
        if self.default_time and not step.at:
            at = self.session.steps[self.tip].at if self.tip else self.default_time
            step = structs.replace(step, at=at)
        if self.scope:
            step = structs.replace(step, scope=self.scope)
        if self.is_repeating:
            step = structs.replace(step, origin="recorded")
        step = self.session.add(step, self.tip)
        self.tip = step.id
        if isinstance(step, Reply):
            self.waiting = step.calls
        elif type(step) is User:
            self.waiting = []
            if self.scope:
                self.in_force = None  # a sub-agent's setup lasts only until its next message
        return step

    def repeat(self, step: Step) -> None:
        """Copy a step that a compaction kept. The copy is marked as reused, so it is sent but not counted again."""
        if step.scope != self.scope or not isinstance(step, User | Notice | Reply | Result):
            return
        repeated = structs.replace(step, origin="recorded", source=step.id)
        if isinstance(repeated, Reply):
            repeated = structs.replace(repeated, usage={}, cost=None, wire=None)
        self.add(repeated)

    def rewind(self, turns: int, at: float = 0) -> None:
        """Go on from before the last `turns` user messages, on a new branch."""
        step = self.session.steps.get(self.tip)
        while step and turns:
            if isinstance(step, User) and not step.scope:
                self.tip = step.parent
                turns -= 1
            step = self.session.steps.get(step.parent)
        self.waiting = []
        self.in_force = None  # its setup may have been among those steps
        self.fork("rollback", at)

    def fork(self, label: str, at: float = 0) -> None:
        """Start a new branch at `tip`. Does nothing if no step follows `tip` yet."""
        branch_tip = self.session.branch_of(self.tip).tip
        if branch_tip != self.tip:
            self.add(Fork(left=branch_tip, label=label, at=at))

    def for_new_branch(self, label: str, at: float = 0) -> "StepWriter":
        """Return a writer for a new branch that starts at the root of the session."""
        writer = StepWriter(self.session, default_time=self.default_time)
        writer.fork(label, at)
        return writer

    def for_subagent(self, call: Call) -> "StepWriter | None":
        """Return a writer for the sub-agent that answers `call`, or None if sub-agents are nested too deep.

        The caller must take over that writer's `tip` when the sub-agent is done.
        """
        if call.reply.depth >= MAX_AGENT_DEPTH:
            self.session.problems.append(f"Sub-agents nested more than {MAX_AGENT_DEPTH} deep were left out.")
            return None
        return StepWriter(self.session, self.tip, call.inner_scope, default_time=self.default_time)

    def set_up(self, model: str = "", at: float = 0) -> None:
        """Write a `Setup` step if `agent` is not in force yet. A `model` replaces the agent's from here on."""
        if self.agent is None:
            return
        if model and self.model_prefix + model != self.agent.model:
            self.agent = structs.replace(self.agent, model=self.model_prefix + model)
        if self.agent is self.in_force:  # the usual case, and far cheaper than comparing two specs
            return
        if self.agent != self.in_force:
            self.add(Setup(spec=self.agent, at=at))
        self.in_force = self.agent

    def message(self, message: Json) -> None:
        """Write a Messages API message of any role. It may also have a response's fields, `timestamp` and `cost`."""
        at = as_time(message["timestamp"]) if "timestamp" in message else 0
        role = message.get("role")
        if role == "assistant":
            self.reply(message, at)
            return
        has_results = False
        other_blocks = []
        for block in blocks_of(message.get("content"), "user"):
            if block["type"] == "tool_result":
                has_results = True
                self.result(block, at)
            else:
                other_blocks.append(block)
        if role == "user" and not has_results:
            self.user(other_blocks, at)
        elif other_blocks:
            self.notice(other_blocks, at)

    def user(self, blocks: list[Json], at: float = 0) -> None:
        """Write a user message. Injected text becomes notices."""
        if not blocks or (len(blocks) == 1 and not is_injected(blocks[0])):
            self.add(User(content=blocks, at=at))
            return
        flags = typed_flags(blocks)
        if self.scope and not any(flags):  # the task of a skill with `context: fork` is that skill's text
            flags[-1] = as_text(blocks[-1].get("text")).startswith(SKILL_OPENING)
        flagged = list(zip(blocks, flags, strict=True))
        if self.scope:  # a sub-agent begins with its task, so that comes before its context
            flagged.sort(key=lambda pair: not pair[1])
        for is_typed, group in groupby(flagged, lambda pair: pair[1]):
            content = [block for block, _ in group]
            if is_typed:
                self.add(User(content=content, at=at))
            else:
                self.notice(content, at)

    def notice(self, blocks: list[Json], at: float = 0, *, restarts: bool = False) -> None:
        """Write text that the model saw and no person typed, if any. `restarts` marks a compaction summary."""
        if restarts and blocks:
            self.add(Notice(content=blocks, at=at, restarts=True))
            return
        for group in split_by_name(blocks):
            self.add(Notice(content=group, at=at))

    def reply(self, message: Json, at: float = 0, seconds: float = 0, wire: Json | None = None, **fields: Any) -> None:
        """Write an assistant message. Unless it states a `cost`, that is worked out from its usage.

        `fields` are more of the reply's, such as `native`.
        """
        blocks = blocks_of(message.get("content"), "assistant")
        if len(blocks) != 1 or not _is_text_or_call_with_id(blocks[0]):
            blocks = list(_repair_call_ids(blocks))
        if not fields and _RESPONSE_FIELDS.isdisjoint(message) and not message.get("usage"):  # as in most logs
            if self.agent is not self.in_force:
                self.set_up(at=at)
            self.add(Reply(content=blocks, stop_reason=stop_reason_of(blocks), seconds=seconds, at=at, wire=wire))
            return
        model = as_text(message.get("model"))
        usage = _plausible_usage(message["usage"]) if message.get("usage") else {}
        cost = as_amount(message.get("cost"))
        if cost is None and usage:
            cost = cost_of(model, usage)
        self.set_up(model, at)
        reply = Reply(
            content=blocks,
            stop_reason=stop_reason_of(blocks, as_text(message.get("stop_reason"))),
            stop_details=as_dict(message.get("stop_details")) or None,
            model=model,
            usage=usage,
            cost=cost,
            seconds=seconds,
            at=at,
            wire=wire,
            **fields,
        )
        self.add(reply)

    def result(self, block: Json, at: float = 0, seconds: float = 0) -> None:
        """Write a `tool_result` block. One that answers no waiting call is kept as a notice."""
        call_id = as_id(block.get("tool_use_id"))
        content = tool_result_content(block.get("content"))
        call = self.find_waiting_call(call_id)
        if call is None:
            heading = text_blocks(f"[The result of {call_id or 'a call'}, which this history does not ask for]")
            self.notice(heading + blocks_of(content, "tool"), at)
            return
        self.waiting = [other for other in self.waiting if other is not call]
        is_error = block.get("is_error") is True
        self.add(Result(index=call.index, content=content, is_error=is_error, seconds=seconds, at=at))

    def find_waiting_call(self, call_id: str) -> Call | None:
        """Return the waiting call with this id. Some formats have no ids, so an empty one finds the first call."""
        for call in self.waiting:
            if not call_id or call.id == call_id:
                return call
        return None


def _plausible_usage(usage: object) -> Json:
    return {key: as_count(value) if isinstance(value, int) else value for key, value in as_dict(usage).items()}


def _is_text_or_call_with_id(block: Json) -> bool:
    if block["type"] == "tool_use":
        return bool(block.get("id")) and isinstance(block["id"], str)
    return bool(block["type"] == "text")


def _repair_call_ids(blocks: list[Json]) -> Iterator[Json]:
    """Give every call in a reply an id, and turn a server tool's second result for one call into text."""
    answered_ids: set[str] = set()
    for position, block in enumerate(blocks):
        if block["type"] == "tool_use":
            yield block | {"id": as_id(block.get("id")) or f"call_{position}"}
        elif call_id := as_id(block.get("tool_use_id")):
            yield quoted(block) if call_id in answered_ids else block
            answered_ids.add(call_id)
        else:
            answered_ids.discard(as_id(block.get("id")))  # a new server call may reuse an id
            yield block
