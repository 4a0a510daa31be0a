"""Finding what caused a reply: remove one piece of context at a time, ask again, and see which removal matters."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from msgspec import structs

from workbench.agent.files import BrokenFile, read_text
from workbench.analysis.query import Query
from workbench.errors import InputError, WorkbenchError
from workbench.lab.budget import Budget, estimate_cost
from workbench.lab.concurrency import for_each
from workbench.lab.pieces import Piece, RequestInputs, pieces_of
from workbench.lab.rates import SIGNIFICANCE, Rate, fisher_p_value
from workbench.lab.unattended import recorded_specs
from workbench.loop.external import unreachable_model, usable_options
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import ModelError
from workbench.session.history import History
from workbench.session.paths import spec_in_force
from workbench.session.request import Request, RequestBuilder
from workbench.session.steps import Reply, Step
from workbench.session.tree import Branch, Session

FIRST_BASELINE_SAMPLES = 8
FULL_BASELINE_SAMPLES = 20  # taken once some piece looks like a cause
MAX_SAMPLES_PER_PIECE = 20
MIN_BASELINE_RATE = 0.4  # below this, the behaviour is too rare for a removal to show
# A sequential test. Removing a cause is assumed to multiply the behaviour's rate by the first number, and a piece is
# no longer sampled once its likelihood ratio falls to the second.
RATE_WITHOUT_CAUSE = 0.3
DISMISSAL_RATIO = 0.1
ERROR_COST_IN_SAMPLES = 5  # so that a piece whose requests fail is soon given up
MAX_ERRORS_IN_A_ROW = 3


@dataclass
class Trial:
    """The context without one piece, and the replies that it got."""

    piece: Piece | None  # None: nothing removed
    replies: list[Reply] = field(default_factory=list)
    rate: Rate = field(default_factory=Rate)  # how often the model still showed the behaviour
    errors: int = 0
    stands_out: bool = False  # its rate is significantly below the baseline's


@dataclass(frozen=True)
class Behaviour:
    """What is to be explained, and the test of whether a reply shows it."""

    description: str
    shown_by: Callable[[Reply], bool]


class Why:
    """The search for the piece of context that caused one reply.

    Findings are added to the object as replies arrive, so cancelling `run` keeps them. The session is not changed.
    No tool runs, and their definitions come from the session, so the runtime's tools need not be loaded.
    """

    def __init__(
        self, session: Session, runtime: AgentRuntime, step: Step, budget: Budget, query: Query | None = None
    ) -> None:
        if not isinstance(step, Reply):
            raise InputError(f"Step {step.number} is not a model reply.")
        self.session = session
        self.runtime = runtime
        self.reply = step
        self.budget = budget
        self._requests = RequestBuilder(session, keep_thinking=False)
        self._inputs = _recorded_inputs(session, runtime, step)
        agent = runtime.agent_named(self._inputs.spec.name)
        prompt_file = agent.path_prefix + agent.scan.prompt if agent.scan.prompt else ""
        self.baseline = Trial(None)
        pieces = pieces_of(session, self._inputs, step, prompt_file, agent.path_prefix)
        self.trials = [Trial(piece) for piece in pieces]
        self.narrowed: list[Trial] = []  # trials of the cause's paragraphs and lines
        self._behaviours = [self._matching(query)] if query else _behaviours_like(step)
        self.decision = self._behaviours[-1]
        self._calls_in_flight = 0
        self._errors_in_a_row = 0
        self._on_reply: Callable[[], None] = lambda: None

    def _matching(self, query: Query) -> Behaviour:
        def shown_by(reply: Reply) -> bool:
            reply = structs.replace(reply, id=self.reply.id, scope=self.reply.scope)
            return reply in query.search(self.session, History([*self._inputs.path, reply]))

        return Behaviour(f"matches {query.text}", shown_by)

    @property
    def expected_calls(self) -> int:
        """About how many model calls the search will make, within the budget."""
        calls = FULL_BASELINE_SAMPLES + 3 * len(self.trials) + MAX_SAMPLES_PER_PIECE
        return min(calls, self.budget.calls or calls)

    def estimated_cost(self) -> float | None:
        """The cost in dollars of `expected_calls`, or None if the model has no known price."""
        return estimate_cost(self._inputs.spec.model, self._request(self.baseline).tokens, self.expected_calls)

    async def run(self, on_reply: Callable[[], None] = lambda: None) -> None:
        """Measure the baseline, search the pieces, and narrow the cause down. `on_reply` is called for each reply."""
        self._on_reply = on_reply
        await self._sample([self.baseline] * FIRST_BASELINE_SAMPLES)
        self._choose_behaviour()
        if self.baseline.rate.share < MIN_BASELINE_RATE:
            return
        await self._search(self.trials)
        await self._narrow()

    def _choose_behaviour(self) -> None:
        """Pick the strictest definition of the behaviour that the baseline shows about as often as the loosest."""
        replies = self.baseline.replies
        counts = [len([reply for reply in replies if behaviour.shown_by(reply)]) for behaviour in self._behaviours]
        strictest = next(n for n, count in enumerate(counts) if count >= 0.8 * counts[-1])
        self.decision = self._behaviours[strictest]
        self.baseline.rate = Rate(counts[strictest], len(replies))

    async def _narrow(self) -> None:
        """Search the parts of the cause, and then their parts, until none of them stands out."""
        cause = self.cause
        while cause and cause.piece:
            parts = [Trial(part) for part in cause.piece.parts()]
            self.narrowed += parts
            await self._search(parts)
            if self.cause is cause:
                return
            cause = self.cause

    async def _search(self, trials: list[Trial]) -> None:
        """Sample the trials in rounds, until each one stands out, is dismissed, or has had its share of samples."""
        threshold = SIGNIFICANCE / max(len(trials), 5)  # Bonferroni's correction, as if for at least five trials
        candidates = trials
        while candidates and not self.budget.used_up():
            await self._sample(candidates)
            candidates = [trial for trial in candidates if self._likelihood_ratio(trial) > DISMISSAL_RATIO]
            if any(trial.rate.total >= 3 and self._likelihood_ratio(trial) > 1 for trial in candidates):
                await self._sample([self.baseline] * (FULL_BASELINE_SAMPLES - self.baseline.rate.total))
            for trial in candidates:
                p_value = fisher_p_value(self.baseline.rate, trial.rate)
                trial.stands_out = self.effect(trial) > 0 and p_value < threshold
            candidates = [trial for trial in candidates if _needs_more_samples(trial)]

    def _likelihood_ratio(self, trial: Trial) -> float:
        """How much likelier a trial's replies are if its piece is a cause than if it has no effect."""
        rate_if_no_effect = (self.baseline.rate.hits + 1) / (self.baseline.rate.total + 2)  # smoothed: never 0 or 1
        rate_if_cause = rate_if_no_effect * RATE_WITHOUT_CAUSE
        misses = trial.rate.total - trial.rate.hits
        return float(RATE_WITHOUT_CAUSE**trial.rate.hits * ((1 - rate_if_cause) / (1 - rate_if_no_effect)) ** misses)

    async def _sample(self, trials: list[Trial]) -> None:
        """Get one more reply for each entry of `trials`."""
        await for_each(trials, self._ask, self.runtime.model_client.limiter.limit)

    async def _ask(self, trial: Trial) -> None:
        if self.budget.used_up(self._calls_in_flight):
            return
        self._calls_in_flight += 1
        try:
            reply = await self.runtime.model_client.ask(self._request(trial))
        except ModelError as error:
            trial.errors += 1
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
                raise WorkbenchError(f"The model cannot be sampled. {error}") from error
            return
        finally:
            self._calls_in_flight -= 1
        self._errors_in_a_row = 0
        self.budget.spent.add(reply)
        trial.replies.append(reply)
        hits = trial.rate.hits
        if self.decision.shown_by(reply):
            hits += 1
        trial.rate = Rate(hits, trial.rate.total + 1)
        self._on_reply()

    def _request(self, trial: Trial) -> Request:
        path, spec = trial.piece.removed() if trial.piece else self._inputs
        return self._requests.build(path, spec, self.reply.scope)

    # Findings

    def effect(self, trial: Trial) -> float:
        """How far the behaviour's rate falls without the trial's piece."""
        return self.baseline.rate.share - trial.rate.share if trial.rate.total else 0

    @property
    def ranking(self) -> list[Trial]:
        """The trials of whole pieces, with the likeliest cause first."""
        return sorted(self.trials, key=self._strength, reverse=True)

    def _strength(self, trial: Trial) -> tuple[bool, float]:
        """A sort key: whether a trial stands out, and then the smallest effect that its interval allows."""
        return trial.stands_out, self.baseline.rate.share - trial.rate.interval[1]

    @property
    def cause(self) -> Trial | None:
        """The trial of the shortest part that stands out, or else of the piece that stands out most."""
        longest_first = sorted(
            self.narrowed, key=lambda trial: len(trial.piece.text) if trial.piece else 0, reverse=True
        )
        for trial in [*reversed(longest_first), *self.ranking]:
            if trial.stands_out:
                return trial
        return None

    def located(self, piece: Piece) -> Piece:
        """The piece with the line that its text is on now. It is unchanged if the file no longer has that text."""
        if not piece.file or not piece.text:
            return piece
        try:
            text = read_text(self.runtime.folder, piece.file)
        except (BrokenFile, ValueError):
            return piece
        lines = [text.count("\n", 0, found.start()) + 1 for found in re.finditer(re.escape(piece.text), text)]
        nearest = min(lines, key=lambda line: abs(line - piece.line), default=piece.line)
        return replace(piece, line=nearest)

    @property
    def verdict(self) -> str:
        """What the search has found so far, in a sentence."""
        baseline = self.baseline.rate
        cause = self.cause
        if cause and cause.piece:
            where = self.located(cause.piece).place or cause.piece.title
            return f"The cause is at {where}: with it the model did this {baseline} times, and without it {cause.rate}."
        if baseline.total and baseline.share < MIN_BASELINE_RATE:
            return f"No piece stands out: with nothing removed the model did this only {baseline} times."
        if reason := self.budget.used_up():
            return f"No piece stands out yet. {reason}"
        return "No piece stands out."


def reply_to_explain(session: Session, branch: Branch, query: Query | None) -> Reply:
    """The first reply that matches a query. With no query, the last reply that made a call, or else the last reply."""
    history = branch.history
    if query:
        if calls := query.calls(session, history):
            return calls[0].call.reply
        for step in query.search(session, history):
            if isinstance(step, Reply):
                return step
        raise InputError(f"No model reply matches {query.text}.")
    replies = [step for step in history.steps if isinstance(step, Reply)]
    if not replies:
        raise InputError("This branch has no model reply to explain.")
    return next((reply for reply in reversed(replies) if reply.calls), replies[-1])


def _recorded_inputs(session: Session, runtime: AgentRuntime, reply: Reply) -> RequestInputs:
    """The steps and the spec that a reply's request was built from."""
    # Any removal invalidates earlier thinking. Clearing `prefix` leaves it out of the baseline too.
    path = [
        structs.replace(step, prefix="") if isinstance(step, Reply) else step for step in session.path(reply.parent)
    ]
    runtime.span_finder(session).catch_up()
    name = spec_in_force(path, reply.scope).name
    spec = recorded_specs(runtime, session.branch_of(reply.id).history, reply).get(name)
    if spec is None:  # the session has no setup, and so no tool definitions either
        return RequestInputs(path, structs.replace(runtime.specs[name], tools=()))
    if spec.external:
        recorded = structs.replace(spec_in_force(path, reply.scope), model=spec.model, as_sent=True)
        if not runtime.policy().chosen_model and unreachable_model(session, spec.model):
            raise InputError(unreachable_model(session, spec.model))
        options = usable_options(spec, runtime.agent.settings.request_options(spec.model))
        return RequestInputs(path, structs.replace(recorded, options=options))
    current_tools = runtime.specs[name].tools_by_name if name in runtime.specs else {}
    tools = []
    for tool in spec.tools:
        current = current_tools.get(tool.name)
        if current and current.path:  # it may have moved since the recording
            tool = structs.replace(tool, path=current.path, line=current.line)
        tools.append(tool)
    return RequestInputs(path, structs.replace(spec, tools=tuple(tools)))


def _needs_more_samples(trial: Trial) -> bool:
    used = trial.rate.total + ERROR_COST_IN_SAMPLES * trial.errors
    return not trial.stands_out and used < MAX_SAMPLES_PER_PIECE


def _behaviours_like(recorded: Reply) -> list[Behaviour]:
    """Definitions of "did the same as the recorded reply", from the strictest to the loosest."""

    def names(reply: Reply) -> set[str]:
        return {call.name for call in reply.calls}

    def keys(reply: Reply) -> set[bytes]:
        return {call.key for call in reply.calls}

    def words(reply: Reply) -> set[str]:
        return set(re.findall(r"\w+", reply.text.casefold()))

    def gives_similar_answer(reply: Reply) -> bool:
        old, new = words(recorded), words(reply)
        return not reply.calls and len(old & new) >= 0.6 * len(old | new)

    if not recorded.calls:
        return [
            Behaviour("gives much the same answer", gives_similar_answer),
            Behaviour("answers with no call", lambda reply: not reply.calls),
        ]
    calls = f"calls {', '.join(sorted(names(recorded)))}"
    return [
        Behaviour(f"{calls} with the same arguments", lambda reply: keys(reply) == keys(recorded)),
        Behaviour(calls, lambda reply: names(reply) == names(recorded)),
    ]
