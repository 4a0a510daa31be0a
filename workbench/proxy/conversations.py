"""Finding the conversation that a request continues, and the point in it."""

from dataclasses import dataclass, field

from workbench.proxy.requests import ParsedMessage
from workbench.proxy.rewriting import ConversationEdits


@dataclass(eq=False)
class HistoryNode:
    """The point after one message of the program's own history."""

    tip: int = 0  # the id of the step that stands for it. An edit moves this to the edit's branch
    edits: ConversationEdits = field(default_factory=ConversationEdits)
    wire_step: int = 0  # the id of the step that stores the conversation's latest request and response
    delivered_at: float = 0  # when the program got this message, if it is a reply
    children: dict[bytes, "HistoryNode"] = field(default_factory=dict, repr=False)  # by the next message's identity

    def add_child(self, message: ParsedMessage, tip: int) -> "HistoryNode":
        child = HistoryNode(tip, self.edits, self.wire_step)
        self.children[message.identity] = child
        return child


class ConversationTree:
    """Every history that one agent has sent, as a tree of messages."""

    def __init__(self) -> None:
        self.scope = ""  # of its steps. Empty unless it is a sub-agent whose call is known
        self.agent_name = ""
        self._root = HistoryNode()
        self._by_call_id: dict[str, HistoryNode | None] = {}  # None where a server has used the id twice

    def begins_with(self, message: ParsedMessage) -> bool:
        """Whether any history so far has begun with this message."""
        return message.identity in self._root.children

    def root_after(self, earlier: HistoryNode) -> HistoryNode:
        """The start of a new history that is recorded after `earlier`, as a sub-agent's or a compacted one is."""
        return HistoryNode(earlier.tip, earlier.edits, earlier.wire_step, children=self._root.children)

    def index_calls(self, reply: ParsedMessage, node: HistoryNode) -> None:
        """Make a reply's node findable by the ids of its tool calls."""
        for call_id in reply.call_ids:
            self._by_call_id[call_id] = None if call_id in self._by_call_id else node

    def find(self, messages: list[ParsedMessage]) -> tuple[HistoryNode, int]:
        """The last known node that these messages reach, and how many of them lead to it.

        Many programs trim or rewrite their older messages. A call's id still shows which conversation it is.
        """
        last_known = self._node_with_call(messages[0].result_ids) or self._root
        known_count = 0
        node: HistoryNode | None = last_known
        for count, message in enumerate(messages, 1):
            if node:
                node = node.children.get(message.identity)
            if not node:
                node = self._node_with_call(message.call_ids)
            if node:
                last_known, known_count = node, count
        return last_known, known_count

    def _node_with_call(self, call_ids: tuple[str, ...]) -> HistoryNode | None:
        return self._by_call_id.get(call_ids[0]) if call_ids else None
