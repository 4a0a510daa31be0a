"""Comparing names and descriptions."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

_FILLER = frozenset({"a", "an", "the", "this", "that", "of", "for", "by", "given", "tool", "function", "skill"})
_EMPTY_WORDS = frozenset({"get", "todo", "tbd", "do", "doe", "stuff", "thing", "helper"})  # `gist` makes "does" "doe"
_SYNONYMS = {"fetch": "get", "retrieve": "get", "lookup": "get", "return": "get", "find": "search", "remove": "delete"}


@lru_cache(maxsize=4096)
def gist(text: str) -> tuple[str, ...]:
    """The words of a name or a sentence, blind to case, plurals, filler and the commonest synonyms."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    singular = (word.removesuffix("s") for word in words if word not in _FILLER)
    return tuple(_SYNONYMS.get(word, word) for word in singular)


def vague_description(name: str, description: str) -> str | None:
    """Why a description tells a model nothing, or None if it is useful."""
    if not description.strip():
        return "has no description, so the model cannot tell when to use it"
    if set(gist(description)) <= {*gist(name), *_EMPTY_WORDS}:
        return "has a description that says no more than its name"
    return None


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """A suggestion of the most similar name, to append to a message. It is empty if none is close."""
    matches = get_close_matches(name, list(names), n=1)
    return f". Did you mean {matches[0]}?" if matches else ""
