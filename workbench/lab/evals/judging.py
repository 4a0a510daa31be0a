"""Judging one run of a pinned test against what the test expects."""

from workbench.analysis.query import Query
from workbench.lab.evals.case import Expect
from workbench.loop.guards import describe_call
from workbench.session.history import ToolInvocation
from workbench.session.paths import answer_of
from workbench.session.steps import Stop
from workbench.session.tree import Session
from workbench.util.text import one_line

_CALLS_LISTED = 8


def misses(expect: Expect, session: Session, stop: Stop | None) -> list[str]:
    """Return a sentence for each expectation that the run did not meet. It passed if there is none."""
    history = session.branch.history
    missed = _missing_calls(expect.calls, session)

    for query in expect.never:
        if matching := Query.parse(query).calls(session, history):
            missed.append(f"never: {query} matched {_brief(matching[0])}")

    cut = cut_short(session, stop)
    if stop and not cut and stop.reason != "breakpoint":  # a breakpoint is how a trigger test ends
        first_line = stop.message.partition("\n")[0]
        missed.append(f"the run stopped: {first_line}")

    answer = "" if stop else answer_of(history.steps)
    for text in expect.answer:
        if text.casefold() not in answer.casefold():
            instead = cut or repr(one_line(answer, 200))
            missed.append(f"answer: {text!r} is missing: {instead}")

    steps = history.steps[-1].number
    if 0 < expect.max_steps < steps:
        missed.append(f"max_steps: it took {steps} steps, not {expect.max_steps} or fewer")
    return missed


def cut_short(session: Session, stop: Stop | None) -> str | None:
    """If a run ended at a call that a test cannot make, such as an unrecorded write, return a sentence that says so."""
    if stop is None or stop.reason not in ("approval", "unimplemented"):
        return None
    invocation = session.branch.history.batches[stop.scope][stop.index or 0]
    return f"the run ended at {_brief(invocation)}, which has no recorded answer"


def _missing_calls(queries: tuple[str, ...], session: Session) -> list[str]:
    """Match each query to a call of its own, in order. One reply's calls are made at once, so they have no order."""
    history = session.branch.history
    missed = []
    used: set[int] = set()
    earliest_reply = 0
    for query in queries:
        matching = [each for each in Query.parse(query).calls(session, history) if each.position not in used]
        in_order = [each for each in matching if each.call.reply.id >= earliest_reply]
        if in_order:
            used.add(in_order[0].position)
            earliest_reply = in_order[0].call.reply.id
        else:
            problem = "came too early" if matching else "did not happen"
            calls_made = "; ".join(map(_brief, history.invocations[:_CALLS_LISTED])) or "none"
            missed.append(f"calls: {query} {problem} (calls made: {calls_made})")
    return missed


def _brief(invocation: ToolInvocation) -> str:
    return describe_call(invocation, limit=80)
