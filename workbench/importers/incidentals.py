"""Takes out of a coding agent's requests what changes from run to run by itself, so that a replay can match them.

Each pattern needs the wrapper in which Claude Code or Codex sends the thing. Any other date or id still counts.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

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


def comparable_message(message: Json) -> bytes:
    """One of Claude Code's messages. Empty if it holds nothing but a sub-agent's news."""
    blocks = as_dicts(without_incidentals(message["content"]))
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


def without_incidentals(content: Any) -> Any:
    """Content blocks with a fixed word in place of each thing that changes."""
    if not isinstance(content, list):
        return content
    blocks = []
    for block in as_dicts(content):
        if _is_result(block) and "content" in block:
            blocks.append(block | {"content": without_incidentals(block["content"])})
        elif block.get("type") == "text":
            blocks.append(block | {"text": text_without_incidentals(as_text(block.get("text")))})
        else:
            blocks.append(block)
    return blocks


def text_without_incidentals(text: str) -> str:
    for pattern, replacement in _REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text
