"""The one form that every kind of trace is brought into."""

from dataclasses import dataclass, field
from typing import Literal

from workbench.session.spec import AgentSpec
from workbench.util.json_fields import Json


@dataclass(eq=False, slots=True)
class LoggedSpan:
    """A span from a file. Its messages are in the Messages API's form."""

    trace_id: str
    id: str
    parent_id: str
    name: str
    start: float
    end: float
    error: str = ""
    kind: Literal["model", "tool", "other"] = "other"
    conversation_id: str = ""  # shared by traces that are turns of one run
    meta: Json = field(default_factory=dict)
    step_number: int = 0  # only in the workbench's own export, whose model calls list just their new messages

    # A model call.
    spec: AgentSpec | None = None
    inputs: list[Json] = field(default_factory=list)
    reply: Json | None = None
    unread_messages: int = 0

    # A tool call. `name` is the tool's.
    call_id: str = ""
    arguments: object = None
    result: object = None

    @property
    def order(self) -> float:
        """What to sort spans by. Steps of an exported session may all have one time."""
        return self.step_number or self.start

    @property
    def seconds(self) -> float:
        return max(0, self.end - self.start) if self.start else 0
