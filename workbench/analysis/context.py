"""What takes up the tokens of a request, and how a request differs from the one before."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from workbench.analysis.changes import Change, option_changes, pretty, readable
from workbench.session.blocks import without
from workbench.session.request import Request
from workbench.session.spec import LOAD_SKILL, AgentSpec
from workbench.session.spend import CHARS_PER_TOKEN, IMAGE_TOKENS, estimate_pdf_tokens, estimate_tokens
from workbench.session.steps import THINKING_TYPES, Content, text_blocks, text_of
from workbench.util.align import common_start, gaps
from workbench.util.json_fields import Json, as_dict, as_dicts

_IMAGE_BLOCK = b'"type":"image"'
_TEXT_FIELDS = {"text": "text", "thinking": "thinking", "tool_result": "content"}  # by block type

ContextPartKind = Literal["prompt", "skill", "tool", "messages", "results"]
_encode = msgspec.json.Encoder().encode


class ContextPart(Struct, frozen=True):
    """One thing that takes up room in a request."""

    kind: ContextPartKind
    name: str  # a skill or a tool; for messages "user", "assistant" or "thinking"
    tokens: int  # an estimate


class RequestChanges(Struct, frozen=True):
    """How a request differs from an earlier one."""

    changes: list[Change]  # to what the earlier request held
    appended: int  # messages that are new at the end, or grew there
    cache_break: str  # which change broke the prompt cache and from where, in a sentence; empty if none did


def breakdown(request: Request, spec: AgentSpec) -> list[ContextPart]:
    """Divide a request's tokens among its prompt, skills, tools, messages and results, the largest part first.

    A skill's part is its text or its listing in the prompt, plus the results that loaded it.
    """
    sizes: Counter[tuple[ContextPartKind, str]] = Counter()
    for skill in spec.skills:
        if skill.mode != "off":
            text = skill.body if skill.mode == "always" else f"- {skill.name}: {skill.description}"
            sizes["skill", skill.name] = len(_encode(text))
    system, messages = _prompt_and_messages(request)
    if system:
        sizes["prompt", ""] = len(_encode(system)) - sizes.total()
    for tool in _tools_in(request):
        sizes["tool", tool_name(tool)] += len(_encode(tool))
    # By call id: the part that the call's result counts towards.
    owners: dict[str, tuple[ContextPartKind, str]] = {}
    for message in messages:
        for block in _blocks(message["content"]):
            owner: tuple[ContextPartKind, str] = "messages", message["role"]
            if "tool_use_id" in block:
                owner = owners.get(str(block["tool_use_id"]), owner)
            elif block.get("type") in THINKING_TYPES:
                owner = "messages", "thinking"
            elif block.get("type") == "tool_use" and block["name"] == LOAD_SKILL:
                owners[block["id"]] = "skill", str(as_dict(block["input"]).get("name"))
            elif "id" in block and "name" in block:
                owners[str(block["id"])] = "results", str(block["name"])
            sizes[owner] += _size(block)
    return [ContextPart(kind, name, estimate_tokens(size)) for (kind, name), size in sizes.most_common() if size > 0]


def _tools_in(request: Request) -> Iterator[Json]:
    """Yield a request's tools. Codex puts them into an item of its input, and groups them in namespaces."""
    for holder in (request.data, *as_dicts(request.data.get("input"))):
        for tool in as_dicts(holder.get("tools")):
            yield from as_dicts(tool.get("tools")) if tool.get("type") == "namespace" else [tool]


def _prompt_and_messages(request: Request) -> tuple[object, list[Json]]:
    """Return a request's system prompt, and its conversation as blocks."""
    if request.format == "messages":
        return request.data.get("system"), request.data["messages"]
    from workbench.providers.formats import FORMATS  # the screen's launch does not need them

    wire_format = FORMATS[request.format]
    return "\n".join(wire_format.prompt_texts(request.data)), wire_format.read_messages(request.data)


def _size(block: Json) -> int:
    """Return a block's size in bytes. An image or a PDF counts as the text that would cost as many tokens."""
    if block.get("type") == "image":
        return IMAGE_TOKENS * CHARS_PER_TOKEN
    if as_dict(block.get("source")).get("media_type") == "application/pdf":
        return estimate_pdf_tokens(len(_encode(block))) * CHARS_PER_TOKEN
    if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
        return _size(without(block, "content")) + sum(map(_size, block["content"]))
    return len(_encode(block))


def _blocks(content: Content) -> list[Json]:
    if isinstance(content, str):
        return text_blocks(content)
    return [without(block, "cache_control") for block in content]


def tool_name(definition: Json) -> str:
    """Return the name in a tool's definition, in any wire format."""
    return str(definition.get("name") or as_dict(definition.get("function")).get("name") or definition.get("type"))


def request_changes(before: Request, after: Request) -> RequestChanges:
    """Compare two requests, and say whether the later one broke the prompt cache.

    The messages that both begin with are compared as bytes and never decoded, which keeps long histories fast.
    """
    old, old_messages = _split(before)
    new, new_messages = _split(after)
    model_and_tools = [Change("model", "", before.model, after.model)]
    model_and_tools += _tool_changes(old.pop("tools", []), new.pop("tools", []))
    changes = [change for change in model_and_tools if change.before != change.after]
    prompt = Change("prompt", "", text_of(old.pop("system", "")), text_of(new.pop("system", "")))
    shared = common_start(old_messages, new_messages)
    edits, appended = _message_changes(old_messages[shared:], new_messages[shared:], shared)

    # The cache is one prefix of tools, system prompt and messages, so the earliest change is the one that counts.
    breaks = [f"({change.title}): nothing is read from it" for change in changes]
    if prompt.before != prompt.after:
        changes.append(prompt)
        breaks.append(f"({prompt.title}): only the tools are read from it")
    old_settings, new_settings = _cache_settings(before, old), _cache_settings(after, new)
    for name in old_settings:
        if old_settings[name] != new_settings[name]:
            breaks.append(f"({name} changed): no message is read from it")
    if edits and len(new_messages) > shared:  # a history that was only cut short is still a prefix
        breaks.append(f"({edits[0].title}): it is read up to there at most")

    changes += option_changes(old | {"betas": before.betas}, new | {"betas": after.betas})
    cache_break = f"The prompt cache broke {breaks[0]}." if breaks else ""
    return RequestChanges(changes=changes + edits, appended=appended, cache_break=cache_break)


def _split(request: Request) -> tuple[Json, list[Raw]]:
    """Return a request's fields, decoded and without the model, and its messages, still encoded."""
    fields = msgspec.json.decode(request.body, type=dict[str, Raw])
    messages = msgspec.json.decode(fields.pop(request.messages_field), type=list[Raw])
    rest = {name: msgspec.json.decode(value) for name, value in fields.items() if name != "model"}
    if request.format == "responses":
        rest["system"] = rest.pop("instructions", None) or ""
    elif request.format == "chat" and messages and msgspec.json.decode(messages[0]).get("role") == "system":
        rest["system"] = msgspec.json.decode(messages[0]).get("content") or ""
        messages[0] = Raw(b'{"role":"system"}')  # it keeps its place, so that the others keep their numbers
    return rest, messages


def _cache_settings(request: Request, options: Json) -> Json:
    """Return the settings that invalidate cached messages when they change."""
    return {
        "tool_choice": options.get("tool_choice"),
        "thinking": options.get("thinking"),
        "effort": (options.get("output_config") or {}).get("effort"),
        "the presence of images": _IMAGE_BLOCK in request.body,
    }


def _tool_changes(old: list[Json], new: list[Json]) -> Iterator[Change]:
    """Yield a `Change` for each tool and one for their order, including those whose two sides are equal."""
    if old == new:
        return
    before, after = _definitions_by_name(old), _definitions_by_name(new)
    for name in before | after:
        yield Change("tool", name, before.get(name, ""), after.get(name, ""))
    old_order = [name for name in before if name in after]
    new_order = [name for name in after if name in before]
    yield Change("order", "of the tools", "\n".join(old_order), "\n".join(new_order))


def _definitions_by_name(tools: list[Json]) -> dict[str, str]:
    return {tool_name(tool): pretty(without(tool, "cache_control")) for tool in tools}


def _message_changes(old: list[Raw], new: list[Raw], shared: int) -> tuple[list[Change], int]:
    """Return the edits to old messages, and how many were appended. Both lists begin after `shared` equal messages."""
    if not old:
        return [], len(new)
    old_texts = [_message_text(message) for message in old]
    new_texts = [_message_text(message) for message in new]
    edits = []
    appended = 0
    for removed, added in gaps(old_texts, new_texts):
        at_end = removed.stop == len(old)
        for old_index, new_index in zip_longest(removed, added):
            before = "" if old_index is None else old_texts[old_index]
            after = "" if new_index is None else new_texts[new_index]
            last_message_grew = old_index == len(old) - 1 and after.startswith(before)
            if at_end and (old_index is None or last_message_grew):
                appended += 1
            else:
                index = old_index if new_index is None else new_index
                edits.append(Change("message", str(shared + index + 1), before, after))
    return edits, appended


def _message_text(raw: Raw) -> str:
    """Format a message for a diff. Each block has an end line, so that a longer text is not taken for a new block."""
    message = msgspec.json.decode(raw)
    if message.keys() != {"role", "content"} or not message["content"]:  # as in OpenAI's formats
        return f"{pretty(message)}\n"
    return "".join(f"[{message['role']}] {_block_text(block)}\n[end]\n" for block in _blocks(message["content"]))


def _block_text(block: Json) -> str:
    kind = block.get("type")
    field = _TEXT_FIELDS.get(str(kind))
    if field is None:
        return f"{kind}\n{pretty(without(block, 'type'))}"
    rest = without(block, "type", field, "signature")
    parts = _blocks(block.get(field) or "")
    texts = (readable(str(part.get("text"))) if part.get("type") == "text" else pretty(part) for part in parts)
    heading = f"{kind} {_encode(rest).decode()}" if rest else str(kind)
    return "\n".join([heading, *texts])
