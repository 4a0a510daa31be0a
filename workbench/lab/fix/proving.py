"""Taking the samples that prove an edit, or show that it is no fix."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from workbench.lab.fix.candidates import CandidateEdit
from workbench.lab.fix.checks import CannotTell
from workbench.lab.fix.proof import EditProof
from workbench.lab.fix.sampling import GoalScorer, PartVariant, SampledSide
from workbench.lab.trials import Experiment, TrialResult
from workbench.lab.variants import TrialRun

AttemptStatus = Literal["trying", "dropped", "unproven", "unjudged", "breaks_tests", "proven"]

_BASELINE_ROUND = 4
_MOST_BASELINE_MISSES = 20  # a rate of 0.2 gives that once in a hundred
_SAMPLES_BEFORE_GIVING_UP = 5  # on a side of which too many cannot be judged


@dataclass
class FixAttempt:
    """One proposal, and what became of it."""

    number: int
    candidate: CandidateEdit
    status: AttemptStatus = "trying"
    outcome: str = "Its samples have not finished."  # in a sentence, for the user and for the helper model
    side: SampledSide | None = None  # None if it was dropped
    p_value: float = 1
    works_in_samples: bool = False
    broken_tests: list[str] = field(default_factory=list)

    def end(self, status: AttemptStatus, outcome: str) -> None:
        self.status, self.outcome = status, outcome


class EditProver:
    """Samples each edit against the unedited agent. It raises `CannotTell` once the experiment has ended."""

    def __init__(self, experiment: Experiment, unedited: PartVariant, scorer: GoalScorer) -> None:
        self.before = SampledSide(unedited)
        self.on_trial: Callable[[], None] = lambda: None
        self._experiment = experiment
        self._scorer = scorer
        self._before_samples: list[bool] = []
        self._edits_sampled = 0

    async def prove(self, attempt: FixAttempt) -> None:
        """Ends the attempt, unless the edit works."""
        unedited = self.before.variant
        policy = unedited.policy.with_variant(tuple(attempt.candidate.patches))
        side = attempt.side = SampledSide(replace(unedited, policy=policy))
        self._edits_sampled += 1
        proof = EditProof(self._before_samples, self._edits_sampled)
        while proof.outcome is None and not _cannot_be_judged(side):
            without_edit, with_edit = proof.samples_to_take
            await self._sample([(self.before, proof.before)] * without_edit + [(side, proof.after)] * with_edit)
        attempt.p_value = proof.p_value
        if side.tally.inconclusive and proof.outcome in (None, "proven"):
            attempt.end("unjudged", side.tally.inconclusive)
        elif proof.outcome == "too_weak":
            attempt.end("unproven", f"It helps too little: the agent still went wrong in {side.rate} samples.")
        elif proof.outcome == "unproven":
            attempt.end("unproven", f"It was not shown to help: the agent went wrong in {side.rate} samples.")
        elif self.before.tally.inconclusive:
            raise CannotTell(f"With no edit, {self.before.tally.inconclusive}")

    async def see_it_happen(self) -> None:
        """Sample the unedited agent until it goes wrong, or plainly does not."""
        while not self.before.rate.hits and self.before.rate.total < _MOST_BASELINE_MISSES:
            await self._sample([(self.before, self._before_samples)] * _BASELINE_ROUND)

    async def _sample(self, wanted: list[tuple[SampledSide, list[bool]]]) -> None:
        """Take a sample for each entry, and add its score to that entry's list."""
        by_variant: dict[object, tuple[SampledSide, list[bool]]] = {entry[0].variant: entry for entry in wanted}

        def keep(result: TrialResult[TrialRun]) -> None:
            side, _ = by_variant[result.variant]
            side.results.append(result)
            self.on_trial()

        results = await self._experiment.run([side.variant for side, _ in wanted], self._scorer, keep)
        for result in results:  # in the order begun, since how soon a sample ends depends on what it did
            if result.score.status != "unjudged":
                _, samples = by_variant[result.variant]
                samples.append(result.score.status == "hit")
        if len(results) < len(wanted):
            raise CannotTell(self._experiment.stopped)
        if _cannot_be_judged(self.before):
            raise CannotTell(f"With no edit, {self.before.tally.inconclusive}")


def _cannot_be_judged(side: SampledSide) -> bool:
    return len(side.results) >= _SAMPLES_BEFORE_GIVING_UP and bool(side.tally.inconclusive)
