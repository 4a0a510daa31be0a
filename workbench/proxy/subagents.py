"""Finding the call that a Claude Code sub-agent answers. Its requests name no call, but they begin with its prompt."""

import json
from dataclasses import dataclass

from workbench.importers.claude_code.subagents import SUBAGENT_TOOLS, subagent_name
from workbench.importers.writer import MAX_AGENT_DEPTH
from workbench.providers.content import blocks_of
from workbench.proxy.conversations import HistoryNode
from workbench.session.history import ToolInvocation
from workbench.session.steps import Call
from workbench.session.wrappers import SUB_AGENT_STARTERS, skill_asked_for, skill_name
from workbench.util.json_fields import as_dict, as_text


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
        """The call whose prompt is in a sub-agent's first message, or whose skill is: one with `context: fork`."""
        blocks = blocks_of(as_dict(json.loads(first_message)).get("content"), "user")
        texts = {as_text(block.get("text")).strip() for block in blocks}
        for waiting in self._waiting:
            is_agent_call = waiting.call.name in SUBAGENT_TOOLS
            if is_agent_call and as_text(as_dict(waiting.call.input).get("prompt")).strip() in texts:
                return waiting
        skills = {skill_name(text) for text in texts} - {""}
        for waiting in self._waiting:
            if skill_asked_for(waiting.call).rpartition(":")[2] in skills:  # a plugin's name comes before the colon
                return waiting
        return None

    def take(self, first_message: bytes) -> SubagentCall | None:
        """Like `find`, but each call is given out only once."""
        found = self.find(first_message)
        if found:
            self._waiting.remove(found)
        return found
