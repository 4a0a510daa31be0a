"""OpenAI's Chat Completions as a `WireFormat`."""

import json
from collections.abc import Iterator

from workbench.errors import WorkbenchError
from workbench.providers.accumulator import without_nulls
from workbench.providers.backend import OnDelta
from workbench.providers.content import blocks_of, stop_reason_of, tool_result_content
from workbench.providers.openai.chat_stream import ChatAccumulator
from workbench.providers.openai.common import (
    NativeReplies,
    OpenAIFormat,
    arguments_text,
    function_of,
    given,
    ids_as_sent,
    paired_calls,
    result_parts,
    said_in,
    simple_tool_choice,
    split_user_message,
)
from workbench.providers.openai.messages import (
    assistant_blocks,
    from_chat_message,
    from_chat_usage,
    from_content_parts,
    from_finish_reason,
)
from workbench.providers.openai.quirks import with_quirks
from workbench.session.blocks import without
from workbench.session.spend import prompt_tokens
from workbench.session.steps import Content, Endpoint, text_of
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_text

_FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


class ChatFormat(OpenAIFormat):
    name = "chat"
    path = "/chat/completions"
    result_id_field = "tool_call_id"
    model_prefix = "openai:"

    def _translate(self, body: Json, natives: NativeReplies, endpoint: Endpoint) -> Json:
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        return with_quirks(to_chat_request(body, natives) | streaming, endpoint.quirks)

    def reply_entries(self, blocks: list[Json], native: list[Json]) -> list[Json]:
        said, _ = _assistant_message(blocks, native[0] if native else {})
        return [said] if said["content"] or "tool_calls" in said else []

    def without_reasoning(self, entry: Json) -> list[Json]:
        kept = {name: value for name, value in entry.items() if not name.startswith("reasoning")}
        if calls := as_dicts(entry.get("tool_calls")):
            kept["tool_calls"] = [without(call, "extra_content") for call in calls]
        return [kept]

    def result_entry(self, call_id: str, reply_entries: list[Json]) -> Json:
        return {"role": "tool", "tool_call_id": call_id}

    def message_entries(self, role: str, blocks: list[Json]) -> list[Json]:
        return list(_tool_and_user_messages(role, blocks, {}))

    def read_entry(self, entry: Json) -> Json:
        return read_chat_message(entry)

    def with_result(self, entry: Json, call_id: str, content: Content, is_error: bool = False) -> Json:
        if entry.get("role") != "tool" or entry.get("tool_call_id") != call_id:
            return entry
        text, _ = result_parts(content, is_error)
        return entry | {"content": text}

    def accumulator(self, content_type: str, on_delta: OnDelta | None = None) -> ChatAccumulator:
        return ChatAccumulator(content_type, on_delta)

    def read_response(self, response: Json) -> Json:
        fingerprint = given({"system_fingerprint": response.get("system_fingerprint")})
        return from_chat_completion(response) | fingerprint | {"native": [response["choices"][0]["message"]]}

    def write_response(self, message: Json, original: Json | None = None) -> Json:
        usage = as_dict(message.get("usage"))
        prompt, output = prompt_tokens(usage), as_count(usage.get("output_tokens"))
        fresh: Json = {
            "id": message.get("id") or "chatcmpl-workbench",
            "object": "chat.completion",
            "created": 0,
            "model": message.get("model", ""),
            "usage": {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output},
            "choices": [{"index": 0, "message": (message.get("native") or [{}])[0]}],
        }
        completion = original or fresh
        choice = completion["choices"][0]
        said, _ = _assistant_message(message["content"], choice["message"])
        reason = _FINISH_REASONS.get(message["stop_reason"], "stop")
        return completion | {"choices": [choice | {"message": said, "finish_reason": reason}]}

    def _stream_of(self, response: Json) -> Iterator[str]:
        chunk = without(response, "usage") | {"object": "chat.completion.chunk"}
        choice = response["choices"][0]
        delta = dict(choice["message"])
        if calls := as_dicts(delta.get("tool_calls")):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        yield _event(chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        last = {"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason")}
        # The usage gets no chunk of its own: a client that did not ask for it expects a choice in each.
        yield _event(chunk | {"choices": [last], "usage": response.get("usage")})
        yield "data: [DONE]\n\n"

    def _error_event(self, error: Json) -> str:
        return _event(without(error, "type"))


def _event(chunk: Json) -> str:
    return f"data: {json.dumps(chunk)}\n\n"


def read_chat_message(entry: Json) -> Json:
    """Convert a chat message to a role and well-formed blocks."""
    message = from_chat_message(entry)
    blocks = blocks_of(message["content"], "assistant" if message["role"] == "assistant" else "user")
    for position, block in enumerate(blocks):
        if block["type"] == "tool_result":
            blocks[position] = block | {"content": tool_result_content(block.get("content"))}
    return {"role": message["role"], "content": blocks}


def from_chat_completion(completion: Json) -> Json:
    """Convert a whole chat completion to a Messages API response. Only its first choice is used."""
    choices = as_dicts(completion.get("choices"))
    if not choices:
        raise WorkbenchError("The server's completion contains no reply.")
    message = as_dict(choices[0].get("message"))
    content = blocks_of(assistant_blocks(message), "assistant")
    finish_reason = choices[0].get("finish_reason")
    stated_reason = "refusal" if message.get("refusal") else from_finish_reason(finish_reason)
    if finish_reason == "tool_calls" and not stated_reason:
        stated_reason = "tool_use"  # even if no call came, which must not pass for an answer
    usage = completion.get("usage") or as_dict(completion.get("x_groq")).get("usage")
    return {
        "id": as_text(completion.get("id")),
        "type": "message",
        "role": "assistant",
        "model": as_text(completion.get("model")),
        "content": content,
        "stop_reason": stop_reason_of(content, stated_reason),
        "usage": from_chat_usage(as_dict(usage)),
    }


def to_chat_request(body: Json, natives: NativeReplies | None = None) -> Json:
    """Convert a Messages API request body. Claude's thinking and server tools have no counterpart, and are left out."""
    messages: list[Json] = []
    if system := text_of(body.get("system") or ""):
        messages.append({"role": "system", "content": system})
    call_ids: dict[str, str] = {}
    for position, message in enumerate(body["messages"]):
        if message["role"] != "assistant":
            messages += _tool_and_user_messages(message["role"], blocks_of(message["content"], "user"), call_ids)
            continue
        native = (natives or {}).get(position, [{}])
        said, call_ids = _assistant_message(blocks_of(message["content"], "assistant"), native[0])
        if said["content"] or "tool_calls" in said:
            messages.append(said)

    tools = [{"type": "function", "function": function_of(t)} for t in body.get("tools", ()) if "input_schema" in t]
    optional_fields = {
        "max_tokens": body.get("max_tokens"),
        "tools": tools,
        "tool_choice": _tool_choice(as_dict(body.get("tool_choice"))) if tools else None,
        "stop": body.get("stop_sequences"),
        "reasoning_effort": as_dict(body.get("output_config")).get("effort"),
    }
    return {"model": body["model"], "messages": messages} | given(optional_fields)


def _tool_choice(choice: Json) -> Json | str | None:
    if "name" in choice:
        return {"type": "function", "function": {"name": choice["name"]}}
    return simple_tool_choice(choice)


def _assistant_message(blocks: list[Json], original: Json) -> tuple[Json, dict[str, str]]:
    """Write a reply's text and calls over the server's own message. Also returns the id that each call got."""
    message = without(without_nulls(original), "tool_calls", "function_call") | {"role": "assistant"}
    text = said_in(blocks)
    if "content" not in message or text != said_in(from_content_parts(message["content"])):
        message["content"] = text or None
    pairs = paired_calls(blocks, as_dicts(original.get("tool_calls")), "id")
    if pairs:
        message["tool_calls"] = [_tool_call(call, own) for call, own in pairs]
    return message, ids_as_sent(blocks, pairs)


def _tool_call(call: Json, original: Json) -> Json:
    text = as_dict(call.get("input")).get("input")
    if "custom" in original and isinstance(text, str):  # a tool that takes free text
        return original | {"id": call["id"], "custom": {"name": call["name"], "input": text}}
    function = as_dict(original.get("function"))
    function = function | {"name": call["name"], "arguments": arguments_text(call, function.get("arguments"))}
    return without(original, "custom") | {"id": call["id"], "type": "function", "function": function}


def _tool_and_user_messages(role: str, blocks: list[Json], call_ids: dict[str, str]) -> Iterator[Json]:
    """Yield a tool message for each result, and then one message of `role` with everything else."""
    results, parts = split_user_message(blocks)
    for call_id, text in results:
        yield {"role": "tool", "tool_call_id": call_ids.get(call_id, call_id), "content": text}
    if any(part["type"] != "text" for part in parts):
        yield {"role": role, "content": parts}
    elif parts:
        yield {"role": role, "content": text_of(parts)}  # many compatible servers accept only a string
