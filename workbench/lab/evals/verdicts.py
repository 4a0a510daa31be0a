"""A test's verdict, and how its runs add up to one."""

from typing import Literal

from msgspec import Struct, field

from workbench.lab.rates import Rate
from workbench.lab.scores import Score, ScoreTally
from workbench.session.spend import Spend

TODAY = "working tree"  # the version that an old commit is compared with


class Expectation(Struct, frozen=True):
    """One thing that a test expects, beside what a run did about it."""

    kind: str  # the key of [expect], "run" for the run's end, or "trigger"
    expected: str
    got: str  # for a judge, its reason
    met: bool | None  # None if that could not be told


class TriggerResult(Struct):
    """Which skills took the prompt of a trigger query."""

    prompt: str
    skill: str
    should_trigger: bool
    taken_by: dict[str, int] = {}  # the number of runs for each skill, and under "" those that loaded none

    @property
    def takers(self) -> str:
        """The skills as text, with their counts if there were several runs."""
        if sum(self.taken_by.values()) <= 1:
            return ", ".join(name or "no skill" for name in self.taken_by)
        return ", ".join(f"{name or 'no skill'} ({count})" for name, count in self.taken_by.items())


class Verdict(Struct):
    """The outcome of one test, over all its runs. "stale" means that its lock does not cover the files."""

    name: str
    path: str
    status: Literal["passed", "failed", "error", "stale", "inconclusive"] = "failed"
    rate: Rate = field(default_factory=Rate)  # of the runs that were judged
    reasons: list[str] = []  # why it did not pass
    warnings: list[str] = []  # why a pass may say less than it seems to
    errors: list[str] = []  # API failures, which are never a miss
    sessions: list[str] = []  # the saved file of each run that did not pass
    seconds: float = 0
    unjudged: int = 0  # runs that were cut before they could be judged
    expectations: list[Expectation] = []  # what was not met, and what a judge said, each once
    trigger: TriggerResult | None = None
    version: str = ""  # which of several versions of the agent it is about
    cost: float | None = 0  # of the agent's own calls, without a judge's or a simulated user's. None if unknown

    @property
    def title(self) -> str:
        """Its name, and the version unless that is only today's files."""
        return self.name if self.version in ("", TODAY) else f"{self.name} ({self.version})"


class RunFindings(Struct):
    """All that one run adds to its test's verdict. It holds no steps, so a large suite stays small."""

    seconds: float
    spend: Spend
    score: Score = Score("unjudged")
    reasons: list[str] = []
    warnings: list[str] = []
    expectations: list[Expectation] = []
    skills: list[str] = []  # those that it loaded first
    session: str = ""  # its saved file


class VerdictTally:
    """Fills in a verdict as the runs of its test come in."""

    def __init__(self, verdict: Verdict, samples: int, pass_rate: float) -> None:
        self.verdict = verdict
        self._samples = samples
        self._pass_rate = pass_rate
        self._tally = ScoreTally()

    @property
    def runs(self) -> int:
        return len(self._tally.scores)

    @property
    def is_complete(self) -> bool:
        return self.runs == self._samples

    def add(self, run: RunFindings) -> None:
        verdict, score = self.verdict, run.score
        self._tally.scores.append(score)
        verdict.rate = self._tally.rate
        verdict.seconds += run.seconds
        verdict.cost = None if verdict.cost is None or run.spend.unpriced else verdict.cost + run.spend.cost
        _add_new(verdict.warnings, run.warnings)
        if score.status != "hit":
            verdict.sessions.append(run.session)
        if score.failed:
            verdict.errors.append(score.cause)
        else:
            self._add_findings(run)
        if self.is_complete:
            self._conclude()

    def _add_findings(self, run: RunFindings) -> None:
        verdict = self.verdict
        _add_new(verdict.reasons, run.reasons)
        known = {(each.kind, each.expected, each.met) for each in verdict.expectations}
        verdict.expectations += [each for each in run.expectations if (each.kind, each.expected, each.met) not in known]
        if run.score.status == "unjudged":
            verdict.unjudged += 1
        elif verdict.trigger:
            for name in run.skills or [""]:
                verdict.trigger.taken_by[name] = verdict.trigger.taken_by.get(name, 0) + 1

    def _conclude(self) -> None:
        verdict, tally = self.verdict, self._tally
        rate = tally.rate
        cuts = [score.explanation for score in tally.unjudged if not score.failed]
        # It has failed for certain if it would have even with every cut run a pass.
        at_best = Rate(rate.hits + len(cuts), rate.total + len(cuts))
        if len(verdict.errors) > at_best.total:  # too few runs finished to judge by
            verdict.status = "error"
        elif at_best.share < self._pass_rate:
            verdict.status = "failed"
        elif tally.inconclusive or rate.share < self._pass_rate:
            verdict.status = "inconclusive"
        else:
            verdict.status = "passed"
        _add_new(verdict.reasons if verdict.status == "inconclusive" else verdict.warnings, cuts)


def _add_new(lines: list[str], more: list[str]) -> None:
    lines += [line for line in dict.fromkeys(more) if line not in lines]
