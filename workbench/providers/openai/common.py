"""What Chat Completions and Responses have in common."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from workbench.providers.anthropic.messages import spec_from_request
from workbench.providers.content import blocks_of, quoted
from workbench.providers.openai.messages import from_chat_tool
from workbench.providers.wire_format import WireFormat
from workbench.session.api_rules.blocks import safe_name
from workbench.session.request import Request
from workbench.session.spec import AgentSpec, model_name
from workbench.session.steps import Content, Endpoint, text_blocks, text_of
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_id, as_text

_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_FREEFORM_SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}

NativeReplies = dict[int, list[Json]]  # replies as their server sent them, by their position in `messages`


class OpenAIFormat(WireFormat):
    result_id_field: str  # where a result names its call
    incidental_fields = (
        "stream",
        "stream_options",
        "metadata",
        "client_metadata",
        "prompt_cache_key",
        "safety_identifier",
        "user",
    )
    recorded_headers = ("openai-beta", "x-openai-internal-codex-responses-lite")

    @abstractmethod
    def _translate(self, body: Json, natives: NativeReplies, endpoint: Endpoint) -> Json:
        """Convert a Messages API request body."""

    @abstractmethod
    def reply_entries(self, blocks: list[Json], native: list[Json]) -> list[Json]:
        """A reply's text and calls, written over the server's own entries if there are any."""

    @abstractmethod
    def without_reasoning(self, entry: Json) -> list[Json]:
        """One of the model's entries as any server takes it, or no entry if nothing is left of it."""

    @abstractmethod
    def result_entry(self, call_id: str, reply_entries: list[Json]) -> Json:
        """An empty result for one of a reply's calls, for `with_result` to fill."""

    @abstractmethod
    def message_entries(self, role: str, blocks: list[Json]) -> list[Json]:
        """A message that holds no result."""

    def with_call_ids(self, entry: Json, new_ids: dict[str, str]) -> Json:
        """An entry that answers another call, if it is a result whose call has a new id."""
        old_id = as_id(entry.get(self.result_id_field))
        return entry | {self.result_id_field: new_ids[old_id]} if old_id in new_ids else entry

    def encode(self, request: Request, endpoint: Endpoint) -> Request:
        natives: NativeReplies = {}
        repairs = list(request.repairs)
        for position, reply in request.replies.items():
            if not reply.native or not reply.endpoint:
                continue
            if (reply.endpoint.format, reply.endpoint.server) == (self.name, endpoint.server):
                natives[position] = reply.native
            else:
                repairs.append(f"Sent only the text and calls of step {reply.number}: another endpoint wrote it.")
        body = self._translate(request.data | {"model": model_name(request.model)}, natives, endpoint)
        for tool in request.data.get("tools", ()):
            if "input_schema" not in tool and tool not in body.get("tools", ()):
                repairs.append(f"Left out the server tool {tool.get('name') or tool.get('type')}: this API lacks it.")
        encoded = msgspec.json.encode(body)
        return replace(request, body=encoded, format=self.name, betas=(), repairs=tuple(repairs), replies={})

    def prompt_entries(self, body: Json) -> int:
        entries = self.entries(body)
        for position, entry in enumerate(entries):
            if entry.get("role") not in ("system", "developer") and entry.get("type") != "additional_tools":
                return position
        return len(entries)

    def comparable_entry(self, entry: Json) -> Json:
        if "tools" in entry and "role" in entry:
            return {"role": "system", "content": [{"type": "tools", "tools": entry["tools"]}]}
        message = self.read_entry(entry)
        if not message["content"] and "role" not in entry:  # such as a reference to an item that the server keeps
            return message | {"content": [{"type": "item", "item": entry}]}
        return message

    def read_spec(self, body: Json) -> AgentSpec:
        texts = self.prompt_texts(body)
        tools = as_dicts(body.get("tools")) + [
            tool for entry in self.entries(body) for tool in as_dicts(entry.get("tools"))
        ]
        effort = body.get("reasoning_effort") or as_dict(body.get("reasoning")).get("effort")
        stop = body.get("stop")
        return spec_from_request(
            {
                "model": self.model_prefix + as_text(body.get("model")),
                "system": texts[0] if len(texts) == 1 else [quoted(text) for text in texts],
                "tools": list(_read_tools(tools)),
                "max_tokens": max(as_count(body.get(name)) for name in _LIMIT_FIELDS),
                "output_config": {"effort": effort} if effort else None,
                "stop_sequences": [stop] if isinstance(stop, str) else stop,
            }
        )


def _read_tools(tools: list[Json]) -> Iterable[Json]:
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _read_tools(as_dicts(tool.get("tools")))
        elif tool.get("type") == "custom":  # it takes free text
            fields = as_dict(tool.get("custom")) or tool
            description = fields.get("description")
            yield {"name": fields.get("name"), "description": description, "input_schema": _FREEFORM_SCHEMA}
        else:
            yield from_chat_tool(tool)


def given(fields: Json) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value}


def function_of(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["input_schema"]}


def simple_tool_choice(choice: Json) -> str | None:
    return _TOOL_CHOICES.get(as_text(choice.get("type")))


def said_in(blocks: Iterable[Json]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def paired_calls(blocks: list[Json], originals: list[Json], id_field: str) -> list[tuple[Json, Json]]:
    """Pair each call with the server's own version of it, or with {} if a person added it.

    A call gets the server's id back where that was only respelled for the Messages API.
    """
    calls = [block for block in blocks if block["type"] == "tool_use"]
    if len(calls) != len(originals):
        by_id = {safe_name(as_id(original.get(id_field))): original for original in originals}
        originals = [by_id.get(safe_name(call["id"]), {}) for call in calls]
    pairs = []
    for call, original in zip(calls, originals, strict=True):
        own_id = as_id(original.get(id_field))
        if own_id and safe_name(own_id) == call["id"]:
            call = call | {"id": own_id}
        pairs.append((call, original))
    return pairs


def ids_as_sent(blocks: list[Json], pairs: list[tuple[Json, Json]]) -> dict[str, str]:
    """The id that each call of `blocks` has among its `paired_calls`."""
    calls = [block for block in blocks if block["type"] == "tool_use"]
    return {call["id"]: sent["id"] for call, (sent, _) in zip(calls, pairs, strict=True)}


def arguments_text(call: Json, original: object) -> str:
    """A call's arguments as JSON: the server's own text, unless they were edited or it was not valid."""
    arguments = call.get("input", {})
    text = json.dumps(arguments, ensure_ascii=False)
    try:
        is_unchanged = json.dumps(json.loads(as_text(original)), ensure_ascii=False) == text
    except (ValueError, RecursionError):
        return text
    return as_text(original) if is_unchanged else text


def result_parts(content: Content | None, is_error: bool) -> tuple[str, list[Json]]:
    """A result's text, and its images and files as Chat parts. There is no error flag, so the text says it."""
    parts = [to_part(block) for block in blocks_of(content, "tool")]
    text = text_of(parts)
    return f"Error: {text}" if is_error else text, [part for part in parts if part["type"] != "text"]


def split_user_message(blocks: list[Json]) -> tuple[list[tuple[str, str]], list[Json]]:
    """Split a message into its results, each an id and a text, and Chat parts for the rest.

    Many servers take only text as a result, so its images and files join the rest.
    """
    results, parts = [], []
    for block in blocks:
        if block["type"] != "tool_result":
            parts.append(_message_part(block))
            continue
        text, media = result_parts(block.get("content"), bool(block.get("is_error")))
        results.append((block["tool_use_id"], text))
        if media:
            parts += text_blocks(f"From the result of {block['tool_use_id']}:") + media
    return results, parts


def _message_part(block: Json) -> Json:
    """These formats have no part for a text file, so its name goes into the text."""
    match block:
        case {"type": "document", "title": str(title), "source": {"type": "text", "data": str(text)}}:
            return quoted(f"<file name={json.dumps(title, ensure_ascii=False)}>\n{text}\n</file>")
    return to_part(block)


def to_part(block: Json) -> Json:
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
