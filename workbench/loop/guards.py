"""The limits on one user message. Going on from a guard's pause starts its count afresh."""

from itertools import groupby

from workbench.agent.settings import Limits
from workbench.session.display import one_line
from workbench.session.spend import dollars
from workbench.session.steps import Stop, canonical
from workbench.session.trail import Exchange, Trail

LONGEST_CYCLE = 8  # model calls
_SUMMARY_CALLS = 8


def tripped_guard(trail: Trail, scope: str, limits: Limits) -> Stop | None:
    """Why the model should not be asked again just now."""
    found = _repeats(trail, scope, limits.repeats) or _cycle(trail, scope, limits.cycles) or _budget(trail, limits)
    if found is None:
        return None
    reason, cause = found
    return Stop(scope=scope, reason=reason, message=f"{cause} (limits.{reason}).{_learned(trail)}")


def _budget(trail: Trail, limits: Limits) -> tuple[str, str] | None:
    spend = trail.spend
    if 0 < limits.model_calls <= (calls := spend.model_calls - trail.since("model_calls").spend.model_calls):
        return "model_calls", f"The model was asked {calls} times without finishing"
    if 0 < limits.seconds <= (seconds := trail.seconds - trail.since("seconds").seconds):
        return "seconds", f"The run has worked for {seconds:.1f} seconds"
    if 0 < limits.tokens <= (tokens := spend.tokens - trail.since("tokens").spend.tokens):
        return "tokens", f"The run has used {tokens} tokens"
    if 0 < limits.cost <= (cost := spend.cost - trail.since("cost").spend.cost):
        return "cost", f"The run has cost {dollars(cost)}"
    return None


def _repeats(trail: Trail, scope: str, allowed: int) -> tuple[str, str] | None:
    start = trail.since("repeats").exchanges
    for last in trail.batches.get(scope, ()):
        if 0 < allowed < last.repeat and last.position >= start:
            same = trail.by_key[last.call.key][-last.repeat :]
            count = sum(each.position >= start and _outcome(each) == _outcome(last) for each in same)
            if count > allowed:
                return "repeats", f"{_brief(last)} was called {count} times with the same result"
    return None


def _cycle(trail: Trail, scope: str, rounds: int) -> tuple[str, str] | None:
    """The same few replies in a row, `rounds` times over, with nothing new coming back."""
    last = trail.batches.get(scope)
    if not rounds or not last or last[0].repeat < max(rounds, 2):
        return None
    recent = [each for each in trail.exchanges[trail.since("cycles").exchanges :][-500:] if each.call.scope == scope]
    batches = [list(batch) for _, batch in groupby(recent, lambda each: each.call.reply.id)]
    seen = [[(each.call.key, _outcome(each)) for each in batch] for batch in batches]
    for length in range(2, LONGEST_CYCLE + 1):
        lap = seen[-length:]
        if seen[-length * max(rounds, 2) :] == lap * max(rounds, 2) and any(batch != lap[0] for batch in lap):
            names = " → ".join(each.call.name for batch in batches[-length:] for each in batch)
            return "cycles", f"The calls {names} go round in a cycle with no new result"
    return None


def _outcome(exchange: Exchange) -> object:
    return exchange.result and exchange.result.content


def _brief(exchange: Exchange) -> str:
    return f"{exchange.call.name} {one_line(canonical(exchange.call.input).decode())}"


def _learned(trail: Trail) -> str:
    """The latest result of each distinct call of this turn."""
    latest = {each.call.key: each for each in trail.exchanges[trail.since().exchanges :]}
    lines = [f"\n- {_brief(each)}: {one_line(each.result.text)}" for each in latest.values() if each.result]
    return "".join(["\nLearned so far:", *lines[-_SUMMARY_CALLS:]]) if lines else ""
