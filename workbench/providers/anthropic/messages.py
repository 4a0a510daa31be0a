"""Messages API request bodies and messages, as setups and steps."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from workbench.providers.content import blocks_of
from workbench.session.spec import DEFAULT_MODEL, AgentSpec, Tool
from workbench.session.steps import THINKING_TYPES
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_text

# Anthropic defines these tools, but the client runs them.
_CLIENT_TYPES = ("bash_", "text_editor_", "computer_", "browser_", "memory_")
# Only these fields carry over. The others are refused by today's API, need a beta header, belong to one request
# alone or, like `mcp_servers`, would let a file choose a URL to call.
_OPTIONS: dict[str, type] = {
    "max_tokens": int,
    "thinking": dict,
    "output_config": dict,
    "cache_control": dict,
    "tool_choice": dict,
    "stop_sequences": list,
    "inference_geo": str,
}


def spec_of(body: Json) -> AgentSpec:
    """The agent that a request body describes."""
    system = body.get("system")
    if not isinstance(system, str):
        system = [block for block in blocks_of(system, "tool") if block["type"] == "text"] or ""
    return AgentSpec(
        model=as_text(body.get("model")) or DEFAULT_MODEL,
        prompt=system,
        tools=tuple(_tool(tool) for tool in as_dicts(body.get("tools")) if as_text(tool.get("name"))),
        options={key: value for key, value in body.items() if _carries_over(key, value)},
        external=True,
    )


def _carries_over(key: str, value: object) -> bool:
    if key not in _OPTIONS or not isinstance(value, _OPTIONS[key]):
        return False
    if key == "tool_choice":  # a forced call would be forced for ever
        return as_dict(value).get("type") == "auto"
    return bool(as_count(value) if key == "max_tokens" else value)


def _tool(definition: Json) -> Tool:
    kind = as_text(definition.get("type"))
    given = {key: value for key, value in definition.items() if value is not None and key != "input_schema"}
    if kind in ("", "custom"):
        if not kind:
            given.pop("type", None)
        schema = as_dict(definition.get("input_schema")) or {"type": "object"}
        return Tool(definition=given | {"input_schema": schema}, kind="external")
    return Tool(definition=given, kind="external" if kind.startswith(_CLIENT_TYPES) else "server")


def tools_named(blocks: Iterable[Json]) -> Iterator[str]:
    """The tools that these blocks call, or that a tool search among them found."""
    for block in blocks:
        if block["type"] == "tool_use":
            yield block["name"]
        elif block["type"] == "tool_result":
            found = (part for part in as_dicts(block.get("content")) if part.get("type") == "tool_reference")
            yield from (as_text(part.get("tool_name")) for part in found)


def with_tools(spec: AgentSpec, names: Iterable[str]) -> AgentSpec:
    """Add a definition that takes any arguments for each of these tools that has none."""
    missing = (name for name in dict.fromkeys(names) if name and name not in spec.tools_by_name)
    return structs.replace(spec, tools=spec.tools + tuple(_tool({"name": name}) for name in missing))


def joined(messages: Iterable[Json]) -> list[Json]:
    """The messages with well-formed blocks, and each reply that was saved in pieces made whole."""
    whole: list[Json] = []
    unfinished = False
    for message in messages:
        from_model = message.get("role") == "assistant"
        blocks = blocks_of(message.get("content"), "assistant" if from_model else "user")
        if from_model and unfinished:
            whole[-1] |= {key: value for key, value in message.items() if value and key != "content"}
            whole[-1]["content"] += blocks
        else:
            whole.append(message | {"content": blocks})
            unfinished = from_model and bool(blocks) and _needs_more(blocks)
    return whole


def _needs_more(blocks: list[Json]) -> bool:
    return blocks[-1]["type"] in THINKING_TYPES or any(block["type"] == "tool_use" for block in blocks)
