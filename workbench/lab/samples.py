"""Testing whether an edit worked: run the old and the new setup many times from one step, and compare."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from msgspec import structs

from workbench.analysis.changes import spec_changes
from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab.answers import telling_words
from workbench.lab.betting import MOST_PAIRS, BettingTest
from workbench.lab.budget import Budget, CostEstimate
from workbench.lab.conversation import UserSource, estimate_of_helper
from workbench.lab.helper import HelperModel
from workbench.lab.outcomes import outcome_in_words, outcome_of, shortened
from workbench.lab.rates import SIGNIFICANCE, Rate, fisher_p_value
from workbench.lab.rerun import stale_replies, starting_step
from workbench.lab.scorers import QueryScorer, RecordingScorer, is_cut
from workbench.lab.scores import Score, ScoreTally
from workbench.lab.trials import Experiment, TrialResult
from workbench.lab.unattended import current_policy, recorded_policy
from workbench.lab.variants import RunVariant, TrialRun
from workbench.loop.policy import Policy
from workbench.loop.runtime import AgentRuntime
from workbench.session.cassette import Cassette
from workbench.session.effects import state_notes
from workbench.session.history import History
from workbench.session.paths import answer_of
from workbench.session.spec import AgentSpec
from workbench.session.spend import Spend, dollars
from workbench.session.steps import Reply, Step
from workbench.session.tree import Branch, Session

_TYPICAL_PAIRS = 6  # what a clear difference takes
_ANSWER_CHARS = 100
_MOST_ANSWER_ROWS = 4  # for one series of calls. More are rewordings, and share a row


@dataclass(frozen=True)
class Sample:
    """One finished run of the old or the new setup."""

    branch: Branch
    outcome: str  # what the agent did, in a line
    score: Score
    answer: str | None  # None if the run ended before its answer
    parts: tuple[str, ...] = ()  # of the outcome, in words: each call, and last how the run ended

    @property
    def hit(self) -> bool:
        return self.score.status == "hit"

    @property
    def error(self) -> str:
        """The API failure that ended it, if one did."""
        return self.score.cause if self.score.failed else ""


@dataclass
class SamplingSide:
    """One of the two setups that are compared, with its samples so far."""

    variant: RunVariant
    samples: list[Sample] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.variant.label

    @property
    def model(self) -> str:
        return self.variant.model

    @property
    def policy(self) -> Policy:
        return self.variant.policy

    @property
    def tally(self) -> ScoreTally:
        return ScoreTally([sample.score for sample in self.samples])

    @property
    def rate(self) -> Rate:
        """The hits among the samples that were judged."""
        return self.tally.rate

    @property
    def errors(self) -> list[Sample]:
        """The samples that an API failure ended."""
        return [sample for sample in self.samples if sample.error]

    @property
    def answers(self) -> list[str]:
        return [sample.answer for sample in self.samples if sample.answer is not None]


class Sampling:
    """The recorded setup against the current one: `count` samples of each, or with None as many as it takes.

    A sample is a hit if it matches `query` or, with no query, does what the recording did. Samples are added to `old`
    and `new` as they finish, so cancelling `run` keeps them.
    """

    def __init__(
        self,
        session: Session,
        branch: Branch,
        runtime: AgentRuntime,
        start: Step | None,
        count: int | None,
        query: Query | None = None,
        *,
        budget: Budget | None = None,
        user: UserSource = "model",
    ) -> None:
        """With no `start`, samples begin at the first model call that the two setups send differently."""
        current = runtime.with_sources(current_policy(runtime), session, branch.history)
        before, changed = _last_run_with_old_files(session, branch, current)
        self.session = session
        self.start = start or _reply_at(branch, changed.number)
        self.count = count
        self.query = query
        self.recorded = branch
        self.experiment = Experiment(runtime, budget)
        old_policy = _without_newer_code(recorded_policy(runtime, session, before, changed), current)
        prices = runtime.agent.settings.prices
        self.old = SamplingSide(RunVariant("old", old_policy, session, branch, self.start, prices, user))
        self.new = SamplingSide(RunVariant("new", current, session, branch, self.start, prices, user))
        helper = HelperModel(runtime, self.experiment.ask, self.new.model)
        self._helper_estimate = CostEstimate()  # for a pair of samples
        if user != "recorded":
            self._helper_estimate = estimate_of_helper(helper, session, branch.history, self.start) * 2
        self._bets = BettingTest()
        self._is_running = False
        self._scorer: Callable[[TrialRun], Score] = RecordingScorer(branch.history, self.start.id)
        if query:
            specs = [spec for side in self.sides for spec in side.policy.specs.values()]
            refuse_unknown_names(query, specs, session, branch.history)
            self._scorer = QueryScorer(query, session, [branch.history, before], self.start.number)

    # The plan

    @property
    def sides(self) -> tuple[SamplingSide, SamplingSide]:
        """The old side and the new side."""
        return self.old, self.new

    @property
    def most(self) -> int:
        """The most samples that a side may get."""
        return self.count or MOST_PAIRS

    @property
    def changes(self) -> str:
        """What differs between the two setups, in a sentence."""
        old = self.old.policy.specs
        new = self.new.policy.specs | {"": self.new.policy.spec(self.session, self.recorded.history, "", "")}
        titles = [change.title for name in new for change in spec_changes(old[name], new[name])]
        return f"From old to new: {', '.join(titles)}." if titles else "The old and the new setup are the same."

    @property
    def question(self) -> str:
        """What makes a sample a hit, in words."""
        return self.query.text if self.query else "repeats the original run"

    def estimate(self, pairs: int) -> CostEstimate:
        """What so many samples a side take, if each makes as many model calls as the recording."""
        return (self.old.variant.estimate + self.new.variant.estimate + self._helper_estimate) * pairs

    @property
    def cost_in_words(self) -> str:
        typical = self.estimate(self.count or _TYPICAL_PAIRS)
        if self.count or not typical.dollars:
            return str(typical)
        highest = dollars(self.estimate(MOST_PAIRS).dollars)
        return f"{typical} for a clear difference, and up to {highest}"

    # Running

    async def run(self, on_sample: Callable[[Sample], None] = lambda _: None) -> None:
        """Take the samples, and call `on_sample` as each one finishes."""

        def keep(result: TrialResult[TrialRun]) -> None:
            run = result.evidence
            assert run  # a runner records a failure as a stop
            history = run.branch.history
            outcome = "API error" if result.score.failed else outcome_of(history, run.first_id)
            answer = None if is_cut(run) else answer_of(history.steps)
            sample = Sample(run.branch, outcome, result.score, answer, outcome_in_words(history, run.first_id))
            side = self.old if result.variant is self.old.variant else self.new
            side.samples.append(sample)
            on_sample(sample)

        self._is_running = True
        try:
            await self._take_rounds(keep)
        finally:
            self._is_running = False

    async def _take_rounds(self, keep: Callable[[TrialResult[TrialRun]], None]) -> None:
        while pairs := self._pairs_to_take():
            # The sides take turns, so that both have about as many samples after a cancel.
            results = await self.experiment.run([self.old.variant, self.new.variant] * pairs, self._scorer, keep)
            for result in results:  # in the order begun, since how soon a sample ends depends on what it did
                if result.score.status != "unjudged":
                    bets = self._bets.old if result.variant is self.old.variant else self._bets.new
                    bets.append(result.score.status == "hit")

    def _pairs_to_take(self) -> int:
        left = self.most - len(self.old.samples)
        if self.experiment.stopped:
            return 0
        if self.count:
            return left
        is_futile = len(self.old.samples) >= _TYPICAL_PAIRS and self.inconclusive
        return 0 if is_futile else min(left, self._bets.pairs_to_take)

    # Findings

    @property
    def finished(self) -> int:
        """How many samples have finished, on both sides together."""
        return len(self.old.samples) + len(self.new.samples)

    @property
    def spend(self) -> Spend:
        """What the samples have cost, with the helper model's calls."""
        return self.experiment.budget.spent

    def outcomes(self) -> list[tuple[str, list[Sample], list[Sample]]]:
        """Each thing that the agent did, with the old and the new samples that did it: the commonest first."""
        answers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for sample in self.old.samples + self.new.samples:
            if sample.answer is not None and not self.query:
                answers[sample.outcome][sample.answer] += 1

        groups: defaultdict[str, tuple[list[Sample], list[Sample]]] = defaultdict(lambda: ([], []))
        for n, side in enumerate(self.sides):
            for sample in side.samples:
                text, alike = sample.outcome, answers[sample.outcome]
                if sample.answer and len(alike) > 1 and (len(alike) <= _MOST_ANSWER_ROWS or alike[sample.answer] > 1):
                    text += f": {shortened(sample.answer, _ANSWER_CHARS)}"
                if sample.score.status == "unjudged":
                    text += " [not judged]"
                if not sample.error:
                    groups[text][n].append(sample)
        rows = [(outcome, old, new) for outcome, (old, new) in groups.items()]
        return sorted(rows, key=lambda row: len(row[1]) + len(row[2]), reverse=True)

    @property
    def headline(self) -> str:
        """The old and the new rate, in a line."""
        old, new = self.old.rate, self.new.rate
        return f"{self.question}: {old} -> {new} (95% intervals: {old.range} -> {new.range})"

    @property
    def inconclusive(self) -> str:
        """Why the rates cannot be compared, with the way out. Empty if they can."""
        for side in self.sides:
            if reason := side.tally.inconclusive:
                return f"On the {side.label} side: {reason}"
        return ""

    @property
    def verdict(self) -> str:
        """Whether the two sides differ by more than chance, in a sentence or two."""
        if self._is_running and self.inconclusive:
            return "Nothing can be told yet."
        if self.experiment.stopped and len(self.old.errors + self.new.errors) == self.finished:
            return f"Inconclusive. No sample could be judged. Stopped early. {self.experiment.stopped}"
        sentences = [f"Inconclusive. {self.inconclusive}"] if self.inconclusive else [self._comparison()]
        if self.experiment.stopped and self.finished < 2 * self.most:
            sentences.append(f"Stopped early. {self.experiment.stopped}")
        return " ".join([*sentences, *self.state_notes])

    @property
    def state_notes(self) -> list[str]:
        """A sentence for each write because of which a sample's result may not have been its true answer."""
        return state_notes(step for side in self.sides for sample in side.samples for step in sample.branch.path())

    def _comparison(self) -> str:
        old, new = self.old.rate, self.new.rate
        # Fisher's test holds only for a count that was fixed beforehand.
        p_value = fisher_p_value(old, new) if self.count else self._bets.p_value
        words = "" if self.query else telling_words(self.old.answers, self.new.answers)
        if p_value < SIGNIFICANCE:
            direction = "rose" if new.share > old.share else "fell"
            return f"That is not luck: the rate {direction} (p = {p_value:.2g}). {words}".strip()
        if words:
            return words
        if old.share != new.share:
            return f"Too few samples to tell: a difference this large could be luck (p = {p_value:.2g})."
        old_answers, new_answers = set(self.old.answers), set(self.new.answers)
        if not self.query and len(old_answers) == len(new_answers) == 1 and old_answers != new_answers:
            return "Too few samples to tell: the answers differ, but that could be luck."
        return "No difference was seen. Too few samples to tell whether there is a smaller one."


def refuse_unknown_names(query: Query, current: Iterable[AgentSpec], session: Session, recording: History) -> None:
    """A misspelled name matches nothing in any sample, which would look like a finding."""
    specs = [*current, *(setup.spec for setup in session.setups)]
    known = {f"tool:{name}" for spec in specs for name in spec.tools_by_name}
    known |= {f"skill:{name}" for spec in specs for name in spec.skills_by_name}
    for word in query.unknown_names(specs):
        was_recorded = Query.parse(shlex.quote(word)).calls(session, recording)
        if not was_recorded:  # a model may call a tool that it does not have
            near = get_close_matches(word, known, n=1, cutoff=0.75)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise InputError(f"In the query, {word} names nothing that the agent has.{hint}")


def _without_newer_code(old: Policy, current: Policy) -> Policy:
    """Let a tool whose code has changed give only its recorded answers. The old side must not run the new code."""
    specs = {}
    for name, spec in old.specs.items():
        today = current.specs[name].tools_by_name if name in current.specs else {}
        tools = []
        for tool in spec.tools:
            has_changed = tool.kind == "python" and tool.name in today and tool.version != today[tool.name].version
            tools.append(structs.replace(tool, kind="external") if has_changed and tool.read_only else tool)
        specs[name] = structs.replace(spec, tools=tuple(tools))
    return replace(old, specs=specs)


def _last_run_with_old_files(session: Session, branch: Branch, current: Policy) -> tuple[History, Step]:
    """The history to take the old setup from, and its first stale reply.

    After a rerun the given branch has no stale reply, so the branches that it was forked from are searched too.
    """
    own_history = branch.history
    for history in (own_history, *Cassette(session, own_history).left):
        if stale := stale_replies(session, history, current):
            return history, stale[0]
    return own_history, starting_step(session, branch, current)


def _reply_at(branch: Branch, number: int) -> Step:
    """The last reply up to step `number`, or that step itself if no reply comes before it."""
    path = branch.path()
    earlier = [step for step in path if step.numbered and step.number <= number]
    if not earlier:
        raise InputError("This branch has nothing to sample from yet.")
    return next((step for step in reversed(earlier) if isinstance(step, Reply)), earlier[-1])
