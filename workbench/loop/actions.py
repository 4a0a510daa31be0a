"""What can happen next."""

from msgspec import Struct

from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Step, Stop


class Ask(Struct, frozen=True):
    """Ask the model. It costs money."""

    scope: str
    spec: AgentSpec


class Run(Struct, frozen=True):
    """Run real tools: any number of reads together, or one write."""

    calls: tuple[Call, ...]
    spec: AgentSpec
    consent: str = ""  # who allowed the write


class Approve(Struct, frozen=True):
    """A write needs consent. Its dry run comes first, and may spare the user the question."""

    call: Call
    spec: AgentSpec
    may_have_run: bool = False


class Add(Struct, frozen=True):
    """Append a step that is already known, such as a recorded answer. It is free, and nothing runs."""

    step: Step
    summary: str
    before: tuple[Step, ...] = ()  # what led up to it on the old branch


class Pause(Struct, frozen=True):
    stop: Stop


class Wait(Struct, frozen=True):
    """The turn is over: the next word is the user's."""


Action = Ask | Run | Approve | Add | Pause | Wait


def describe(action: Action) -> str:
    match action:
        case Ask():
            return f"ask {action.spec.model}"
        case Run():
            return f"run {', '.join(call.name for call in action.calls)}"
        case Approve():
            return f"{action.call.name} may have run" if action.may_have_run else f"approve {action.call.name}"
        case Add():
            return action.summary
        case Pause() if action.stop.reason == "unimplemented":
            return "a result by hand: the tool is not here"
        case Pause():
            return f"pause ({action.stop.code.replace('_', ' ').replace('mcp', 'MCP')})"
        case Wait():
            return "your message"
