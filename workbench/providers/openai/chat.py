"""Translates a Messages API request to OpenAI's Chat Completions, and the completion back."""

import json
from collections.abc import Iterator

from workbench.errors import WorkbenchError
from workbench.providers.content import blocks_of, quoted, stop_reason_of
from workbench.providers.openai.messages import assistant_blocks, from_chat_usage, from_finish_reason
from workbench.session.steps import text_blocks, text_of
from workbench.util.json_fields import Json, as_dict, as_dicts, as_text

_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


def from_chat_completion(completion: Json) -> Json:
    """Convert a whole chat completion to a Messages API response. Only its first choice is used."""
    choices = as_dicts(completion.get("choices"))
    if not choices:
        raise WorkbenchError("The server's completion contains no reply.")
    message = as_dict(choices[0].get("message"))
    content = blocks_of(assistant_blocks(message), "assistant")
    stated_reason = "refusal" if message.get("refusal") else from_finish_reason(choices[0].get("finish_reason"))
    return {
        "id": as_text(completion.get("id")),
        "type": "message",
        "role": "assistant",
        "model": as_text(completion.get("model")),
        "content": content,
        "stop_reason": stop_reason_of(content, stated_reason),
        "usage": from_chat_usage(as_dict(completion.get("usage"))),
    }


def to_chat_request(body: Json) -> Json:
    """Convert a Messages API request body. Thinking and server tools have no counterpart, and are left out."""
    messages: list[Json] = []
    if system := text_of(body.get("system") or ""):
        messages.append({"role": "system", "content": system})
    for message in body["messages"]:
        if message["role"] == "assistant":
            messages += _to_assistant_messages(blocks_of(message["content"], "assistant"))
        else:
            messages += _to_tool_and_user_messages(message["role"], blocks_of(message["content"], "user"))

    tools = [_to_function(tool) for tool in body.get("tools", ()) if "input_schema" in tool]
    optional_fields = {
        "max_tokens": body.get("max_tokens"),
        "tools": tools,
        "tool_choice": _to_tool_choice(as_dict(body.get("tool_choice"))) if tools else None,
        "stop": body.get("stop_sequences"),
    }
    request = {"model": body["model"], "messages": messages}
    return request | {key: value for key, value in optional_fields.items() if value}


def _to_function(tool: Json) -> Json:
    function = {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["input_schema"]}
    return {"type": "function", "function": function}


def _to_tool_choice(choice: Json) -> Json | str | None:
    if "name" in choice:
        return {"type": "function", "function": {"name": choice["name"]}}
    return _TOOL_CHOICES.get(as_text(choice.get("type")))


def _to_assistant_messages(blocks: list[Json]) -> list[Json]:
    """Convert a reply to one message, or to none if it has neither text nor calls."""
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [_to_tool_call(block) for block in blocks if block["type"] == "tool_use"]
    if calls:
        return [{"role": "assistant", "content": text or None, "tool_calls": calls}]
    if text:
        return [{"role": "assistant", "content": text}]
    return []


def _to_tool_call(block: Json) -> Json:
    arguments = json.dumps(block.get("input", {}), ensure_ascii=False)
    return {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": arguments}}


def _to_tool_and_user_messages(role: str, blocks: list[Json]) -> Iterator[Json]:
    """Yield a tool message for each result, and then one message of `role` with everything else.

    A tool message holds only text and has no error flag. So a result's images and files move to that last message,
    and an error says so in its text.
    """
    parts: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            parts.append(_to_part(block))
            continue
        output = [_to_part(inner) for inner in blocks_of(block.get("content"), "tool")]
        text = text_of(output)
        if block.get("is_error"):
            text = f"Error: {text}"
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
        media = [part for part in output if part["type"] != "text"]
        if media:
            parts += text_blocks(f"From the result of {block['tool_use_id']}:") + media

    if any(part["type"] != "text" for part in parts):
        yield {"role": role, "content": parts}
    elif parts:
        yield {"role": role, "content": text_of(parts)}  # many compatible servers accept only a string


def _to_part(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return quoted(text)
        case {"type": "image", "source": {"url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}
        case {"type": "document", "source": {"media_type": media_type, "data": data}}:
            filename = block.get("title") or "document.pdf"
            return {"type": "file", "file": {"filename": filename, "file_data": f"data:{media_type};base64,{data}"}}
    return quoted(block)
