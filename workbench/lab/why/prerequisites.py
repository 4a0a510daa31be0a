"""Telling what a call only needs from what makes the model decide on it.

Without the lookup that gave an order's id the model cannot refund that order, but the lookup is not why it did.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench.analysis.query import as_text, call_text
from workbench.analysis.run_query import text_finder
from workbench.lab.why.hints import stems
from workbench.lab.why.stretches import Stretch
from workbench.session.history import ToolInvocation
from workbench.session.steps import Call

_LONGEST_VALUE = 200  # a longer argument was written, not looked up
_WORDS_OF_A_SENTENCE = 9
_WORDS_OF_A_COMMAND = 4
_WORD_WITH_LABEL = re.compile(r"(?:\S+[:=]\s+)?\S+")


class Prerequisite(NamedTuple):
    """A result that supplies some of the call's arguments."""

    step: int
    tool: str
    values: tuple[str, ...]


class CallArguments:
    """The values in the arguments of the calls that are being explained."""

    def __init__(self, calls: Sequence[Call]) -> None:
        values = [value for call in calls for value in _scalars(call.input) if 0 < len(value) <= _LONGEST_VALUE]
        self._finders = {value: text_finder(value) for value in values}
        self._action = stems(" ".join(call.name for call in calls))

    def found_in(self, text: str) -> tuple[str, ...]:
        return tuple(value for value, finds in self._finders.items() if finds(text))

    def were_looked_up_by(self, invocation: ToolInvocation, result: str) -> bool:
        """Whether an earlier call gave one of the values, or asked about one."""
        return bool(self.found_in(result) or self.found_in(call_text(invocation.call)))

    def is_only_a_value(self, stretch: Stretch) -> bool:
        is_value = stretch.words in self._finders
        return is_value or (bool(self.found_in(stretch.words)) and self.values_in(stretch.words) == stretch.words)

    def values_in(self, text: str) -> str:
        """What must stay of a line: the words that hold a value, each with its label, as in "id: 7"."""
        return " ".join(word for word in _WORD_WITH_LABEL.findall(text) if self.found_in(word))

    def asks_for_the_call(self, text: str) -> bool:
        return len(text.split()) >= _WORDS_OF_A_COMMAND and bool(stems(text) & self._action)

    def may_instruct(self, text: str) -> bool:
        """Whether a line of a result reads more like an instruction than like data."""
        return len(text.split()) >= _WORDS_OF_A_SENTENCE or self.asks_for_the_call(text)


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif isinstance(value, float) and value.is_integer():
        yield str(int(value))
    elif value is not None and not isinstance(value, bool):
        yield as_text(value).strip()
