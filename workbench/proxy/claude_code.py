"""What Claude Code's requests show about themselves: who sent one, and whether it is part of the conversation."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from workbench.importers.injected import SUMMARY_OPENING, is_summary
from workbench.providers.content import blocks_of
from workbench.proxy.requests import ParsedMessage, ParsedRequest
from workbench.util.json_fields import as_dict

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


def is_side_call(request: ParsedRequest) -> bool:
    """Whether Claude Code asks this for its own use: a title, a suggested prompt, a summary for `/compact`.

    Such a request stands alone, without tools or context. Or it adds a question to the conversation and leaves that
    out of the cache, since no later request will repeat it.
    """
    *earlier, last = request.messages
    if not earlier:
        return not request.has_tools and b"<system-reminder>" not in last.raw
    if _CACHE_MARK in last.raw or _CACHE_MARK not in earlier[-1].raw:
        return False
    return as_dict(json.loads(last.raw)).get("role") == "user"


def asks_for_summary(side_call: ParsedRequest) -> bool:
    """Whether a side call is the one for a compaction."""
    return b"<summary>" in side_call.messages[-1].raw


def summary_reply(notice_text: str) -> str:
    """The reply from which Claude Code made the notice of a compaction. A transcript has only that notice."""
    found = _SUMMARY.search(notice_text)
    return f"<summary>{found[1] if found else notice_text}</summary>"


def holds_summary(message: ParsedMessage) -> bool:
    """Whether a message has the summary that replaces a compacted conversation."""
    if SUMMARY_OPENING.encode() not in message.raw:
        return False
    return any(is_summary(block) for block in blocks_of(as_dict(json.loads(message.raw)).get("content"), "user"))
