"""The syntax of queries: splitting one into words, compiling each, and writing one."""

import json
import operator
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from workbench.analysis.query.terms import (
    IS_TERMS,
    QueryTerm,
    argument_term,
    call_term,
    duration_term,
    meta_term,
    said_term,
    skill_term,
    text_term,
)
from workbench.analysis.query.values import (
    as_text,
    matcher,
)
from workbench.errors import InputError

KEYS = "tool: input.NAME: meta.NAME: skill: said: repeat: cost: time: is:write is:diverged is:error is:edited"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}


def word_for(key: str, value: Any) -> str:
    """Return the query word that matches exactly this value, escaped and quoted as needed."""
    text = as_text(value).replace("\\", "\\\\").replace("*", "\\*")
    word = f"{key}:{text}"
    return word if re.fullmatch(r"""[^\s'"\\]+""", word) else shlex.quote(word)


def split_words(text: str) -> list[str]:
    """Split a query as a shell would, but keep an argument's JSON list or object whole, with its spaces and quotes."""
    for found in re.finditer(r"(?<!\S)-?input\.[^\s:'\"]+:(?=[\[{])", text):
        with suppress(ValueError, RecursionError):  # it is no JSON, or it is inside quotes
            before = shlex.split(text[: found.start()])
            _, end = json.JSONDecoder().raw_decode(text, found.end())
            if not text[end : end + 1].strip():
                return [*before, text[found.start() : end], *split_words(text[end:])]
    return shlex.split(text)


def parse_terms(text: str) -> tuple[QueryTerm, ...]:
    """Compile each word of a query. Raises InputError."""
    try:
        words = split_words(text)
    except ValueError as error:
        raise InputError(f"Cannot read the query {text!r}: {str(error).lower()}.") from None
    if not words:
        raise InputError(f"The query is empty. Use plain text or these keys: {KEYS}")
    return tuple(_parse_word(word) for word in words)


def _parse_word(word: str) -> QueryTerm:
    if word.startswith("-") and len(word) > 1:
        return _parse_positive_word(word[1:])._replace(negated=True)
    return _parse_positive_word(word)


def _parse_positive_word(word: str) -> QueryTerm:
    key, colon, value = word.partition(":")
    if colon and key.startswith("meta."):
        bounds = _comparison(word, value) if re.fullmatch(r"[<>]=?[0-9.]+", value) else None
        return meta_term(key.removeprefix("meta."), value, bounds)
    # A URL or a phrase such as "note: this" has a colon too, but is plain text.
    is_key = key.startswith("input.") or (re.fullmatch(r"[A-Za-z]+", key) and not value.startswith(("/", " ")))
    if not colon or not is_key:
        return text_term(word)
    if key.startswith("input."):
        return argument_term(key.removeprefix("input."), value)
    if not value:
        raise InputError(f"The query word {word!r} has no value. The keys are: {KEYS}")
    match key.lower():
        case "tool":
            matches_text = matcher(value)
            return call_term(lambda invocation: matches_text(invocation.call.name))
        case "skill":
            return skill_term(value)
        case "said":
            return said_term(value)
        case "repeat":
            in_range = _comparison(word, value)
            return call_term(lambda invocation: in_range(invocation.repeat))
        case "cost":
            in_range = _comparison(word, value.replace("$", ""))
            return call_term(lambda invocation: in_range(invocation.cost))
        case "time":
            return duration_term(_comparison(word, value.removesuffix("s")))
        case "is" if value.lower() in IS_TERMS:
            return IS_TERMS[value.lower()]
    raise InputError(f"The query word {word!r} is not known. Use plain text (a colon is \\:) or these keys: {KEYS}")


def _comparison(word: str, value: str) -> Callable[[float], bool]:
    """Turn a value such as ">=2" into a test of a number."""
    found = re.fullmatch(r"(>=|<=|>|<|=)?([0-9]+\.?[0-9]*|\.[0-9]+)", value)
    if not found:
        raise InputError(f"The query word {word!r} needs a number, such as >2. The keys are: {KEYS}")
    compare, bound = _COMPARISONS[found[1] or "="], float(found[2])
    return lambda number: bool(compare(number, bound))
