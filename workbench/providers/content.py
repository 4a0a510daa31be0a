"""Content from outside, as well-formed Messages API blocks."""

import json

from workbench.session.steps import THINKING_TYPES, text_blocks
from workbench.util.json_fields import Json, as_count, as_dict

QUOTED_CHARS = 10_000

_SERVER_CALLS = {"server_tool_use", "mcp_tool_use"}
_REQUIRED: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "thinking": {"thinking": str},
    "redacted_thinking": {"data": str},
    "image": {"source": dict},
    "document": {"source": dict},
    "tool_use": {"name": str},
    **{kind: {"id": str, "name": str} for kind in _SERVER_CALLS},
}
_MODEL_ONLY = {"tool_use", *_SERVER_CALLS, *THINKING_TYPES}
_MISPLACED = {
    "assistant": {"tool_result", "image"},
    "user": _MODEL_ONLY,
    "tool": _MODEL_ONLY | {"tool_result"},
}


def blocks_of(content: object, author: str) -> list[Json]:
    """Blocks that "user", "assistant" or "tool" may hold. Unknown kinds stay; what is malformed becomes text."""
    if isinstance(content, str):
        return text_blocks(content) if content else []
    if not isinstance(content, list):
        return [] if content is None else [quoted(content)]
    return [block if _fits(block, author) else quoted(block) for block in content]


def _fits(block: object, author: str) -> bool:
    if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str) or kind in _MISPLACED[author]:
        return False
    if "-" in kind:  # another library's, which the API would reject
        return False
    if kind.endswith("_tool_result"):  # a server tool's
        return author == "assistant" and isinstance(block.get("tool_use_id"), str)
    return all(isinstance(block.get(key), wanted) for key, wanted in _REQUIRED.get(kind, {}).items())


def quoted(value: object) -> Json:
    """A text block that shows a value which cannot be sent as it is."""
    if isinstance(value, str):
        return {"type": "text", "text": value}
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > QUOTED_CHARS:
        text = f"{text[:QUOTED_CHARS]}\n[Shortened: the first {QUOTED_CHARS} of {len(text)} characters.]"
    return {"type": "text", "text": text}


def output_of(content: object) -> str | list[Json]:
    """What a tool returned. A value that is neither text nor blocks is JSON, as our own tools' values are."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(_fits(block, "tool") for block in content):
        return content
    if isinstance(content, list) and any(as_dict(block).get("type") in ("text", "image") for block in content):
        return blocks_of(content, "tool")
    return json.dumps(content, ensure_ascii=False)


def usage_of(total_input: object, output: object, cached: object = 0, cache_written: object = 0) -> Json:
    """Usage in the Messages API's form, from a source whose input count includes cached tokens."""
    read, written = as_count(cached), as_count(cache_written)
    usage = {"input_tokens": max(0, as_count(total_input) - read - written), "output_tokens": as_count(output)}
    usage |= {"cache_read_input_tokens": read} if read else {}
    usage |= {"cache_creation_input_tokens": written} if written else {}
    return usage if any(usage.values()) else {}


def stop_reason_of(blocks: list[Json], stated: str = "") -> str:
    """Why a reply ended. Many sources do not say, or say "end_turn" of a reply that calls tools."""
    if stated not in ("", "end_turn"):
        return stated
    if any(block["type"] == "tool_use" for block in blocks):
        return "tool_use"
    return "pause_turn" if not stated and blocks and blocks[-1]["type"] in _SERVER_CALLS else "end_turn"
