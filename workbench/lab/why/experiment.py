"""`Why`: the search, run on a recorded request through the trial engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab.budget import Budget, CostEstimate
from workbench.lab.rates import Rate
from workbench.lab.scores import Score, ScoreTally
from workbench.lab.trials import Experiment, TrialResult
from workbench.lab.variants import RequestVariant
from workbench.lab.why.behaviour import behaviours_like, commonest_action, matching
from workbench.lab.why.hints import prior_weights
from workbench.lab.why.pieces import Piece, RequestPieces
from workbench.lab.why.posterior import Removal
from workbench.lab.why.recorded import RecordedRequest
from workbench.lab.why.search import ROUND_SIZE, Probe, Search, Suspect
from workbench.lab.why.wording import verdict_of
from workbench.loop.runtime import AgentRuntime
from workbench.session.steps import Reply, Step
from workbench.session.tree import Session

WhyFinding = Literal["cause", "none", "inconclusive"]

TYPICAL_CALLS = 32  # what one clear cause takes
_SAMPLES_BEFORE_GIVING_UP = 20  # on a search in which too many cannot be judged
_SAMPLES_BEFORE_LOOSENING = 5  # with nothing removed
_REWORDED_SHARE = 0.7  # of replies that differ from each other, at which they count as rewordings


@dataclass(frozen=True)
class WhySample:
    probe: Probe
    reply: Reply | None  # None if the API failed
    score: Score


@dataclass(frozen=True)
class ProvenCause:
    """Pieces without which the behaviour stops. There are several where each alone is enough to bring it about."""

    pieces: list[Piece]
    without: Rate  # of the behaviour, with just these removed
    instead: str  # what the model does then, in words that complete "The model ..."


class Why:
    """The search for what caused one reply. Findings grow as replies arrive, so cancelling `run` keeps them.

    The session is not changed, and no tool is loaded or run.
    """

    def __init__(
        self,
        session: Session,
        runtime: AgentRuntime,
        step: Step,
        budget: Budget,
        query: Query | None = None,
        *,
        vendor_prompt: bool = False,
    ) -> None:
        if not isinstance(step, Reply):
            raise InputError(f"Step {step.number} is not a model reply.")
        self.reply = step
        self.budget = budget
        self.experiment = Experiment(runtime, budget)
        self.samples: list[WhySample] = []
        self._prices = runtime.agent.settings.prices
        self._files = runtime.source_files
        recorded = RecordedRequest(session, runtime, step)
        self._editable = recorded.editable
        self.model = recorded.spec.model
        if query:
            self.behaviour, self._looser = matching(query, session, recorded.path, step, recorded.spec), []
        else:
            self.behaviour, *self._looser = behaviours_like(step, recorded.spec)
        self.split = RequestPieces(recorded, self.behaviour, vendor_prompt=vendor_prompt)
        self.pieces = self.split.pieces
        if not self.pieces:
            raise InputError(f"The request of step {step.number} has no text that could be removed.")
        self.search = self._new_search()

    def _new_search(self) -> Search:
        suspects = {}
        for stage in {piece.stage for piece in self.pieces}:
            texts = {number: piece.text for number, piece in enumerate(self.pieces) if piece.stage == stage}
            for number, weight in zip(texts, prior_weights(list(texts.values()), self.behaviour.words), strict=True):
                suspects[number] = Suspect(weight, stage)
        return Search([suspects[number] for number in range(len(self.pieces))], Random(self.reply.number))

    # The plan

    @property
    def expected_calls(self) -> int:
        """About how many model calls the search will have made in the end, within the budget."""
        calls = max(TYPICAL_CALLS, self.budget.spent.model_calls + 2 * ROUND_SIZE)
        return calls if self.budget.calls is None else min(calls, self.budget.calls)

    def estimate(self, calls: int) -> CostEstimate:
        """What so many calls are expected to cost."""
        return CostEstimate.of_request(self._editable.request, self._prices, like=[self.reply]) * calls

    # Running

    async def run(self, on_reply: Callable[[], None] = lambda: None) -> None:
        """Search until there is an answer, or the experiment is stopped. `on_reply` is called for each reply."""
        while not self.experiment.stopped:
            probes = self.search.next_round()
            if self._should_loosen():
                self._loosen()
            elif not probes:
                return
            elif reason := self._too_many_unjudged():
                self.experiment.stopped = reason
            else:
                await self._take(probes, on_reply)

    async def _take(self, probes: list[Probe], on_reply: Callable[[], None]) -> None:
        variants = [self._variant(probe) for probe in probes]
        results: dict[object, TrialResult[Reply]] = {}

        def keep(result: TrialResult[Reply]) -> None:
            results[result.variant] = result
            on_reply()

        try:
            await self.experiment.run(variants, self.behaviour.score, keep)
        finally:
            # In the order begun, since how soon a reply ends depends on what it says.
            for probe, variant in zip(probes, variants, strict=True):
                if variant in results:
                    self._record(WhySample(probe, results[variant].evidence, results[variant].score))

    def _variant(self, probe: Probe) -> RequestVariant:
        if not probe.removed:
            return RequestVariant("unchanged", self._editable.request, self._prices)
        removed = [self.pieces[number] for number in probe.removed]
        varying = set()
        if not probe.proving:  # a proof repeats its request, so the whole of that is worth caching
            searched = [self.pieces[number] for number in self.search.searched]
            varying = {str(piece.cuts[0].path[0]) if piece.cuts else "tools" for piece in searched}
        cuts = [cut for piece in removed for cut in piece.cuts]
        tools = {piece.tool for piece in removed if piece.tool}
        return RequestVariant("cut", self._editable.cut(cuts, tools, varying=varying), self._prices)

    def _record(self, sample: WhySample) -> None:
        self.samples.append(sample)
        self.search.record(sample.probe, None if sample.score.status == "unjudged" else sample.score.status == "hit")

    def _too_many_unjudged(self) -> str:
        scores = [sample.score for sample in self.samples]
        latest = ScoreTally(scores[-2 * ROUND_SIZE :])
        if scores and not latest.rate.total:
            return latest.inconclusive
        return ScoreTally(scores).inconclusive if len(scores) >= _SAMPLES_BEFORE_GIVING_UP else ""

    def _should_loosen(self) -> bool:
        """Whether the model never repeats the recorded reply exactly, so that a looser likeness must do."""
        if not self._looser or any(sample.score.status == "hit" for sample in self.samples):
            return False
        alike = [each.reply for each in self.samples if each.reply and self._looser[-1].shown_by(each.reply)]
        wordings = {tuple(call.key for call in reply.calls) or reply.text for reply in alike}
        is_reworded = len(wordings) > 2 and len(wordings) >= _REWORDED_SHARE * len(alike)
        return is_reworded and self.baseline.total >= _SAMPLES_BEFORE_LOOSENING

    def _loosen(self) -> None:
        """Judge the samples again. None was a hit, so none was part of a proof."""
        self.behaviour = self._looser.pop(0)
        self.search = self._new_search()
        samples, self.samples = self.samples, []
        for sample in samples:
            self._record(replace(sample, score=self.behaviour.score(sample.reply)) if sample.reply else sample)

    # Findings

    @property
    def finding(self) -> WhyFinding:
        if self.search.proven:
            return "cause"
        return "none" if self.search.end == "none" else "inconclusive"

    @property
    def baseline(self) -> Rate:
        """How often the behaviour showed with nothing removed."""
        return self.search.baseline

    @property
    def proven(self) -> list[ProvenCause]:
        """The behaviour needs every one of these."""
        return [self._proven(cure) for cure in sorted(self.search.causes, key=min)]

    @property
    def causes(self) -> list[Piece]:
        """Every line of the cause, with its place in today's file."""
        return list(dict.fromkeys(piece for cause in self.proven for piece in cause.pieces))

    @property
    def verdict(self) -> str:
        """What the search has found, in a sentence or two."""
        return verdict_of(self)

    def _proven(self, cure: Removal) -> ProvenCause:
        samples = [sample for sample in self.samples if sample.probe.removed == cure]
        misses = [sample.reply for sample in samples if sample.reply and sample.score.status == "miss"]
        pieces = [self.located(self.pieces[number]) for number in sorted(cure)]
        rate = ScoreTally([sample.score for sample in samples]).rate
        return ProvenCause(pieces, rate, commonest_action(misses, self.reply))

    def probabilities(self) -> dict[int, float]:
        """By position in `pieces`: the probability that it is part of the cause. Those near 0 are left out."""
        return self.search.posterior.of_pieces()

    def rate_without(self, number: int) -> Rate:
        """How often the behaviour showed in the samples that lacked a piece, whatever else they lacked."""
        return ScoreTally([sample.score for sample in self.samples if number in sample.probe.removed]).rate

    def located(self, piece: Piece) -> Piece:
        """The piece with the line that its text is on now. It is unchanged if the file no longer has that text."""
        today = (self._files.read(piece.file) if piece.file else None) or ""
        lines = [number for number, line in enumerate(today.split("\n"), 1) if piece.text in line]
        return replace(piece, line=min(lines, key=lambda line: abs(line - piece.line), default=piece.line))
