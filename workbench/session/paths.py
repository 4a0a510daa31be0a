"""Reading a path: the list of steps from the root to some tip."""

from collections.abc import Iterator, Sequence
from typing import Literal

from workbench.session.spec import AgentSpec
from workbench.session.steps import CONTINUING_STOPS, Call, Notice, Reply, Result, Setup, Step, Stop, User

Steps = Sequence[Step]
Status = Literal["done", "paused", "failed"]


def conversation(path: Steps, scope: str = "") -> list[Step]:
    """What one agent sees: the main agent, or the sub-agent that last held `scope`."""
    start = 0
    if scope:
        caller = scope.rpartition("/")[0]
        start = next((n for n in reversed(range(len(path))) if _is_reply(path[n], caller)), 0)
    return [step for step in path[start:] if step.scope == scope]


def _is_reply(step: Step, scope: str) -> bool:
    return isinstance(step, Reply) and step.scope == scope


def setup_in_force(path: Steps, scope: str = "") -> Setup | None:
    steps = conversation(path, scope) if scope else path
    return next((step for step in reversed(steps) if isinstance(step, Setup) and step.scope == scope), None)


def spec_in_force(path: Steps, scope: str = "") -> AgentSpec:
    setup = setup_in_force(path, scope)
    return setup.spec if setup else AgentSpec()


def pending_calls(path: Steps, scope: str = "") -> list[Call]:
    """The calls of the last reply that still wait for a result."""
    answered = set()
    for step in _backwards(path, scope):
        if isinstance(step, Reply):
            return [call for call in step.calls if call.index not in answered]
        if isinstance(step, User):
            break
        if isinstance(step, Result):
            answered.add(step.index)
    return []


def last_said(path: Steps, scope: str = "") -> User | Reply | Result | None:
    return next((step for step in _backwards(path, scope) if isinstance(step, User | Reply | Result)), None)


def _backwards(path: Steps, scope: str) -> Iterator[Step]:
    caller = scope.rpartition("/")[0]
    for step in reversed(path):
        if step.scope == scope:
            yield step
        elif scope and _is_reply(step, caller):
            return


def active_scope(path: Steps) -> str:
    """The innermost sub-agent that has begun and whose caller still waits, or "" for the main agent."""
    scope = ""
    while entered := [c.inner_scope for c in pending_calls(path, scope) if last_said(path, c.inner_scope)]:
        scope = entered[0]
    return scope


def is_answer(step: Step | None) -> bool:
    """Whether a step ends its agent's turn."""
    return isinstance(step, Reply) and step.complete and step.stop_reason not in CONTINUING_STOPS and not step.calls


def answer_of(path: Steps, scope: str = "") -> str:
    """What the agent said last in its current turn, with the parts of a paused turn joined."""
    parts: list[str] = []
    for step in _backwards(path, scope):
        if isinstance(step, Reply) and (not parts or step.stop_reason in CONTINUING_STOPS):
            parts.append(step.text)
        elif isinstance(step, User) or (parts and isinstance(step, Reply | Result | Notice)):
            break
    return "".join(reversed(parts))


def status_of(path: Steps) -> tuple[Status, Stop | None]:
    """How a run stands, and the stop that it rests on."""
    if path and isinstance(stop := path[-1], Stop):
        return "failed" if stop.failed else "paused", stop
    said = last_said(path)
    return "done" if said is None or is_answer(said) else "paused", None
