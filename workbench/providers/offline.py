"""A stand-in for when there is no model. It matches words, fills in schemas and repeats results: nothing more."""

import json
import re
import secrets
from contextlib import suppress
from typing import Any

from workbench.providers.backend import OFFLINE, OnDelta
from workbench.session.request import Request
from workbench.session.spec import CATALOGUE_HEADING, LOAD_SKILL, NOTE_MARK, READ_RESULT
from workbench.session.steps import text_blocks, text_of
from workbench.util.json_fields import Json
from workbench.util.text import one_line

_COMMON = re.compile(
    "the|and|for|are|was|your?|what|when|with|this|that|from|has|have|how|can|please|does|not|its|use|about|asks?|wants?"
)
_FORMATS = {"date": r"\d{4}-\d\d-\d\d", "date-time": r"\d{4}-\d\d-\d\dT\S+", "email": r"\S+@\S+", "uri": r"\w+://\S+"}
_QUOTED_CHARS = 600


class Offline:
    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
        content = _respond(request.data)
        if on_delta:
            on_delta("text", content[0]["text"])
        stop_reason = "tool_use" if len(content) > 1 else "end_turn"
        return {"model": OFFLINE, "content": content, "stop_reason": stop_reason}

    async def close(self) -> None:
        pass


def _respond(body: Json) -> list[Json]:
    question, results = _current_turn(body["messages"])
    tools = [tool for tool in body.get("tools", []) if "input_schema" in tool]
    tools = [tool for tool in tools if tool["name"] not in (LOAD_SKILL, READ_RESULT)]
    if not results and (skill := _best_skill(question, text_of(body.get("system", "")), tools)):
        return _calling(f"The skill `{skill}` matches the question.", LOAD_SKILL, {"name": skill})
    if choice := _next_in_skill(question, tools, results):
        return _calling(f"The skill names `{choice[0]}` next.", *choice)
    if all(name == LOAD_SKILL for name, _ in results) and (choice := _best_tool(question, tools)):
        return _calling(f"The tool `{choice[0]}` matches the question.", *choice)
    if results:
        shown = [result for result in results if result[0] != LOAD_SKILL] or results
        return text_blocks("\n\n".join(_report(name, block) for name, block in shown))
    known = "".join(f"\n- `{tool['name']}`: {one_line(tool.get('description', ''))}" for tool in tools)
    advice = f"Use the words of one, and give its arguments:\n{known}" if tools else "This agent has no tools."
    return text_blocks(f"No tool matches. I am not a language model, and only match words. {advice}")


def _calling(reason: str, name: str, arguments: Json) -> list[Json]:
    call = {"type": "tool_use", "id": f"toolu_offline_{secrets.token_hex(6)}", "name": name, "input": arguments}
    return [*text_blocks(reason), call]


def _current_turn(messages: list[Json]) -> tuple[str, list[tuple[str, Json]]]:
    """The last question, and the results since, each with its tool's name."""
    question, names = "", {}
    results: list[tuple[str, Json]] = []
    for message in messages:
        for block in message["content"]:
            if block["type"] == "tool_use":
                names[block["id"]] = block["name"]
            elif block["type"] == "tool_result":
                results.append((names[block["tool_use_id"]], block))
            elif block["type"] == "text" and message["role"] == "user" and not block["text"].startswith(NOTE_MARK):
                question, results = block["text"], []
    return question, results


def _stems(text: str) -> set[str]:
    """Word beginnings, so that "refunds" meets "refund". Scripts that glue on endings get shorter ones."""
    words = (word for word in re.findall(r"[^\W\d_]{2,}", text.lower()) if not _COMMON.fullmatch(word))
    return {word.rstrip("s")[:5] if word.isascii() else word[:2] for word in words if len(word.encode()) > 2}


def _likeness(question: str, name: str, description: str) -> float:
    asked, named = _stems(question), _stems(name)
    return len(asked & _stems(description)) + len(asked & named) * (1 + 2 / max(len(named), 1))


def _best_skill(question: str, system: str, tools: list[Json]) -> str | None:
    """One that the question names, or that fits it better than any tool does."""
    listed = re.findall(r"^- (.+?): (.*)$", system.partition(CATALOGUE_HEADING)[2], re.MULTILINE)
    score, name = max(((_likeness(question, name, about), name) for name, about in listed), default=(0, ""))
    rival = max((_likeness(question, tool["name"], tool.get("description", "")) for tool in tools), default=0)
    return name if score >= 3 or score > rival else None


def _next_in_skill(question: str, tools: list[Json], results: list[tuple[str, Json]]) -> tuple[str, Json] | None:
    """The tools that a loaded skill names are called in its order, once each, until one fails."""
    if any(block.get("is_error") for _, block in results):
        return None
    skill = " ".join(text_of(block.get("content", "")) for name, block in results if name == LOAD_SKILL)
    waiting = {tool["name"]: tool for tool in tools if tool["name"] not in dict(results)}
    for name in filter(waiting.__contains__, re.findall(r"[\w-]+", skill, re.ASCII)):
        if filled := _fill(question, waiting[name]["input_schema"]):
            return name, filled[0]
    return None


def _best_tool(question: str, tools: list[Json]) -> tuple[str, Json] | None:
    ranked = []
    for position, tool in enumerate(tools):
        if filled := _fill(question, tool["input_schema"]):
            score = _likeness(question, tool["name"], tool.get("description", "")) + filled[1]
            ranked += [(score, -position, tool["name"], filled[0])] * (score > 0)
    return max(ranked)[2:] if ranked else None


def _fill(question: str, schema: Json) -> tuple[Json, int] | None:
    """Arguments taken from the question, and how many of them it spells out. None if a required one is missing."""
    pieces = question.split() + re.findall(r"[!-~]+", question)  # Korean joins its endings to an id
    words = list(dict.fromkeys(filter(None, (piece.strip("?!.,;:()`\"'#") for piece in pieces))))
    arguments: Json = {}
    spelled = 0
    for name, field in schema.get("properties", {}).items():
        field = field.get("anyOf", [field])[0] if isinstance(field, dict) else {}
        taken = {part for value in arguments.values() for part in (str(value), str(value).rpartition("-")[2])}
        unused = [word for word in words if word not in taken]
        if (value := _by_rule(field, unused) or _by_rule(field, words)) is not None:
            spelled += value not in arguments.values() and (str(value).lower() in question.lower() or "#" in question)
            arguments[name] = value
        elif name in schema.get("required", ()) and (value := _by_type(name, field, unused, question)) is not None:
            arguments[name] = value
    return (arguments, spelled) if arguments.keys() >= set(schema.get("required", ())) else None


def _by_rule(field: Json, words: list[str]) -> Any:
    if "enum" in field:
        return next((value for value in field["enum"] if str(value).lower() in map(str.lower, words)), None)
    pattern = field.get("pattern") or _FORMATS.get(field.get("format", ""))
    if not pattern:
        return None
    prefix = re.match(r"\^?([\w#-]*)", pattern)
    candidates = [*words, *map(str.upper, words), *(f"{prefix[1]}{word}" for word in words if prefix)]
    try:
        return next((word for word in candidates if re.fullmatch(pattern, word)), None)
    except re.error:
        return None


def _by_type(name: str, field: Json, words: list[str], question: str) -> Any:
    kind = field.get("type", "string")
    if field.keys() & {"enum", "pattern", "format"}:
        return None
    if kind in ("integer", "number"):
        number = r"-?(0|[1-9][0-9]{0,17})" + r"(\.[0-9]+)?" * (kind == "number")
        return next((json.loads(word) for word in words if re.fullmatch(number, word)), None)
    if kind == "string":
        if quoted := re.search(r'"([^"]+)"', question):
            return quoted[1]
        if re.search("query|question|text|message|task|prompt", name):
            return question
        special = [word for word in words if re.search(r"[\d/.]", word)] or [w for w in words[1:] if w[0].isupper()]
        return special[0] if special else words[-1] if words else None
    return {"boolean": name.lower() in question.lower(), "array": [], "object": {}}.get(str(kind))


def _report(name: str, block: Json) -> str:
    text = text_of(block.get("content", ""))
    if fenced := re.match(r"<untrusted_data>\n(.*)\n</untrusted_data>", text, re.DOTALL):
        text = fenced[1]
    opening = f"`{name}` failed:" if block.get("is_error") else f"`{name}` says:"
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            text = "\n".join(f"- {key}: {_in_words(value)}" for key, value in fields.items())
    return f"{opening}\n\n{text[:_QUOTED_CHARS] or 'Nothing.'}{'…' * (len(text) > _QUOTED_CHARS)}"


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_in_words(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return "; ".join(map(_in_words, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value)
