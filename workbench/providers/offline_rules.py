"""Reads instructions for the offline model: which tools they ask for or forbid, and on what condition.

It knows one form of condition: "if", "when" or "unless", about a value in a tool's result. Where there is no result
to test that against, or it is about something else, the condition counts as unknown and the tool is called.
"""

import json
import operator
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n(?!\s*[a-z`])")  # a line that begins in lower case was only wrapped
# A condition ends at a comma, unless that is in a list of quoted values or in a number.
_CONDITION = re.compile(r"\b(if|when|unless)\b((?:[^,]|,(?=\d|\s*(?:or )?[`\"]))*)", re.IGNORECASE)
_OTHERWISE = re.compile(r"\W*(otherwise|else)\b", re.IGNORECASE)
_PROHIBITION = re.compile(r"(?:^\W*|[,:]\s*|\b(?:but|and|then) )(?:never|do not|don't)\b", re.IGNORECASE)
_ABOUT_ORDER = re.compile(r"\b(before|until|without|again|twice)\b", re.IGNORECASE)
_NEGATION = re.compile(r"\b(not|neither|other than)\b|n't\b")
_QUOTED = re.compile(r"[`\"]([^`\"]+)[`\"]")
_COMPARISONS = {
    "at least": operator.ge,
    "at most": operator.le,
    "more than": operator.gt,
    "above": operator.gt,
    "over": operator.gt,
    "less than": operator.lt,
    "below": operator.lt,
    "under": operator.lt,
}
_COMPARISON = re.compile(rf"\b({'|'.join(_COMPARISONS)}) \W?(\d[\d,]*(?:\.\d+)?)")


class ToolRules(NamedTuple):
    """What a text says about tools, given the results so far."""

    wanted: list[str]  # in the order in which it names them
    unmet: list[str]  # named under a condition that does not hold
    forbidden: list[str]


def read_rules(text: str, tool_names: Collection[str], results: list[str]) -> ToolRules:
    """Sort the tools that `text` names. `results` are the texts of the turn's tool results."""
    rules = ToolRules([], [], [])
    last_condition: bool | None = None
    for sentence in _SENTENCE_END.split(text):
        applies: bool | None = True
        condition = _CONDITION.search(sentence)
        if condition:
            applies = _holds(condition[2].lower(), tool_names, results)
            if applies is not None and condition[1].lower() == "unless":
                applies = not applies
            last_condition = applies
        elif _OTHERWISE.match(sentence):
            applies = None if last_condition is None else not last_condition

        named = _tools_in(sentence, tool_names)
        prohibition = _PROHIBITION.search(sentence)
        if prohibition and not _ABOUT_ORDER.search(sentence):
            forbidden = _tools_in(sentence[prohibition.end() :], tool_names)[:1]
            named = [name for name in named if name not in forbidden]
            if applies:
                rules.forbidden.extend(forbidden)
        if applies is False:
            rules.unmet.extend(named)
        else:
            rules.wanted.extend(named)
    return rules


def _tools_in(text: str, tool_names: Collection[str]) -> list[str]:
    return [word for word in re.findall(r"[\w-]+", text, re.ASCII) if word in tool_names]


def _holds(condition: str, tool_names: Collection[str], results: list[str]) -> bool | None:
    """Test a condition against the field that it names or, failing that, look for the values that it quotes."""
    if not results:
        return None
    is_negated = _NEGATION.search(condition) is not None
    for name, value in reversed(list(_fields_of(results))):  # the latest result counts
        name_pattern = re.escape(name.lower()).replace("_", "[_ ]")
        claim = re.search(rf"\b{name_pattern}`? (?:is|isn't|are|says|equals|=+) (.*)", condition, re.DOTALL)
        if claim:
            return _fits(value, claim[1]) != is_negated

    values = [value for value in _QUOTED.findall(condition) if value not in tool_names]
    if not values:
        return None
    return any(_has_words(result, value) for result in results for value in values) != is_negated


def _fits(value: Any, claim: str) -> bool:
    comparison = _COMPARISON.search(claim)
    if comparison and isinstance(value, int | float):
        return bool(_COMPARISONS[comparison[1]](value, float(comparison[2].replace(",", ""))))
    text = value if isinstance(value, str) else json.dumps(value)
    return bool(text) and _has_words(claim, text)


def _has_words(text: str, words: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE) is not None


def _fields_of(results: list[str]) -> Iterator[tuple[str, Any]]:
    """The top-level fields of the results that are JSON objects."""
    for result in results:
        with suppress(ValueError, RecursionError):
            parsed = json.loads(result)
            if isinstance(parsed, dict):
                yield from parsed.items()
