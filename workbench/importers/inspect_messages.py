"""Converts Inspect's messages: chat messages with calls and errors in a form of their own."""

from typing import Any

from workbench.providers.openai.messages import from_chat_message
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list, as_text


def is_inspect_message(message: Json) -> bool:
    """Return whether this is a call or a result of Inspect's, which name the tool in a string under `function`."""
    if message.get("role") == "tool":
        return isinstance(message.get("function"), str)
    for call in as_list(message.get("tool_calls")):
        if isinstance(call, dict) and isinstance(call.get("function"), str):
            return True
    return False


def from_inspect_message(message: Json) -> Json:
    """Convert any of Inspect's messages to a Messages API message."""
    content = message.get("content")
    if isinstance(content, list):
        content = [_convert_part(part) for part in content]
    error = as_dict(message.get("error"))
    calls = [
        {"id": call.get("id"), "name": call.get("function"), "arguments": call.get("arguments")}
        for call in as_dicts(message.get("tool_calls"))
    ]
    chat_message = {
        "role": message.get("role"),
        "content": as_text(error.get("message")) or content,  # the model is sent the error in place of the content
        "tool_calls": calls,
        "tool_call_id": message.get("tool_call_id"),
        "is_error": bool(error),
    }
    return from_chat_message(chat_message)


def _convert_part(part: Any) -> Any:
    match part:
        case {"type": "image", "image": str(url)}:
            return {"type": "image", "url": url}
        case {"type": "reasoning", "redacted": True}:  # its `reasoning` is encrypted
            return {"type": "reasoning", "reasoning": part.get("summary")}
        case {"type": "tool_use"}:  # a tool that the provider ran, with its result
            return {
                "type": "reasoning",
                "reasoning": f"{part.get('name')}({part.get('arguments')}): {part.get('result')}",
            }
    return part
