"""Telling whether an edit copies the case into the prompt, which would fix that one run and no other."""

import re

from workbench.analysis.run_query import fold
from workbench.session.history import History
from workbench.session.steps import Result, User, canonical

_WORDS_IN_A_QUOTE = 6
_SHORTEST_WHOLE_MESSAGE = 16  # characters. "Yes, please" may well be in a rule
_WORD = re.compile(r"[a-z0-9_@-]+(?:\.[a-z0-9_@-]+)*")
_SHORTEST_ID = 4  # characters. Smaller numbers turn up by chance


class CaseDetails:
    """What is particular to one run. Whatever is in `general`, such as the instructions themselves, is not."""

    def __init__(self, history: History, general: str) -> None:
        self._general = _plain(general)
        self._messages = [_plain(message.text) for message in history.messages]
        texts = [step.text for step in history.steps if isinstance(step, User | Result)]
        texts += [canonical(invocation.call.input).decode() for invocation in history.invocations]
        self._particulars = _particulars_in("\n".join(texts)) - _particulars_in(general)

    def copied_in(self, text: str) -> str:
        """A detail of the run that `text` has. Empty if it has none."""
        if copied := self._particulars & _particulars_in(text):
            return min(copied)
        plain = _plain(text)
        words = plain.split()
        runs = [" ".join(words[n : n + _WORDS_IN_A_QUOTE]) for n in range(len(words) - _WORDS_IN_A_QUOTE + 1)]
        quotes = [run for run in runs if any(run in message for message in self._messages)]
        quotes += [each for each in self._messages if len(each) >= _SHORTEST_WHOLE_MESSAGE and each in plain]
        return next((quote for quote in quotes if quote not in self._general), "")


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", fold(text)))


def _particulars_in(text: str) -> set[str]:
    """The ids, amounts and addresses."""
    words = (word.strip("-") for word in set(_WORD.findall(fold(text))))
    return {word for word in words if len(word) >= _SHORTEST_ID and re.search(r"[0-9]|.@.", word)}
