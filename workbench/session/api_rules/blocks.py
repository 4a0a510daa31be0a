"""What the API accepts in a single block or a tool definition."""

import re

from workbench.session.blocks import without
from workbench.session.spec import AgentSpec
from workbench.session.steps import Content, text_of
from workbench.util.json_fields import Json

_SCHEMA_COMBINATORS = ("oneOf", "anyOf", "allOf")  # refused at the top of an input schema


def safe_name(name: str) -> str:
    """Turn a tool name or a call id into one that the API accepts: 1 to 64 letters, digits, "_" or "-"."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64] or "_"


def is_blank(block: Json) -> bool:
    """Whether a block is text with nothing but white space in it, which the API refuses."""
    return block.get("type") == "text" and not str(block.get("text") or "").strip()


def user_blocks(content: list[Json]) -> list[Json]:
    """Return the blocks of a user message or a system prompt, without blank text, citations or cache breakpoints.

    Another program's cache breakpoints are removed because the API allows only four in a request.
    """
    blocks = []
    for block in content:
        if block.get("type") != "text":
            blocks.append(without(block, "cache_control"))
        elif not is_blank(block):
            blocks.append(without(block, "cache_control", "citations"))
    return blocks


def call_block(block: Json, call_id: str) -> Json:
    """Return a `tool_use` block with the given id, a valid name, and an object as its arguments."""
    arguments = block.get("input", {})
    return without(block, "cache_control") | {
        "id": call_id,
        "name": safe_name(str(block.get("name"))),
        "input": arguments if isinstance(arguments, dict) else {"input": arguments},
    }


def result_block(call_id: str, content: Content, is_error: bool) -> Json:
    """Build a `tool_result` block. Blank content is left out, but an error must have content, and only text."""
    if not isinstance(content, str):
        content = user_blocks(content)
        if is_error and any(part.get("type") != "text" for part in content):
            content = text_of(content)
    has_content = bool(content.strip() if isinstance(content, str) else content)

    block: Json = {"type": "tool_result", "tool_use_id": call_id}
    if has_content:
        block["content"] = content
    elif is_error:
        block["content"] = "The tool failed without a message."
    if is_error:
        block["is_error"] = True
    return block


def tool_definitions(spec: AgentSpec, repairs: list[str]) -> list[Json]:
    """Return the agent's tool definitions with valid, unique names and valid schemas.

    A sentence is appended to `repairs` for each definition that had to change.
    """
    definitions: dict[str, Json] = {}
    for tool in spec.tools:
        original = without(tool.definition, "cache_control")
        definition = original.copy()
        if "name" in definition:
            definition["name"] = safe_name(tool.name)
        if "input_schema" in definition:
            definition["input_schema"] = without(tool.schema, *_SCHEMA_COMBINATORS) | {"type": "object"}
        if definition != original:
            repairs.append(f"Changed the definition of {tool.name} to a form that the API accepts.")
        # The first tool of each name wins. Some server tools have no name, and all of those are kept.
        key = definition.get("name") or str(len(definitions))
        definitions.setdefault(key, definition)
    return list(definitions.values())
