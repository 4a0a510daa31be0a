"""Finding the conversation that a request continues, and the point in it."""

from dataclasses import dataclass, field

from workbench.proxy.requests import ParsedMessage, ParsedRequest
from workbench.proxy.rewriting import ConversationEdits
from workbench.util.json_fields import Json


@dataclass(eq=False)
class HistoryNode:
    """The point after one message of the program's own history."""

    tip: int = 0  # the id of the step that stands for it. An edit moves this to the edit's branch
    edits: ConversationEdits = field(default_factory=ConversationEdits)
    wire_step: int = 0  # the id of the step that stores the conversation's latest request and response
    delivered_at: float = 0  # when the program got this message, if it is a reply
    kept_prompt: list[Json] = field(default_factory=list)  # the prompt's entries, in a history that the server keeps
    children: dict[bytes, "HistoryNode"] = field(default_factory=dict, repr=False)  # by the next message's identity

    def add_child(self, message: ParsedMessage, tip: int) -> "HistoryNode":
        child = HistoryNode(tip, self.edits, self.wire_step, kept_prompt=self.kept_prompt)
        self.children[message.identity] = child
        return child


class ConversationTree:
    """Every history that one agent has sent, as a tree of messages."""

    def __init__(self) -> None:
        self.scope = ""  # of its steps. Empty unless it is a sub-agent whose call is known
        self.agent_name = ""
        self._root = HistoryNode()
        self._by_call_id: dict[str, HistoryNode | None] = {}  # None where a server has used the id twice
        self._by_server_id: dict[str, HistoryNode] = {}  # by the id of a response, or of a conversation that it keeps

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

    def index_response(self, request: ParsedRequest, response_id: str, node: HistoryNode) -> None:
        """Make a reply's node findable by the ids with which a request can go on from it."""
        self._by_server_id[response_id] = node
        if request.field(request.format.conversation_field):
            self._by_server_id[request.continued_id] = node

    def find(self, request: ParsedRequest) -> tuple[HistoryNode, int]:
        """The last known node that a request's messages reach, and how many of them lead to it.

        Many programs trim or rewrite their older messages. A call's id still shows which conversation it is.
        """
        messages = request.messages
        start = self._root
        if continued_id := request.continued_id:
            start = self._by_server_id.setdefault(continued_id, HistoryNode())
        last_known = self._node_with_call(messages[0].result_ids) or start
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
