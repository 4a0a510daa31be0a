"""What the debugger's operations return."""

from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from workbench.session.history import ToolInvocation
from workbench.session.paths import RunStatus, answer_of, status_of
from workbench.session.spend import Spend
from workbench.session.steps import Origin, Stop
from workbench.session.tree import Branch


class CallResult(Struct, frozen=True, kw_only=True):
    """One tool call of a run."""

    id: str
    name: str
    input: Any
    result: str | None  # None while the call waits
    is_error: bool
    origin: Origin
    step: int  # the number of its result or, while it waits, of the reply that made it
    agent: str  # the sub-agent that made it; empty for the main agent
    state_notes: tuple[str, ...] = ()  # each names a write because of which the result may not be the run's true answer

    @classmethod
    def of(cls, invocation: ToolInvocation) -> "CallResult":
        call, result = invocation.call, invocation.result
        step = result or call.reply
        return cls(
            id=call.id,
            name=call.name,
            input=call.input,
            result=result.text if result else None,
            is_error=result.is_error if result else False,
            origin=step.origin,
            step=step.number,
            agent=invocation.spec.name,
            state_notes=result.state_notes if result else (),
        )


class RunResult(Struct, frozen=True, kw_only=True):
    """How a branch stands."""

    status: RunStatus
    answer: str  # the last answer; empty unless the status is "done"
    calls: list[CallResult]
    stop: Stop | None  # why it paused or failed. A run that was only stepped has none
    spend: Spend
    branch: Branch
    file: Path | None

    @classmethod
    def of(cls, branch: Branch, file: Path | None) -> "RunResult":
        history = branch.history
        status, stop = status_of(history.steps)
        return cls(
            status=status,
            answer=answer_of(history.steps) if status == "done" else "",
            calls=[CallResult.of(invocation) for invocation in history.invocations],
            stop=stop,
            spend=structs.replace(history.spend),
            branch=branch,
            file=file,
        )

    def __repr__(self) -> str:
        """Short, since a notebook shows it and the branch holds the whole session."""
        outcome = f"stop={self.stop.code!r}" if self.stop else f"answer={self.answer!r}"
        return f"RunResult(status={self.status!r}, {outcome}, calls={[call.name for call in self.calls]})"
