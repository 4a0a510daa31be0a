"""Figures over any number of sessions. Each thing that happened counts once, however often it was reused or copied."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, field, structs

from workbench.session.loads import skills_loaded
from workbench.session.spec import AgentSpec
from workbench.session.spend import Spend
from workbench.session.steps import Call, Fork, Reply, Result, Setup, Step, Stop, User, canonical
from workbench.session.tree import Session

ORDINARY_STOPS = frozenset({"breakpoint", "approval", "thinking_rejected", "released"})


class ToolStats(Struct):
    calls: int = 0  # that a model made, rejected ones too
    errors: int = 0  # among `results`
    results: int = 0  # neither edited nor reused
    rejected: int = 0  # an unknown tool or bad arguments
    denied: int = 0
    cached: int = 0
    success_rate: float | None = None
    p50_seconds: float | None = None
    p95_seconds: float | None = None


class Usage(Struct):
    model_calls: int
    input_tokens: int  # cached ones included
    cached_tokens: int
    output_tokens: int
    cache_hit_rate: float | None
    cost: float | None  # of the calls that have a price; None if none has
    unpriced: int
    dollars: str  # the cost as it should be shown


class Abort(Struct):
    count: int
    rate: float  # the share of runs that met it


class Day(Struct):
    runs: int
    abort_rate: float | None
    mean_depth: float | None
    calls: int
    errors: int
    error_rate: float | None
    usage: Usage


class Stats(Struct):
    """A run is the work on one user message on one branch. Its depth is how many model replies that took."""

    sessions: int
    runs: int
    tools: dict[str, ToolStats]  # the most called first
    depths: dict[int, int]  # how many runs had each depth
    abort_rate: float | None
    aborts: dict[str, Abort]  # by cause
    usage: Usage
    models: dict[str, Usage]
    skill_loads: dict[str, int]
    days: dict[str, Day]  # by local date, oldest first


def collect(sessions: Iterable[Session]) -> Stats:
    """Holds on to no session, so `sessions` can read them one at a time."""
    tally = _Tally()
    for session in sessions:
        tally.add(session)
    return tally.stats()


class _Place(Struct, frozen=True, gc=False):
    """What a step takes over from the path before it."""

    mark: int = 0  # the same for a step and for its copy in another file, wherever it lies there
    run: int = 0  # the mark of the message or fork that began the run
    depth: int = 0
    specs: dict[str, AgentSpec] = {}

    def after(self, step: Step, mark: int) -> "_Place":
        asked = isinstance(step, User) and not step.scope
        return _Place(
            mark,
            mark if asked or isinstance(step, Fork) or not self.run else self.run,
            0 if asked else self.depth + isinstance(step, Reply),
            self.specs | {step.scope: step.spec} if isinstance(step, Setup) else self.specs,
        )


def _likeness(step: Step) -> int:
    if isinstance(step, Reply):
        return hash((step.at, step.model, step.origin, canonical((step.content, step.usage))))
    return hash((step.at, type(step), step.origin, getattr(step, "text", ""), getattr(step, "is_error", False)))


class _Run(Struct, gc=False):
    date: str
    first: int  # the mark of its first reply or stop, unless that is a sub-agent's
    depth: int = 0
    causes: frozenset[str] = frozenset()


class _DayTally(Struct):
    runs: list[_Run] = []
    tools: ToolStats = field(default_factory=ToolStats)
    spend: Spend = field(default_factory=Spend)


class _Tally:
    def __init__(self) -> None:
        self.sessions = 0
        self.seen: set[int] = set()
        self.nested: set[int] = set()  # the marks of sub-agents' steps, which are no run even in a file of their own
        self.runs: dict[int, _Run] = {}
        self.tools: defaultdict[str, ToolStats] = defaultdict(ToolStats)
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.aborts: Counter[str] = Counter()
        self.spend = Spend()
        self.models: defaultdict[str, Spend] = defaultdict(Spend)
        self.loads: dict[tuple[int, int], list[str]] = {}  # by the reply's mark and the call's index
        self.days: defaultdict[str, _DayTally] = defaultdict(_DayTally)

    def add(self, session: Session) -> None:
        self.sessions += 1
        places = {0: _Place()}
        alike: dict[int, int] = {}  # within one session, steps that look the same still happened apart
        for step in session.steps.values():
            call = session.call_of(step) if isinstance(step, Result) else None
            likeness = hash((_likeness(step), places[call.reply.id].mark, call.index)) if call else _likeness(step)
            count = alike[likeness] = alike.get(likeness, 0) + 1
            place = places[step.id] = places[step.parent].after(step, hash((likeness, count)))
            if not isinstance(step, Reply | Result | Stop):
                continue
            is_new = place.mark not in self.seen
            self.seen.add(place.mark)
            if step.scope:
                self.nested.add(place.mark)
            if isinstance(step, Reply) and step.origin == "live":
                self._run(step, place)
                if is_new:
                    self._add_reply(step)
            elif isinstance(step, Stop) and step.reason not in ORDINARY_STOPS:
                self.aborts[step.code] += is_new
                self._run(step, place).causes |= {step.code}
            elif isinstance(step, Result) and call and is_new:
                self._add_loads(call, step, places[call.reply.id])
                if step.origin in ("live", "cached"):
                    self._add_result(call, step)

    def _day(self, step: Step) -> _DayTally:
        return self.days[_date(step.at // 60)]

    def _run(self, step: Step, place: _Place) -> _Run:
        if place.run not in self.runs:
            self.runs[place.run] = _Run(_date(step.at // 60), 0 if step.scope else place.mark)
        run = self.runs[place.run]
        run.depth = max(run.depth, place.depth)
        return run

    def _add_reply(self, reply: Reply) -> None:
        day = self._day(reply)
        for spend in (self.spend, day.spend, self.models[reply.model or "unknown"]):
            spend.add(reply)
        for call in reply.calls:
            self.tools[call.name].calls += 1
            day.tools.calls += 1

    def _add_result(self, call: Call, result: Result) -> None:
        for tool in (self.tools[call.name], self._day(result).tools):
            tool.results += 1
            tool.errors += result.is_error
            tool.rejected += result.outcome == "rejected"
            tool.denied += result.outcome == "denied"
            tool.cached += result.origin == "cached"
        if result.origin == "live" and result.outcome == "answered" and result.seconds:
            self.seconds[call.name].append(result.seconds)

    def _add_loads(self, call: Call, result: Result, asked: _Place) -> None:
        """A load is the model's choice, so it counts even where the skill's text came from a recording."""
        if call.reply.origin != "live" or result.is_error:
            return
        if names := skills_loaded(call, result, asked.specs.get(call.scope) or AgentSpec()):
            self.loads[asked.mark, call.index] = names

    def stats(self) -> Stats:
        runs = [run for run in self.runs.values() if run.first not in self.nested]
        for run in runs:
            self.days[run.date].runs.append(run)
        met = Counter(cause for run in runs for cause in run.causes)
        most_called = sorted(self.tools, key=lambda name: (-self.tools[name].calls, name))
        return Stats(
            sessions=self.sessions,
            runs=len(runs),
            tools={name: _with_rates(self.tools[name], sorted(self.seconds[name])) for name in most_called},
            depths=dict(sorted(Counter(run.depth for run in runs).items())),
            abort_rate=_abort_rate(runs),
            aborts={cause: Abort(count, met[cause] / len(runs)) for cause, count in self.aborts.most_common()},
            usage=_usage(self.spend),
            models={model: _usage(spend) for model, spend in sorted(self.models.items())},
            skill_loads=dict(Counter(name for names in self.loads.values() for name in names).most_common()),
            days={date: _day(day) for date, day in sorted(self.days.items())},
        )


@lru_cache(maxsize=64)
def _date(minute: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(minute * 60))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _abort_rate(runs: list[_Run]) -> float | None:
    return _ratio(sum(bool(run.causes) for run in runs), len(runs))


def _with_rates(tool: ToolStats, seconds: list[float]) -> ToolStats:
    p50, p95 = (seconds[math.ceil(len(seconds) * rank / 100) - 1] if seconds else None for rank in (50, 95))
    success_rate = _ratio(tool.results - tool.errors, tool.results)
    return structs.replace(tool, success_rate=success_rate, p50_seconds=p50, p95_seconds=p95)


def _usage(spend: Spend) -> Usage:
    return Usage(
        model_calls=spend.model_calls,
        input_tokens=spend.input_tokens,
        cached_tokens=spend.cached_tokens,
        output_tokens=spend.output_tokens,
        cache_hit_rate=_ratio(spend.cached_tokens, spend.input_tokens),
        cost=None if spend.unpriced and not spend.cost else spend.cost,
        unpriced=spend.unpriced,
        dollars=spend.dollars,
    )


def _day(day: _DayTally) -> Day:
    return Day(
        runs=len(day.runs),
        abort_rate=_abort_rate(day.runs),
        mean_depth=_ratio(sum(run.depth for run in day.runs), len(day.runs)),
        calls=day.tools.calls,
        errors=day.tools.errors,
        error_rate=_ratio(day.tools.errors, day.tools.results),
        usage=_usage(day.spend),
    )
