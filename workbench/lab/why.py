"""What made it do that? Take out one piece of context at a time, ask again, and see which removal changes the reply."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from msgspec import structs

from workbench.agent.files import BrokenFile, read_text
from workbench.analysis.query import Query
from workbench.errors import InputError, WorkbenchError
from workbench.lab.budget import Budget, estimate
from workbench.lab.concurrency import for_each
from workbench.lab.pieces import Context, Piece, pieces_of
from workbench.lab.rates import SIGNIFICANCE, Rate, chance_of_luck
from workbench.lab.unattended import recorded_policy
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import ModelError
from workbench.session.history import History
from workbench.session.paths import spec_in_force
from workbench.session.request import Request, RequestBuilder
from workbench.session.steps import Reply, Step
from workbench.session.tree import Branch, Session

BASELINE_SAMPLES = (8, 20)  # at first, and once some piece looks likely
MOST_SAMPLES = 20  # of one piece
LEAST_BASELINE = 0.4  # below this the decision is too rare for a removal to show
# A sequential test: a cause is taken to cut the rate to this share, and a piece is let go at these odds against it.
CAUSE_KEEPS = 0.3
DISMISS_AT = 0.1
MOST_ERRORS_IN_A_ROW = 3


@dataclass
class Trial:
    """The context without one piece, and the replies that it got."""

    piece: Piece | None  # None: nothing removed
    replies: list[Reply] = field(default_factory=list)
    rate: Rate = field(default_factory=Rate)  # how often the decision stayed
    errors: int = 0
    stands_out: bool = False


@dataclass(frozen=True)
class Decision:
    description: str
    made_by: Callable[[Reply], bool]


class Why:
    """Findings gather on the object as replies come, so cancelling `run` keeps them. The session is not changed."""

    def __init__(
        self, session: Session, runtime: AgentRuntime, step: Step, budget: Budget, query: Query | None = None
    ) -> None:
        if not isinstance(step, Reply):
            raise InputError(f"Step {step.number} is not a reply of the model.")
        self.session = session
        self._requests = RequestBuilder(session)
        self.runtime = runtime
        self.reply = step
        self.budget = budget
        # Any removal invalidates earlier thinking, so the baseline goes without it too.
        path = [structs.replace(s, prefix="") if isinstance(s, Reply) else s for s in session.path(step.parent)]
        name = spec_in_force(path, step.scope).name
        spec = recorded_policy(runtime, session.branch_of(step.id).history, step).specs[name]
        self._context = Context(path, spec)
        agent = runtime.agent_named(name)
        prompt_file = agent.place + agent.scan.prompt if agent.scan.prompt else ""
        self.baseline = Trial(None)
        self.trials = [Trial(piece) for piece in pieces_of(self._context, step, prompt_file, agent.place)]
        self.narrowed: list[Trial] = []  # the winner's paragraphs
        self._decisions = [self._matching(query)] if query else _decisions_like(step)
        self.decision = self._decisions[-1]
        self._under_way = 0
        self._errors_in_a_row = 0
        self._on_reply: Callable[[], None] = lambda: None

    def _matching(self, query: Query) -> Decision:
        def made_by(reply: Reply) -> bool:
            reply = structs.replace(reply, id=self.reply.id, scope=self.reply.scope)
            return reply in query.search(self.session, History([*self._context.path, reply]))

        return Decision(f"matches {query.text}", made_by)

    @property
    def expected_calls(self) -> int:
        calls = BASELINE_SAMPLES[1] + 3 * len(self.trials) + MOST_SAMPLES
        return min(calls, self.budget.calls or calls)

    def estimated_cost(self) -> float | None:
        return estimate(self._context.spec.model, self._request(self.baseline).tokens, self.expected_calls)

    async def run(self, on_reply: Callable[[], None] = lambda: None) -> None:
        self._on_reply = on_reply
        await self._sample([self.baseline] * BASELINE_SAMPLES[0])
        self._choose_decision()
        if self.baseline.rate.share < LEAST_BASELINE:
            return
        await self._search(self.trials)
        while (cause := self.cause) and cause.piece and (parts := [Trial(part) for part in cause.piece.parts()]):
            self.narrowed += parts
            await self._search(parts)
            if self.cause is cause:
                break

    def _choose_decision(self) -> None:
        """The strictest reading of the decision that the model repeats about as often as the loosest."""
        counts = [sum(map(decision.made_by, self.baseline.replies)) for decision in self._decisions]
        strictest = next(n for n, count in enumerate(counts) if count >= 0.8 * counts[-1])
        self.decision = self._decisions[strictest]
        self.baseline.rate = Rate(counts[strictest], len(self.baseline.replies))

    async def _search(self, trials: list[Trial]) -> None:
        likely = trials
        while likely and not self.budget.used_up():
            await self._sample(likely)
            likely = [trial for trial in likely if self._odds(trial) > DISMISS_AT]
            if any(trial.rate.total >= 3 and self._odds(trial) > 1 for trial in likely):
                await self._sample([self.baseline] * (BASELINE_SAMPLES[1] - self.baseline.rate.total))
            for trial in likely:
                luck = chance_of_luck(self.baseline.rate, trial.rate)
                trial.stands_out = self.effect(trial) > 0 and luck < SIGNIFICANCE / max(len(trials), 5)
            likely = [t for t in likely if not t.stands_out and t.rate.total + 5 * t.errors < MOST_SAMPLES]

    def _odds(self, trial: Trial) -> float:
        """How much better a cause explains a piece's replies than no effect does."""
        usual = (self.baseline.rate.hits + 1) / (self.baseline.rate.total + 2)
        changed = trial.rate.total - trial.rate.hits
        return float(CAUSE_KEEPS**trial.rate.hits * ((1 - usual * CAUSE_KEEPS) / (1 - usual)) ** changed)

    async def _sample(self, trials: list[Trial]) -> None:
        await for_each(trials, self._ask, self.runtime.agent.settings.concurrency)

    async def _ask(self, trial: Trial) -> None:
        if self.budget.used_up(self._under_way):
            return
        self._under_way += 1
        try:
            reply = await self.runtime.model_client.ask(self._request(trial))
        except ModelError as error:
            trial.errors += 1
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= MOST_ERRORS_IN_A_ROW:
                raise WorkbenchError(f"The model cannot be sampled. {error}") from error
            return
        finally:
            self._under_way -= 1
        self._errors_in_a_row = 0
        self.budget.spent.add(reply)
        trial.replies.append(reply)
        trial.rate = Rate(trial.rate.hits + self.decision.made_by(reply), trial.rate.total + 1)
        self._on_reply()

    def _request(self, trial: Trial) -> Request:
        path, spec = trial.piece.removed() if trial.piece else self._context
        return self._requests.build(path, spec, self.reply.scope)

    # Findings

    def effect(self, trial: Trial) -> float:
        """How far the decision's rate falls without the piece."""
        return self.baseline.rate.share - trial.rate.share if trial.rate.total else 0

    @property
    def ranking(self) -> list[Trial]:
        return sorted(self.trials, key=self._strength, reverse=True)

    def _strength(self, trial: Trial) -> tuple[bool, float]:
        return trial.stands_out, self.baseline.rate.share - trial.rate.interval[1]

    @property
    def cause(self) -> Trial | None:
        """The piece that stands out most, as narrowly as it has been found."""
        narrowest = sorted(self.narrowed, key=lambda trial: -len(trial.piece.text) if trial.piece else 0)
        return next((trial for trial in [*reversed(narrowest), *self.ranking] if trial.stands_out), None)

    def located(self, piece: Piece) -> Piece:
        """With the line that its text is on today, where the file still holds it."""
        with suppress(BrokenFile, ValueError):
            if piece.file and piece.text:
                text = read_text(self.runtime.folder, piece.file)
                lines = [text.count("\n", 0, found.start()) + 1 for found in re.finditer(re.escape(piece.text), text)]
                return replace(piece, line=min(lines, key=lambda line: abs(line - piece.line)))
        return piece

    @property
    def verdict(self) -> str:
        usual = self.baseline.rate
        if (cause := self.cause) and cause.piece:
            where = self.located(cause.piece).place or cause.piece.title
            return f"The cause is at {where}: with it the model did this {usual} times, and without it {cause.rate}."
        if usual.total and usual.share < LEAST_BASELINE:
            return f"No piece stands out: with nothing removed the model did this only {usual} times."
        unfinished = self.budget.used_up()
        return f"No piece stands out{' yet. ' + unfinished if unfinished else '.'}"


def reply_to_explain(session: Session, branch: Branch, query: Query | None) -> Reply:
    """The first reply that a query is about. With none, the last reply that made a call, or else the last."""
    history = branch.history
    replies = [step for step in history.steps if isinstance(step, Reply)]
    if query:
        calls = query.calls(session, history)
        replies = (
            [calls[0].call.reply] if calls else [s for s in query.search(session, history) if isinstance(s, Reply)][:1]
        )
    if not replies:
        raise InputError(f"No reply of the model {f'matches {query.text}' if query else 'is there to explain'}.")
    return next((reply for reply in reversed(replies) if reply.calls), replies[-1])


def _decisions_like(recorded: Reply) -> list[Decision]:
    """Readings of "did the same again", from the strictest to the loosest."""

    def names(reply: Reply) -> set[str]:
        return {call.name for call in reply.calls}

    def keys(reply: Reply) -> set[bytes]:
        return {call.key for call in reply.calls}

    def says_much_the_same(reply: Reply) -> bool:
        ours, theirs = (set(re.findall(r"\w+", each.text.casefold())) for each in (recorded, reply))
        return not reply.calls and len(ours & theirs) >= 0.6 * len(ours | theirs)

    if not recorded.calls:
        answers = Decision("answers with no call", lambda reply: not reply.calls)
        return [Decision("gives much the same answer", says_much_the_same), answers]
    calls = f"calls {', '.join(sorted(names(recorded)))}"
    return [
        Decision(f"{calls} with the same arguments", lambda reply: keys(reply) == keys(recorded)),
        Decision(calls, lambda reply: names(reply) == names(recorded)),
    ]
