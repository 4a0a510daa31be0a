"""OpenAI's chat format and the Messages API, each in terms of the other."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.errors import WorkbenchError
from workbench.providers.content import blocks_of, quoted, stop_reason_of, usage_of
from workbench.session.steps import text_blocks, text_of
from workbench.session.values import parse_json
from workbench.util.json_fields import Json, as_dict, as_dicts, as_id, as_list, as_text

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)
# Gateways and frameworks mix Claude's own blocks into chat messages.
_NATIVE_BLOCKS = ("thinking", "redacted_thinking", "search_result", "tool_use", "server_tool_use", "tool_result")
_HOSTED_ITEMS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
)

# From OpenAI


def from_chat_completion(completion: Json) -> Json:
    """A whole chat completion as a Messages API response."""
    choices = as_dicts(completion.get("choices"))
    if not choices:
        raise WorkbenchError("The server's completion holds no reply.")
    said = as_dict(choices[0].get("message"))
    content = blocks_of(reply_blocks(said), "assistant")
    finish = "refusal" if said.get("refusal") else stop_reason_for(choices[0].get("finish_reason"))
    return {
        "id": as_text(completion.get("id")),
        "type": "message",
        "role": "assistant",
        "model": as_text(completion.get("model")),
        "content": content,
        "stop_reason": stop_reason_of(content, finish),
        "usage": from_chat_usage(as_dict(completion.get("usage"))),
    }


def stop_reason_for(finish_reason: object) -> str:
    """Empty where the reply's blocks tell. An unknown reason keeps its name, so it is not taken for success."""
    name = as_text(finish_reason)
    return "" if name in ("tool_calls", "function_call") else _STOP_REASONS.get(name, name)


def from_chat_usage(usage: Json) -> Json:
    cached = as_dict(usage.get("prompt_tokens_details")).get("cached_tokens")
    return usage_of(usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)


def from_chat_message(message: Json) -> Json:
    """A chat message as a Messages API message. A system message keeps its role."""
    role, content = as_text(message.get("role")).strip().lower(), message.get("content")
    role = _ROLES.get(role, role)
    if role == "assistant":
        usage = as_dict(message.get("usage"))
        return message | {"role": role, "content": reply_blocks(message), "usage": from_chat_usage(usage) or usage}
    if role != "tool":
        return message | {"role": role, "content": from_parts(content)}
    call_id = message.get("tool_call_id") or next(iter(as_list(message.get("tool_call_ids"))), "")
    result = {"type": "tool_result", "tool_use_id": call_id, "content": _tool_output(content)}
    failed = message.get("is_error") is True or message.get("status") == "error"
    return message | {"role": "user", "content": [result | {"is_error": failed}]}


def from_response_item(item: Json) -> Json | None:
    """An item of the Responses API that has no role, as the chat message that says the same."""
    kind = as_text(item.get("type"))
    if kind == "reasoning" and "summary" in item:
        return {"role": "assistant", "content": [item]}
    if kind.endswith("_call_output"):
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    if kind in ("function_call", "custom_tool_call") and "name" in item:
        return {"role": "assistant", "tool_calls": [{"id": item.get("call_id"), "function": item}]}
    if kind.endswith("_call") and "call_id" in item:  # a tool that OpenAI defines and the client runs
        function = {"name": kind.removesuffix("_call"), "arguments": item.get("action", item.get("operation"))}
        return {"role": "assistant", "tool_calls": [{"id": item["call_id"], "function": function}]}
    if kind in _HOSTED_ITEMS:  # like thinking, it is part of a reply that can be shown but not sent to Claude
        return {"role": "assistant", "content": [_thinking(quoted(item)["text"])]}
    return None


def _tool_output(content: object) -> object:
    """Parts become blocks. A list of anything else is the tool's own data."""
    kinds = ("text", "input_text", "image", "image_url", "input_image", "file", "document", "search_result")
    if any(part.get("type") in kinds for part in as_dicts(content)):
        return from_parts(content)
    return json.dumps(content, ensure_ascii=False) if isinstance(content, list) else content


def reply_blocks(message: Json) -> list[Json]:
    reasoning = as_text(message.get("reasoning_content")) or as_text(message.get("reasoning"))
    blocks = [_thinking(reasoning)] if reasoning else []
    blocks += from_parts(message.get("content")) + from_parts(as_text(message.get("refusal")))
    calls = as_dicts(message.get("tool_calls")) or as_dicts([message.get("function_call")])
    if calls:  # some writers hold each call in the content too
        blocks = [block for block in blocks if block["type"] != "tool_use"]
    return blocks + [_tool_use(call, position) for position, call in enumerate(calls)]


def _thinking(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": ""}


def _tool_use(call: Json, position: int) -> Json:
    """Arguments that are not JSON stay the text that the model wrote."""
    function = as_dict(call.get("function")) or as_dict(call.get("custom")) or call
    arguments = function.get("arguments", function.get("args", function.get("input")))
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = parse_json(arguments.encode(errors="surrogatepass")) if arguments.strip() else None
    return {
        "type": "tool_use",
        "id": as_id(call.get("id")) or f"call_{position}",
        "name": as_text(function.get("name")) or "unnamed",
        "input": {} if arguments is None else arguments,
    }


def from_parts(content: object) -> list[Json]:
    return [_block(part) for part in content] if isinstance(content, list) else blocks_of(content, "user")


def _block(part: Any) -> Json:
    """A content part of OpenAI's or LangChain's. What Claude cannot take is quoted."""
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
            return quoted(text)
        case {"type": "reasoning"}:
            summary = (as_text(line.get("text")) for line in as_dicts(part.get("summary")))
            return _thinking(as_text(part.get("reasoning")) or "\n".join(summary))
        case {"image_url": str(url) | {"url": str(url)}} | {"type": "image", "url": str(url)}:
            return _media("image", url)
        case {"file": {"file_data": str(url)}} | {"file_data": str(url)}:
            return _media("document", url)
        case {"type": "image" | "file" as kind, "mime_type": str(media)} if "base64" in part or "data" in part:
            url = f"data:{media};base64,{part.get('base64') or part.get('data')}"
            return _media("image" if kind == "image" else "document", url)
        case {"type": "image" | "document", "source": {"type": str()}}:
            return as_dict(part)
        case {"type": "image" | "input_audio" | "audio" | "video" as kind}:
            return quoted(f"[{kind}]")
        case {"type": str(kind)} if kind in _NATIVE_BLOCKS or kind.endswith("_tool_result"):
            return {key: value for key, value in part.items() if key not in ("index", "partial_json")}
    return quoted(part)


def _media(kind: str, url: str) -> Json:
    if inline := _DATA_URL.fullmatch(url):
        if inline[1].startswith("image/" if kind == "image" else "application/pdf"):
            return {"type": kind, "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
    elif url.startswith(("https://", "http://")):
        return {"type": kind, "source": {"type": "url", "url": url}}
    return quoted(f"[{kind}]")


def from_chat_tool(tool: Json) -> Json:
    """A function as a Messages API tool. One that is in that form already stays."""
    if tool.get("type") != "function" and "parameters" not in tool:
        return tool
    function = as_dict(tool.get("function")) or tool
    description = as_text(function.get("description")) or None
    return {"name": function.get("name"), "description": description, "input_schema": function.get("parameters")}


# To OpenAI


def to_chat_request(body: Json) -> Json:
    """A Messages API body as chat-completions arguments. Thinking and server tools have no counterpart there."""
    system = text_of(body.get("system") or "")
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for message in body["messages"]:
        blocks = blocks_of(message["content"], "assistant" if message["role"] == "assistant" else "user")
        messages += _to_reply(blocks) if message["role"] == "assistant" else _to_answers(message["role"], blocks)
    tools = [_to_function(tool) for tool in body.get("tools", ()) if "input_schema" in tool]
    choice = as_dict(body.get("tool_choice"))
    forced = {"type": "function", "function": {"name": choice["name"]}} if "name" in choice else None
    optional = {
        "max_tokens": body.get("max_tokens"),
        "tools": tools,
        "tool_choice": tools and (forced or _TOOL_CHOICES.get(as_text(choice.get("type")))),
        "stop": body.get("stop_sequences"),
    }
    return {"model": body["model"], "messages": messages} | {key: value for key, value in optional.items() if value}


def _to_function(tool: Json) -> Json:
    function = {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["input_schema"]}
    return {"type": "function", "function": function}


def _to_reply(blocks: list[Json]) -> Iterator[Json]:
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [_to_call(block) for block in blocks if block["type"] == "tool_use"]
    if calls:
        yield {"role": "assistant", "content": text or None, "tool_calls": calls}
    elif text:
        yield {"role": "assistant", "content": text}


def _to_call(block: Json) -> Json:
    arguments = json.dumps(block.get("input", {}), ensure_ascii=False)
    return {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": arguments}}


def _to_answers(role: str, blocks: list[Json]) -> Iterator[Json]:
    """A tool message holds only text and has no error flag, so its images follow it and an error says so in words."""
    parts: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            parts.append(_to_part(block))
            continue
        output = [_to_part(part) for part in blocks_of(block.get("content"), "tool")]
        text = ("Error: " if block.get("is_error") else "") + text_of(output)
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
        if media := [part for part in output if part["type"] != "text"]:
            parts += text_blocks(f"From the result of {block['tool_use_id']}:") + media
    if parts:  # many compatible servers take only a string
        yield {"role": role, "content": text_of(parts) if all(part["type"] == "text" for part in parts) else parts}


def _to_part(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return quoted(text)
        case {"type": "image", "source": {"url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image" | "document" as kind, "source": {"media_type": media, "data": data}}:
            url = f"data:{media};base64,{data}"
            if kind == "image":
                return {"type": "image_url", "image_url": {"url": url}}
            return {"type": "file", "file": {"filename": block.get("title") or "document.pdf", "file_data": url}}
    return quoted(block)
