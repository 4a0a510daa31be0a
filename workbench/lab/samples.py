"""Testing whether an edit worked: run the old and the new setup many times from one step, and compare."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby, product
from zlib import crc32

from workbench.analysis.changes import spec_changes
from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab.budget import estimate_cost
from workbench.lab.concurrency import for_each
from workbench.lab.rates import SIGNIFICANCE, Rate, fisher_p_value
from workbench.lab.rerun import fork_to_rerun, stale_replies, starting_step
from workbench.lab.unattended import current_policy, recorded_policy
from workbench.loop.policy import Policy
from workbench.loop.runner import Runner
from workbench.loop.runtime import AgentRuntime
from workbench.session.cassette import Cassette
from workbench.session.history import History
from workbench.session.paths import status_of
from workbench.session.request import RequestBuilder
from workbench.session.spend import Spend, spend_of
from workbench.session.steps import Call, Reply, Step, User, canonical
from workbench.session.tree import Branch, Session
from workbench.util.text import one_line


@dataclass(frozen=True)
class Sample:
    """One finished run of the old or the new setup."""

    branch: Branch
    outcome: str  # what the agent did, in a line
    hit: bool
    error: str = ""  # an API failure, which says nothing about the agent


@dataclass
class SamplingSide:
    """One of the two setups that are compared, with its samples so far."""

    label: str
    policy: Policy
    requests: RequestBuilder  # shared, so that the history that all its samples begin with is encoded once
    model: str
    samples: list[Sample] = field(default_factory=list)

    @property
    def errors(self) -> list[Sample]:
        """The samples that an API failure ended."""
        return [sample for sample in self.samples if sample.error]

    @property
    def rate(self) -> Rate:
        """The hits among the samples that did not fail."""
        hits = [sample for sample in self.samples if sample.hit]
        return Rate(len(hits), len(self.samples) - len(self.errors))


class Sampling:
    """A comparison of the recorded setup with the current one, with `count` samples of each.

    A sample is a hit if it matches `query` or, with no query, does what the recording did. Samples are added to `old`
    and `new` as they finish, so cancelling `run` keeps them.
    """

    def __init__(
        self,
        session: Session,
        branch: Branch,
        runtime: AgentRuntime,
        start: Step | None,
        count: int,
        query: Query | None = None,
    ) -> None:
        """With no `start`, samples begin at the first model call that the two setups send differently."""
        current = runtime.with_skill_files(current_policy(runtime), session, branch.history)
        before, changed = _last_run_with_old_files(session, branch, current)
        self.session = session
        self.runtime = runtime
        self.start = start or _reply_at(branch, changed.number)
        self.count = count
        self.query = query
        self.recorded = branch
        self.old = self._side("old", recorded_policy(runtime, before, changed))
        self.new = self._side("new", current)
        self._recorded_outcome = _outcome(self.recorded.history, self.start.id)

    def _side(self, label: str, policy: Policy) -> SamplingSide:
        agent = policy.spec(self.session, self.recorded.history, "", "")
        return SamplingSide(label, policy, RequestBuilder(self.session), agent.model)

    @property
    def sides(self) -> tuple[SamplingSide, SamplingSide]:
        """The old side and the new side."""
        return self.old, self.new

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
        return self.query.text if self.query else "did as the recording did"

    @property
    def finished(self) -> int:
        """How many samples have finished, on both sides together."""
        return len(self.old.samples) + len(self.new.samples)

    @property
    def spend(self) -> Spend:
        """What the finished samples have cost."""
        return spend_of(step for side in self.sides for sample in side.samples for step in sample.branch.steps)

    def estimated_cost(self) -> float | None:
        """The cost in dollars if each sample makes as many model calls as the recording. None with no price."""
        history = self.recorded.history
        replies = [step for step in history.steps if isinstance(step, Reply) and step.id >= self.start.id]
        calls = max(1, len(replies))
        tokens = RequestBuilder(self.session).build(history.steps).tokens
        old, new = (estimate_cost(side.model, tokens, calls * self.count) for side in self.sides)
        return None if old is None or new is None else old + new

    async def run(self, on_sample: Callable[[Sample], None] = lambda _: None) -> None:
        """Take all the samples, and call `on_sample` as each one finishes."""

        async def take(turn: tuple[int, SamplingSide]) -> None:
            on_sample(await self._sample(*turn))

        # The sides take turns, so that both have about as many samples after a cancel.
        await for_each(product(range(1, self.count + 1), self.sides), take, self.runtime.model_client.limiter.limit)

    async def _sample(self, number: int, side: SamplingSide) -> Sample:
        label = f"{side.label} sample {number}"
        branch = fork_to_rerun(self.session, self.recorded, self.start, label=label, sample=True)
        runner = Runner(self.session, self.runtime, branch, policy=side.policy, requests=side.requests)
        stop = await runner.run()
        first = branch.steps[0].id
        if stop and stop.failed:
            sample = Sample(branch, "API error", hit=False, error=stop.message)
        else:
            outcome = _outcome(branch.history, first)
            if self.query:
                found = self.query.search(self.session, branch.history)
                hit = any(step.id > first and not isinstance(step, User) for step in found)
            else:
                hit = outcome == self._recorded_outcome
            sample = Sample(branch, outcome, hit)
        side.samples.append(sample)
        return sample

    def outcomes(self) -> list[tuple[str, list[Sample], list[Sample]]]:
        """Each thing that the agent did, with the old and the new samples that did it: the commonest first."""
        groups: defaultdict[str, tuple[list[Sample], list[Sample]]] = defaultdict(lambda: ([], []))
        for n, side in enumerate(self.sides):
            for sample in side.samples:
                if not sample.error:
                    groups[sample.outcome][n].append(sample)
        rows = [(outcome, old, new) for outcome, (old, new) in groups.items()]
        return sorted(rows, key=lambda row: len(row[1]) + len(row[2]), reverse=True)

    @property
    def headline(self) -> str:
        """The old and the new rate, in a line."""
        old, new = self.old.rate, self.new.rate
        return f"{self.question}: {old} -> {new} (95% intervals: {old.range} -> {new.range})"

    @property
    def verdict(self) -> str:
        """Whether the two rates differ by more than chance, in a sentence."""
        old, new = self.old.rate, self.new.rate
        if not old.total or not new.total:
            return "There is nothing to compare: one side has no finished sample."
        p_value = fisher_p_value(old, new)
        if p_value < SIGNIFICANCE:
            direction = "rose" if new.share > old.share else "fell"
            return f"That is not luck: the rate {direction} (p = {p_value:.2g})."
        if old.share == new.share:
            return "No difference was seen. Too few samples to tell whether there is a smaller one."
        return f"Too few samples to tell: a difference this large could be luck (p = {p_value:.2g})."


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


def _outcome(history: History, first_id: int) -> str:
    """What the agent did from the step `first_id` on, in a line: its calls, and then how the run ended."""
    calls = (
        invocation.call
        for invocation in history.invocations
        if invocation.call.reply.id >= first_id and not invocation.call.scope
    )
    parts = []
    for text, repeats in groupby(map(_brief, calls)):
        times = len(list(repeats))
        parts.append(f"{text} ×{times}" if times > 1 else text)
    return " → ".join([*parts, _ending(history)])


def _ending(history: History) -> str:
    status, stop = status_of(history.steps)
    if stop and stop.reason in ("approval", "may_have_run"):
        return "(a new write: not run)"
    if stop:
        return f"stopped ({stop.code})"
    return "answer" if status == "done" else "paused"


def _brief(call: Call) -> str:
    """A call in short. A hash stands in for arguments that were cut, so that different calls never look alike."""
    whole = canonical(call.input).decode()
    shown = one_line(whole, 60)
    if shown == whole:
        return f"{call.name} {shown}"
    return f"{call.name} {shown} #{crc32(call.key):08x}"
