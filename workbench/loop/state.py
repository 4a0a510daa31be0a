"""A run sees its own writes and no other run's: which recorded answers that rules out, and where it cannot be kept."""

from collections import Counter
from collections.abc import Iterable, Mapping

from workbench.session.cassette import Cassette
from workbench.session.effects import answered_calls, notes_on
from workbench.session.history import History, ToolInvocation
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import Call, Reply, Result, Step
from workbench.session.tree import Session

_Specs = Mapping[str, AgentSpec]
_OF_ANOTHER_RUN = "{} ran on another branch or in the recording, and not here, so a result may show its effect."
_OF_A_TEST = (
    "{} has a recorded answer in this test. If it was ever really run, a result from before it may show its effect. "
    "A [[recorded]] answer for that read rules this out."
)
_OUT_OF_ORDER = "{} really ran before a write that comes earlier here, so a result may show them in that order."


def notes_on_other_writes(cassette: Cassette, specs: _Specs) -> tuple[str, ...]:
    """Name the real writes of other branches and of the recording, which a tool that runs now may see."""
    session = cassette.session
    if len(session.branches) == 1:
        return ()
    calls = list(session.writes.unfinished.values())
    for reply_id, index in session.writes.answers:
        reply = session.steps[reply_id]
        if isinstance(reply, Reply):
            calls.append(reply.calls[index])
    of_test = []
    for recording in cassette.left:  # a test's or another program's writes have no start
        for write in _real_writes(recording, specs):
            if not write.answer or write.answer.origin == "edited" or _is_a_copy(write):
                continue
            if write.answer.origin == "recorded" and not recording.setups:
                of_test.append(write.call)
            else:
                calls.append(write.call)
    distinct = {call.place: call for call in calls}
    still_to_come = _beyond(of_test, _real_writes(cassette.history, specs))
    return _notes_against(distinct.values(), cassette, specs) + notes_on(still_to_come, _OF_A_TEST)


def outlives_writes(recorded: Result, tool: Tool, cassette: Cassette, specs: _Specs) -> bool:
    """Whether this branch has done no write that the recording had not done when it got this answer.

    A sandbox can be rebuilt, so there the recording must not have done any other write either.
    """
    recording = _recording_of(recorded, cassette)
    if recording is None:
        return True
    ours = [each.call for each in _real_writes(cassette.history, specs) if _original_answer(each, cassette.session)]
    if ours and _beyond(ours, _before(recorded, _real_writes(recording, specs))):
        return False
    if not tool.sandbox and tool.kind != "agent":
        return True
    our_state = _sandbox_state(_sandboxed_writes(cassette.history, specs))
    their_state = _sandbox_state(_before(recorded, _sandboxed_writes(recording, specs)))
    if tool.kind == "agent":  # its own writes come before its answer
        return our_state == their_state[: len(our_state)]
    return our_state == their_state


def notes_on_dropped_writes(recorded: Result, cassette: Cassette, specs: _Specs) -> tuple[str, ...]:
    """Name the real writes that came before a recorded answer, and that this branch has not made."""
    recording = _recording_of(recorded, cassette)
    if recording is None:
        return ()
    theirs = [each.call for each in _before(recorded, _real_writes(recording, specs))]
    return _notes_against(theirs, cassette, specs)


def _notes_against(done: Iterable[Call], cassette: Cassette, specs: _Specs) -> tuple[str, ...]:
    """Name the writes among `done` that this branch has not made, and those that it has reused in another order."""
    ours = _real_writes(cassette.history, specs)
    out_of_order = []
    latest = 0
    for write in sorted(ours, key=lambda each: each.answer.id if each.answer else 0):
        if original := _original_answer(write, cassette.session):
            if original.id < latest:
                out_of_order.append(write.call)
            latest = max(latest, original.id)
    return notes_on(_beyond(done, ours), _OF_ANOTHER_RUN) + notes_on(out_of_order, _OUT_OF_ORDER)


def _recording_of(recorded: Result, cassette: Cassette) -> History | None:
    return next((recording for recording in cassette.left if recorded.id in recording.by_step), None)


def _real_writes(history: History, specs: _Specs) -> list[ToolInvocation]:
    writes = []
    for spec in specs.values():
        names = [tool.name for tool in spec.tools if tool.needs_consent and tool.kind in ("python", "mcp")]
        writes += answered_calls(history, spec.name, names)
    return writes


def _sandboxed_writes(history: History, specs: _Specs) -> list[ToolInvocation]:
    writes = []
    for spec in specs.values():
        writes += answered_calls(history, spec.name, [tool.name for tool in spec.tools if tool.writes and tool.sandbox])
    return sorted(writes, key=lambda each: each.position)


def _sandbox_state(writes: list[ToolInvocation]) -> list[object]:
    """What decides a sandbox's state: its writes, and the code that did each."""
    return [(each.call.key, each.answer.version, each.answer.ran_files) for each in writes if each.answer]


def _before(recorded: Result, writes: list[ToolInvocation]) -> list[ToolInvocation]:
    return [each for each in writes if each.answer and each.answer.id < recorded.id]


def _beyond(calls: Iterable[Call], writes: list[ToolInvocation]) -> list[Call]:
    """The calls that are left when each of `writes` has taken away an equal one."""
    unmatched = Counter(each.call.key for each in writes)
    left = []
    for call in calls:
        if unmatched[call.key]:
            unmatched[call.key] -= 1
        else:
            left.append(call)
    return left


def _is_a_copy(write: ToolInvocation) -> bool:
    return bool(write.answer and write.answer.source)


def _original_answer(write: ToolInvocation, session: Session) -> Step | None:
    """The tool's own answer, of which this one may be a copy or an edit. None if it never ran, as in a test."""
    step = session.steps.get(write.answer.id) if write.answer else None
    while step and 0 < step.source < step.id:
        step = session.steps.get(step.source)
    return step if step and step.origin == "live" else None
