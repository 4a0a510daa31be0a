"""A stand-in model for use without a key. It matches words to a skill or a tool, and repeats the results."""

import json
import re
import secrets
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.providers.backend import OFFLINE, OnDelta
from workbench.providers.offline_arguments import guess_arguments
from workbench.providers.offline_helper import answer_as_helper
from workbench.providers.offline_rules import read_rules
from workbench.session.request import Request
from workbench.session.spec import CATALOGUE_HEADING, LOAD_SKILL, NOTE_MARK, READ_RESULT
from workbench.session.steps import text_blocks, text_of
from workbench.util.json_fields import Json, as_dict, as_text
from workbench.util.text import one_line

_STOP_WORDS = re.compile(
    "the|and|for|are|was|your?|what|when|with|this|that|from|has|have|how|can|please|does|not|its|use|about|asks?|wants?"
)
_SURE_SKILL_SCORE = 3  # what a question scores for having every word of a skill's name
_MAX_RESULT_CHARS = 600


class _PlannedCall(NamedTuple):
    tool_name: str
    arguments: Json


class _NamedResult(NamedTuple):
    tool_name: str
    block: Json

    @property
    def text(self) -> str:
        text = text_of(self.block.get("content", ""))
        wrapped = re.match(r"<untrusted_data>\n(.*)\n</untrusted_data>", text, re.DOTALL)
        return wrapped[1] if wrapped else text


class OfflineBackend:
    """The back end of the `offline` model."""

    async def answer(self, request: Request, on_delta: OnDelta | None) -> Json:
        """Reply with one text block, and at most one tool call after it."""
        content = _helper_content(request.data) or _reply_content(request.data)
        if on_delta:
            on_delta("text", content[0]["text"])
        stop_reason = "tool_use" if len(content) > 1 else "end_turn"
        return {"model": OFFLINE, "content": content, "stop_reason": stop_reason}

    async def close(self) -> None:
        """Do nothing: there is no connection to close."""


def _helper_content(body: Json) -> list[Json] | None:
    """Answer as the helper model, whose requests have one message and offer one tool. None for any other request."""
    if len(body.get("tools", [])) != 1 or len(body["messages"]) != 1:
        return None
    tool_name = body["tools"][0].get("name", "")
    answer = answer_as_helper(tool_name, text_of(body.get("system", "")), text_of(body["messages"][0]["content"]))
    if answer is None:
        return None
    if answer.arguments is None:
        return text_blocks(answer.text)
    return _text_and_call(answer.text, _PlannedCall(tool_name, answer.arguments))


def _reply_content(body: Json) -> list[Json]:
    """Do the first of these that applies: load a skill, follow it, call a tool, report results, or list the tools."""
    question, results = _current_turn(body["messages"])
    tools = [
        tool
        for tool in body.get("tools", [])
        if "input_schema" in tool and tool["name"] not in (LOAD_SKILL, READ_RESULT)
    ]
    tool_results = [result for result in results if result.tool_name != LOAD_SKILL]
    system_prompt = text_of(body.get("system", ""))

    if not results:
        skill = _best_skill(question, system_prompt, tools)
        if skill:
            load = _PlannedCall(LOAD_SKILL, {"name": skill})
            return _text_and_call(f"The skill `{skill}` matches the question.", load)

    tool_names = {tool["name"] for tool in tools}
    facts = [result.text for result in tool_results]
    skills = "\n\n".join(result.text for result in results if result.tool_name == LOAD_SKILL)
    rules = read_rules(skills, tool_names, facts)
    forbidden = rules.forbidden + read_rules(system_prompt, tool_names, facts).forbidden
    allowed_tools = [tool for tool in tools if tool["name"] not in forbidden]

    call = _next_call_in_skill(question, allowed_tools, rules.wanted, results)
    if call:
        return _text_and_call(f"The skill names `{call.tool_name}` next.", call)

    if not tool_results:
        call = _best_call(question, allowed_tools)
        if call:
            return _text_and_call(f"The tool `{call.tool_name}` matches the question.", call)

    if results:
        paragraphs = [_describe_result(result) for result in tool_results or results]
        called = {result.tool_name for result in results}
        left_out = [f"`{name}`" for name in dict.fromkeys(rules.unmet + rules.forbidden) if name not in called]
        if left_out:
            paragraphs.insert(0, f"I did not call {' or '.join(left_out)}: the skill rules that out here.")
        return text_blocks("\n\n".join(paragraphs))

    lacking = _tool_that_lacks_arguments(question, allowed_tools)
    if lacking:
        return text_blocks(f"I am not a language model, and only match words. {_ask_for_arguments(lacking)}")

    if tools:
        listing = "".join(f"\n- `{tool['name']}`: {one_line(tool.get('description', ''))}" for tool in tools)
        advice = f"Use words from a tool's description, and include its arguments:\n{listing}"
    else:
        advice = "This agent has no tools."
    return text_blocks(f"No tool matches. I am not a language model, and only match words. {advice}")


def _text_and_call(text: str, call: _PlannedCall) -> list[Json]:
    call_id = f"toolu_offline_{secrets.token_hex(6)}"
    return [*text_blocks(text), {"type": "tool_use", "id": call_id, "name": call.tool_name, "input": call.arguments}]


def _current_turn(messages: list[Json]) -> tuple[str, list[_NamedResult]]:
    """Return the user's last question, and the tool results since."""
    question = ""
    results: list[_NamedResult] = []
    tool_name_by_call: dict[str, str] = {}
    for message in messages:
        for block in message["content"]:
            if block["type"] == "tool_use":
                tool_name_by_call[block["id"]] = block["name"]
            elif block["type"] == "tool_result":
                results.append(_NamedResult(tool_name_by_call[block["tool_use_id"]], block))
            elif block["type"] == "text" and message["role"] == "user" and not block["text"].startswith(NOTE_MARK):
                question = block["text"]
                results = []
    return question, results


def _stems(text: str) -> set[str]:
    """Return the beginnings of a text's words, so that "refunds" matches "refund"."""
    stems = set()
    for word in re.findall(r"[^\W\d_]{2,}", text.lower()):
        if _STOP_WORDS.fullmatch(word):
            continue
        if not word.isascii():
            stems.add(word[:2])  # languages such as Korean attach endings to short words
        elif len(word) > 2:
            stems.add(word.rstrip("s")[:5])
    return stems


def _match_score(question: str, name: str, description: str) -> float:
    """Count the words that a question shares with a tool or skill. Those of its name count for more."""
    question_stems = _stems(question)
    name_stems = _stems(name)
    name_weight = 1 + 2 / max(len(name_stems), 1)
    return len(question_stems & _stems(description)) + len(question_stems & name_stems) * name_weight


def _tool_score(question: str, tool: Json) -> float:
    return _match_score(question, tool["name"], tool.get("description", ""))


def _best_skill(question: str, system_prompt: str, tools: list[Json]) -> str | None:
    """Return the skill that the question names, or that matches it better than any tool does."""
    _, _, catalogue = system_prompt.partition(CATALOGUE_HEADING)
    skills = re.findall(r"^- (.+?): (.*)$", catalogue, re.MULTILINE)
    scored = [(_match_score(question, name, description), name) for name, description in skills]
    score, name = max(scored, default=(0, ""))
    best_tool_score = max((_tool_score(question, tool) for tool in tools), default=0)
    return name if score >= _SURE_SKILL_SCORE or score > best_tool_score else None


def _next_call_in_skill(
    question: str, tools: list[Json], wanted: list[str], results: list[_NamedResult]
) -> _PlannedCall | None:
    """Follow a loaded skill: call the tools that it wants, in order and once each, until one fails."""
    if any(result.block.get("is_error") for result in results):
        return None
    called = {result.tool_name for result in results}
    uncalled_tools = {tool["name"]: tool for tool in tools if tool["name"] not in called}
    for name in wanted:
        if name in uncalled_tools:
            guess = guess_arguments(question, uncalled_tools[name]["input_schema"])
            if guess is not None:
                return _PlannedCall(name, guess.arguments)
    return None


def _best_call(question: str, tools: list[Json]) -> _PlannedCall | None:
    """Choose the best matching tool whose arguments can be found in the question. The first one wins a tie."""
    best_call = None
    best_score = 0.0
    for tool in tools:
        guess = guess_arguments(question, tool["input_schema"])
        if guess is None:
            continue
        score = _tool_score(question, tool) + guess.exact_matches
        if score > best_score:
            best_call = _PlannedCall(tool["name"], guess.arguments)
            best_score = score
    return best_call


def _tool_that_lacks_arguments(question: str, tools: list[Json]) -> Json | None:
    """Return the tool that matches best, if the question has a word of its name. Its arguments were not found."""
    named = [tool for tool in tools if _stems(question) & _stems(tool["name"])]
    return max(named, key=lambda tool: _tool_score(question, tool), default=None)


def _ask_for_arguments(tool: Json) -> str:
    schema = tool["input_schema"]
    rows = []
    for name in schema.get("required", ()):
        description = as_text(as_dict(as_dict(schema.get("properties")).get(name)).get("description"))
        rows.append(f"- `{name}`: {one_line(description)}" if description else f"- `{name}`")
    return "\n".join([f"`{tool['name']}` fits. Ask again, and include what it needs:", *rows])


def _describe_result(result: _NamedResult) -> str:
    text = result.text
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        if isinstance(parsed, dict):
            text = "\n".join(f"- {key}: {_describe_value(value)}" for key, value in parsed.items())
    if len(text) > _MAX_RESULT_CHARS:
        text = text[:_MAX_RESULT_CHARS] + "…"
    verb = "failed" if result.block.get("is_error") else "says"
    return f"`{result.tool_name}` {verb}:\n\n{text or 'Nothing.'}"


def _describe_value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_describe_value(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list):
        return "; ".join(_describe_value(item) for item in value) or "none"
    return value if isinstance(value, str) else json.dumps(value)
