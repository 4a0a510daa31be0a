"""The offline model as the helper model. It goes by the tools' names in the task and its material, and by nothing else.

Where those do not settle a question, it calls no tool, which its caller takes for "no answer".
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench.providers.offline_rules import read_rules
from workbench.session.spec import LOAD_SKILL
from workbench.util.json_fields import Json, as_dict, as_dicts, as_text

_LABEL = "The offline stand-in, which only matches words,"
_CANNOT_JUDGE = 'The offline stand-in cannot judge more than "calls TOOL" or "never calls TOOL". Set helper_model.'
_TOOL_NAME = re.compile(r"\b[a-z]\w*_\w+\b|(?<=tool:)[\w-]+")
_NEGATION = re.compile(r"\b(never|not|no)\b|n't\b", re.IGNORECASE)
_QUALIFIER = re.compile(r"\b(if|when|unless|before|after|until|only|once|twice|again|and|or|but)\b", re.IGNORECASE)


class HelperAnswer(NamedTuple):
    text: str
    arguments: Json | None = None  # for the tool that was offered. None if it is not called


def answer_as_helper(tool_name: str, task: str, document: str) -> HelperAnswer | None:
    """Answer a request that offers only `tool_name`. None if it is not a request for the helper model."""
    try:
        material = as_dict(json.loads(document))
    except (ValueError, RecursionError):
        return None
    match tool_name:
        case "propose_edit":
            return _propose_edit(material)
        case "give_verdict":
            return _give_verdict(task, material)
        case "end_conversation":
            return _play_user(material)
    return None


def _objects_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects_in(item)


def _texts_under(key: str, material: Any) -> list[str]:
    return [each[key] for each in _objects_in(material) if isinstance(each.get(key), str)]


def _calls_in(material: Any) -> list[str]:
    """The names of the tools that a run called."""
    names = []
    for each in _objects_in(material):
        name = as_text(each.get("call")) or as_text(as_dict(each.get("tool_call")).get("name"))
        if name and name != LOAD_SKILL:
            names.append(name)
    return names


def _play_user(material: Json) -> HelperAnswer:
    """Say what the recorded user said next, and end the conversation when there is no more of that."""
    said = _texts_under("user", material.get("conversation_so_far"))
    left = _texts_under("user", material.get("recorded_conversation"))[len(said) :]
    return HelperAnswer(left[0]) if left else HelperAnswer(f"{_LABEL} has no more to say.", {})


def _give_verdict(task: str, material: Json) -> HelperAnswer:
    """Judge a statement that says no more than that one tool is called, or that it is not."""
    own_words = {"give_verdict", *(key for each in _objects_in(material) for key in each)}
    claims = []
    for paragraph in [*task.split("\n\n"), as_text(material.get("expectation"))]:
        claims += [(name, paragraph) for name in _TOOL_NAME.findall(paragraph) if name not in own_words]
    if len(claims) == 1:
        name, statement = claims[0]
        is_about_the_call = re.search(
            rf"\b(call|use|run)s? `?{re.escape(name)}`?\.?$", statement.strip(), re.IGNORECASE
        )
        if is_about_the_call and not _QUALIFIER.search(statement):
            was_called = name in _calls_in(as_dict(material.get("run")).get("judge_this", material))
            reason = f"{_LABEL} saw {'a' if was_called else 'no'} call of {name}."
            return HelperAnswer(reason, {"passed": was_called != bool(_NEGATION.search(statement)), "reason": reason})
    return HelperAnswer(_CANNOT_JUDGE)


def _propose_edit(material: Json) -> HelperAnswer:
    """Propose the first edit that has not been tried."""
    tried = {(each.get("old"), each.get("new")) for each in _objects_in(material.get("earlier_attempts"))}
    for edit in _possible_edits(material):
        if (edit["old"], edit["new"]) not in tried:
            return HelperAnswer(f"{_LABEL} tries a line that names the tool.", edit)
    return HelperAnswer(f"{_LABEL} has no other edit to try.")


def _possible_edits(material: Json) -> Iterator[Json]:
    """To stop a call, delete a line that asks for it. To bring one about, ask for it before the run's first call."""
    goal = as_text(material.get("goal")).partition("`. ")[0]  # what follows a query only explains queries
    calls = _calls_in(as_dict(material.get("run")).get("went_wrong"))
    named = _TOOL_NAME.findall(goal)
    if not named:
        return
    tool = named[0]
    is_unwanted = _NEGATION.search(goal) is not None
    target = tool if is_unwanted else next(iter(calls), "")
    results = _texts_under("tool_result", material.get("run"))
    results = [result for result in results if not read_rules(result, {target}, []).wanted]  # not the skill itself

    for instructions in as_dicts(material.get("instructions")):
        for line in as_text(instructions.get("text")).splitlines(keepends=True):
            if read_rules(line, {target}, results if is_unwanted else []).wanted:
                new = "" if is_unwanted else f"First call `{tool}`.\n{line}"
                yield {"file": instructions.get("file"), "old": line, "new": new}
