"""Tool definitions: what the API would reject, and what makes a model pick or fill in the wrong thing."""

import re
from collections.abc import Iterator

from workbench.agent.files import SETTINGS_FILE, Problem
from workbench.agent.folder import Agent
from workbench.lab.lint.wording import gist, vague_description
from workbench.session.api_rules.blocks import safe_name
from workbench.session.spec import AgentSpec, Tool
from workbench.toolbox.checks import schema_error
from workbench.util.json_fields import Json

MAX_TOOLS = 10
_VAGUE_WORDS = frozenset(
    gist("do run get process handle execute manage call my data info stuff thing helper util func")
)
_CONSTRAINT_KEYS = frozenset({"enum", "const", "pattern", "format", "examples", "properties", "$ref"})
_TYPE_KEYS = _CONSTRAINT_KEYS | {"type", "oneOf", "allOf"}
_CONSTRAINT_IN_WORDS = re.compile(r"YYYY-MM-DD|\b[Oo]ne of:? [\"'`]?\w+[\"'`]?(?:,| or) ")


def tool_problems(agent: Agent, spec: AgentSpec) -> Iterator[Problem]:
    """Find too many tools, hidden sub-agents, and definitions that are invalid or unclear."""
    own = [tool for tool in spec.tools if tool.kind not in ("builtin", "server") and not _is_anthropics(tool)]
    count = len([tool for tool in spec.tools if tool.kind != "builtin"])
    if count > MAX_TOOLS:
        message = (
            f"{count} tools, and models choose less well among more than {MAX_TOOLS}: "
            "move some to a sub-agent, or set allow_tools"
        )
        if own:
            first_extra = own[min(MAX_TOOLS, len(own) - 1)]
            yield Problem(first_extra.path, first_extra.line, message)
        else:
            yield Problem(agent.path_prefix + SETTINGS_FILE, 1, message)
    for inner in agent.agents:
        rival = spec.tools_by_name.get(safe_name(inner.folder.name))
        if rival and rival.kind != "agent":
            yield Problem(
                rival.path, rival.line, f"{rival.name} hides the sub-agent of the same name, {inner.path_prefix}"
            )
    first_seen: dict[object, str] = {}
    for tool in own:
        faults = list(_rejections(tool))
        if not faults and tool.kind != "mcp":  # a server's wording is not the user's to change
            faults = [*_vagueness(tool), *_near_duplicates(tool, first_seen), *_loose_arguments(tool)]
        yield from (Problem(tool.path, tool.line, f"{tool.name} {fault}") for fault in faults)


def _is_anthropics(tool: Tool) -> bool:
    """Whether a tool is of a type such as memory_20250818, whose schema and description are built into the model."""
    return bool(re.fullmatch(r"\w+_20\d{6}", str(tool.definition.get("type"))))


def _rejections(tool: Tool) -> Iterator[str]:
    """Why the API would reject a tool's definition."""
    if tool.name != safe_name(tool.name):
        yield "is not a name that the API accepts: use 1 to 64 of a-z, A-Z, 0-9, _ and -"
    schema = tool.definition.get("input_schema")
    if not isinstance(schema, dict) or schema.get("type") != "object":
        yield 'needs an input_schema whose type is "object"'
    elif fault := schema_error(schema):
        yield f"has a schema that is not valid: {fault}"
    elif tool.definition.get("strict") and schema.get("additionalProperties") is not False:
        yield "is strict, so its schema needs additionalProperties: false"
    elif absent := [name for name in schema.get("required", ()) if name not in schema.get("properties", {})]:
        yield f"requires {absent[0]}, which is not among its properties"


def _vagueness(tool: Tool) -> Iterator[str]:
    if _VAGUE_WORDS.issuperset(word.rstrip("0123456789") for word in gist(tool.name) if not word.isdigit()):
        yield "is a vague name: say what it acts on, as get_order_status does"
    if fault := vague_description(tool.name, tool.description):
        yield fault


def _near_duplicates(tool: Tool, first_seen: dict[object, str]) -> Iterator[str]:
    """Compare a tool's name and description with those in `first_seen`, and add them to it."""
    for part, text in (("name", tool.name), ("description", tool.description)):
        if not gist(text):
            continue
        first = first_seen.setdefault((part, gist(text)), tool.name)
        if first != tool.name:
            yield f"has nearly the same {part} as {first}, so the model may confuse them"


def _loose_arguments(tool: Tool) -> Iterator[str]:
    """Find arguments with no type, no description, or a constraint that only their description states."""
    undescribed, untyped = [], []
    for name, field in tool.schema.get("properties", {}).items():
        if not isinstance(field, dict):
            field = {}
        keys = _keys_of(field)
        description = field.get("description", "")
        if not keys & _TYPE_KEYS:
            untyped.append(name)
        if keys & _CONSTRAINT_KEYS:
            continue
        if constraint := _CONSTRAINT_IN_WORDS.search(description):
            rule = "a format" if constraint[0] == "YYYY-MM-DD" else "an enum"
            yield f"limits {name} only in words: give it {rule}, so that calls are checked"
        if not description.strip() and not set(gist(name)) <= set(gist(tool.description)):
            undescribed.append(name)
    if untyped:
        yield f"gives no type for {', '.join(untyped)}"
    if undescribed:
        yield f"does not describe {', '.join(undescribed)}"


def _keys_of(field: Json) -> set[str]:
    """The keywords of a schema, with those of a union's members and a list's items."""
    inner = (each for each in (*field.get("anyOf", ()), field.get("items")) if isinstance(each, dict))
    return set(field).union(*map(_keys_of, inner))
