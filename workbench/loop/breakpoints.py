"""Where breakpoints pause a run. Each place pauses once, so that continuing gets past it."""

from workbench.analysis.query import Query
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.steps import Call, Result, Stop


def stop_before_call(breakpoints: tuple[Query, ...], invocation: ToolInvocation, cassette: Cassette) -> Stop | None:
    """Return the stop for the first breakpoint that matches a call which has not run yet."""
    call = invocation.call
    for query in breakpoints:
        if query.stops_before(invocation, cassette) and not _has_paused_before(call, cassette.history):
            message = f"Breakpoint {query.text}: before {call.name}."
            return Stop(scope=call.scope, reason="breakpoint", message=message, index=call.index)
    return None


def stop_after_results(breakpoints: tuple[Query, ...], batch: list[ToolInvocation], cassette: Cassette) -> Stop | None:
    """Return the stop for the first breakpoint that matches a new result among one reply's calls."""
    for query in breakpoints:
        for invocation in batch:
            result = invocation.result
            if result is None or _has_paused_after(result, cassette.history):
                continue
            if query.stops_after(invocation, cassette):
                message = f"Breakpoint {query.text}: after {invocation.call.name}."
                return Stop(scope=result.scope, reason="breakpoint", message=message)
    return None


def _has_paused_before(call: Call, history: History) -> bool:
    stops = _breakpoint_stops_since(call.reply.id, history)
    return any(stop.scope == call.scope and stop.index == call.index for stop in stops)


def _has_paused_after(result: Result, history: History) -> bool:
    return bool(_breakpoint_stops_since(result.id, history))


def _breakpoint_stops_since(step_id: int, history: History) -> list[Stop]:
    return [stop for stop in history.stops if stop.id > step_id and stop.reason == "breakpoint"]
