"""The Vercel AI SDK's and Bedrock Converse's messages, which look like chat messages but have parts of their own."""

import json
from typing import Any

from workbench.errors import InputError
from workbench.providers.content import quoted
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list

_TYPES = ("tool-call", "tool-result", "reasoning", None)  # Bedrock's parts have none


def from_sdk_message(message: Json) -> Json | None:
    """A chat message with Claude's blocks for those parts. None if it has no such part."""
    if "role" not in message:
        return None
    if message.get("toolInvocations"):
        raise InputError(
            "The Vercel AI SDK's UI messages cannot be read. Save the model messages that it makes of them."
        )
    parts = as_list(message.get("content"))
    if all(as_dict(part).get("type") not in _TYPES for part in parts):
        return None
    blocks = [_block(part) for part in parts if "cachePoint" not in as_dict(part)]
    if blocks == parts:
        return None
    return message | {"role": "user" if message["role"] == "tool" else message["role"], "content": blocks}


def _block(part: Any) -> Any:
    match part:
        case {"type": "tool-call", "toolName": name}:
            return _call(part.get("toolCallId"), name, part.get("input", part.get("args")))
        case {"type": "tool-result", "output": {"type": str(kind), "value": value}}:
            return _result(part.get("toolCallId"), value, kind.startswith("error"))
        case {"type": "tool-result"}:
            return _result(part.get("toolCallId"), part.get("result", part.get("output")), part.get("isError") is True)
        case {"type": "reasoning", "text": str(text)} | {"reasoningContent": {"reasoningText": {"text": str(text)}}}:
            return {"type": "reasoning", "reasoning": text}
        case {"type": _}:
            return part
        case {"toolUse": dict(call)}:
            return _call(call.get("toolUseId"), call.get("name"), call.get("input"))
        case {"toolResult": dict(result)}:
            content = [_block(inner) for inner in as_list(result.get("content"))]
            return _result(result.get("toolUseId"), content, result.get("status") == "error")
        case {"text": str(text)}:
            return quoted(text)
        case {"json": value}:
            return quoted(json.dumps(value, ensure_ascii=False))
    return part


def _call(call_id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": {} if arguments is None else arguments}


def _result(call_id: object, content: object, failed: bool) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}


def bedrock_setup(request: Json) -> Json:
    """Those fields of a Messages API body that a Converse request has in another form."""
    specs = (as_dict(tool.get("toolSpec")) for tool in as_dicts(as_dict(request.get("toolConfig")).get("tools")))
    tools = [
        {"name": spec.get("name"), "description": spec.get("description"), "input_schema": schema.get("json")}
        for spec in specs
        if (schema := as_dict(spec.get("inputSchema")))
    ]
    system = [_block(part) for part in as_dicts(request.get("system")) if "cachePoint" not in part]
    fields = {"model": request.get("modelId"), "system": system, "tools": tools}
    return {key: value for key, value in fields.items() if value}
