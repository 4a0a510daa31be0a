"""Reads the message content that some instrumentations put into a span's events, and not into its attributes."""

from workbench.importers.traces.conventions import decoded
from workbench.util.json_fields import Json, as_dict, as_dicts

SpanEvent = tuple[str, Json]  # its name and its attributes

_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_ROLE_BY_EVENT = {
    "gen_ai.system.message": "system",
    "gen_ai.user.message": "user",
    "gen_ai.assistant.message": "assistant",
    "gen_ai.tool.message": "tool",
}


def attributes_from_events(events: list[SpanEvent], *, is_tool_call: bool) -> Json:
    """Return the attributes that would say what these events say."""
    attributes: Json = {}
    inputs = []
    for name, fields in events:
        if name == _DETAILS_EVENT:
            attributes |= fields
        elif name in _ROLE_BY_EVENT and not is_tool_call:
            inputs.append(_message(_ROLE_BY_EVENT[name], fields))
        elif name == "gen_ai.choice" and is_tool_call:
            attributes["output.value"] = fields.get("message")
        elif name == "gen_ai.choice":
            attributes["output.value"] = [_reply(fields.get("message"))]
    if inputs:
        attributes["input.value"] = inputs
    return attributes


def _reply(logged: object) -> Json:
    """Convert a choice's message, which is a whole message or only its content."""
    fields = as_dict(decoded(logged))
    is_whole = "content" in fields or "tool_calls" in fields
    return _message("assistant", fields if is_whole else {"content": logged})


def _message(role: str, fields: Json) -> Json:
    """Make a chat message or, where the content is a list of Bedrock's blocks, a Converse message."""
    content = fields.get("content")
    blocks = as_dicts(decoded(content))
    if role == "tool" and not any("toolResult" in block for block in blocks):
        return {"role": role, "content": content, "tool_call_id": fields.get("id")}
    message = {"role": "user" if role == "tool" else role, "content": blocks or content}
    if calls := decoded(fields.get("tool_calls")):
        message["tool_calls"] = calls
    return message
