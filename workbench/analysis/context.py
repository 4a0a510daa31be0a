"""What fills a request, and how it differs from the one before."""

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
from workbench.session.spend import CHARS_PER_TOKEN, IMAGE_TOKENS, estimate_tokens
from workbench.session.steps import THINKING_TYPES, Content, text_blocks, text_of
from workbench.util.align import common_start, gaps
from workbench.util.json_fields import Json

_IMAGE_MARK = b'"type":"image"'

PartKind = Literal["prompt", "skill", "tool", "messages", "results"]
_encode = msgspec.json.Encoder().encode


class ContextPart(Struct, frozen=True):
    kind: PartKind
    name: str  # a skill or a tool; for messages "user", "assistant" or "thinking"
    tokens: int  # an estimate


class RequestChanges(Struct, frozen=True):
    changes: list[Change]  # to what the earlier request held
    appended: int  # messages that are new at the end, or grew there
    cache_break: str  # which change broke the prompt cache and from where, in a sentence; empty if none did


def breakdown(request: Request, spec: AgentSpec) -> list[ContextPart]:
    """The largest first. A skill counts its text or its listing in the prompt, and the results that loaded it."""
    sizes: Counter[tuple[PartKind, str]] = Counter()
    for skill in spec.skills:
        if skill.mode != "off":
            text = skill.body if skill.mode == "always" else f"- {skill.name}: {skill.description}"
            sizes["skill", skill.name] = len(_encode(text))
    if system := request.data.get("system"):
        sizes["prompt", ""] = len(_encode(system)) - sizes.total()
    for tool in request.data.get("tools", ()):
        sizes["tool", _tool_name(tool)] += len(_encode(tool))
    owners: dict[str, tuple[PartKind, str]] = {}
    for message in request.data["messages"]:
        for block in _blocks(message["content"]):
            owner: tuple[PartKind, str] = "messages", message["role"]
            if "tool_use_id" in block:
                owner = owners.get(str(block["tool_use_id"]), owner)
            elif block.get("type") in THINKING_TYPES:
                owner = "messages", "thinking"
            elif block.get("type") == "tool_use" and block["name"] == LOAD_SKILL:
                owners[block["id"]] = "skill", str(block["input"].get("name"))
            elif "id" in block and "name" in block:
                owners[str(block["id"])] = "results", str(block["name"])
            sizes[owner] += _size(block)
    return [ContextPart(kind, name, estimate_tokens(size)) for (kind, name), size in sizes.most_common() if size > 0]


def _size(block: Json) -> int:
    if block.get("type") == "image":
        return IMAGE_TOKENS * CHARS_PER_TOKEN
    if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
        return _size(without(block, "content")) + sum(map(_size, block["content"]))
    return len(_encode(block))


def _blocks(content: Content) -> list[Json]:
    return text_blocks(content) if isinstance(content, str) else [without(b, "cache_control") for b in content]


def _tool_name(definition: Json) -> str:
    return str(definition.get("name") or definition.get("type"))


def request_changes(before: Request, after: Request) -> RequestChanges:
    """Messages that are the same byte for byte are never decoded."""
    (old, old_messages), (new, new_messages) = _split(before), _split(after)
    whole = [Change("model", "", before.model, after.model), *_tool_changes(old.pop("tools", []), new.pop("tools", []))]
    prompt = Change("prompt", "", text_of(old.pop("system", "")), text_of(new.pop("system", "")))
    options = option_changes(old | {"betas": before.betas}, new | {"betas": after.betas})
    shared = common_start(old_messages, new_messages)
    edits, appended = _message_changes(old_messages[shared:], new_messages[shared:], shared)

    # The cache is one prefix of tools, system prompt and messages, so the earliest change is the one that counts.
    breaks = [(change.title, "nothing is read from it") for change in whole if change.before != change.after]
    if prompt.before != prompt.after:
        breaks.append((prompt.title, "only the tools are read from it"))
    was, now = _cached_under(before, old), _cached_under(after, new)
    breaks += [(f"{name} changed", "no message is read from it") for name in was if was[name] != now[name]]
    if edits and len(new_messages) > shared:  # a history that was only cut short is still a prefix
        breaks.append((edits[0].title, "it is read up to there at most"))
    return RequestChanges(
        changes=[change for change in [*whole, prompt] if change.before != change.after] + options + edits,
        appended=appended,
        cache_break="The prompt cache broke ({}): {}.".format(*breaks[0]) if breaks else "",
    )


def _split(request: Request) -> tuple[Json, list[Raw]]:
    fields = msgspec.json.decode(request.body, type=dict[str, Raw])
    messages = msgspec.json.decode(fields.pop("messages"), type=list[Raw])
    return {name: msgspec.json.decode(value) for name, value in fields.items() if name != "model"}, messages


def _cached_under(request: Request, options: Json) -> Json:
    """Cached messages hold only while these stay as they were."""
    return {
        "tool_choice": options.get("tool_choice"),
        "thinking": options.get("thinking"),
        "effort": (options.get("output_config") or {}).get("effort"),
        "the presence of images": _IMAGE_MARK in request.body,
    }


def _tool_changes(old: list[Json], new: list[Json]) -> Iterator[Change]:
    if old == new:
        return
    was, now = ({_tool_name(tool): pretty(without(tool, "cache_control")) for tool in tools} for tools in (old, new))
    for name in was | now:
        yield Change("tool", name, was.get(name, ""), now.get(name, ""))
    yield Change("order", "of the tools", "\n".join(n for n in was if n in now), "\n".join(n for n in now if n in was))


def _message_changes(old: list[Raw], new: list[Raw], shared: int) -> tuple[list[Change], int]:
    """The edits to old messages, and how many follow them. Both lists begin after `shared` equal ones."""
    if not old:
        return [], len(new)
    was, now = [_spelled_out(message) for message in old], [_spelled_out(message) for message in new]
    edits, appended = [], 0
    for removed, added in gaps(was, now):
        for i, j in zip_longest(removed, added):
            before, after = "" if i is None else was[i], "" if j is None else now[j]
            if removed.stop == len(was) and (i is None or (i == len(was) - 1 and after.startswith(before))):
                appended += 1
            else:
                edits.append(Change("message", str(shared + 1 + (i if j is None else j)), before, after))
    return edits, appended


def _spelled_out(raw: Raw) -> str:
    """A message as lines that a diff can show. Each block is closed, so a longer text is not taken for an append."""
    message = msgspec.json.decode(raw)
    return "".join(f"[{message['role']}] {_block_text(block)}\n[end]\n" for block in _blocks(message["content"]))


def _block_text(block: Json) -> str:
    kind = block.get("type")
    field = {"text": "text", "thinking": "thinking", "tool_result": "content"}.get(str(kind))
    if field is None:
        return f"{kind}\n{pretty(without(block, 'type'))}"
    rest = without(block, "type", field, "signature")
    parts = _blocks(block.get(field) or "")
    texts = (readable(str(part.get("text"))) if part.get("type") == "text" else pretty(part) for part in parts)
    return "\n".join([f"{kind} {_encode(rest).decode()}" if rest else str(kind), *texts])
