"""Converts messages of the Vercel AI SDK and Bedrock Converse: chat messages with content parts of their own."""

import json
from typing import Any

from workbench.errors import InputError
from workbench.providers.content import quoted
from workbench.util.json_fields import Json, as_dict, as_dicts, as_list

_OWN_PART_TYPES = ("tool-call", "tool-result", "reasoning", None)  # Bedrock's parts have no type


def from_vercel_or_bedrock(message: Json) -> Json | None:
    """Return the message with these libraries' parts replaced by Messages API blocks, or None if it has none."""
    if "role" not in message:
        return None
    if message.get("toolInvocations"):
        raise InputError(
            "The Vercel AI SDK's UI messages cannot be read. Convert them to model messages, and save those."
        )
    parts = as_list(message.get("content"))
    if not any(as_dict(part).get("type") in _OWN_PART_TYPES for part in parts):
        return None
    blocks = [_convert_part(part) for part in parts if "cachePoint" not in as_dict(part)]
    if blocks == parts:
        return None
    role = "user" if message["role"] == "tool" else message["role"]
    return message | {"role": role, "content": blocks}


def bedrock_request_fields(request: Json) -> Json:
    """Return those of a Converse request's model, system prompt and tools that are set, as Messages API fields."""
    tools = []
    for tool in as_dicts(as_dict(request.get("toolConfig")).get("tools")):
        spec = as_dict(tool.get("toolSpec"))
        if schema := as_dict(spec.get("inputSchema")):
            tools.append(
                {"name": spec.get("name"), "description": spec.get("description"), "input_schema": schema.get("json")}
            )
    system = [_convert_part(part) for part in as_dicts(request.get("system")) if "cachePoint" not in part]
    fields = {"model": request.get("modelId"), "system": system, "tools": tools}
    return {key: value for key, value in fields.items() if value}


def _convert_part(part: Any) -> Any:
    """Convert one content part. An unknown one is returned as it is."""
    match part:
        # The Vercel AI SDK. Older versions say "args" and "result" for "input" and "output".
        case {"type": "tool-call", "toolName": name}:
            return _tool_use(part.get("toolCallId"), name, part.get("input", part.get("args")))
        case {"type": "tool-result", "output": {"type": str(output_type), "value": value}}:
            return _tool_result(part.get("toolCallId"), value, is_error=output_type.startswith("error"))
        case {"type": "tool-result"}:
            content = part.get("result", part.get("output"))
            return _tool_result(part.get("toolCallId"), content, is_error=part.get("isError") is True)
        # Either library.
        case {"type": "reasoning", "text": str(text)} | {"reasoningContent": {"reasoningText": {"text": str(text)}}}:
            return {"type": "reasoning", "reasoning": text}
        case {"type": _}:
            return part
        # Bedrock Converse.
        case {"toolUse": dict(call)}:
            return _tool_use(call.get("toolUseId"), call.get("name"), call.get("input"))
        case {"toolResult": dict(result)}:
            content = [_convert_part(inner) for inner in as_list(result.get("content"))]
            return _tool_result(result.get("toolUseId"), content, is_error=result.get("status") == "error")
        case {"text": str(text)}:
            return quoted(text)
        case {"json": value}:
            return quoted(json.dumps(value, ensure_ascii=False))
    return part


def _tool_use(call_id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": {} if arguments is None else arguments}


def _tool_result(call_id: object, content: object, *, is_error: bool) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}
