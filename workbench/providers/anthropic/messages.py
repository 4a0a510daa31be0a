"""Reads Messages API requests that another program wrote: the agent that they describe, and their messages."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import structs

from workbench.providers.content import blocks_of, has_block
from workbench.session.spec import DEFAULT_MODEL, AgentSpec, Tool
from workbench.session.steps import THINKING_TYPES
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_text

# Anthropic defines the tools of these types, but the client runs them.
_CLIENT_TOOL_PREFIXES = ("bash_", "text_editor_", "computer_", "browser_", "memory_")
# The request fields that are kept as an agent's options, with their types. The others are refused by the current API,
# need a beta header, apply to one request only or, like `mcp_servers`, would let a file choose a URL to call.
_KEPT_OPTIONS: dict[str, type] = {
    "max_tokens": int,
    "thinking": dict,
    "output_config": dict,
    "cache_control": dict,
    "tool_choice": dict,
    "stop_sequences": list,
    "inference_geo": str,
}


def spec_from_request(body: Json) -> AgentSpec:
    """Build an external agent's spec from the model, system prompt, tools and options in a request body."""
    system = body.get("system")
    if not isinstance(system, str):
        system = [block for block in blocks_of(system, "tool") if block["type"] == "text"] or ""
    return AgentSpec(
        model=as_text(body.get("model")) or DEFAULT_MODEL,
        prompt=system,
        tools=tuple(_read_tool(tool) for tool in as_dicts(body.get("tools")) if as_text(tool.get("name"))),
        options={key: value for key, value in body.items() if _is_kept_option(key, value)},
        external=True,
    )


def _is_kept_option(key: str, value: object) -> bool:
    if key not in _KEPT_OPTIONS or not isinstance(value, _KEPT_OPTIONS[key]):
        return False
    if key == "tool_choice":  # a forced call would be forced in every later request too
        return as_dict(value).get("type") == "auto"
    if key == "max_tokens":
        return as_count(value) > 0
    return bool(value)


def _read_tool(definition: Json) -> Tool:
    tool_type = as_text(definition.get("type"))
    fields = {key: value for key, value in definition.items() if value is not None and key != "input_schema"}
    if tool_type in ("", "custom"):
        if not tool_type:
            fields.pop("type", None)
        fields["input_schema"] = as_dict(definition.get("input_schema")) or {"type": "object"}
        return Tool(definition=fields, kind="external")
    if tool_type.startswith(_CLIENT_TOOL_PREFIXES):
        return Tool(definition=fields, kind="external")
    return Tool(definition=fields, kind="server")


def tool_names_in(blocks: Iterable[Json]) -> Iterator[str]:
    """Yield the name of each tool that these blocks call, or that a tool search among them found."""
    for block in blocks:
        if block["type"] == "tool_use":
            yield block["name"]
        elif block["type"] == "tool_result" and isinstance(block.get("content"), list):
            for part in as_dicts(block["content"]):
                if part.get("type") == "tool_reference":
                    yield as_text(part.get("tool_name"))


def with_placeholder_tools(spec: AgentSpec, names: Iterable[str]) -> AgentSpec:
    """Return the spec with a definition that accepts any arguments for each of these tools that it lacks."""
    missing = [name for name in dict.fromkeys(names) if name and name not in spec.tools_by_name]
    placeholders = tuple(map(_placeholder_tool, missing))
    return structs.replace(spec, tools=spec.tools + placeholders)


@lru_cache(maxsize=1024)  # the runs of a log call the same few tools
def _placeholder_tool(name: str) -> Tool:
    return _read_tool({"name": name})


def merge_split_replies(messages: Iterable[Json]) -> list[Json]:
    """Merge each reply that was saved as several assistant messages, and make all content well-formed blocks."""
    merged: list[Json] = []
    reply_is_open = False
    for message in messages:
        from_model = message.get("role") == "assistant"
        content = message.get("content")
        blocks = blocks_of(content, "assistant" if from_model else "user")
        if from_model and reply_is_open:
            reply = merged[-1]
            reply.update({key: value for key, value in message.items() if value and key != "content"})
            reply["content"] += blocks
        else:
            merged.append(message | {"content": blocks})
            reply_is_open = from_model and not isinstance(content, str) and _may_be_continued(blocks)
    return merged


def _may_be_continued(blocks: list[Json]) -> bool:
    """Return whether an assistant message that directly follows these blocks must be part of the same reply."""
    if not blocks:
        return False
    return blocks[-1]["type"] in THINKING_TYPES or has_block(blocks, "tool_use")
