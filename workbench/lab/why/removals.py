"""Choosing what to remove next: removals on which the probable explanations disagree."""

from collections import Counter, defaultdict
from collections.abc import Collection
from random import Random

from workbench.lab.why.posterior import Explanation, Removal

_CANDIDATES = 4  # for each slot of a round
_MANY_SUSPECTS = 20  # with as many drawn, the pieces that were not drawn are hardly less suspect


class RemovalChooser:
    """Chooses the removals of one round from draws of the posterior."""

    def __init__(self, draws: list[Explanation], pieces: Collection[int], chance: Random) -> None:
        self._weights = Counter(draws)
        self._chance = chance
        self._holding: defaultdict[int, list[Explanation]] = defaultdict(list)
        for explanation in self._weights:
            for piece in explanation.pieces:
                self._holding[piece].append(explanation)
        self._undrawn = [piece for piece in pieces if piece not in self._holding]
        # The explanations that agree on every removal of the round so far.
        self._groups = [set(self._weights)]

    def choose(self) -> Removal:
        """The next removal. It splits the draws, and most of all those that the earlier ones left together."""
        removed, off = max((self._candidate() for _ in range(_CANDIDATES)), key=lambda each: self._worth(each[1]))
        self._groups = [half for group in self._groups for half in (group & off, group - off) if half]
        if len(self._holding) >= _MANY_SUSPECTS:
            share = len(removed) / len(self._holding)
            removed.update(piece for piece in self._undrawn if self._chance.random() < share)
        return frozenset(removed)

    def _candidate(self) -> tuple[set[int], set[Explanation]]:
        """Remove drawn pieces in a random order until half of the draws are off, or as many as will be."""
        order = list(self._holding)
        self._chance.shuffle(order)
        half = self._weights.total() / 2
        removed: dict[int, None] = {}  # a set that keeps its order
        off: set[Explanation] = set()
        weight_off = 0
        best_weight, best_count = 0, 0  # removing more can switch an override back on
        for piece in order:
            removed[piece] = None
            flipped = [each for each in self._holding[piece] if each.is_on(removed) == (each in off)]
            change = sum(-self._weights[each] if each in off else self._weights[each] for each in flipped)
            if change > 0 and abs(weight_off + change - half) > abs(weight_off - half):
                del removed[piece]  # it overshoots
                continue
            off.symmetric_difference_update(flipped)
            weight_off += change
            if weight_off > best_weight:
                best_weight, best_count = weight_off, len(removed)
            if weight_off >= half:
                break
        chosen = set(list(removed)[:best_count])
        return chosen, {each for each in self._weights if not each.is_on(chosen)}

    def _worth(self, off: set[Explanation]) -> float:
        return self._split(set(self._weights), off) + sum(self._split(group, off) for group in self._groups)

    def _split(self, group: set[Explanation], off: set[Explanation]) -> float:
        """Gini's measure of how evenly `off` splits a group."""
        whole = sum(self._weights[each] for each in group)
        part = sum(self._weights[each] for each in group & off)
        return part * (whole - part) / whole
