"""What a debugger controls: the workbench's own loop, or an attached program."""

from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from workbench.session.spec import AgentSpec
from workbench.session.steps import Step
from workbench.session.tree import Branch

if TYPE_CHECKING:
    from workbench.loop.actions import Action
    from workbench.loop.runner import StepMode
    from workbench.session.request import Request

# What comes of going on: whether it costs money, or runs something real.
Effect = Literal["nothing", "free", "costs_money", "runs_read", "runs_write", "asks_approval", "runs_program"]

TargetState = Literal[
    "ready",  # the turn is over, and the next word is the user's
    "paused",
    "failed",
    "ended",  # another program's log stops without an answer. Our own loop could go on from there
    "held",  # a program's request or reply waits in the proxy
    "running",
    "stepping",  # a program runs, and whatever it sends next will be held
    "done",  # the program has ended
]


class Capabilities(Struct, frozen=True, kw_only=True):
    """What a target lets the user do."""

    takes_messages: bool  # the user writes the messages
    runs_tools: bool  # its tools run here, so a waiting call can be approved or answered by hand
    uses_agent_folder: bool  # its prompt, skills and model are the folder's, so a save changes what it sends


class TargetStatus(Struct, frozen=True, kw_only=True):
    """Where a target stands on one branch."""

    state: TargetState
    next: str  # what happens next, or what is being waited for, in words
    effect: Effect = "nothing"
    can_advance: bool = False
    warning: str = ""
    action: "Action | None" = None  # of our own loop


class NextRequest(Struct, frozen=True):
    request: "Request"
    spec: AgentSpec
    caveat: str = ""  # how what will really be sent may differ


class Target(Protocol):
    @property
    def capabilities(self) -> Capabilities: ...

    def status(self, branch: Branch) -> TargetStatus: ...

    async def advance(self, branch: Branch, mode: "StepMode") -> None:
        """Go on by one action, by one turn or to the end. A program is only released, and not waited for."""

    def pause(self) -> None:
        """Stop at the next point where that is possible."""

    def next_request(self, branch: Branch) -> NextRequest:
        """The request as it would go now."""

    def edit_note(self, step: Step) -> str:
        """What an edit of this step would do, in a sentence or two."""
