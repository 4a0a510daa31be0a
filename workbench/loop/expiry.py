"""Telling the model that a result has expired: it is older than its tool's `ttl`."""

from workbench.session.history import History
from workbench.session.spec import NOTE_MARK, AgentSpec
from workbench.session.steps import Notice, Result, text_blocks
from workbench.session.tree import Session


def expiry_notice(session: Session, history: History, spec: AgentSpec, scope: str, now: float) -> Notice | None:
    """Return a notice about the results that have expired since the last one, if any have.

    The results themselves are not changed, which keeps the history and the prompt cache valid.
    """
    ttls = {tool.name: tool.ttl for tool in spec.tools if tool.ttl}
    if not ttls:
        return None
    scope_began = history.entered.get(scope, 0)  # an earlier sub-agent may have had the same scope
    sentences: dict[int, str] = {}  # by the result's id
    for invocation in history.invocations:
        call, result = invocation.call, invocation.result
        if call.scope != scope or call.name not in ttls:
            continue
        if result is None or result.is_error or result.id < scope_began or result.id in history.flagged_expired:
            continue
        age = now - _time_fetched(result, session)
        if age > ttls[call.name]:
            sentences[result.id] = f"The result of {call.name} ({call.id}) is {age:.0f} seconds old and has expired."
    if not sentences:
        return None
    text = " ".join([NOTE_MARK, *sentences.values(), "Call the tool again before relying on it."])
    return Notice(scope=scope, content=text_blocks(text), stale=tuple(sentences))


def _time_fetched(result: Result, session: Session) -> float:
    """A cached result is as old as the result that it repeats."""
    if result.origin == "cached":
        return session.steps.get(result.source, result).at
    return result.at
