"""What a log may know about a message that the Messages API has no field for."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from workbench.session.steps import text_blocks
from workbench.session.wire import Wire
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    from workbench.importers.conversations import LoggedConversation

DETAILS_KEY = "workbench.details"


@dataclass
class MessageDetails:
    """It is kept in the message as an object, so that no field of a file can be mistaken for it."""

    seconds: float = 0  # how long the reply or the tool call took
    restarts: bool = False  # the message is a compaction's summary
    undone_turns: int = 0  # the message is empty, and stands for a rollback of this many turns
    is_repeat: bool = False  # the message is history that another run of the file made
    stop: str = ""  # the message is the text of an error that halted the run, and this is the name of its cause
    call_id: str = ""  # the call that `subagents` answer
    subagents: "list[LoggedConversation]" = field(default_factory=list)  # what ran to produce this tool result
    # Of a reply in one of OpenAI's formats: its request, whose base is the last reply's, its own items, and its server.
    wire: Wire | None = None
    native: list[Json] = field(default_factory=list)
    server: str = ""


def with_details(message: Json, details: MessageDetails) -> Json:
    """Return a copy of the message that carries these details."""
    return message | {DETAILS_KEY: details}


def details_of(message: Json) -> MessageDetails | None:
    """Return the details that an importer gave the message, if any."""
    details = message.get(DETAILS_KEY)
    return details if isinstance(details, MessageDetails) else None


def failure_message(text: str, timestamp: object, cause: str = "api_error") -> Json:
    """Make a message that is written as a failed stop."""
    message = {"role": "system", "content": text_blocks(text), "timestamp": timestamp}
    return with_details(message, MessageDetails(stop=cause))
