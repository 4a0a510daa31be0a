"""A first guess at the cause, from words. It only steers the search, and never counts as evidence."""

import re
from collections import Counter
from collections.abc import Sequence

_HINTED_WEIGHT = 0.7  # what all the shared words together add, as a share of all the pieces' own weight
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W_]{4,}")
_STEM_LETTERS = 6


def stems(text: str) -> set[str]:
    """The longer words of a text, cut so that "escalate" and "escalation" are one."""
    return {word[:_STEM_LETTERS] for word in _WORD.findall(text.casefold())}


def prior_weights(texts: Sequence[str], behaviour: str) -> list[float]:
    """A weight of 1 for each text, and more for one that shares a word with the behaviour. Rare words count most."""
    wanted = stems(behaviour)
    shared = [_shared_stems(text, wanted) for text in texts]
    holders = Counter(word for words in shared for word in words)
    per_word = _HINTED_WEIGHT * len(texts) / max(1, len(holders))
    return [1 + sum(per_word / holders[word] for word in sorted(words)) for words in shared]


def _shared_stems(text: str, wanted: set[str]) -> set[str]:
    folded = text.casefold()
    if not any(stem in folded for stem in wanted):  # true of most texts, and far cheaper than splitting them
        return set()
    return stems(text) & wanted
