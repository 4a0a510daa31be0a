"""Comparing answers by their words, with no model. A rewording must not count as a difference."""

import re
from collections import defaultdict
from collections.abc import Sequence

from workbench.analysis.run_query import fold
from workbench.lab.rates import Rate, fisher_p_value

LEAST_SHARED = 0.25  # of the shorter answer's words
WORD_SIGNIFICANCE = 0.01  # stricter than usual, since it is a second look at the same samples
_WORDS_SHOWN = 3
_WORD = re.compile(r"[\u3040-\u9fff]|\w+(?:[.,']\w+)*")  # Chinese and Japanese have no spaces between words


def _words(text: str) -> list[str]:
    return _WORD.findall(fold(text))


def contradicts(answer: str, other: str) -> bool:
    """Whether two answers plainly differ: one opens with yes and the other with no, or they share few words."""
    first, second = _words(answer), _words(other)
    if not first or not second:
        return answer.strip() != other.strip()
    if {first[0], second[0]} == {"yes", "no"}:
        return True
    return len(set(first) & set(second)) < LEAST_SHARED * min(len(set(first)), len(set(second)))


def telling_words(old: Sequence[str], new: Sequence[str]) -> str:
    """A sentence about the words that set the old answers apart from the new by more than chance, if any do."""
    answers = [dict.fromkeys(_words(answer)) for answer in (*old, *new)]
    # Words that are in exactly the same answers are one test, and so are those in exactly the others.
    by_pattern: defaultdict[tuple[bool, ...], list[str]] = defaultdict(list)
    for word in dict.fromkeys(word for answer in answers for word in answer):
        pattern = tuple(word in answer for answer in answers)
        if 1 < sum(pattern) < len(pattern) - 1:
            by_pattern[pattern].append(word)
    tests = {tuple(present == pattern[0] for present in pattern) for pattern in by_pattern}

    findings = []
    for pattern, words in by_pattern.items():
        in_old, in_new = Rate(sum(pattern[: len(old)]), len(old)), Rate(sum(pattern[len(old) :]), len(new))
        p_value = fisher_p_value(in_old, in_new)
        if p_value * len(tests) < WORD_SIGNIFICANCE:
            quoted = ", ".join(f'"{word}"' for word in words[:_WORDS_SHOWN])
            findings.append((p_value, f"{quoted} in {in_old} old and {in_new} new"))
    strongest = [text for _, text in sorted(findings)[:2]]
    return f"The answers differ: {'; '.join(strongest)}." if strongest else ""
