"""Statistics over any number of sessions. Each event counts once, however often it was reused or copied."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, field, structs

from workbench.analysis.runs import runs_in
from workbench.session.inferred_errors import is_inferred_error
from workbench.session.loads import skills_loaded
from workbench.session.spec import AgentSpec
from workbench.session.spend import Spend
from workbench.session.steps import Call, Fork, Reply, Result, Setup, Step, Stop, User, canonical
from workbench.session.tree import Session

# A turn that stops for one of these reasons has not aborted.
ORDINARY_STOPS = frozenset({"breakpoint", "approval", "thinking_rejected", "container_expired", "released"})


class ToolStats(Struct):
    """How often one tool was called, with what outcomes, and how long it took."""

    calls: int = 0  # that a model made, rejected ones too
    errors: int = 0  # among `results`
    inferred_errors: int = 0  # among `errors`: not flagged, but their text reads as an error
    results: int = 0  # neither edited nor reused
    rejected: int = 0  # an unknown tool or bad arguments
    denied: int = 0
    cached: int = 0
    success_rate: float | None = None
    p50_seconds: float | None = None
    p95_seconds: float | None = None


class UsageStats(Struct):
    """The tokens and cost of a set of model calls."""

    model_calls: int
    input_tokens: int  # cached ones included
    cached_tokens: int
    output_tokens: int
    cache_hit_rate: float | None
    cost: float | None  # of the calls that have a price; None if none has
    unpriced: int
    dollars: str  # the cost as it should be shown


class AbortStats(Struct):
    """How often turns stopped early for one cause."""

    count: int
    rate: float  # the share of turns that it stopped


class DayStats(Struct):
    """The statistics of one day."""

    runs: int  # that were under way on that day
    turns: int
    abort_rate: float | None
    mean_depth: float | None
    calls: int
    errors: int
    error_rate: float | None
    usage: UsageStats


class Stats(Struct):
    """The statistics of a set of sessions.

    `analysis.runs` says what a run is. A turn is the work on one user message on one branch, and its depth is how
    many model replies that took. Depths and aborts are counted by turn.
    """

    sessions: int
    runs: int
    turns: int
    tools: dict[str, ToolStats]  # the most called first
    depths: dict[int, int]  # how many turns had each depth
    abort_rate: float | None
    aborts: dict[str, AbortStats]  # by cause
    usage: UsageStats
    models: dict[str, UsageStats]
    skill_loads: dict[str, int]
    days: dict[str, DayStats]  # by local date, oldest first


def collect(sessions: Iterable[Session]) -> Stats:
    """Compute the statistics of `sessions`. None of them is kept in memory, so they can be read one at a time."""
    tally = _StatsTally()
    for session in sessions:
        tally.add(session)
    return tally.stats()


class _StepContext(Struct, frozen=True, gc=False):
    """A step's identity, and what it inherits from the path before it."""

    fingerprint: int = 0  # the same for a step and for its copy in another file, wherever it lies there
    turn: int = 0  # the fingerprint of the message or fork that began the turn
    depth: int = 0
    specs: dict[str, AgentSpec] = {}

    def after(self, step: Step, fingerprint: int) -> "_StepContext":
        """Return the context of `step`, the child of the step that has this context."""
        turn, depth, specs = self.turn or fingerprint, self.depth, self.specs
        if isinstance(step, Reply):
            depth += 1
        elif isinstance(step, User) and not step.scope:
            turn, depth = fingerprint, 0
        elif isinstance(step, Fork):
            turn = fingerprint
        elif isinstance(step, Setup):
            specs = specs | {step.scope: step.spec}
        return _StepContext(fingerprint, turn, depth, specs)


def _content_hash(step: Step) -> int:
    """Hash what a step keeps when it is copied to another file, which leaves out its id and its parent."""
    if isinstance(step, Reply):
        return hash((step.at, step.model, step.origin, canonical((step.content, step.usage))))
    return hash((step.at, type(step), step.origin, getattr(step, "text", ""), getattr(step, "is_error", False)))


class _TurnTally(Struct, gc=False):
    """What is known so far about one turn."""

    date: str
    first: int  # the fingerprint of its first reply or stop, unless that is a sub-agent's
    depth: int = 0
    causes: frozenset[str] = frozenset()


class _DayTally(Struct):
    runs: int = 0
    turns: list[_TurnTally] = []
    tools: ToolStats = field(default_factory=ToolStats)
    spend: Spend = field(default_factory=Spend)


class _StatsTally:
    """The running counts that `collect` turns into `Stats`."""

    def __init__(self) -> None:
        self.sessions = 0
        self.seen: set[int] = set()  # the fingerprints of the steps counted so far
        self.nested: set[int] = set()  # sub-agents' steps, which are no run even in a file of their own
        self.run_dates: defaultdict[int, set[str]] = defaultdict(set)  # by the fingerprint of a run's first reply
        self.turns: dict[int, _TurnTally] = {}
        self.tools: defaultdict[str, ToolStats] = defaultdict(ToolStats)
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.aborts: Counter[str] = Counter()
        self.spend = Spend()
        self.models: defaultdict[str, Spend] = defaultdict(Spend)
        self.loads: dict[tuple[int, int], list[str]] = {}  # by the reply's fingerprint and the call's index
        self.days: defaultdict[str, _DayTally] = defaultdict(_DayTally)

    def add(self, session: Session) -> None:
        """Count the steps of one session, except those already seen in another."""
        self.sessions += 1
        contexts = {0: _StepContext()}  # by step id
        occurrences: dict[int, int] = {}  # within one session, steps with equal content are still separate events
        for step in session.steps.values():
            content_hash = _content_hash(step)
            call = session.call_of(step) if isinstance(step, Result) else None
            if call:
                content_hash = hash((content_hash, contexts[call.reply.id].fingerprint, call.index))
            occurrence = occurrences.get(content_hash, 0) + 1
            occurrences[content_hash] = occurrence
            context = contexts[step.parent].after(step, hash((content_hash, occurrence)))
            contexts[step.id] = context
            if not isinstance(step, Reply | Result | Stop):
                continue

            is_new = context.fingerprint not in self.seen
            self.seen.add(context.fingerprint)
            if step.scope:
                self.nested.add(context.fingerprint)
            if isinstance(step, Reply) and step.origin == "live":
                self._update_turn(step, context)
                if is_new:
                    self._add_reply(step)
            elif isinstance(step, Stop) and step.reason not in ORDINARY_STOPS:
                self._update_turn(step, context).causes |= {step.code}
                self.aborts[step.code] += 1 if is_new else 0
            elif isinstance(step, Result) and call and is_new:
                self._add_loads(call, step, contexts[call.reply.id])
                if step.origin in ("live", "cached"):
                    self._add_result(call, step, context.specs.get(call.scope))
        self._add_runs(session, contexts)

    def _add_runs(self, session: Session, contexts: dict[int, _StepContext]) -> None:
        """Note each run by a step that its copies and continuations in other files have too."""
        for _, branch in runs_in(session):
            own = [step for step in branch.steps if step.numbered or isinstance(step, Stop)]
            first = next((step for step in own if isinstance(step, Reply) and not step.scope), own[0])
            minutes = {step.at // 60 for step in own if isinstance(step, Reply)} | {first.at // 60}
            self.run_dates[contexts[first.id].fingerprint].update(map(_date, minutes))

    def _day(self, step: Step) -> _DayTally:
        return self.days[_date(step.at // 60)]

    def _update_turn(self, step: Step, context: _StepContext) -> _TurnTally:
        """Return the turn that a step belongs to, with its depth brought up to date."""
        if context.turn not in self.turns:
            self.turns[context.turn] = _TurnTally(_date(step.at // 60), 0 if step.scope else context.fingerprint)
        turn = self.turns[context.turn]
        turn.depth = max(turn.depth, context.depth)
        return turn

    def _add_reply(self, reply: Reply) -> None:
        day = self._day(reply)
        for spend in (self.spend, day.spend, self.models[reply.model or "unknown"]):
            spend.add(reply)
        for call in reply.calls:
            self.tools[call.name].calls += 1
            day.tools.calls += 1

    def _add_result(self, call: Call, result: Result, spec: AgentSpec | None) -> None:
        is_inferred = spec is not None and is_inferred_error(result, spec)
        for tool in (self.tools[call.name], self._day(result).tools):
            tool.results += 1
            if result.is_error or is_inferred:
                tool.errors += 1
            if is_inferred:
                tool.inferred_errors += 1
            if result.outcome == "rejected":
                tool.rejected += 1
            if result.outcome == "denied":
                tool.denied += 1
            if result.origin == "cached":
                tool.cached += 1
        if result.origin == "live" and result.outcome == "answered" and result.seconds:
            self.seconds[call.name].append(result.seconds)

    def _add_loads(self, call: Call, result: Result, at_reply: _StepContext) -> None:
        """Count the skills that a call loaded. The model chose to load them, so a reused result counts too."""
        if call.reply.origin != "live" or result.is_error:
            return
        if names := skills_loaded(call, result, at_reply.specs.get(call.scope) or AgentSpec()):
            self.loads[at_reply.fingerprint, call.index] = names

    def stats(self) -> Stats:
        """Compute the rates and percentiles. Call it once, after the last `add`."""
        run_dates = [dates for first, dates in self.run_dates.items() if first not in self.nested]
        for dates in run_dates:
            for date in dates:
                self.days[date].runs += 1
        turns = [turn for turn in self.turns.values() if turn.first not in self.nested]
        for turn in turns:
            self.days[turn.date].turns.append(turn)
        turns_by_cause = Counter(cause for turn in turns for cause in turn.causes)
        most_called = sorted(self.tools, key=lambda name: (-self.tools[name].calls, name))
        return Stats(
            sessions=self.sessions,
            runs=len(run_dates),
            turns=len(turns),
            tools={name: _with_rates(self.tools[name], sorted(self.seconds[name])) for name in most_called},
            depths=dict(sorted(Counter(turn.depth for turn in turns).items())),
            abort_rate=_abort_rate(turns),
            aborts={
                cause: AbortStats(count, turns_by_cause[cause] / len(turns))
                for cause, count in self.aborts.most_common()
            },
            usage=_usage(self.spend),
            models={model: _usage(spend) for model, spend in sorted(self.models.items())},
            skill_loads=dict(Counter(name for names in self.loads.values() for name in names).most_common()),
            days={date: _day_stats(day) for date, day in sorted(self.days.items())},
        )


@lru_cache(maxsize=64)
def _date(minute: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(minute * 60))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _abort_rate(turns: list[_TurnTally]) -> float | None:
    return _ratio(len([turn for turn in turns if turn.causes]), len(turns))


def _with_rates(tool: ToolStats, sorted_seconds: list[float]) -> ToolStats:
    return structs.replace(
        tool,
        success_rate=_ratio(tool.results - tool.errors, tool.results),
        p50_seconds=_percentile(sorted_seconds, 50),
        p95_seconds=_percentile(sorted_seconds, 95),
    )


def _percentile(sorted_values: list[float], percent: int) -> float | None:
    """Return a percentile by the nearest-rank method, or None if there are no values."""
    if not sorted_values:
        return None
    return sorted_values[math.ceil(len(sorted_values) * percent / 100) - 1]


def _usage(spend: Spend) -> UsageStats:
    return UsageStats(
        model_calls=spend.model_calls,
        input_tokens=spend.input_tokens,
        cached_tokens=spend.cached_tokens,
        output_tokens=spend.output_tokens,
        cache_hit_rate=_ratio(spend.cached_tokens, spend.input_tokens),
        cost=None if spend.unpriced and not spend.cost else spend.cost,
        unpriced=spend.unpriced,
        dollars=spend.dollars,
    )


def _day_stats(day: _DayTally) -> DayStats:
    return DayStats(
        runs=day.runs,
        turns=len(day.turns),
        abort_rate=_abort_rate(day.turns),
        mean_depth=_ratio(sum(turn.depth for turn in day.turns), len(day.turns)),
        calls=day.tools.calls,
        errors=day.tools.errors,
        error_rate=_ratio(day.tools.errors, day.tools.results),
        usage=_usage(day.spend),
    )
