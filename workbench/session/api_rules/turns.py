"""Which steps can be sent to the model, and which of their calls can be answered."""

from collections.abc import Iterator

from msgspec import structs

from workbench.session.paths import Steps
from workbench.session.steps import Notice, Reply, Result, Step, User
from workbench.util.json_fields import Json

DISCARDED_STOPS = frozenset({"refusal", "schema_enforcement_failed"})  # such a reply is never sent back
SERVER_CALL_TYPES = ("server_tool_use", "mcp_tool_use")  # calls that the API runs itself


def sendable(steps: Steps) -> list[Step]:
    """Return the steps that go into a request, from the last compaction on.

    A reply that was cut off is left out, so that it is asked for again, unless the user wrote a message after it.
    """
    kept: list[Step] = []
    cut_off: Reply | None = None
    for step in steps:
        if type(step) is Result:
            kept.append(step)
        elif type(step) is Reply and step.complete:
            kept.append(step)
            cut_off = None
        elif type(step) is Reply:
            cut_off = None if step.stop_reason in DISCARDED_STOPS else step
        elif type(step) is User:
            if cut_off:
                kept.append(cut_off)
            kept.append(step)
            cut_off = None
        elif type(step) is Notice and step.revises:
            kept = _revised(kept, step)
        elif type(step) is Notice:
            if step.restarts:
                kept.clear()
            kept.append(step)
            cut_off = None
    return kept


def _revised(steps: list[Step], revision: Notice) -> list[Step]:
    """Give a step, or a compaction's copy of it, a revision's content. A result goes where its call does."""
    positions = (n for n in reversed(range(len(steps))) if revision.revises in (steps[n].id, steps[n].source))
    position = next(positions, None)
    if position is None:
        return steps
    old, later = steps[position], steps[position + 1 :]
    new = structs.replace(old, content=revision.content)
    if isinstance(old, Reply) and isinstance(new, Reply):
        end = next((n for n, step in enumerate(later) if isinstance(step, Reply)), len(later))
        new_index = {call.id: call.index for call in new.calls}
        moves = {call.index: new_index[call.id] for call in old.calls if call.id in new_index}
        answers = [step for step in later[:end] if not isinstance(step, Result) or step.index in moves]
        later[:end] = [structs.replace(s, index=moves[s.index]) if isinstance(s, Result) else s for s in answers]
    return [*steps[:position], *([new] if revision.content else []), *later]


def without_cut_off_calls(reply: Reply, content: list[Json]) -> list[Json]:
    """Return an edit of `reply`'s content without its calls, if the reply was cut off.

    Their arguments may be incomplete, and the edited reply counts as complete, so they would otherwise run.
    """
    if reply.complete:
        return content
    return [block for block in content if block.get("type") != "tool_use"]


def abandoned_server_calls(steps: Steps) -> frozenset[str]:
    """Return the ids of server calls that had no result yet when user text came, which the API does not allow."""
    unresolved: set[str] = set()
    abandoned: set[str] = set()
    for step in steps:
        if type(step) is Reply:
            for block in step.content:
                if block.get("type") in SERVER_CALL_TYPES:
                    unresolved.add(str(block.get("id")))
                elif unresolved:
                    unresolved.discard(str(block.get("tool_use_id")))
        if unresolved and _adds_user_text(step):
            abandoned |= unresolved
            unresolved.clear()
    return frozenset(abandoned)


def _adds_user_text(step: Step) -> bool:
    if isinstance(step, Reply):
        return bool(step.tell)
    return isinstance(step, User | Notice)


def rounds(steps: Steps) -> Iterator[list[Step]]:
    """Split steps into rounds: consecutive replies, then the results and messages that answer them.

    A round can be encoded without looking at any later one.
    """
    current: list[Step] = []
    for step in steps:
        if isinstance(step, Reply) and current and not isinstance(current[-1], Reply):
            yield current
            current = []
        current.append(step)
    if current:
        yield current
