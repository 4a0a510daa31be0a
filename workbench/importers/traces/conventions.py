"""Reads a span's attributes in the GenAI and OpenInference conventions."""

import json
from contextlib import suppress
from typing import Any

from workbench.importers.conversations import is_assistant_message, split_system_prompt
from workbench.importers.details import MessageDetails, with_details
from workbench.importers.dialects import convert_message, convert_request_setup, convert_response
from workbench.importers.traces.span import LoggedSpan
from workbench.providers.anthropic.messages import merge_split_replies
from workbench.providers.content import quoted, usage_from_totals
from workbench.providers.openai.messages import assistant_blocks, from_content_parts, from_finish_reason
from workbench.session.values import parse_json
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_id, as_list, as_text

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ_TOKENS = ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read")
_CACHE_WRITE_TOKENS = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_COSTS = ("workbench.cost_usd", "llm.cost.total", "gen_ai.usage.cost", "operation.cost")


def read_attributes(span: LoggedSpan, attributes: Json) -> None:
    """Fill in what the attributes say about a model call or a tool call."""
    span.conversation_id = as_id(attributes.get("gen_ai.conversation.id"))
    span.step_number = as_count(_number(attributes, "workbench.step"))
    span.error = span.error or as_text(attributes.get("error.type"))
    operation = attributes.get("gen_ai.operation.name")
    kind = attributes.get("openinference.span.kind")
    if kind == "TOOL" or operation == "execute_tool":
        span.kind = "tool"
        span.name = as_text(_first(attributes, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")) or span.name
        span.call_id = as_id(_first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id"))
        span.arguments = decoded(_first(attributes, "gen_ai.tool.call.arguments", "input.value"))
        span.result = _first(attributes, "gen_ai.tool.call.result", "output.value")
    elif kind == "LLM" or operation in _MODEL_OPERATIONS or "gen_ai.prompt.0.role" in attributes:
        span.kind = "model"
        _read_model_call(span, attributes)
    elif unanswered := attributes.get("workbench.unanswered.messages"):
        span.inputs = _convert_messages(span, as_list(decoded(unanswered)))


def decoded(value: object) -> object:
    """Parse an object or a list that was saved as a JSON string. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return parse_json(value.encode(errors="surrogatepass"))
    return value


def _first(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _number(attributes: Json, *names: str) -> object:
    """Return the first of these attributes as a number. OTLP/JSON and Langfuse write numbers as strings."""
    value = _first(attributes, *names)
    if isinstance(value, str):
        with suppress(ValueError):
            return int(value) if value.isdecimal() else float(value)
    return value


def _read_model_call(span: LoggedSpan, attributes: Json) -> None:
    """Read the conventions' messages or, where there are none, the request and response that the span quotes."""
    request = decoded(attributes.get("input.value"))
    logged_inputs = (
        as_list(decoded(attributes.get("gen_ai.input.messages")))
        or _indexed_messages(attributes, "llm.input_messages.")
        or _indexed_messages(attributes, "gen_ai.prompt.")
        or _request_messages(request)
    )
    # LangChain's callback for Langfuse lists the tools' definitions among the messages.
    listed_tools = [message["content"] for message in as_dicts(logged_inputs) if _is_tool_definition(message)]
    inputs = _convert_messages(span, [message for message in logged_inputs if not _is_tool_definition(message)])
    reply = _read_reply(span, attributes)

    model = _first(attributes, "gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
    instructions = decoded(attributes.get("gen_ai.system_instructions"))
    if isinstance(instructions, list):
        instructions = "\n\n".join(as_text(part.get("content")) for part in as_dicts(instructions))
    stated = {
        "model": model,
        "system": as_text(instructions),
        "tools": decoded(attributes.get("gen_ai.tool.definitions"))
        or [decoded(tool.get("tool.json_schema")) for tool in _indexed(attributes, "llm.tools.")]
        or listed_tools,
    }
    spec = convert_request_setup(as_dict(request) | {key: value for key, value in stated.items() if value})
    if span.step_number:
        span.spec = spec if "gen_ai.tool.definitions" in attributes else None
        span.inputs = inputs
    else:
        span.spec, span.inputs = split_system_prompt(spec, inputs)

    if reply:
        usage = usage_from_totals(
            total_input=_number(attributes, *_INPUT_TOKENS),
            output=_number(attributes, *_OUTPUT_TOKENS),
            cache_read=_number(attributes, *_CACHE_READ_TOKENS),
            cache_written=_number(attributes, *_CACHE_WRITE_TOKENS),
        )
        span.reply = reply | {
            "model": model or reply.get("model"),
            "usage": usage or reply.get("usage"),
            "cost": _number(attributes, *_COSTS),
        }


def _read_reply(span: LoggedSpan, attributes: Json) -> Json | None:
    logged = (
        as_list(decoded(attributes.get("gen_ai.output.messages")))
        or _indexed_messages(attributes, "llm.output_messages.")
        or _indexed_messages(attributes, "gen_ai.completion.")
    )
    if logged:
        messages = _convert_messages(span, logged)
    else:
        messages = _response_messages(span, decoded(attributes.get("output.value")))
    replies = [message for message in messages if is_assistant_message(message)]
    if not replies:
        return None
    return replies[-1] | {"content": [block for reply in replies for block in reply["content"]]}


def _request_messages(request: object) -> list[Any]:
    if isinstance(request, dict):
        request = request.get("messages") or request.get("input")
    if isinstance(request, str):
        return [{"role": "user", "content": request}]
    return as_list(request)


def _response_messages(span: LoggedSpan, response: object) -> list[Json]:
    if isinstance(response, str):
        return merge_split_replies([{"role": "assistant", "content": response}])
    if isinstance(response, list):
        return _convert_messages(span, response)
    return convert_response(_with_provider_fields(as_dict(as_dict(response).get("message") or response)))


def _is_tool_definition(message: object) -> bool:
    content = as_dict(as_dict(message).get("content"))
    return content.get("type") == "function" and "function" in content


def _indexed(attributes: Json, prefix: str) -> list[Json]:
    """Rebuild a list that was flattened to attributes such as "PREFIX0.name" and "PREFIX1.name"."""
    items: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, name = key.removeprefix(prefix).partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[name] = value
    return [items[index] for index in sorted(items)]


def _indexed_messages(attributes: Json, prefix: str) -> list[Any]:
    """Rebuild chat messages from OpenInference's attributes, or from the GenAI conventions' older ones."""
    messages = []
    for flat in _indexed(attributes, prefix):
        fields = {key.removeprefix("message."): value for key, value in flat.items()}
        calls = [
            {
                "id": _first(call, "tool_call.id", "id"),
                "name": _first(call, "tool_call.function.name", "name"),
                "arguments": _first(call, "tool_call.function.arguments", "arguments"),
            }
            for call in _indexed(fields, "tool_calls.")
        ]
        parts = [_from_indexed_part(part) for part in _indexed(fields, "contents.")]
        content = fields.get("content") or [part for part in parts if part]
        role = "tool" if fields.get("tool_call_id") else fields.get("role", "assistant")
        message = {"role": role, "content": content or "", "tool_calls": calls}
        messages.append(message | {"tool_call_id": fields.get("tool_call_id")})
    return messages


def _from_indexed_part(part: Json) -> Json | None:
    if url := part.get("message_content.image.image.url"):
        return {"type": "image", "url": url}
    text = part.get("message_content.text")
    if part.get("message_content.type") == "reasoning":
        return {"type": "reasoning", "reasoning": text}
    return quoted(text) if text else None


def _convert_messages(span: LoggedSpan, logged: list[Any]) -> list[Json]:
    messages = []
    for value in logged:
        message = _from_genai_message(as_dict(value)) or convert_message(_with_provider_fields(as_dict(value)))
        if message is None:
            span.unread_messages += 1
        else:
            messages.append(message)
    return merge_split_replies(messages)


def _with_provider_fields(message: Json) -> Json:
    """Bring out the calls and ids that LangChain keeps apart, and undo Langfuse's use of a tool's name as its role."""
    if "additional_kwargs" not in message or "role" not in message:
        return message
    message = as_dict(message["additional_kwargs"]) | message
    if message["role"] not in ("system", "developer", "user", "human", "assistant", "ai"):
        message["role"] = "tool"
    return message


def _from_genai_message(message: Json) -> Json | None:
    """Convert a message of the form `{role, parts}`. Returns None for any other."""
    parts = as_dicts(message.get("parts"))
    if not isinstance(message.get("parts"), list) or not all("type" in part for part in parts):
        return None
    blocks = [_from_genai_part(part) for part in parts]
    if message.get("role") == "assistant":
        reason = message.get("finish_reason")
        stop_reason = "" if reason == "tool_call" else from_finish_reason(as_text(reason).lower())
        return {"role": "assistant", "content": blocks, "stop_reason": stop_reason}
    is_notice = message.get("role") in ("system", "developer") or message.get("workbench.notice")
    converted = {"role": "system" if is_notice else "user", "content": blocks}
    if message.get("workbench.restarts"):
        return with_details(converted, MessageDetails(restarts=True))
    return converted


def _from_genai_part(part: Json) -> Json:
    match part:
        case {"type": "text", "content": content}:
            return quoted(content)
        case {"type": "reasoning" | "thinking"}:
            return from_content_parts([{"type": "reasoning", "reasoning": part.get("content")}])[0]
        case {"type": "tool_call"}:
            return assistant_blocks({"tool_calls": [part | {"id": _call_id(part)}]})[0]
        case {"type": "tool_call_response"}:
            return {"type": "tool_result", "tool_use_id": _call_id(part), "content": _first(part, "response", "result")}
        case {"type": "blob", "modality": "image"}:
            return from_content_parts([part | {"type": "image", "data": part.get("content")}])[0]
    return from_content_parts([part])[0]


def _call_id(part: Json) -> str:
    """Return a part's call id, which one framework writes as a list."""
    value = part.get("id")
    return json.dumps(value) if isinstance(value, list) else as_id(value)
