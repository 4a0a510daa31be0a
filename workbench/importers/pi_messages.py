"""Converts the messages of pi, the coding agent."""

from typing import Any

from workbench.providers.content import quoted
from workbench.providers.openai.messages import from_content_parts
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_list, as_text

_STOP_REASONS = {"stop": "end_turn", "toolUse": "tool_use", "length": "max_tokens"}
_USAGE_FIELDS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_input_tokens",
    "cacheWrite": "cache_creation_input_tokens",
}


def is_pi_message(message: Json) -> bool:
    """Return whether this is a reply or a tool result of pi's. Its user messages look like anyone's."""
    if message.get("role") == "toolResult":
        return True
    if message.get("role") != "assistant":
        return False
    if "stopReason" in message and "api" in message:
        return True
    return any(part.get("type") == "toolCall" for part in as_dicts(message.get("content")))


def from_pi_message(message: Json) -> Json:
    """Convert a user message, a reply or a tool result to a Messages API message."""
    content = message.get("content")
    blocks = [_convert_part(part) for part in as_list(content)] or from_content_parts(as_text(content))
    converted = {"role": "user", "content": blocks, "timestamp": message.get("timestamp")}
    if message.get("role") == "toolResult":
        result = {"tool_use_id": message.get("toolCallId"), "content": blocks, "is_error": message.get("isError")}
        return converted | {"content": [{"type": "tool_result"} | result]}
    if message.get("role") != "assistant":
        return converted
    usage = as_dict(message.get("usage"))
    stop_reason = as_text(message.get("stopReason"))
    return converted | {
        "role": "assistant",
        "model": message.get("model"),
        "stop_reason": _STOP_REASONS.get(stop_reason, stop_reason),
        "usage": {ours: usage[theirs] for theirs, ours in _USAGE_FIELDS.items() if as_count(usage.get(theirs))},
        "cost": as_dict(usage.get("cost")).get("total") or None,  # pi writes 0 where it knows no price
    }


def _convert_part(part: Any) -> Json:
    match part:
        case {"type": "toolCall"}:
            return {
                "type": "tool_use",
                "id": part.get("id"),
                "name": part.get("name"),
                "input": part.get("arguments", {}),
            }
        case {"type": "thinking", "thinking": str(text)}:
            return {"type": "thinking", "thinking": text, "signature": ""}
        case {"type": "image", "data": str(data), "mimeType": str(media_type)}:
            return from_content_parts([{"type": "image", "mime_type": media_type, "data": data}])[0]
        case {"type": "text", "text": str(text)}:
            return quoted(text)
    return quoted(part)
