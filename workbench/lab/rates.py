"""How often something happened, and whether two such counts really differ."""

from math import comb, sqrt

from msgspec import Struct

SIGNIFICANCE = 0.05
_Z = 1.96  # the normal distribution's quantile for a 95% interval


class Rate(Struct):
    """How many of some samples were hits."""

    hits: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.hits}/{self.total}"

    def plus(self, is_hit: bool) -> "Rate":
        """The rate with one more sample."""
        return Rate(self.hits + 1 if is_hit else self.hits, self.total + 1)

    @property
    def share(self) -> float:
        """The fraction of hits, or 0 with no samples."""
        return self.hits / self.total if self.total else 0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays sensible for few samples and for none or all."""
        if not self.total:
            return 0, 1
        centre = self.hits + _Z**2 / 2
        spread = _Z * sqrt(self.hits * (1 - self.share) + _Z**2 / 4)
        scale = self.total + _Z**2
        return max(0, (centre - spread) / scale), min(1, (centre + spread) / scale)

    @property
    def range(self) -> str:
        """The interval as text, such as "10% to 45%"."""
        low, high = self.interval
        return f"{low:.0%} to {high:.0%}"


def fisher_p_value(first: Rate, second: Rate) -> float:
    """The p-value of Fisher's exact test, two-sided: how often equal rates would give counts this far apart."""
    hits = first.hits + second.hits
    # ways[n] counts the ways to deal out all the hits so that `first` gets n of them.
    ways = [comb(first.total, n) * comb(second.total, hits - n) for n in range(hits + 1)]
    return sum(count for count in ways if count <= ways[first.hits]) / sum(ways)
