"""Takes out of a coding agent's requests what changes from run to run by itself, so that a replay can match them.

Each pattern needs the wrapper in which Claude Code or Codex sends the thing. Any other date or id still counts.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from workbench.providers.wire_format import WireFormat
from workbench.proxy.requests import ParsedRequest, RequestParser, decode_entries
from workbench.util.json_fields import Json, as_dicts, as_text

_SESSION_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PATH = r"""(?<![^\s"'`<>(])/[^\s"'`<>]*"""  # the start of an absolute path
_REPLACEMENTS = [
    (re.compile(pattern, re.DOTALL | re.MULTILINE), replacement)
    for pattern, replacement in [
        # Each line is named, since other context may follow in the same block.
        (
            r"^(?:# gitStatus\n|gitStatus: )This is the git status.*?^Recent commits:(?:\n[0-9a-f]{7,40} [^\n]*)*",
            "[git]",
        ),
        (r"(Today's date(?: is(?: now)?|:)) \d{4}-\d\d-\d\d", r"\1 [date]"),
        (r"^( - OS Version|OS Version): [^\n]*", r"\1: [version]"),
        (rf"""{_PATH}/(?:claude-\d+|projects)/[^\s/]+/{_SESSION_ID}[^\s"'`<>]*""", "[session file]"),
        (rf"{_PATH}/projects/[^\s/]+/memory\b", "[memory folder]"),
        (r"(agentId: |to: '|^Task |<task-id>)a[0-9a-f]{6,16}\b", r"\1[agent]"),
        (r"(background with ID: |<task-id>)b[0-9a-z]{6,8}\b", r"\1[task]"),
        (r"(<usage>[^\n]*?<duration_ms>|^duration_ms: )\d+", r"\1[time]"),
        # Codex's.
        (r"<current_date>[\d-]+</current_date>", "[date]"),
        (r"\A(Chunk ID: )\w+$", r"\1[chunk]"),
        (r"^(Wall time:?) [\d.]+ seconds$", r"\1 [time]"),
        (r'("(?:chunk_id|wall_time_seconds|duration_seconds)": ?)("\w+"|[\d.e-]+)', r"\g<1>0"),
    ]
]
# The news that a background sub-agent has finished comes with whichever request is next. It says nothing new, since
# that sub-agent's own requests are matched too.
_SUBAGENT_NEWS = re.compile(r"<task-notification>\s*<task-id>\[agent\]</task-id>.*?</task-notification>", re.DOTALL)
_NEWS_OPENINGS = ("[SYSTEM NOTIFICATION", "<system-reminder>\n[SYSTEM NOTIFICATION", "<task-notification>")


def is_from_codex(headers: Mapping[str, str]) -> bool:
    return any(name.lower().startswith("x-codex-") for name in headers)


class IncidentalsRemover:
    """Makes the copy of a request that a replay compares. It caches, so each message is worked on once."""

    def __init__(self, wire_format: WireFormat) -> None:
        self._format = wire_format
        self._parser = RequestParser(wire_format)
        self._messages: dict[bytes, bytes] = {}

    def comparable(self, request: ParsedRequest) -> ParsedRequest:
        messages = request.prompt_messages + request.messages
        for message in messages:
            if message.raw not in self._messages:
                self._messages[message.raw] = self._comparable_entries(message.raw)
        kept = filter(None, (self._messages[message.raw] for message in messages))
        fields = {name: bytes(raw) for name, raw in request.fields.items()}
        fields[self._format.entries_field] = b"[%s]" % b",".join(kept)
        prompt_field = self._format.prompt_field
        if prompt_field in fields:
            prompt = self._format.comparable_field(request.field(prompt_field))
            fields[prompt_field] = json.dumps(_without_incidentals(prompt)).encode()
        body = b",".join(b"%s:%s" % (json.dumps(name).encode(), value) for name, value in fields.items())
        return self._parser.parse(b"{%s}" % body) or request

    def _comparable_entries(self, raw: bytes) -> bytes:
        entries = decode_entries(raw)
        if self._format.name == "messages":
            return _comparable_message(self._format.comparable_entry(entries[0]))
        return b",".join(json.dumps(self._format.with_text(entry, _replace_in)).encode() for entry in entries)


def _comparable_message(message: Json) -> bytes:
    """One of Claude Code's messages. Empty if it holds nothing but a sub-agent's news."""
    blocks = as_dicts(_without_incidentals(message["content"]))
    kept = [block for block in blocks if not _is_subagent_news(block)]
    if blocks and not kept:
        return b""
    # Parallel results come in the order in which their tools finished.
    results = sorted(filter(_is_result, kept), key=lambda block: as_text(block.get("tool_use_id")))
    others = [block for block in kept if not _is_result(block)]
    return json.dumps(message | {"content": results + others}).encode()


def _is_result(block: Json) -> bool:
    return block.get("type") == "tool_result"


def _is_subagent_news(block: Json) -> bool:
    text = as_text(block.get("text"))
    return text.startswith(_NEWS_OPENINGS) and _SUBAGENT_NEWS.search(text) is not None


def _without_incidentals(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = []
    for block in as_dicts(content):
        if _is_result(block) and "content" in block:
            blocks.append(block | {"content": _without_incidentals(block["content"])})
        elif block.get("type") == "text":
            blocks.append(block | {"text": _replace_in(as_text(block.get("text")))})
        else:
            blocks.append(block)
    return blocks


def _replace_in(text: str) -> str:
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text
