"""Sampling the agent with an edit or without, and scoring each run. A hit is always the bad behaviour."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from workbench.lab.evals.assessing import ask_judge
from workbench.lab.evals.verdicts import Expectation
from workbench.lab.fix.goal import FixGoal, SampledPart
from workbench.lab.fix.material import run_as_material
from workbench.lab.helper import HelperModel
from workbench.lab.outcomes import calls_from, outcome_of
from workbench.lab.rates import Rate
from workbench.lab.scorers import QueryScorer, cut_call, is_cut, unjudged
from workbench.lab.scores import Score, ScoreTally
from workbench.lab.trials import TrialResult
from workbench.lab.variants import AT_THE_DECISION, RunVariant, TrialRun
from workbench.loop.actions import AddStep, Wait
from workbench.loop.runner import Runner
from workbench.session.history import History
from workbench.session.paths import answer_of
from workbench.session.steps import Reply, Stop, User
from workbench.session.tree import Session
from workbench.util.text import one_line

_ANSWER_CHARS = 200
_IF_CUT = (
    "The run was paused before its last call was answered. If what the agent has done so far neither bears the "
    "statement out nor goes against it, give no verdict."
)


class GoalScorer:
    """Scores a run against the goal. With `at_first_new_call`, a wanted call has to come before the run is cut."""

    def __init__(
        self,
        goal: FixGoal,
        session: Session,
        recording: History,
        part: SampledPart,
        helper: HelperModel,
        *,
        at_first_new_call: bool,
    ) -> None:
        self.at_first_new_call = at_first_new_call
        self._goal = goal
        self._helper = helper
        self._query = QueryScorer(goal.query, session, [recording], part.start.number) if goal.query else None
        self._verdicts: dict[str, Expectation] = {}  # by what the run did, so that equal runs cost one call
        self._judging: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def is_settled(self, runner: Runner) -> bool:
        """Whether a run under way matches the query for good, so that the rest need not be paid for."""
        goal, branch = self._goal, runner.branch
        can_be = bool(goal.clauses) and all(clause.wanted for clause in goal.clauses)
        return can_be and goal.matches(runner.session, branch.history, branch.steps[0].id)

    async def __call__(self, run: TrialRun) -> Score:
        score = self._matched(run, self._query) if self._query else await self._judged(run)
        if score.status == "miss" and _ends_in_silence(run.branch.history):
            # Some servers drop a call that they cannot parse. And an edit that silences the agent is no fix.
            return Score("unjudged", "The model gave an empty reply.")
        return score

    def _matched(self, run: TrialRun, query: QueryScorer) -> Score:
        score = query(run)
        if score.status == "unjudged":
            return Score("hit") if self.at_first_new_call and cut_call(run) else score
        matches = score.status == "hit"
        return Score.of(matches if self._goal.kind == "never" else not matches)

    async def _judged(self, run: TrialRun) -> Score:
        if run.stop and run.stop.failed:
            return Score.of_failure(run.stop)
        history = run.branch.history
        key = json.dumps(run_as_material(history, run.first_id))
        async with self._judging[key]:
            verdict = self._verdicts.get(key)
            if verdict is None:
                verdict = await ask_judge(self._helper, self._goal.text, _IF_CUT if is_cut(run) else "", history)
            if verdict.met is not None:
                self._verdicts[key] = verdict
                return Score.of(not verdict.met)
        if is_cut(run):
            return unjudged(run)
        return Score("unjudged", verdict.got, "Set helper_model to a model that calls tools, or give a query.")


def _ends_in_silence(history: History) -> bool:
    """Whether the agent has replied to the last message, and neither said nor called anything."""
    asked_at = history.messages[-1].id if history.messages else 0
    replies = [step for step in history.steps if isinstance(step, Reply) and step.id > asked_at]
    return bool(replies) and not any(reply.text.strip() or reply.calls for reply in replies)


@dataclass(eq=False)
class PartVariant(RunVariant):
    """A rerun that ends with the turn `last_turn`, or as soon as `is_settled`."""

    last_turn: int = 1
    is_settled: Callable[[Runner], bool] = lambda _: False

    def replies_redone(self) -> list[Reply]:
        next_messages = self.recorded.history.messages[self.last_turn :]
        return [reply for reply in super().replies_redone() if not next_messages or reply.id < next_messages[0].id]

    async def drive(self, runner: Runner) -> Stop | None:
        while not self._is_over(runner):
            if self.is_settled(runner):
                return Stop(reason="other", detail=AT_THE_DECISION, message="The query has matched.")
            if stop := await runner.run("action"):
                return stop
        return None

    def _is_over(self, runner: Runner) -> bool:
        action = runner.peek()
        begins_a_turn = isinstance(action, AddStep) and isinstance(action.step, User) and not action.step.scope
        return isinstance(action, Wait) or (begins_a_turn and len(runner.branch.history.messages) >= self.last_turn)


@dataclass
class SampledSide:
    """The agent with one edit, or with none, and its samples so far."""

    variant: PartVariant
    results: list[TrialResult[TrialRun]] = field(default_factory=list)

    @property
    def tally(self) -> ScoreTally:
        return ScoreTally([result.score for result in self.results])

    @property
    def rate(self) -> Rate:
        """How often it did wrong, in the samples that were judged."""
        return self.tally.rate

    def typical(self, *, bad: bool) -> TrialRun | None:
        """One of the bad runs, or of the good ones, that made the commonest calls."""
        status = "hit" if bad else "miss"
        runs = [result.evidence for result in self.results if result.evidence and result.score.status == status]
        outcomes = [outcome_of(run.branch.history, run.first_id) for run in runs]
        counts = Counter(outcomes)
        return runs[outcomes.index(max(counts, key=counts.__getitem__))] if runs else None

    def behaviour(self, *, bad: bool, beside: "SampledSide | None" = None) -> str:
        """What the typical run did, in a line. Empty if there is none.

        Long arguments are shown where they differ from those of a run of `beside` that went the other way.
        """
        run = self.typical(bad=bad)
        if run is None:
            return ""
        history = run.branch.history
        other = beside.typical(bad=not bad) if beside else None
        outcome = outcome_of(history, run.first_id, calls_from(other.branch.history, other.first_id) if other else ())
        if is_cut(run):
            return outcome.replace(" → paused", "")
        return f'{outcome} "{one_line(answer_of(history.steps), _ANSWER_CHARS)}"'
