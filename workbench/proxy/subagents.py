"""Finding the call that a Claude Code sub-agent answers. Its requests name no call, but they begin with its prompt."""

from dataclasses import dataclass

from workbench.importers.claude_code.subagents import subagent_name
from workbench.importers.claude_code.traffic import call_that_began
from workbench.importers.writer import MAX_AGENT_DEPTH
from workbench.proxy.conversations import HistoryNode
from workbench.session.history import ToolInvocation
from workbench.session.steps import Call
from workbench.session.wrappers import SUB_AGENT_STARTERS


@dataclass(frozen=True, eq=False)
class SubagentCall:
    """A call that starts a sub-agent."""

    call: Call
    agent_name: str
    node: HistoryNode  # in the caller's history, after the reply that made the call


class SubagentCalls:
    """The calls that the program was given, and whose sub-agent has not been seen yet."""

    def __init__(self) -> None:
        self._waiting: list[SubagentCall] = []

    def add(self, invocations: list[ToolInvocation], node: HistoryNode) -> None:
        """Note those of a reply's calls that start a sub-agent."""
        calls = [
            SubagentCall(each.call, subagent_name(each.call, each.spec.name), node)
            for each in invocations
            if each.call.name in SUB_AGENT_STARTERS and each.call.reply.depth < MAX_AGENT_DEPTH
        ]
        self._waiting[:0] = calls  # the newest reply's come first, since a call that was refused stays here

    def find(self, first_message: bytes) -> SubagentCall | None:
        """The waiting call that a sub-agent with this first message answers."""
        call = call_that_began(first_message, [waiting.call for waiting in self._waiting])
        return next((waiting for waiting in self._waiting if waiting.call is call), None)

    def take(self, first_message: bytes) -> SubagentCall | None:
        """Like `find`, but each call is given out only once."""
        found = self.find(first_message)
        if found:
            self._waiting.remove(found)
        return found
