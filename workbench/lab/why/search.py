"""The search as plain logic: it names pieces to remove, and is told whether the behaviour still showed.

Bayesian group testing finds a likely cause among all the pieces at once. A betting test on fresh samples then proves
it, so a wrong prior costs calls and never makes a false cause more likely than 5%.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from workbench.lab.betting import BettingTest
from workbench.lab.rates import SIGNIFICANCE, Rate
from workbench.lab.why.posterior import Posterior, Removal, Rule, SampleTable, likely_rates
from workbench.lab.why.removals import RemovalChooser

ROUND_SIZE = 4  # larger rounds wait less and cost more calls
NOTHING: Removal = frozenset()

_LIKELY = 0.5  # a removal's probability at which its proof begins
_STILL_LIKELY = 0.3  # and below which it is put aside
_SURE = 0.95  # that the proven removals are the whole cause
_SURE_OF_NONE = 0.98
# A stage is left only once it hardly can hold the cause, or the next one's task would be blamed for being needed.
_NONE_IN_STAGE = 0.93
_PLAIN_CAUSE_IN_STAGE = 0.01  # that is, other than an override, which takes many more samples to rule out
_PRIOR_OF_LATER_STAGE = 0.3  # beside the first stage's, however few its pieces are
_NONE_IS_PLAUSIBLE = 0.4
_COMMON = 0.6  # a behaviour that shows more often than this is not just what is left with its cause removed
_MOST_MISSES = 20  # with nothing removed and no hit at all. A rate of 0.2 gives that once in a hundred
_MISSES_BEFORE_DOUBT = 8
_FIRST_ALPHA = 0.7 * SIGNIFICANCE  # each further open proof gets 0.3 of the last, so all add up to SIGNIFICANCE
_MOST_PAIRS = 10_000  # it is the posterior that gives up on a proof
_LEAST_SAMPLES_FOR_MORE = 60  # after a proof, the rest of a joint cause may take this many, or as many as went before

SearchEnd = Literal["cause", "none", "not_seen"]


class Suspect(NamedTuple):
    """What the search knows of a piece beforehand."""

    weight: float = 1  # its prior probability, relative to the others
    stage: int = 0  # it is held fixed until the earlier stages are found to hold no cause


class Probe(NamedTuple):
    """One sample to take."""

    removed: Removal
    proving: Removal | None = None  # the removal whose proof it is part of


@dataclass
class Proof:
    """Fresh pairs of samples, with nothing removed and with one removal."""

    test: BettingTest
    level: int  # which share of the significance it holds. A proof that succeeds hands its share on


class Search:
    """Call `next_round`, take those samples, and `record` each, until a round is empty. Then `end` says why."""

    def __init__(self, suspects: Sequence[Suspect], chance: Random, round_size: int = ROUND_SIZE) -> None:
        self._suspects = suspects
        self._chance = chance
        self._round_size = round_size
        self._samples = SampleTable(len(suspects))
        self._later_stages = sorted({suspect.stage for suspect in suspects})
        self._prior: dict[int, float] = {}
        self._proofs: dict[Removal, Proof] = {}
        self._last_proof_at = 0  # in samples
        self.proven: list[Removal] = []
        self.baseline = Rate()  # with nothing removed
        self.end: SearchEnd | None = None
        self.is_whole = False  # whether the proven removals are surely all of the cause
        self._open_next_stage()

    @property
    def searched(self) -> set[int]:
        """The pieces that are not held fixed."""
        return set(self._prior)

    def record(self, probe: Probe, is_hit: bool | None) -> None:
        """Add a sample, in the order in which they were asked for. None is one that could not be judged."""
        if is_hit is None:
            return
        self._samples.add(probe.removed, is_hit)
        if not probe.removed:
            self.baseline = self.baseline.plus(is_hit)
        if probe.proving:
            test = self._proofs[probe.proving].test
            side = test.new if probe.removed else test.old
            side.append(is_hit)
            if probe.proving not in self.proven and test.differs:
                self.proven.append(probe.proving)
                self._last_proof_at = self._samples.total

    def next_round(self) -> list[Probe]:
        self.posterior = Posterior(self._samples, self._prior, self._chance)
        while self._later_stages and not self.proven and self._is_stage_clear():
            self._open_next_stage()
        self.end = self._end()
        if self.end:
            return []
        probes = self._proof_probes() or self._control_probes()
        chooser = RemovalChooser(self.posterior.draws, self._prior, self._chance)
        while len(probes) < self._round_size:
            probes.append(Probe(chooser.choose()))
        return probes

    @property
    def causes(self) -> list[Removal]:
        """The proven removals, without one that only adds pieces to another."""
        return [cure for cure in self.proven if not any(other < cure for other in self.proven)]

    @property
    def overridden(self) -> int | None:
        """The piece that would stop the behaviour if the cause did not override it, where the samples show one."""
        best, probability = next(iter(self.posterior.explanations.items()))
        if best.rule is Rule.OVERRIDE and probability >= _SURE and best.cures == frozenset(self.causes):
            return best.pieces[1]
        return None

    def _is_stage_clear(self) -> bool:
        explanations = self.posterior.explanations.items()
        plain_cause = sum(probability for each, probability in explanations if each.rule is not Rule.OVERRIDE)
        return self.posterior.no_cause >= _NONE_IN_STAGE and plain_cause <= _PLAIN_CAUSE_IN_STAGE

    def _open_next_stage(self) -> None:
        stage = self._later_stages.pop(0)
        weights = {piece: each.weight for piece, each in enumerate(self._suspects) if each.stage == stage}
        scale = (_PRIOR_OF_LATER_STAGE if self._prior else 1) / sum(weights.values())
        self._prior |= {piece: weight * scale for piece, weight in weights.items()}
        self.posterior = Posterior(self._samples, self._prior, self._chance)

    def _end(self) -> SearchEnd | None:
        if self.proven:
            self.is_whole = self.posterior.of_exactly(frozenset(self.causes)) >= _SURE
            patience = max(_LEAST_SAMPLES_FOR_MORE, self._last_proof_at)
            if self.is_whole or self._samples.total >= self._last_proof_at + patience:
                return "cause"
            return None
        if not self._samples.hits:
            return "not_seen" if self.baseline.total >= _MOST_MISSES else None
        return "none" if self.posterior.no_cause >= _SURE_OF_NONE and not self._later_stages else None

    def _proof_probes(self) -> list[Probe]:
        """Pairs for the likeliest removal that is not proven yet, if it is likely enough."""
        cures = self.posterior.cures
        ready = [
            cure
            for cure, probability in cures.items()
            if cure not in self.proven and probability >= (_STILL_LIKELY if cure in self._proofs else _LIKELY)
        ]
        if not ready or not self._samples.hits:
            return []
        cure = max(ready, key=lambda each: cures[each])
        if cure not in self._proofs:
            self._proofs[cure] = self._new_proof(cure)
        pairs = min(self._proofs[cure].test.pairs_to_take, self._round_size // 2)
        return [Probe(NOTHING, cure), Probe(cure, cure)] * pairs

    def _new_proof(self, cure: Removal) -> Proof:
        held = {proof.level for each, proof in self._proofs.items() if each not in self.proven}
        level = min(set(range(len(held) + 1)) - held)
        explanation = next(each for each in self.posterior.explanations if cure in each.cures)
        stakes = likely_rates(self._samples.counts(self._samples.off(explanation)))
        test = BettingTest(_FIRST_ALPHA * 0.3**level, only_falls=True, most_pairs=_MOST_PAIRS, stakes=stakes)
        return Proof(test, level)

    def _control_probes(self) -> list[Probe]:
        """Samples that the draws would not ask for, since they tell whether there is anything to find."""
        if not self._samples.total:
            return [Probe(NOTHING)]
        if not self._samples.hits and self._samples.total >= _MISSES_BEFORE_DOUBT:
            return [Probe(NOTHING)] * self._round_size
        is_common = self._samples.hits.bit_count() > _COMMON * self._samples.total
        if self.posterior.no_cause >= _NONE_IS_PLAUSIBLE and not is_common:
            return [Probe(NOTHING), Probe(frozenset(self._prior))]
        return []
