"""Turns content of unknown quality, from a transcript or another API, into well-formed Messages API blocks."""

import json

from workbench.session.steps import THINKING_TYPES
from workbench.util.json_fields import Json, as_count, as_dict, as_text

MAX_QUOTED_CHARS = 10_000

_SERVER_CALL_TYPES = {"server_tool_use", "mcp_tool_use"}
_REQUIRED_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "thinking": {"thinking": str},
    "redacted_thinking": {"data": str},
    "image": {"source": dict},
    "document": {"source": dict},
    "server_tool_use": {"id": str, "name": str},
    "mcp_tool_use": {"id": str, "name": str},
}
_ASSISTANT_ONLY_TYPES = {*_SERVER_CALL_TYPES, *THINKING_TYPES}
_FORBIDDEN_TYPES_BY_AUTHOR = {
    "assistant": {"image"},
    "user": _ASSISTANT_ONLY_TYPES,
    "tool": _ASSISTANT_ONLY_TYPES,
}


def blocks_of(content: object, author: str) -> list[Json]:
    """Convert any content to blocks that `author` ("user", "assistant" or "tool") may send.

    Blocks of unknown types are kept. One that is malformed, or not allowed for this author, becomes text.
    """
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    if isinstance(content, list):
        if len(content) == 1 and _is_valid_block(content[0], author):  # as most messages are
            return content.copy()
        return [block if _is_valid_block(block, author) else quoted(block) for block in content]
    return [] if content is None else [quoted(content)]


def _is_valid_block(block: object, author: str) -> bool:
    if not isinstance(block, dict):
        return False
    block_type = block.get("type")
    if block_type == "text":  # most blocks, and any author may send one
        return isinstance(block.get("text"), str)
    if block_type == "tool_use":
        return author == "assistant" and isinstance(block.get("name"), str)
    if block_type == "tool_result":
        return author == "user"
    if not isinstance(block_type, str) or block_type in _FORBIDDEN_TYPES_BY_AUTHOR[author]:
        return False
    if "-" in block_type:  # another library's block, which the API would reject
        return False
    if block_type.endswith("_tool_result"):  # a server tool's result, which is part of the reply
        return author == "assistant" and isinstance(block.get("tool_use_id"), str)
    for key, field_type in _REQUIRED_FIELDS.get(block_type, {}).items():
        if not isinstance(block.get(key), field_type):
            return False
    return True


def has_block(blocks: list[Json], block_type: str) -> bool:
    """Return whether any of these well-formed blocks has this type."""
    for block in blocks:  # noqa: SIM110 (an import asks this of every message, and `any` triples its time)
        if block["type"] == block_type:
            return True
    return False


def signature_of(block: Json) -> str:
    """Return a thinking block's signature. Empty for any other block."""
    if block.get("type") not in THINKING_TYPES:
        return ""
    return as_text(block.get("signature") or block.get("data"))


def quoted(value: object) -> Json:
    """Wrap a value in a text block: a string as it is, and anything else as JSON, which is shortened if long."""
    if isinstance(value, str):
        return {"type": "text", "text": value}
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_QUOTED_CHARS:
        text = f"{text[:MAX_QUOTED_CHARS]}\n[Shortened: the first {MAX_QUOTED_CHARS} of {len(text)} characters.]"
    return {"type": "text", "text": text}


def tool_result_content(output: object) -> str | list[Json]:
    """Convert a tool's output to a result's content. What is neither text nor blocks becomes JSON text."""
    if output is None:
        return ""
    if isinstance(output, str):
        return output
    if isinstance(output, list):
        if all(_is_valid_block(block, "tool") for block in output):
            return output
        if any(as_dict(block).get("type") in ("text", "image") for block in output):
            return blocks_of(output, "tool")
    return json.dumps(output, ensure_ascii=False)


def usage_from_totals(total_input: object, output: object, cache_read: object = 0, cache_written: object = 0) -> Json:
    """Build a Messages API `usage` from token counts in which, unlike there, the input includes cached tokens.

    Returns an empty dict if every count is zero or missing.
    """
    read_tokens = as_count(cache_read)
    written_tokens = as_count(cache_written)
    usage = {
        "input_tokens": max(0, as_count(total_input) - read_tokens - written_tokens),
        "output_tokens": as_count(output),
    }
    if read_tokens:
        usage["cache_read_input_tokens"] = read_tokens
    if written_tokens:
        usage["cache_creation_input_tokens"] = written_tokens
    return usage if any(usage.values()) else {}


def stop_reason_of(blocks: list[Json], stated: str = "") -> str:
    """Work out why a reply ended. Many formats state no reason, or "end_turn" for a reply that calls tools."""
    if stated not in ("", "end_turn"):
        return stated
    if has_block(blocks, "tool_use"):
        return "tool_use"
    if not stated and blocks and blocks[-1]["type"] in _SERVER_CALL_TYPES:
        return "pause_turn"
    return "end_turn"
