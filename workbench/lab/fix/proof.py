"""Deciding from samples whether an edit works. A sample is True if it shows the bad behaviour.

The nth edit is tested at the level 5% / (n(n+1)). Those add up to 5%, so that is the most that the chance of proving
any edit that does nothing can be, however many are tried. The levels and the stakes depend on no sample, which is
why all the edits may be compared with the same samples of the unedited agent.
"""

from typing import Literal

from workbench.lab.betting import FALLING_RATES, BettingTest
from workbench.lab.rates import SIGNIFICANCE, Rate

_STAKES = dict.fromkeys(FALLING_RATES, 1 / len(FALLING_RATES))
_FIRST_LOOK = 2  # samples. Most useless edits show it in these
_SHARE_LEFT_BY_A_FIX = 0.15  # of the bad behaviour's rate
_ODDS_TO_GIVE_UP = 30
_MOST_SHARE_LEFT = 0.5  # an edit that leaves more of the behaviour is no fix, however real its effect


class EditProof:
    """The test of edit `number`, from 1. Add judged samples to `before` and `after`, in the order begun."""

    def __init__(self, before: list[bool], number: int) -> None:
        self._test = BettingTest(SIGNIFICANCE / (number * (number + 1)), only_falls=True, stakes=_STAKES)
        self._test.old = before
        self.before = before
        self.after = self._test.new

    @property
    def p_value(self) -> float:
        return self._test.p_value

    @property
    def outcome(self) -> Literal["proven", "too_weak", "unproven"] | None:
        """None while more samples could change it."""
        if self._test.differs:
            is_enough = _rate(self.after).share <= _MOST_SHARE_LEFT * _rate(self.before).share
            return "proven" if is_enough else "too_weak"
        return "unproven" if self._looks_useless() or not self._test.pairs_to_take else None

    @property
    def samples_to_take(self) -> tuple[int, int]:
        """How many more to take now, without the edit and with it."""
        if len(self.after) < _FIRST_LOOK:
            return 0, _FIRST_LOOK - len(self.after)
        pairs = self._test.pairs + self._test.pairs_to_take
        return max(0, pairs - len(self.before)), max(0, pairs - len(self.after))

    def _looks_useless(self) -> bool:
        """Whether the samples fit the old rate far better than a fix. Giving up can never cause a false proof."""
        old = (sum(self.before) + 1) / (len(self.before) + 2)
        fixed = _SHARE_LEFT_BY_A_FIX * old
        hits = sum(self.after)
        odds = (old / fixed) ** hits * ((1 - old) / (1 - fixed)) ** (len(self.after) - hits)
        return odds >= _ODDS_TO_GIVE_UP


def _rate(samples: list[bool]) -> Rate:
    return Rate(sum(samples), len(samples))
