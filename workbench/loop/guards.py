"""The limits on one user message. Going on from a guard's pause starts its count afresh."""

from itertools import groupby

from workbench.agent.settings import Limits
from workbench.session.history import History, ToolInvocation
from workbench.session.spend import dollars
from workbench.session.steps import GuardName, Stop, canonical
from workbench.util.text import one_line

LONGEST_CYCLE = 8  # model calls
_SUMMARY_CALLS = 8


def tripped_guard(history: History, scope: str, limits: Limits) -> Stop | None:
    """Why the model should not be asked again just now."""
    found = (
        _repeats(history, scope, limits.repeats) or _cycle(history, scope, limits.cycles) or _budget(history, limits)
    )
    if found is None:
        return None
    reason, cause = found
    return Stop(scope=scope, reason=reason, message=f"{cause} (limits.{reason}).{_learned(history)}")


def _budget(history: History, limits: Limits) -> tuple[GuardName, str] | None:
    spend = history.spend
    if 0 < limits.model_calls <= (calls := spend.model_calls - history.since("model_calls").spend.model_calls):
        return "model_calls", f"The model was asked {calls} times without finishing"
    if 0 < limits.seconds <= (seconds := history.seconds - history.since("seconds").seconds):
        return "seconds", f"The run has worked for {seconds:.1f} seconds"
    if 0 < limits.tokens <= (tokens := spend.tokens - history.since("tokens").spend.tokens):
        return "tokens", f"The run has used {tokens} tokens"
    if 0 < limits.cost <= (cost := spend.cost - history.since("cost").spend.cost):
        return "cost", f"The run has cost {dollars(cost)}"
    return None


def _repeats(history: History, scope: str, allowed: int) -> tuple[GuardName, str] | None:
    start = history.since("repeats").invocations
    for last in history.batches.get(scope, ()):
        if 0 < allowed < last.repeat and last.position >= start:
            same = history.by_key[last.call.key][-last.repeat :]
            count = sum(each.position >= start and _outcome(each) == _outcome(last) for each in same)
            if count > allowed:
                return "repeats", f"{_brief(last)} was called {count} times with the same result"
    return None


def _cycle(history: History, scope: str, rounds: int) -> tuple[GuardName, str] | None:
    """The same few replies in a row, `rounds` times over, with nothing new coming back."""
    last = history.batches.get(scope)
    if not rounds or not last or last[0].repeat < max(rounds, 2):
        return None
    recent = [
        each for each in history.invocations[history.since("cycles").invocations :][-500:] if each.call.scope == scope
    ]
    batches = [list(batch) for _, batch in groupby(recent, lambda each: each.call.reply.id)]
    seen = [[(each.call.key, _outcome(each)) for each in batch] for batch in batches]
    for length in range(2, LONGEST_CYCLE + 1):
        lap = seen[-length:]
        if seen[-length * max(rounds, 2) :] == lap * max(rounds, 2) and any(batch != lap[0] for batch in lap):
            names = " → ".join(each.call.name for batch in batches[-length:] for each in batch)
            return "cycles", f"The calls {names} go round in a cycle with no new result"
    return None


def _outcome(invocation: ToolInvocation) -> object:
    return invocation.result and invocation.result.content


def _brief(invocation: ToolInvocation) -> str:
    return f"{invocation.call.name} {one_line(canonical(invocation.call.input).decode())}"


def _learned(history: History) -> str:
    """The latest result of each distinct call of this turn."""
    latest = {each.call.key: each for each in history.invocations[history.since().invocations :]}
    lines = [f"\n- {_brief(each)}: {one_line(each.result.text)}" for each in latest.values() if each.result]
    return "".join(["\nLearned so far:", *lines[-_SUMMARY_CALLS:]]) if lines else ""
