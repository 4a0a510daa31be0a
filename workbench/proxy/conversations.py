"""Which conversation a request goes on with, and where in it."""

from dataclasses import dataclass, field

from workbench.proxy.requests import Message
from workbench.proxy.rewriting import Edits


@dataclass(eq=False)
class HistoryNode:
    """The point after one message of the program's own history."""

    tip: int = 0  # the step that stands for it; an edit moves this to the edit's branch
    edits: Edits = field(default_factory=Edits)
    wire: int = 0  # the step that holds the conversation's latest exchange
    given_at: float = 0  # when the program got this reply
    after: dict[bytes, "HistoryNode"] = field(default_factory=dict, repr=False)

    def followed_by(self, message: Message, tip: int) -> "HistoryNode":
        place = self.after[message.identity] = HistoryNode(tip, self.edits, self.wire)
        return place


class Conversations:
    """Every history that one agent has sent, as a tree of messages."""

    def __init__(self) -> None:
        self._root = HistoryNode()
        self._by_call: dict[str, HistoryNode | None] = {}  # None where a server has used the id twice

    def note_calls(self, reply: Message, place: HistoryNode) -> None:
        for call_id in reply.calls:
            self._by_call[call_id] = None if call_id in self._by_call else place

    def find(self, messages: list[Message]) -> tuple[HistoryNode, int]:
        """The last place that these messages reach, and how many of them lead to it.

        Many programs trim or rewrite their older messages. A call's id still shows which conversation it is.
        """
        place: HistoryNode | None = self._reply_with(messages[0].results) or self._root
        found = place or self._root, 0
        for count, message in enumerate(messages, 1):
            place = (place and place.after.get(message.identity)) or self._reply_with(message.calls)
            if place:
                found = place, count
        return found

    def _reply_with(self, call_ids: tuple[str, ...]) -> HistoryNode | None:
        return self._by_call.get(call_ids[0]) if call_ids else None
