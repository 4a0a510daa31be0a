"""The audit log: the tool calls that really ran, on every branch."""

from typing import Any, Literal

from msgspec import Struct

from workbench.session.steps import Call, Result, Start
from workbench.session.tree import Session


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
    step_id: int  # of its result or, without one, of its start


def writes(session: Session) -> list[ToolRun]:
    """List every write that was started, oldest first."""
    return [run for run in _runs(session) if run.consent]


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
            run.status = "failed" if step.is_error else "done"
            run.result = step.text
            run.step_id = step.id
    return sorted(runs, key=lambda run: run.at)


def _is_from_the_tool(result: Result) -> bool:
    return result.origin == "live" and result.outcome == "answered"


def _new_run(call: Call, step: Start | Result, branch: int, consent: str) -> ToolRun:
    return ToolRun(
        tool=call.name, input=call.input, call_id=call.id, at=step.at, consent=consent, branch=branch, step_id=step.id
    )
