"""Guards pause a run that loops or spends too much on one user message. Continuing restarts that guard's count."""

from itertools import groupby
from typing import NamedTuple

from workbench.agent.settings import Limits, Settings
from workbench.providers.client import MAX_REQUEST_BYTES
from workbench.providers.forecast import CallForecast
from workbench.session.history import History, ToolInvocation
from workbench.session.request import Request
from workbench.session.spend import dollars
from workbench.session.steps import Content, GuardName, Reply, Stop, canonical
from workbench.util.text import one_line

LONGEST_CYCLE = 8  # model calls
TOKENS_PER_DOLLAR = 200_000  # what stands in for the price of a model that has none
_CALLS_SEARCHED_FOR_CYCLES = 500
_CALLS_IN_SUMMARY = 8


class _Breach(NamedTuple):
    guard: GuardName
    cause: str


def tripped_guard(history: History, scope: str, limits: Limits) -> Stop | None:
    """Return the stop of the first guard whose limit is reached. A limit of 0 turns its guard off."""
    breach = (
        _check_repeats(history, scope, limits.repeats)
        or _check_cycles(history, scope, limits.cycles)
        or _check_budgets(history, limits)
    )
    return _stop_for(breach, history, scope) if breach else None


def stop_before_costly_call(history: History, scope: str, request: Request, settings: Settings) -> Stop | None:
    """Return a stop if this request is likely to take the run past its cost limit.

    The first call after a message or after such a stop always goes, since the user has just asked for it.
    """
    cost = history.spend.cost - history.since("cost").spend.cost
    if not cost or not settings.limits.cost:
        return None
    if len(request.body) > MAX_REQUEST_BYTES:  # it is refused unsent, with better advice
        return None
    last = next(step for step in reversed(history.steps) if isinstance(step, Reply) and step.origin == "live")
    forecast = CallForecast(request, settings.prices, last)
    if forecast.is_within(settings.limits.cost - cost):
        return None
    likely, limit = dollars(forecast.likely()), dollars(settings.limits.cost)
    cause = f"The run has cost {dollars(cost)}, and the next call may cost {likely}, which would pass {limit}"
    return _stop_for(_Breach("cost", cause), history, scope)


def _stop_for(breach: _Breach, history: History, scope: str) -> Stop:
    message = f"{breach.cause} (limits.{breach.guard}).{_summary_of_results(history)}"
    return Stop(scope=scope, reason=breach.guard, message=message)


def describe_call(invocation: ToolInvocation, limit: int = 120) -> str:
    """Return a call's tool and the first `limit` characters of its arguments, on one line."""
    return f"{invocation.call.name} {one_line(canonical(invocation.call.input).decode(), limit)}"


def _check_budgets(history: History, limits: Limits) -> _Breach | None:
    calls = history.spend.model_calls - history.since("model_calls").spend.model_calls
    if 0 < limits.model_calls <= calls:
        return _Breach("model_calls", f"The model was asked {calls} times without finishing")

    seconds = history.seconds - history.since("seconds").seconds
    if 0 < limits.seconds <= seconds:
        return _Breach("seconds", f"The run has worked for {seconds:.1f} seconds")

    tokens = history.spend.tokens - history.since("tokens").spend.tokens
    if 0 < limits.tokens <= tokens:
        return _Breach("tokens", f"The run has used {tokens} tokens")

    cost = history.spend.cost - history.since("cost").spend.cost
    if 0 < limits.cost <= cost:
        return _Breach("cost", f"The run has cost {dollars(cost)}")

    unpriced = history.spend.unpriced_tokens - history.since("cost").spend.unpriced_tokens
    allowed = (limits.cost - cost) * TOKENS_PER_DOLLAR
    if 0 < allowed <= unpriced:
        cause = (
            f"The run has used {unpriced} tokens of a model with no known price. Until you give one under [prices], "
            f"a limit of {allowed:.0f} tokens stands in for the cost limit"
        )
        return _Breach("cost", cause)
    return None


def _check_repeats(history: History, scope: str, allowed: int) -> _Breach | None:
    """Look for a call in the last reply that has had the same result more than `allowed` times."""
    if not allowed:
        return None
    start = history.since("repeats").invocations
    for last in history.batches.get(scope, ()):
        if last.repeat <= allowed or last.position < start:
            continue
        same_calls = history.by_key[last.call.key][-last.repeat :]
        repeats = [each for each in same_calls if each.position >= start and _content(each) == _content(last)]
        if len(repeats) > allowed:
            return _Breach("repeats", f"{describe_call(last)} was called {len(repeats)} times with the same result")
    return None


def _check_cycles(history: History, scope: str, limit: int) -> _Breach | None:
    """Look for a sequence of replies that has come `limit` times in a row, with the same calls and results."""
    rounds = max(limit, 2)
    last_batch = history.batches.get(scope)
    if not limit or not last_batch or last_batch[0].repeat < rounds:
        return None

    recent = history.invocations[history.since("cycles").invocations :][-_CALLS_SEARCHED_FOR_CYCLES:]
    in_scope = (each for each in recent if each.call.scope == scope)
    batches = [list(batch) for _, batch in groupby(in_scope, lambda each: each.call.reply.id)]
    fingerprints = [[(each.call.key, _content(each)) for each in batch] for batch in batches]
    for length in range(2, LONGEST_CYCLE + 1):
        cycle = fingerprints[-length:]
        is_repeated = fingerprints[-length * rounds :] == cycle * rounds
        has_variety = any(batch != cycle[0] for batch in cycle)  # one reply over and over is for `limits.repeats`
        if is_repeated and has_variety:
            names = " → ".join(each.call.name for batch in batches[-length:] for each in batch)
            return _Breach("cycles", f"The calls {names} repeat in a cycle with no new result")
    return None


def _content(invocation: ToolInvocation) -> Content | None:
    return invocation.result.content if invocation.result else None


def _summary_of_results(history: History) -> str:
    """List the latest result of each distinct call since the user's message."""
    latest = {each.call.key: each for each in history.invocations[history.since().invocations :]}
    lines = [f"\n- {describe_call(each)}: {one_line(each.result.text)}" for each in latest.values() if each.result]
    if not lines:
        return ""
    return "\nLearned so far:" + "".join(lines[-_CALLS_IN_SUMMARY:])
