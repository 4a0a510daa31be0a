"""OpenAI's Responses API as a `WireFormat`."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from workbench.providers.backend import OnDelta
from workbench.providers.content import blocks_of, stop_reason_of
from workbench.providers.openai.chat import read_chat_message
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
    arguments_field,
    from_content_parts,
    from_response_item,
    from_response_usage,
    is_client_call,
)
from workbench.providers.openai.responses_stream import ResponsesAccumulator
from workbench.providers.wire_format import named_event
from workbench.session.blocks import without
from workbench.session.spec import RESPONSES_PREFIX
from workbench.session.spend import prompt_tokens
from workbench.session.steps import Content, Endpoint, text_of
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_text

_STOP_REASONS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}  # by why it is incomplete
_NO_REASONING = re.compile(r"(ft:)?(gpt-[34]|chatgpt)|gpt-.*-chat")  # these refuse to be asked for encrypted reasoning


class ResponsesFormat(OpenAIFormat):
    name = "responses"
    path = "/responses"
    entries_field = "input"
    prompt_field = "instructions"
    conversation_field = "conversation"
    result_id_field = "call_id"
    model_prefix = RESPONSES_PREFIX
    token_count_path = "/responses/input_tokens"
    splits_replies = True

    def _translate(self, body: Json, natives: NativeReplies, endpoint: Endpoint) -> Json:
        """Nothing is stored at the server, since a fork needs the whole history in its request."""
        tools = [_tool(tool) for tool in body.get("tools", ()) if "input_schema" in tool or "name" not in tool]
        effort = as_dict(body.get("output_config")).get("effort")
        optional_fields = {
            "instructions": text_of(body.get("system") or ""),
            "tools": tools,
            "tool_choice": _tool_choice(as_dict(body.get("tool_choice"))) if tools else None,
            "max_output_tokens": body.get("max_tokens"),
            "reasoning": given({"effort": effort}),
            "include": None if _NO_REASONING.match(body["model"]) else ["reasoning.encrypted_content"],
        }
        items = _input_items(body["messages"], natives)
        return {"model": body["model"]} | given(optional_fields) | {"input": items, "store": False, "stream": True}

    def reply_entries(self, blocks: list[Json], native: list[Json]) -> list[Json]:
        items, _ = _reply_items(blocks, native)
        return items

    def without_reasoning(self, entry: Json) -> list[Json]:
        return _without_reasoning(entry)

    def result_entry(self, call_id: str, reply_entries: list[Json]) -> Json:
        call_type = next((item["type"] for item in reply_entries if item.get("call_id") == call_id), "function_call")
        return {"type": f"{call_type}_output", "call_id": call_id}

    def message_entries(self, role: str, blocks: list[Json]) -> list[Json]:
        return _input_items([{"role": role, "content": blocks}], {})

    def entries(self, body: Json) -> list[Json]:
        if isinstance(body.get("input"), str):
            return [{"role": "user", "content": body["input"]}]
        return super().entries(body)

    def read_entry(self, entry: Json) -> Json:
        """An item that has no counterpart in blocks, such as a compaction, gives a message without content."""
        message = from_response_item(entry) or entry
        if "role" not in message:
            return {"role": "assistant", "content": []}
        return read_chat_message(message)

    def continued_id(self, field: Callable[[str], Any]) -> str:
        conversation = field(self.conversation_field)
        return as_text(field("previous_response_id") or as_dict(conversation).get("id") or conversation)

    def with_turn_included(self, body: Json, earlier_body: Json, response: Json) -> Json:
        items = [*self.entries(earlier_body), *response["output"], *self.entries(body)]
        previous = given({"previous_response_id": earlier_body.get("previous_response_id")})
        return without(body, "previous_response_id") | previous | {"input": items}

    def with_result(self, entry: Json, call_id: str, content: Content, is_error: bool = False) -> Json:
        if not as_text(entry.get("type")).endswith("_call_output") or entry.get("call_id") != call_id:
            return entry
        text, media = result_parts(content, is_error)
        if media:
            return entry | {"output": [_input_part(part) for part in [{"type": "text", "text": text}, *media]]}
        return entry | {"output": text}

    def accumulator(self, content_type: str, on_delta: OnDelta | None = None) -> ResponsesAccumulator:
        return ResponsesAccumulator(content_type, on_delta)

    def read_response(self, response: Json) -> Json:
        items = as_dicts(response.get("output"))
        blocks = [block for item in items for block in self.read_entry({"role": "assistant"} | item)["content"]]
        content = [block for block in blocks if block["type"] != "thinking" or block["thinking"]]
        return {
            "id": as_text(response.get("id")),
            "type": "message",
            "role": "assistant",
            "model": as_text(response.get("model")),
            "content": content,
            "stop_reason": stop_reason_of(content, _stated_stop_reason(response)),
            "usage": from_response_usage(as_dict(response.get("usage"))),
            "native": items,
        }

    def write_response(self, message: Json, original: Json | None = None) -> Json:
        usage = as_dict(message.get("usage"))
        prompt, output = prompt_tokens(usage), as_count(usage.get("output_tokens"))
        fresh: Json = {
            "id": message.get("id") or "resp_workbench",
            "object": "response",
            "created_at": 0,
            "output": message.get("native"),
            "model": message.get("model", ""),
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": as_count(usage.get("cache_read_input_tokens"))},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": prompt + output,
            },
        }
        response = original or fresh
        items, _ = _reply_items(message["content"], as_dicts(response.get("output")))
        response = response | {"output": [_as_output(item, position) for position, item in enumerate(items)]}
        for reason, stop_reason in _STOP_REASONS.items():
            if message["stop_reason"] == stop_reason:
                return response | {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return response | {"status": "completed", "incomplete_details": None}

    def _stream_of(self, response: Json) -> Iterator[str]:
        for number, event in enumerate(_events(response)):
            yield named_event(event | {"sequence_number": number})

    def _error_event(self, error: Json) -> str:
        """OpenAI's SDK looks for `error`, and Codex for a response that failed."""
        detail = error["error"] | {"code": error["error"]["type"]}
        failed = {"type": "response.failed", "response": {"status": "failed", "output": [], "error": detail}}
        return named_event(failed | {"error": detail})


def _stated_stop_reason(response: Json) -> str:
    for item in as_dicts(response.get("output")):
        if any(part.get("type") == "refusal" for part in as_dicts(item.get("content"))):
            return "refusal"
    status = as_text(response.get("status"))
    if status in ("", "completed"):
        return ""
    reason = as_text(as_dict(response.get("incomplete_details")).get("reason")) or status
    return _STOP_REASONS.get(reason, reason)


def _tool(tool: Json) -> Json:
    if "input_schema" not in tool:  # one that OpenAI runs, such as {"type": "web_search"}
        return tool
    # Unless it is told otherwise, this API makes every optional argument required.
    return {"type": "function"} | function_of(tool) | {"strict": bool(tool.get("strict"))}


def _tool_choice(choice: Json) -> Json | str | None:
    return {"type": "function", "name": choice["name"]} if "name" in choice else simple_tool_choice(choice)


def _input_items(messages: list[Json], natives: NativeReplies) -> list[Json]:
    items: list[Json] = []
    call_ids: dict[str, str] = {}
    call_types: dict[str, str] = {}
    for position, message in enumerate(messages):
        if message["role"] == "assistant":
            reply, call_ids = _reply_items(blocks_of(message["content"], "assistant"), natives.get(position, []))
            call_types = {item["call_id"]: item["type"] for item in reply if is_client_call(item)}
            items += reply
            continue
        results, parts = split_user_message(blocks_of(message["content"], "user"))
        for stored_id, text in results:
            call_id = call_ids.get(stored_id, stored_id)
            output_type = call_types.get(call_id, "function_call") + "_output"
            items.append({"type": output_type, "call_id": call_id, "output": text})
        if parts:
            items.append({"role": message["role"], "content": [_input_part(part) for part in parts]})
    return items


def _input_part(chat_part: Json) -> Json:
    match chat_part:
        case {"image_url": {"url": url}}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"file": file}:
            return {"type": "input_file", **file}
    return {"type": "input_text", "text": chat_part["text"]}


def _reply_items(blocks: list[Json], originals: list[Json]) -> tuple[list[Json], dict[str, str]]:
    """Write a reply's text and calls over the server's own items. Also returns the id that each call got."""
    pairs = paired_calls(blocks, list(filter(is_client_call, originals)), "call_id")
    items = []
    for item in _with_text(originals, said_in(blocks)):
        if is_client_call(item):
            items += [_call_item(call, own) for call, own in pairs if own is item]
        else:
            items.append(item)
    items += [_call_item(call, own) for call, own in pairs if not own]
    while items and items[-1].get("type") == "reasoning":  # it is refused without the item that followed it
        items.pop()
    if not _reasoning_with_followers(items) <= _reasoning_with_followers(originals):
        items = [kept for item in items for kept in _without_reasoning(item)]
    return items, ids_as_sent(blocks, pairs)


def _reasoning_with_followers(items: list[Json]) -> set[tuple[str, str]]:
    """The id of each reasoning item, with that of the item after it."""
    reasoned = [pair for pair in pairwise(items) if pair[0].get("type") == "reasoning"]
    return {(as_text(item.get("id")), as_text(following.get("id"))) for item, following in reasoned}


def _without_reasoning(item: Json) -> list[Json]:
    """An item that keeps its id is refused without the reasoning that came before it."""
    if item.get("type") == "reasoning":
        return []
    return [without(item, "id") if "role" in item or is_client_call(item) else item]


def _with_text(items: list[Json], text: str) -> list[Json]:
    """The items with `text` as all that they say. New text goes into the first message, or else before every item."""
    messages = [item for item in items if item.get("type") == "message"]
    if text == "".join(said_in(from_content_parts(item.get("content"))) for item in messages):
        return items
    others = [item for item in items if item.get("type") != "message"]
    if not text:
        return others
    if not messages:
        return [{"type": "message", "role": "assistant", "content": text}, *items]
    others.insert(items.index(messages[0]), messages[0] | {"content": [_output_text(text)]})
    return others


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _call_item(call: Json, original: Json) -> Json:
    item = {"type": "function_call"} | original | {"call_id": call["id"]}
    if item["type"] == "function_call":
        return item | {"name": call["name"], "arguments": arguments_text(call, original.get("arguments"))}
    arguments = call.get("input", {})
    if item["type"] != "custom_tool_call":  # a tool that OpenAI defines, such as the shell
        return item | {arguments_field(item): arguments}
    if isinstance(arguments, dict) and list(arguments) == ["input"]:  # free text, wrapped for the Messages API
        arguments = arguments["input"]
    text = arguments if isinstance(arguments, str) else arguments_text(call, original.get("input"))
    return item | {"name": call["name"], "input": text}


def _as_output(item: Json, position: int) -> Json:
    """Give an item that a person added the fields that a response's items have."""
    if "id" in item:
        return item
    if isinstance(item.get("content"), str):
        return item | {"id": f"msg_{position}", "status": "completed", "content": [_output_text(item["content"])]}
    return item | {"status": "completed"} if is_client_call(item) else item


def _events(response: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item.get("id", "")}
        empty, deltas = _split_item(item)
        yield {"type": "response.output_item.added", "output_index": index, "item": empty}
        yield from (delta | place for delta in deltas)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    is_incomplete = response.get("status") == "incomplete"
    yield {"type": "response.incomplete" if is_incomplete else "response.completed", "response": response}


def _split_item(item: Json) -> tuple[Json, list[Json]]:
    """An item as a stream has it: an empty item, and the events that fill it."""
    if item.get("type") == "function_call":
        arguments = as_text(item.get("arguments")) or json.dumps({})
        return item | {"arguments": ""}, [
            {"type": "response.function_call_arguments.delta", "delta": arguments},
            {"type": "response.function_call_arguments.done", "arguments": arguments, "name": item.get("name")},
        ]
    if item.get("type") != "message":
        return item, []
    events: list[Json] = []
    for index, part in enumerate(as_dicts(item.get("content"))):
        place: Json = {"content_index": index}
        if "text" in part:
            events.append(place | {"type": "response.content_part.added", "part": part | {"text": ""}})
            events.append(place | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []})
            events.append(place | {"type": "response.output_text.done", "text": part["text"], "logprobs": []})
        else:
            events.append(place | {"type": "response.content_part.added", "part": part})
        events.append(place | {"type": "response.content_part.done", "part": part})
    return item | {"content": []}, events
