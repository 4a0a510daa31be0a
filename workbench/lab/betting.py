"""A test of whether two rates differ that may be looked at after every trial, and stopped at any time.

A gambler starts with 1 and bets on each pair of trials, one from each side. Where the two rates are equal no bet gains
on average, so the chance that the wealth ever reaches 1/alpha is at most alpha (Ville's inequality). The stake is
spread evenly over a grid of guesses at the two rates.
"""

from collections.abc import Mapping
from math import exp, log

from workbench.lab.rates import SIGNIFICANCE, Rate

MOST_PAIRS = 40
_HIGH_RATES = (0.97, 0.85, 0.7, 0.5, 0.35, 0.2)
_SHARES_LEFT = (0.03, 0.15, 0.35)  # of the high rate, on the other side
FALLING_RATES = [(high, high * share) for high in _HIGH_RATES for share in _SHARES_LEFT]
_FALLS = FALLING_RATES + [(1 - low, 1 - high) for high, low in FALLING_RATES]  # and with hits and misses swapped
_RISES = [(low, high) for high, low in _FALLS]
_LARGEST_EXPONENT = 700  # more would overflow a float


class BettingTest:
    """Append each judged trial to `old` or `new`, True for a hit. They are paired in that order.

    With `only_falls` it bets only that the new rate is lower, and so finds that sooner. `stakes` takes the place
    of the even spread: the share, of 1 in all, to put on each guess at the old and the new rate. It must be chosen
    before the first trial.
    """

    def __init__(
        self,
        alpha: float = SIGNIFICANCE,
        *,
        only_falls: bool = False,
        most_pairs: int = MOST_PAIRS,
        stakes: Mapping[tuple[float, float], float] | None = None,
    ) -> None:
        self.old: list[bool] = []
        self.new: list[bool] = []
        self.most_pairs = most_pairs
        self._goal = 1 / alpha
        self._only_falls = only_falls
        guesses = _FALLS if only_falls else _FALLS + _RISES
        self._stakes = list(stakes.items()) if stakes else [(guess, 1 / len(guesses)) for guess in guesses]

    @property
    def pairs(self) -> int:
        return min(len(self.old), len(self.new))

    @property
    def p_value(self) -> float:
        """One over the highest wealth so far. It is valid whenever the trials were stopped."""
        wealths = (self._wealth(n, sum(self.old[:n]), sum(self.new[:n])) for n in range(self.pairs + 1))
        return 1 / max(wealths)

    @property
    def differs(self) -> bool:
        """Whether the rates are shown to differ. Once true, it stays true."""
        return self.p_value <= 1 / self._goal

    @property
    def pairs_to_take(self) -> int:
        """The fewest further pairs that could show a difference, so that running them at once wastes none.

        It is 0 once the test is over: it can tell, or it can tell that it never will within `most_pairs`.
        """
        if self.differs or self._is_hopeless():
            return 0
        left = self.most_pairs - self.pairs
        for more in range(1, left):
            if self._could_tell(more, old_range=(0, 1), new_range=(0, 1)):
                return more
        return left

    def _is_hopeless(self) -> bool:
        """Whether the pairs that are left would not do, even with each rate at the far end of its 95% interval."""
        left = self.most_pairs - self.pairs
        old, new = self._rates()
        return left <= 0 or not self._could_tell(left, old.interval, new.interval)

    def _could_tell(self, more: int, old_range: tuple[float, float], new_range: tuple[float, float]) -> bool:
        """Whether `more` pairs would reach the goal if their rates were as far apart as these ranges allow."""
        old, new = self._rates()
        futures = [(max(old_range), min(new_range))]
        if not self._only_falls:
            futures.append((min(old_range), max(new_range)))
        return any(
            self._wealth(self.pairs + more, old.hits + more * old_rate, new.hits + more * new_rate) >= self._goal
            for old_rate, new_rate in futures
        )

    def _rates(self) -> tuple[Rate, Rate]:
        pairs = self.pairs
        return Rate(sum(self.old[:pairs]), pairs), Rate(sum(self.new[:pairs]), pairs)

    def _wealth(self, pairs: int, old_hits: float, new_hits: float) -> float:
        """Each guess is a bet of its two rates against their mean on both sides."""
        wealth = 0.0
        for (old_rate, new_rate), stake in self._stakes:
            mean = (old_rate + new_rate) / 2
            gain = _log_gain(old_hits, pairs, old_rate, mean) + _log_gain(new_hits, pairs, new_rate, mean)
            wealth += stake * exp(min(gain, _LARGEST_EXPONENT))
        return wealth


def _log_gain(hits: float, trials: int, rate: float, against: float) -> float:
    return hits * log(rate / against) + (trials - hits) * log((1 - rate) / (1 - against))
