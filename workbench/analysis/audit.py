"""The audit log: the tool calls that really ran, on every branch."""

from typing import Any, Literal

from msgspec import Struct

from workbench.session.steps import Call, Reply, Result, Start, Stop
from workbench.session.tree import Branch, Session


class ToolRun(Struct, kw_only=True):
    """One time that a tool ran, or may have run."""

    tool: str
    input: Any
    call_id: str
    at: float  # Unix time
    consent: str  # who allowed it; empty where no one was asked, as in a transcript
    status: Literal["done", "failed", "may have run"] = "may have run"
    result: str | None = None  # the tool's own answer, never an edit of it
    branch: int  # in `Session.branches`
    step_id: int  # of its result or, without one, of its start or its call
    known_write: bool = True  # false for another program's tool of which nothing is known


def writes(session: Session) -> list[ToolRun]:
    """List every write that was started, oldest first. Another program's unknown tools count, and are marked."""
    found = [run for run in _runs(session) if run.consent]
    if any(setup.spec.external for setup in session.setups):
        found += _external_writes(session)
    return sorted(found, key=lambda run: run.at)


def _external_writes(session: Session) -> list[ToolRun]:
    """Another program records no start, so each of its calls may have run until a result says how it ended."""
    runs: dict[tuple[int, int], ToolRun] = {}
    for number, branch in enumerate(session.branches):
        is_ours = bool(branch.fork and branch.fork.left) and not _was_given_to_program(branch)
        if is_ours:  # a rerun or a sample, where another program's tools never run
            continue
        for step in branch.steps:
            if isinstance(step, Stop) and step.reason == "released":  # the program never saw the original reply
                withheld = session.steps[step.parent].source
                runs = {place: run for place, run in runs.items() if place[0] != withheld}
            if not isinstance(step, Reply | Result) or step.origin not in ("live", "edited"):
                continue
            for invocation in branch.history.by_step.get(step.id, ()):
                tool, call = invocation.tool, invocation.call
                if not tool or tool.kind != "external" or not tool.writes:
                    continue
                if isinstance(step, Result) and not _is_from_the_tool(step):
                    continue
                run = runs[call.place] = _new_run(call, step, number, consent="")
                run.known_write = not tool.assumed_to_write
                if isinstance(step, Result):
                    _finish(run, step)
    return list(runs.values())


def earlier_runs(session: Session, tool_name: str) -> list[ToolRun]:
    """List each time that one tool ran or may have run, including in an imported or attached program."""
    return [run for run in _runs(session) if run.tool == tool_name]


def _runs(session: Session) -> list[ToolRun]:
    runs = []
    for number, branch in enumerate(session.branches):
        # No fork comes between a start and its result, so the two are always on the same branch.
        started: dict[tuple[int, int], ToolRun] = {}
        for step in branch.steps:
            if not (isinstance(step, Start) or (isinstance(step, Result) and _is_from_the_tool(step))):
                continue
            call = session.call_of(step)
            if call is None:
                continue
            if isinstance(step, Start):
                started[call.place] = _new_run(call, step, number, step.consent)
                runs.append(started[call.place])
                continue
            run = started.pop(call.place, None)
            if run is None:  # a read, or another program's call, has no start
                run = _new_run(call, step, number, consent="")
                runs.append(run)
            _finish(run, step)
    return sorted(runs, key=lambda run: run.at)


def _was_given_to_program(branch: Branch) -> bool:
    """Whether an attached program went on from this edit."""
    return any(isinstance(step, Reply | Stop) and step.wire and step.origin == "live" for step in branch.steps)


def _finish(run: ToolRun, result: Result) -> None:
    run.status = "failed" if result.is_error else "done"
    run.result = result.text
    run.step_id = result.id


def _is_from_the_tool(result: Result) -> bool:
    return result.origin == "live" and result.outcome == "answered"


def _new_run(call: Call, step: Start | Reply | Result, branch: int, consent: str) -> ToolRun:
    return ToolRun(
        tool=call.name, input=call.input, call_id=call.id, at=step.at, consent=consent, branch=branch, step_id=step.id
    )
