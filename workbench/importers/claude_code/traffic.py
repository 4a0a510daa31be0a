"""What Claude Code's requests show about themselves: who sent one, and whether it is part of the conversation.

A message is given as the JSON that was sent, since most need no decoding.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.importers.claude_code.subagents import SUBAGENT_TOOLS
from workbench.importers.injected import SUMMARY_OPENING, is_summary
from workbench.providers.content import blocks_of
from workbench.session.steps import Call
from workbench.session.wrappers import skill_asked_for, skill_name
from workbench.util.json_fields import as_dict, as_text

_CACHE_MARK = b'"cache_control":'  # inside a JSON string, its quotes would be escaped
# The model's own summary, between the sentences in which Claude Code hands it on.
_SUMMARY = re.compile(
    r"^Summary:\n(.*?)(?:\n\nIf you need specific details|\n+Continue the conversation from|\Z)",
    re.DOTALL | re.MULTILINE,
)


class Sender(NamedTuple):
    """Claude Code's ids for the session and the sub-agent that sent a request. Another program has neither."""

    session: str
    sub_agent: str

    @classmethod
    def from_headers(cls, headers: Mapping[str, str]) -> "Sender":
        return cls(headers.get("x-claude-code-session-id", ""), headers.get("x-claude-code-agent-id", ""))


def is_side_call(messages: list[bytes], *, has_tools: bool) -> bool:
    """Whether Claude Code asks this for its own use: a title, a suggested prompt, a summary for `/compact`.

    Such a request stands alone, without tools or context. Or it adds a question to the conversation and leaves that
    out of the cache, since no later request will repeat it.
    """
    *earlier, last = messages
    if not earlier:
        return not has_tools and b"<system-reminder>" not in last
    if _CACHE_MARK in last or _CACHE_MARK not in earlier[-1]:
        return False
    return as_dict(json.loads(last)).get("role") == "user"


def asks_for_summary(last_message: bytes) -> bool:
    """Whether a side call that ends in this message is the one for a compaction."""
    return b"<summary>" in last_message


def summary_reply(notice_text: str) -> str:
    """The reply from which Claude Code made the notice of a compaction. A transcript has only that notice."""
    found = _SUMMARY.search(notice_text)
    return f"<summary>{found[1] if found else notice_text}</summary>"


def holds_summary(message: bytes) -> bool:
    """Whether a message has the summary that replaces a compacted conversation."""
    if SUMMARY_OPENING.encode() not in message:
        return False
    return any(is_summary(block) for block in blocks_of(as_dict(json.loads(message)).get("content"), "user"))


def call_that_began(first_message: bytes, calls: Sequence[Call]) -> Call | None:
    """The call whose prompt is in a sub-agent's first message, or whose skill is: one with `context: fork`."""
    blocks = blocks_of(as_dict(json.loads(first_message)).get("content"), "user")
    texts = {as_text(block.get("text")).strip() for block in blocks}
    for call in calls:
        if call.name in SUBAGENT_TOOLS and as_text(as_dict(call.input).get("prompt")).strip() in texts:
            return call
    skills = {skill_name(text) for text in texts} - {""}
    for call in calls:
        if skill_asked_for(call).rpartition(":")[2] in skills:  # a plugin's name comes before the colon
            return call
    return None
