"""The texts in a request's body, and the same request with stretches of them cut out."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from workbench.providers.formats import FORMATS
from workbench.session.blocks import without
from workbench.session.cache_marks import with_cache_mark
from workbench.session.request import Request
from workbench.session.values import encode_json
from workbench.util.json_fields import Json, as_dict, as_dicts, as_text

TextRole = Literal["tool", "prompt", "message", "reply", "result"]
JsonPath = tuple[str | int, ...]

_EMPTY = "(empty)"  # the API refuses a blank text
_PREAMBLE = ("tools", "system")  # in the order in which the prompt cache holds them


class RequestText(NamedTuple):
    """A string in a request that the model reads as text."""

    path: JsonPath
    text: str
    role: TextRole
    owner: str = ""  # the name of the tool that it describes, or the id of the call that it answers
    result: JsonPath = ()  # of the result that it is part of


class TextCut(NamedTuple):
    """A stretch to take out of a text, and what is left in its place."""

    path: JsonPath
    start: int
    end: int
    left: str = ""


class EditableRequest:
    """A request from which variants are made. They differ from it in the cuts and in nothing else."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.body: Json = json.loads(request.body)
        self.texts = list(_texts_of(self.body) if request.format == "messages" else _openai_texts(request, self.body))
        self._by_path = {text.path: text for text in self.texts}

    def cut(self, cuts: Iterable[TextCut], tools: Collection[str] = (), *, varying: Collection[str] = ()) -> Request:
        """The request without these stretches and these tools.

        `varying` names the fields of the body that differ from one variant to the next. From the first of them on
        nothing is marked for the prompt cache, since writing costs extra and nobody would read it.
        """
        by_path = defaultdict(list)
        for cut in cuts:
            by_path[cut.path].append(cut)
        changes: dict[Any, Any] = {}
        for path, its_cuts in by_path.items():
            branch = changes
            for key in path[:-1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = _cut_text(self._by_path[path], its_cuts)
        body: Json = _changed(self.body, changes)
        if tools:
            kept = [tool for tool in body["tools"] if name_of_tool(tool) not in tools]
            body = body | {"tools": kept} if kept else without(body, "tools", "tool_choice", "parallel_tool_calls")
        if varying and self.request.format == "messages" and b'"cache_control":' in self.request.body:
            body = _with_only_prefix_cached(body, varying)
        return replace(self.request, body=encode_json(body))


def _texts_of(body: Json) -> Iterator[RequestText]:
    for position, tool in enumerate(as_dicts(body.get("tools"))):
        yield from _descriptions(tool, ("tools", position), str(tool.get("name")))
    yield from _content_texts(body.get("system"), ("system",), "prompt")
    for position, message in enumerate(body["messages"]):
        role: TextRole = "reply" if message.get("role") == "assistant" else "message"
        yield from _content_texts(message.get("content"), ("messages", position, "content"), role)


def _openai_texts(request: Request, body: Json) -> Iterator[RequestText]:
    wire_format = FORMATS[request.format]
    field = wire_format.entries_field
    for position, tool in enumerate(as_dicts(body.get("tools"))):
        yield from _descriptions(tool, ("tools", position), name_of_tool(tool))
    yield from _content_texts(body.get("instructions"), ("instructions",), "prompt")
    if isinstance(body[field], str):
        yield RequestText((field,), body[field], "message")
        return
    prompt_length = wire_format.prompt_entries(body)
    for position, entry in enumerate(body[field]):
        path = (field, position)
        for index, tool in enumerate(as_dicts(entry.get("tools"))):
            yield from _descriptions(tool, (*path, "tools", index), name_of_tool(tool))
        if call_id := as_text(entry.get("tool_call_id") or entry.get("call_id")):
            name = "output" if "call_id" in entry else "content"
            texts = _content_texts(entry.get(name), (*path, name), "result", call_id)
            yield from (text._replace(result=path) for text in texts)
        elif "role" in entry:
            role: TextRole = "reply" if entry["role"] == "assistant" else "message"
            yield from _content_texts(
                entry.get("content"), (*path, "content"), "prompt" if position < prompt_length else role
            )


def name_of_tool(tool: Json) -> str:
    """In any wire format. Empty for a tool that has only a type."""
    return as_text((as_dict(tool.get("function")) or tool).get("name"))


def _descriptions(value: Any, path: JsonPath, tool: str) -> Iterator[RequestText]:
    """The description of a tool, and those of its arguments."""
    for key, item in enumerate(value) if isinstance(value, list) else as_dict(value).items():
        if key == "description" and isinstance(item, str):
            yield RequestText((*path, key), item, "tool", tool)
        else:
            yield from _descriptions(item, (*path, key), tool)


def _content_texts(content: Any, path: JsonPath, role: TextRole, call_id: str = "") -> Iterator[RequestText]:
    if isinstance(content, str):
        yield RequestText(path, content, role, call_id)
        return
    for position, block in enumerate(as_dicts(content)):
        if block.get("type") in ("text", "input_text", "output_text"):
            yield RequestText((*path, position, "text"), str(block.get("text", "")), role, call_id)
        elif block.get("type") == "tool_result":
            answers = str(block.get("tool_use_id"))
            texts = _content_texts(block.get("content"), (*path, position, "content"), "result", answers)
            yield from (text._replace(result=(*path, position)) for text in texts)


def _cut_text(whole: RequestText, cuts: list[TextCut]) -> str:
    parts = []
    position = 0
    for cut in sorted(cuts):
        parts += [whole.text[position : cut.start], cut.left]
        position = cut.end
    text = "".join(parts) + whole.text[position:]
    return text if text.strip() or whole.role == "tool" else _EMPTY


def _changed(value: Any, changes: Any) -> Any:
    """A copy of a JSON value with new strings. `changes` has its shape, with a dict for each list too."""
    if isinstance(changes, str):
        return changes
    copy = value.copy()
    for key, change in changes.items():
        copy[key] = _changed(value[key], change)
    return copy


def _with_only_prefix_cached(body: Json, varying: Collection[str]) -> Json:
    body = without(body, "cache_control")
    messages = [message | {"content": _unmarked(message.get("content"))} for message in body["messages"]]
    shared: Json = {}
    unshared: Json = {}
    for name in _PREAMBLE:
        if name in body and (unshared or name in varying):
            unshared[name] = _unmarked(body[name])
        elif body.get(name):
            shared[name] = body[name]
    return body | (with_cache_mark(shared) if shared else {}) | unshared | {"messages": messages}


def _unmarked(blocks: Any) -> Any:
    return [without(block, "cache_control") for block in blocks] if isinstance(blocks, list) else blocks
