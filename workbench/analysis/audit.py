"""What tools really did, on every branch."""

from typing import Any, Literal

from msgspec import Struct

from workbench.session.steps import Call, Result, Start
from workbench.session.tree import Session


class ToolRun(Struct, kw_only=True):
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
    """The audit log: every write that was started, oldest first."""
    return [run for run in _runs(session) if run.consent]


def earlier_runs(session: Session, tool_name: str) -> list[ToolRun]:
    """Each time that a tool ran or may have run, also in an imported or attached program."""
    return [run for run in _runs(session) if run.tool == tool_name]


def _runs(session: Session) -> list[ToolRun]:
    runs = []
    for number, branch in enumerate(session.branches):
        started: dict[tuple[int, int], ToolRun] = {}  # a fork begins ahead of a start, so its result is on its branch
        for step in branch.steps:
            if isinstance(step, Start) and (call := session.call_of(step)):
                runs.append(_run(call, step, number, step.consent))
                started[call.place] = runs[-1]
            elif isinstance(step, Result) and _is_from_the_tool(step) and (call := session.call_of(step)):
                run = started.pop(call.place, None)
                if run is None:
                    runs.append(run := _run(call, step, number, ""))
                run.status = "failed" if step.is_error else "done"
                run.result, run.step_id = step.text, step.id
    return sorted(runs, key=lambda run: run.at)


def _is_from_the_tool(result: Result) -> bool:
    return result.origin == "live" and result.outcome == "answered"


def _run(call: Call, step: Start | Result, branch: int, consent: str) -> ToolRun:
    return ToolRun(
        tool=call.name, input=call.input, call_id=call.id, at=step.at, consent=consent, branch=branch, step_id=step.id
    )
