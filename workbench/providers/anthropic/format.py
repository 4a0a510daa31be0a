"""The Messages API as a `WireFormat`. It is the stored form too, so there is little to translate."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from workbench.providers.anthropic.messages import spec_from_request
from workbench.providers.anthropic.stream import StreamAccumulator
from workbench.providers.backend import OnDelta
from workbench.providers.content import blocks_of, signature_of
from workbench.providers.wire_format import WireFormat, named_event
from workbench.session.api_rules.blocks import is_blank, result_block
from workbench.session.blocks import without
from workbench.session.request import Request
from workbench.session.spec import AgentSpec
from workbench.session.steps import THINKING_TYPES, Content, Endpoint, text_blocks
from workbench.util.json_fields import Json, as_dict, as_dicts, as_text

_ATTRIBUTION = "x-anthropic-billing-header:"  # Claude Code's first system block, which can differ on every request


class MessagesFormat(WireFormat):
    name = "messages"
    path = "/v1/messages"
    prompt_field = "system"
    token_count_path = "/v1/messages/count_tokens"
    incidental_fields = ("stream", "metadata")
    recorded_headers = ("anthropic-version", "anthropic-beta")

    def encode(self, request: Request, endpoint: Endpoint) -> Request:
        from_elsewhere = {
            position: reply
            for position, reply in request.replies.items()
            if reply.endpoint and reply.endpoint.server != endpoint.server and not reply.native
        }
        if not from_elsewhere:
            return request
        messages = list(request.data["messages"])
        repairs = list(request.repairs)
        for position, reply in from_elsewhere.items():
            content = messages[position]["content"]
            kept = [block for block in content if block.get("type") not in THINKING_TYPES]
            if len(kept) < len(content):
                messages[position] = messages[position] | {"content": kept}
                repairs.append(f"Left out thinking of step {reply.number}: another server signed it.")
        return replace(request, body=msgspec.json.encode(request.data | {"messages": messages}), repairs=tuple(repairs))

    def read_spec(self, body: Json) -> AgentSpec:
        return spec_from_request(body)

    def read_entry(self, entry: Json) -> Json:
        role = as_text(entry.get("role"))
        return {"role": role, "content": blocks_of(entry.get("content"), role if role == "assistant" else "user")}

    def comparable_entry(self, entry: Json) -> Json:
        return {"role": entry.get("role"), "content": as_dicts(_normalized(entry.get("content")))}

    def comparable_field(self, value: Any) -> Any:
        return _normalized(value)

    def with_note(self, entry: Json, text: str) -> list[Json]:
        return [entry | {"content": as_dicts(entry["content"]) + text_blocks(text)}]

    def without_thinking(self, entry: Json, signatures: set[str]) -> list[Json]:
        blocks = [block for block in as_dicts(entry["content"]) if signature_of(block) not in signatures]
        return [entry | {"content": blocks}] if blocks else []

    def with_result(self, entry: Json, call_id: str, content: Content, is_error: bool = False) -> Json:
        blocks = as_dicts(entry.get("content"))
        for position, block in enumerate(blocks):
            if block.get("type") == "tool_result" and block.get("tool_use_id") == call_id:
                blocks[position] = without(block, "content", "is_error") | result_block(call_id, content, is_error)
                return entry | {"content": blocks}
        return entry

    def with_prompt(self, body: Json, texts: list[str]) -> Json:
        """The API refuses blank text, so that is left out."""
        patched = super().with_prompt(body, texts)
        system = patched.get("system")
        if isinstance(system, list):
            patched["system"] = [block for block in as_dicts(system) if not is_blank(block)]
        return patched if any(text.strip() for text in texts) else without(patched, "system")

    def accumulator(self, content_type: str, on_delta: OnDelta | None = None) -> StreamAccumulator:
        return StreamAccumulator(content_type, on_delta)

    def read_response(self, response: Json) -> Json:
        return response

    def write_response(self, message: Json, original: Json | None = None) -> Json:
        required = {"id": "msg_workbench", "type": "message", "role": "assistant", "model": ""}
        response = required | (original or {}) | without(message, "native")
        return response | {"usage": {"input_tokens": 0, "output_tokens": 0} | as_dict(response.get("usage"))}

    def _stream_of(self, response: Json) -> Iterator[str]:
        return map(named_event, _events(response))


def _normalized(content: Any) -> Any:
    """Content or tools without cache marks, nulls and the attribution, and with text always as blocks."""
    if isinstance(content, str):
        return text_blocks(content)
    if not isinstance(content, list):
        return content
    kept = (block for block in content if not as_text(as_dict(block).get("text")).startswith(_ATTRIBUTION))
    return [_normalized_block(block) if isinstance(block, dict) else block for block in kept]


def _normalized_block(block: Json) -> Json:
    kept = {key: value for key, value in block.items() if value is not None and key != "cache_control"}
    if not kept.get("is_error"):
        kept.pop("is_error", None)
    if "content" in kept:
        kept["content"] = _normalized(kept["content"])
    return kept


def _events(message: Json) -> Iterator[Json]:
    stop_fields = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details") if key in message}
    yield {"type": "message_start", "message": message | dict.fromkeys(stop_fields) | {"content": []}}
    for index, block in enumerate(message["content"]):
        start, deltas = _split_block(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": stop_fields, "usage": {"output_tokens": 0} | as_dict(message.get("usage"))}
    yield {"type": "message_stop"}


def _split_block(block: Json) -> tuple[Json, list[Json]]:
    """A content block as a stream has it: an empty block, and the deltas that fill it."""
    match block:
        case {"type": "text", "text": text}:
            return block | {"text": ""}, [{"type": "text_delta", "text": text}]
        case {"type": "thinking", "thinking": thinking, "signature": signature}:
            deltas = [
                {"type": "thinking_delta", "thinking": thinking},
                {"type": "signature_delta", "signature": signature},
            ]
            return block | {"thinking": "", "signature": ""}, deltas
        case {"input": arguments}:
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
    return block, []
