"""Converts OpenAI's messages, content parts, tools and usage to the Messages API's form."""

import json
import re
from typing import Any

from workbench.providers.content import blocks_of, quoted, usage_from_totals
from workbench.providers.prices import stated_cost
from workbench.session.values import parse_json
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_id, as_list, as_text

_STOP_REASON_BY_FINISH_REASON = {
    "stop": "end_turn",
    "eos": "end_turn",
    "eos_token": "end_turn",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_ROLE_ALIASES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_REASONING_FIELDS = frozenset({"reasoning_content", "reasoning", "reasoning_details"})
_DATA_URL = re.compile(r"data:(?P<media_type>[^;,]+)[^,]*;base64,(?P<data>.*)", re.DOTALL)
# Gateways and frameworks mix these blocks of Anthropic's into chat messages.
_ANTHROPIC_BLOCK_TYPES = (
    "thinking",
    "redacted_thinking",
    "search_result",
    "tool_use",
    "server_tool_use",
    "tool_result",
)
_TOOL_OUTPUT_PART_TYPES = (
    "text",
    "input_text",
    "image",
    "image_url",
    "input_image",
    "file",
    "document",
    "search_result",
)
# Items of the Responses API for the tools that OpenAI runs itself.
_HOSTED_TOOL_ITEM_TYPES = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "tool_search_call",
    "tool_search_output",
    "mcp_call",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


def from_finish_reason(finish_reason: object) -> str:
    """Convert a `finish_reason` to a stop reason, or to "" if the reply's tool calls should decide.

    An unknown reason keeps its name, so that it is not mistaken for success.
    """
    name = as_text(finish_reason)
    if name in ("tool_calls", "function_call"):
        return ""
    return _STOP_REASON_BY_FINISH_REASON.get(name, name)


def from_chat_usage(usage: Json) -> Json:
    """Convert a chat completion's token counts. Returns an empty dict if there are none."""
    return _from_usage(usage, "prompt_tokens", "completion_tokens")


def from_response_usage(usage: Json) -> Json:
    """Convert the token counts of the Responses API. Returns an empty dict if there are none."""
    return _from_usage(usage, "input_tokens", "output_tokens")


def _from_usage(usage: Json, input_field: str, output_field: str) -> Json:
    if not usage:  # as in most logs
        return {}
    details = as_dict(usage.get(f"{input_field}_details"))
    prompt = as_count(usage.get(input_field))
    output = as_count(usage.get(output_field))
    if prompt:  # Gemini and xAI count reasoning in the total alone
        output = max(output, as_count(usage.get("total_tokens")) - prompt)
    cache_read = details.get("cached_tokens") or usage.get("cache_read_input_tokens")  # the second is a gateway's
    cache_written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    counts = usage_from_totals(prompt, output, cache_read, cache_written)
    cost = stated_cost(usage)
    return counts if cost is None else counts | {"cost": cost}


def from_chat_tool(tool: Json) -> Json:
    """Convert a function definition to a Messages API tool. Any other tool is returned as it is."""
    if tool.get("type") != "function" and "parameters" not in tool:
        return tool
    function = as_dict(tool.get("function")) or tool
    description = as_text(function.get("description")) or None
    return {"name": function.get("name"), "description": description, "input_schema": function.get("parameters")}


def from_chat_message(message: Json) -> Json:
    """Convert a chat message. A tool message becomes a user message with a result; a system message keeps its role."""
    role = message.get("role")
    if role not in ("assistant", "tool", "user"):
        role = as_text(role).strip().lower()
        role = _ROLE_ALIASES.get(role, role)
    if role == "assistant":
        usage = as_dict(message.get("usage"))
        if usage:
            usage = from_chat_usage(usage) or usage
        return message | {"role": role, "content": assistant_blocks(message), "usage": usage}
    if role == "tool":
        return message | {"role": "user", "content": [_tool_result_block(message)]}
    return message | {"role": role, "content": from_content_parts(message.get("content"))}


def from_response_item(item: Json) -> Json | None:
    """Convert a reasoning, call or output item of the Responses API to a *chat* message. Returns None for others."""
    item_type = as_text(item.get("type"))
    if item_type == "reasoning" and ("summary" in item or "encrypted_content" in item or "content" in item):
        return {"role": "assistant", "content": [item]}
    if item_type.endswith("_call_output"):
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
    if item_type in ("function_call", "custom_tool_call") and "name" in item:
        return {"role": "assistant", "tool_calls": [{"id": item.get("call_id"), "function": item}]}
    if item_type == "tool_search_output" and item.get("call_id"):
        return {"role": "tool", "tool_call_id": item["call_id"], "content": json.dumps(item.get("tools"))}
    if is_client_call(item):  # a tool that OpenAI defines and the client runs
        function = {"name": item_type.removesuffix("_call"), "arguments": item.get(arguments_field(item))}
        return {"role": "assistant", "tool_calls": [{"id": item["call_id"], "function": function}]}
    if item_type in _HOSTED_TOOL_ITEM_TYPES:  # kept as unsigned thinking, which is shown but never sent to Claude
        return {"role": "assistant", "content": [_thinking_block(quoted(item)["text"])]}
    return None


def is_client_call(item: Json) -> bool:
    """Whether an item of the Responses API is a call that the client has to answer."""
    is_call = as_text(item.get("type")).endswith("_call")
    return is_call and item.get("call_id") is not None and item.get("execution") != "server"


def arguments_field(item: Json) -> str:
    """Where the call of a tool that OpenAI defines has its arguments."""
    return next((name for name in ("operation", "arguments") if name in item), "action")


def assistant_blocks(message: Json) -> list[Json]:
    """Return the reasoning, content, refusal and tool calls of an assistant's chat message as blocks."""
    blocks = []
    reasoning = "" if _REASONING_FIELDS.isdisjoint(message) else _reasoning_of(message)
    if reasoning:
        blocks.append(_thinking_block(reasoning))
    if message.get("content") is not None:
        blocks += from_content_parts(message["content"])
    if refusal := as_text(message.get("refusal")):
        blocks += from_content_parts(refusal)
    calls = as_dicts(message.get("tool_calls")) or as_dicts([message.get("function_call")])
    if calls and blocks:  # some libraries repeat each call in the content
        blocks = [block for block in blocks if block["type"] != "tool_use"]
    return blocks + [_tool_use_block(call, position) for position, call in enumerate(calls)]


def _reasoning_of(message: Json) -> str:
    if text := as_text(message.get("reasoning_content")) or as_text(message.get("reasoning")):
        return text
    details = as_dicts(message.get("reasoning_details"))
    return "".join(as_text(each.get("text") or each.get("summary")) for each in details)


def from_content_parts(content: object) -> list[Json]:
    """Convert a message's content, which is a string or a list of OpenAI's or LangChain's parts, to blocks."""
    if isinstance(content, list):
        return [_from_part(part) for part in content]
    return blocks_of(content, "user")


def _from_part(part: Any) -> Json:
    """Convert one content part. What Claude cannot take becomes text."""
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
            return quoted(text)
        case {"type": "reasoning"}:
            lines = as_dicts(part.get("summary")) or as_dicts(part.get("content"))
            summary = "\n".join(as_text(line.get("text")) for line in lines)
            return _thinking_block(as_text(part.get("reasoning")) or summary)
        case {"type": "thinking", "thinking": list(parts)}:  # Mistral's
            return _thinking_block("".join(as_text(each.get("text")) for each in as_dicts(parts)))
        case {"image_url": str(url) | {"url": str(url)}} | {"type": "image", "url": str(url)}:
            return _media_block("image", url)
        case {"file": {"file_data": str(url)}} | {"file_data": str(url)}:
            return _media_block("document", url)
        case {"type": "image" | "file", "mime_type": str(media_type)} if "base64" in part or "data" in part:
            url = f"data:{media_type};base64,{part.get('base64') or part.get('data')}"
            return _media_block("image" if part["type"] == "image" else "document", url)
        case {"type": "image" | "document", "source": {"type": str()}}:  # in Anthropic's form already
            return as_dict(part)
        case {"type": "image" | "input_audio" | "audio" | "video" as part_type}:
            return quoted(f"[{part_type}]")
        case {"type": str(part_type)} if part_type in _ANTHROPIC_BLOCK_TYPES or part_type.endswith("_tool_result"):
            # Without the fields that are left over from streaming.
            return {key: value for key, value in part.items() if key not in ("index", "partial_json")}
    return quoted(part)


def _media_block(block_type: str, url: str) -> Json:
    """Make an "image" or "document" block from a data URL or a web URL, or a placeholder if Claude cannot take it."""
    if inline := _DATA_URL.fullmatch(url):
        accepted_media = "image/" if block_type == "image" else "application/pdf"
        if inline["media_type"].startswith(accepted_media):
            source = {"type": "base64", "media_type": inline["media_type"], "data": inline["data"]}
            return {"type": block_type, "source": source}
    elif url.startswith(("https://", "http://")):
        return {"type": block_type, "source": {"type": "url", "url": url}}
    return quoted(f"[{block_type}]")


def _thinking_block(text: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": ""}


def _tool_use_block(call: Json, position: int) -> Json:
    """Convert a tool call. Arguments that are not JSON stay the text that the model wrote."""
    function = as_dict(call.get("function")) or as_dict(call.get("custom")) or call
    arguments = function.get("arguments", function.get("args", function.get("input")))
    if isinstance(arguments, str) and ("custom" in call or function.get("type") == "custom_tool_call"):
        arguments = {"input": arguments}  # free text, as the schema that stands for such a tool has it
    elif isinstance(arguments, str):
        arguments = _parsed_arguments(arguments)
    return {
        "type": "tool_use",
        "id": as_id(call.get("id")) or f"call_{position}",
        "name": as_text(function.get("name")) or "unnamed",
        "input": {} if arguments is None else arguments,
    }


def _parsed_arguments(text: str) -> object:
    try:
        return parse_json(text.encode("utf-8", "surrogatepass")) if text.strip() else None
    except ValueError:
        return text


def _tool_result_block(message: Json) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        if any(part.get("type") in _TOOL_OUTPUT_PART_TYPES for part in as_dicts(content)):
            content = from_content_parts(content)
        else:  # the tool's own data, and not content parts
            content = json.dumps(content, ensure_ascii=False)
    call_id = message.get("tool_call_id") or next(iter(as_list(message.get("tool_call_ids"))), "")
    is_error = message.get("is_error") is True or message.get("status") == "error"
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error}
