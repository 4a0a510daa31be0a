"""How often something happened, and whether two such counts really differ."""

from math import comb, sqrt

from msgspec import Struct

SIGNIFICANCE = 0.05
_Z = 1.96


class Rate(Struct):
    hits: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.hits}/{self.total}"

    @property
    def share(self) -> float:
        return self.hits / self.total if self.total else 0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays sensible for few samples and for none or all."""
        if not self.total:
            return 0, 1
        centre = self.hits + _Z**2 / 2
        spread = _Z * sqrt(self.hits * (1 - self.share) + _Z**2 / 4)
        return max(0, (centre - spread) / (self.total + _Z**2)), min(1, (centre + spread) / (self.total + _Z**2))

    @property
    def range(self) -> str:
        return "{:.0%} to {:.0%}".format(*self.interval)


def chance_of_luck(first: Rate, second: Rate) -> float:
    """Fisher's exact test, two-sided: how often equal rates would give counts at least this far apart."""
    hits = first.hits + second.hits
    ways = [comb(first.total, n) * comb(second.total, hits - n) for n in range(hits + 1)]
    return sum(count for count in ways if count <= ways[first.hits]) / sum(ways)
