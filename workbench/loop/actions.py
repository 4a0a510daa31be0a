"""The actions that `next_action` chooses from, and that `Runner` performs."""

from msgspec import Struct

from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Step, Stop


class AskModel(Struct, frozen=True):
    """Ask the model. It costs money."""

    scope: str
    spec: AgentSpec


class RunTools(Struct, frozen=True):
    """Run real tools: any number of reads together, or one write."""

    calls: tuple[Call, ...]
    spec: AgentSpec
    consent: str = ""  # who allowed the write. Empty for reads, and for a write in the sandbox


class RequestApproval(Struct, frozen=True):
    """Ask the user to allow a write. The tool's dry run comes first; if that fails, nobody is asked."""

    call: Call
    spec: AgentSpec
    may_have_run: bool = False


class AddStep(Struct, frozen=True):
    """Append a step that is already known, such as a recorded answer. It is free, and nothing runs."""

    step: Step
    summary: str  # for the status line
    before: tuple[Step, ...] = ()  # added first: the notices before a message, or a sub-agent's steps


class Pause(Struct, frozen=True):
    """Record a stop, and hand control to the user."""

    stop: Stop


class Wait(Struct, frozen=True):
    """Do nothing: the agent has answered, and waits for the user's next message."""


Action = AskModel | RunTools | RequestApproval | AddStep | Pause | Wait


def describe(action: Action) -> str:
    """Name an action in a few words, to follow "next:" on the screen."""
    match action:
        case AskModel():
            return f"ask {action.spec.model}"
        case RunTools():
            return f"run {', '.join(call.name for call in action.calls)}"
        case RequestApproval():
            return f"{action.call.name} may have run" if action.may_have_run else f"approve {action.call.name}"
        case AddStep():
            return action.summary
        case Pause() if action.stop.reason == "unimplemented":
            return "give the result by hand (the tool cannot run here)"
        case Pause():
            return f"pause ({action.stop.code.replace('_', ' ').replace('mcp', 'MCP')})"
        case Wait():
            return "your message"
