"""Questions about a path: the list of steps from the root to some step."""

from collections.abc import Iterator, Sequence
from typing import Literal

from workbench.session.spec import AgentSpec
from workbench.session.steps import CONTINUING_STOPS, Call, Notice, Reply, Result, Setup, Step, Stop, User

Steps = Sequence[Step]
RunStatus = Literal["done", "paused", "failed"]


def conversation(path: Steps, scope: str = "") -> list[Step]:
    """Return the steps of one agent: the main agent, or the sub-agent that last ran in `scope`."""
    start = 0
    if scope:
        caller = scope.rpartition("/")[0]
        latest_first = reversed(range(len(path)))
        start = next((position for position in latest_first if _is_reply(path[position], caller)), 0)
    return [step for step in path[start:] if step.scope == scope]


def _is_reply(step: Step, scope: str) -> bool:
    return isinstance(step, Reply) and step.scope == scope


def setup_in_force(path: Steps, scope: str = "") -> Setup | None:
    """Return the latest setup of the agent in `scope`, if it has one."""
    steps = conversation(path, scope) if scope else path
    return next((step for step in reversed(steps) if isinstance(step, Setup) and step.scope == scope), None)


def spec_in_force(path: Steps, scope: str = "") -> AgentSpec:
    """Return the agent in force in `scope`, or an empty one if none was recorded."""
    setup = setup_in_force(path, scope)
    return setup.spec if setup else AgentSpec()


def pending_calls(path: Steps, scope: str = "") -> list[Call]:
    """Return the calls of the last reply that still wait for a result."""
    answered = set()
    for step in _backwards(path, scope):
        if isinstance(step, Reply):
            return [call for call in step.calls if call.index not in answered]
        if isinstance(step, User):
            break
        if isinstance(step, Result):
            answered.add(step.index)
    return []


def last_content_step(path: Steps, scope: str = "") -> User | Reply | Result | None:
    """Return the latest message, reply or result in `scope`."""
    return next((step for step in _backwards(path, scope) if isinstance(step, User | Reply | Result)), None)


def _backwards(path: Steps, scope: str) -> Iterator[Step]:
    """Yield the steps of `conversation(path, scope)`, latest first, without walking the whole path."""
    caller = scope.rpartition("/")[0]
    for step in reversed(path):
        if step.scope == scope:
            yield step
        elif scope and _is_reply(step, caller):
            return


def active_scope(path: Steps) -> str:
    """Return the scope of the innermost sub-agent that has begun and not yet answered, or "" for the main agent."""
    scope = ""
    while True:
        begun = [call.inner_scope for call in pending_calls(path, scope) if last_content_step(path, call.inner_scope)]
        if not begun:
            return scope
        scope = begun[0]


def is_answer(step: Step | None) -> bool:
    """Whether a step is a reply that ends its agent's turn."""
    return isinstance(step, Reply) and step.complete and step.stop_reason not in CONTINUING_STOPS and not step.calls


def answer_of(path: Steps, scope: str = "") -> str:
    """Return the text of the agent's last reply in its current turn, joined to any paused replies that it continues."""
    parts: list[str] = []
    for step in _backwards(path, scope):
        if isinstance(step, Reply) and (not parts or step.stop_reason in CONTINUING_STOPS):
            parts.append(step.text)
        elif isinstance(step, User) or (parts and isinstance(step, Reply | Result | Notice)):
            break
    return "".join(reversed(parts))


def status_of(path: Steps) -> tuple[RunStatus, Stop | None]:
    """Return whether a run is done, paused or failed, and the stop that it ends in, if any."""
    last = path[-1] if path else None
    if isinstance(last, Stop):
        return ("failed" if last.failed else "paused"), last
    said = last_content_step(path)
    if said is None or is_answer(said):
        return "done", None
    return "paused", None
