"""The explanations of a behaviour, and how probable each is after some samples. A piece is a number here."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from heapq import nlargest
from itertools import accumulate
from math import exp, factorial, log
from random import Random
from typing import NamedTuple

from workbench.lab.betting import FALLING_RATES

Removal = frozenset[int]

DRAWS = 400
_LEADERS = 3  # the single pieces that are grown into pairs
_RANDOM_PAIRS = 40  # of each kind. They stand for all the pairs that hold no leader
_LARGEST_EXPONENT = 600  # more could overflow a float


class Rule(Enum):
    """How an explanation's pieces bring the behaviour about."""

    ALL = "all"  # it needs every one. A single cause is ALL of one piece, and no cause is ALL of none
    ANY = "any"  # each is enough
    OVERRIDE = "override"  # the second would stop it, but the first overrides that


_PRIOR_OF_NO_CAUSE = 0.2
_PRIOR_BY_SIZE = {
    Rule.ALL: {1: 0.5, 2: 0.09, 3: 0.02, 4: 0.02},
    Rule.ANY: {2: 0.1, 3: 0.02},
    Rule.OVERRIDE: {2: 0.04},
}


class Explanation(NamedTuple):
    rule: Rule
    pieces: tuple[int, ...]

    def is_on(self, removed: Container[int]) -> bool:
        """Whether the behaviour keeps its high rate without these pieces."""
        present = [piece not in removed for piece in self.pieces]
        if self.rule is Rule.ALL:
            return all(present)
        if self.rule is Rule.ANY:
            return any(present)
        return present[0] or not present[1]

    @property
    def cures(self) -> frozenset[Removal]:
        """The smallest removals that stop the behaviour."""
        if self.rule is Rule.ANY:
            return frozenset([frozenset(self.pieces)])
        needed = self.pieces if self.rule is Rule.ALL else self.pieces[:1]
        return frozenset(frozenset([piece]) for piece in needed)


NO_CAUSE = Explanation(Rule.ALL, ())


class SampleCounts(NamedTuple):
    """The samples as an explanation splits them."""

    on_hits: int
    on_misses: int
    off_hits: int
    off_misses: int


class SampleTable:
    """The judged samples. A set of them is an int with a bit for each, since thousands are compared in each round."""

    def __init__(self, piece_count: int) -> None:
        self.total = 0
        self.hits = 0
        self.without = [0] * piece_count  # by piece: the samples that lacked it

    def add(self, removed: Removal, is_hit: bool) -> None:
        bit = 1 << self.total
        self.total += 1
        if is_hit:
            self.hits |= bit
        for piece in removed:
            self.without[piece] |= bit

    def off_with_each(self, rule: Rule, base: tuple[int, ...], added: list[int]) -> list[int]:
        """For each piece of `added`, the samples in which the explanation of `base` and that piece is off."""
        lacking = [self.without[piece] for piece in added]
        if not base:
            return lacking
        off = self.off(Explanation(rule, base))
        if rule is Rule.ALL:
            return [off | each for each in lacking]
        if rule is Rule.ANY:
            return [off & each for each in lacking]
        return [off & ~each for each in lacking]

    def off(self, explanation: Explanation) -> int:
        *base, last = explanation.pieces
        return self.off_with_each(explanation.rule, tuple(base), [last])[0]

    def counts(self, off: int) -> SampleCounts:
        off_hits = (off & self.hits).bit_count()
        off_misses = off.bit_count() - off_hits
        hits = self.hits.bit_count()
        return SampleCounts(hits - off_hits, self.total - hits - off_misses, off_hits, off_misses)


_LOG_RATES = [(log(on), log(1 - on), log(off), log(1 - off)) for on, off in FALLING_RATES]


def _log_likelihoods(counts: SampleCounts) -> list[float]:
    on_hits, on_misses, off_hits, off_misses = counts
    return [
        on_hits * on_hit + on_misses * on_miss + off_hits * off_hit + off_misses * off_miss
        for on_hit, on_miss, off_hit, off_miss in _LOG_RATES
    ]


@lru_cache(maxsize=50_000)
def _log_evidence(counts: SampleCounts) -> float:
    """The likelihood of these counts over the whole grid of rates, so that no rate need be measured first."""
    logs = _log_likelihoods(counts)
    largest = max(logs)
    return largest + log(sum(exp(each - largest) for each in logs))


def likely_rates(counts: SampleCounts) -> dict[tuple[float, float], float]:
    """The probability of each pair of rates, on and off."""
    evidence = _log_evidence(counts)
    return {rates: exp(each - evidence) for rates, each in zip(FALLING_RATES, _log_likelihoods(counts), strict=True)}


class _Family(NamedTuple):
    """The explanations that add one piece to `base`. There are too many to make an object of each."""

    rule: Rule
    base: tuple[int, ...]
    added: list[int]
    weights: list[float]

    def member(self, position: int) -> Explanation:
        return Explanation(self.rule, (*self.base, self.added[position]))

    @property
    def best(self) -> Explanation:
        return self.member(self.weights.index(max(self.weights)))


class _Weigher:
    """Weighs explanations by prior times likelihood. The likelihood of no cause counts as 1."""

    def __init__(self, samples: SampleTable, prior: Mapping[int, float], chance: Random) -> None:
        self._samples = samples
        self._prior = prior
        self._chance = chance
        self._evidence_of_none = _log_evidence(samples.counts(0))
        self._likelihoods: dict[tuple[int, int], float] = {}

    def families(self) -> Iterator[_Family]:
        """Every single piece, the best few grown into pairs, and the best pair grown on."""
        singles = self._family(Rule.ALL, (), list(self._prior))
        yield singles
        leaders = [piece for _, piece in nlargest(_LEADERS, zip(singles.weights, singles.added, strict=True))]
        for rule in Rule:
            grown = []
            for position, leader in enumerate(leaders):
                taken = [leader] if rule is Rule.OVERRIDE else leaders[: position + 1]  # or a pair would count twice
                grown.append(self._family(rule, (leader,), self._other_than(taken)))
            while grown := [family for family in grown if family.added]:
                yield from grown
                best = max(grown, key=lambda family: max(family.weights)).best.pieces
                if len(best) + 1 not in _PRIOR_BY_SIZE[rule]:
                    break
                grown = [self._family(rule, best, self._other_than(best))]
            yield from self._random_pairs(rule, self._other_than(leaders))

    def _other_than(self, taken: Container[int]) -> list[int]:
        return [piece for piece in self._prior if piece not in taken]

    def _family(self, rule: Rule, base: tuple[int, ...], added: list[int]) -> _Family:
        size = len(base) + 1
        scale = _PRIOR_BY_SIZE[rule][size]
        if rule is not Rule.OVERRIDE:
            scale *= factorial(size)  # the same set in any order
        for piece in base:
            scale *= self._prior[piece]
        offs = self._samples.off_with_each(rule, base, added)
        weights = [scale * self._prior[piece] * self._likelihood(off) for piece, off in zip(added, offs, strict=True)]
        return _Family(rule, base, added, weights)

    def _random_pairs(self, rule: Rule, pieces: list[int]) -> Iterator[_Family]:
        if len(pieces) < 2:
            return
        share = _PRIOR_BY_SIZE[rule][2] * sum(self._prior[piece] for piece in pieces) ** 2 / _RANDOM_PAIRS
        for _ in range(_RANDOM_PAIRS):
            first, second = self._chance.sample(pieces, 2)
            off = self._samples.off(Explanation(rule, (first, second)))
            yield _Family(rule, (first,), [second], [share * self._likelihood(off)])

    def _likelihood(self, off: int) -> float:
        key = off.bit_count(), (off & self._samples.hits).bit_count()
        if key not in self._likelihoods:
            exponent = _log_evidence(self._samples.counts(off)) - self._evidence_of_none
            self._likelihoods[key] = exp(min(exponent, _LARGEST_EXPONENT))
        return self._likelihoods[key]


class Posterior:
    """What the samples say of the pieces in `prior`, which has how suspect each was beforehand.

    It is kept as `draws`: explanations with a cause, each repeated in proportion to its probability.
    """

    def __init__(self, samples: SampleTable, prior: Mapping[int, float], chance: Random) -> None:
        families = list(_Weigher(samples, prior, chance).families())
        total = sum(sum(family.weights) for family in families)
        self.no_cause = _PRIOR_OF_NO_CAUSE / (_PRIOR_OF_NO_CAUSE + total)
        self.draws = _evenly_drawn(families, total / DRAWS, chance)
        self.explanations = {
            explanation: (1 - self.no_cause) * count / len(self.draws)
            for explanation, count in Counter(self.draws).most_common()
        }
        self.cures: dict[Removal, float] = {}  # the probability that each is a smallest removal that stops it
        for explanation, probability in self.explanations.items():
            for cure in explanation.cures:
                self.cures[cure] = self.cures.get(cure, 0) + probability

    def of_pieces(self) -> dict[int, float]:
        """The probability that each piece is part of the cause. Those near 0 are left out."""
        found: dict[int, float] = {}
        for cure, probability in self.cures.items():
            for piece in cure:
                found[piece] = found.get(piece, 0) + probability
        return found

    def of_exactly(self, cures: frozenset[Removal]) -> float:
        """The probability that these removals stop the behaviour, and that no other does."""
        return sum(probability for each, probability in self.explanations.items() if each.cures == cures)


def _evenly_drawn(families: list[_Family], step: float, chance: Random) -> list[Explanation]:
    """Systematic resampling: lay all the weights end to end, and take the explanation at every `step`."""
    draws = []
    mark = step * chance.random()
    for family in families:
        ends = list(accumulate(family.weights))
        while mark < ends[-1]:
            draws.append(family.member(bisect_left(ends, mark)))
            mark += step
        mark -= ends[-1]
    return draws
