"""Scorers for runs: whether one matches a query, or does as the recording did.

A trial is often cut at a call that has no recorded answer. What happened before the cut is known. That something did
not happen is known only if the run got as far as the decision in question.
"""

from collections.abc import Sequence

from workbench.analysis.query import Query, QuerySubject
from workbench.analysis.run_query import RunClause, clauses_of
from workbench.lab.answers import contradicts
from workbench.lab.scores import Score
from workbench.lab.variants import AT_THE_DECISION, TrialRun
from workbench.loop.guards import describe_call
from workbench.session.history import History, ToolInvocation
from workbench.session.paths import answer_of, status_of
from workbench.session.steps import Reply
from workbench.session.tree import Session

_STOPS_AT_A_CALL = ("approval", "unimplemented", "may_have_run")


def cut_call(run: TrialRun) -> ToolInvocation | None:
    """The call with no recorded answer that ended a run, if one did."""
    if run.stop is None or run.stop.reason not in _STOPS_AT_A_CALL:
        return None
    return run.branch.history.batches[run.stop.scope][run.stop.index or 0]


def is_cut(run: TrialRun) -> bool:
    return run.stop is not None and run.stop.reason != "user_ended"


def unjudged(run: TrialRun) -> Score:
    """The score of a run that was cut too early to tell."""
    assert run.stop
    invocation = cut_call(run)
    if invocation is None:
        cause = run.stop.message.partition("\n")[0]
        way_out = "`--user recorded` sends the recorded messages." if run.stop.reason == "no_user" else ""
        return Score("unjudged", f"The run stopped: {cause}", way_out)
    name = invocation.call.name
    tool = invocation.spec.tools_by_name.get(name)
    if tool and tool.kind == "external" and tool.version:
        cause = f"The run was cut at a new call of {name}, whose code from then is gone."
        return Score("unjudged", cause, "Record a run that makes this call with that code, or put the code back.")
    return Score(
        "unjudged",
        f"The run was cut at a call of {name}, which has no recorded answer.",
        "Rerun once and answer that call, then sample from that branch; or ask about an earlier decision.",
    )


def describe_cut(invocation: ToolInvocation) -> str:
    return describe_call(invocation, limit=80)


class QueryScorer:
    """A hit is a run that matches `query`. The `recordings` show where the decision in question is made."""

    def __init__(self, query: Query, session: Session, recordings: Sequence[History], start_number: int = 0) -> None:
        self._clauses = [(clause, _decision(clause, session, recordings, start_number)) for clause in clauses_of(query)]

    def __call__(self, run: TrialRun) -> Score:
        if run.stop and run.stop.failed:
            return Score.of_failure(run.stop)
        is_known = True
        for clause, decision in self._clauses:
            happened = bool(clause.matches(run.session, run.branch.history, run.first_id))
            if not happened and not _is_settled(clause, decision, run):
                is_known = False
            elif happened != clause.wanted:
                return Score("miss")
        return Score("hit") if is_known else unjudged(run)


class _RecordedDecision:
    """The reply at which a recording made the call in question."""

    def __init__(self, recording: History, reply: Reply) -> None:
        before = History(step for step in recording.steps if step.id <= reply.id)
        self._point = before.point
        self._earlier_calls = [each.call.name for each in before.invocations if each.call.reply is not reply]

    def is_reached_by(self, run: TrialRun) -> bool:
        """Whether a run got this far. One that is cut at its version of an earlier call has not, however long it is."""
        history, cut = run.branch.history, cut_call(run)
        if cut:
            made = [each.call.name for each in history.invocations[: cut.position + 1]]
            if made.count(cut.call.name) <= self._earlier_calls.count(cut.call.name):
                return False
        return history.point >= self._point


def _is_settled(clause: RunClause, decision: _RecordedDecision | None, run: TrialRun) -> bool:
    """Whether a run got far enough to show that what a clause describes did not happen."""
    if not is_cut(run) or (decision and decision.is_reached_by(run)):
        return True
    is_at_the_decision = run.stop is not None and run.stop.code == AT_THE_DECISION
    return is_at_the_decision and clause.is_about_calls


def _decision(
    clause: RunClause, session: Session, recordings: Sequence[History], start_number: int
) -> _RecordedDecision | None:
    """Where a clause is settled. None if only the end of the run settles it, as for words and results."""
    if clause.is_about_words:
        return None
    for recording in recordings:
        for subject in clause.matches(session, recording):
            invocation = subject.invocation
            if invocation and invocation.call.reply.number >= start_number:
                is_in_the_call = clause.holds(QuerySubject(None, invocation, subject.cassette))
                return _RecordedDecision(recording, invocation.call.reply) if is_in_the_call else None
    # With no such call, a recording that itself ends at a waiting call shows no more than a run that got as far.
    waiting = [each for each in recordings[0].invocations[-1:] if each.result is None]
    if waiting and clause.is_about_calls:
        return _RecordedDecision(recordings[0], waiting[0].call.reply)
    return None


class RecordingScorer:
    """A hit is a run that makes the recording's calls from `start_id` on, and does not contradict its answer."""

    def __init__(self, recording: History, start_id: int) -> None:
        self._calls = _call_keys(recording, start_id)
        self._is_whole = status_of(recording.steps)[0] == "done"
        self._answer = answer_of(recording.steps)

    def __call__(self, run: TrialRun) -> Score:
        if run.stop and run.stop.failed:
            return Score.of_failure(run.stop)
        history = run.branch.history
        calls = _call_keys(history, run.first_id)
        if not self._is_whole:  # nothing is known of what it would have done next
            calls = calls[: len(self._calls)]
            if calls == self._calls:
                return Score("hit")
        if is_cut(run) and calls == self._calls[: len(calls)]:
            return unjudged(run)
        return Score.of(calls == self._calls and not contradicts(answer_of(history.steps), self._answer))


def _call_keys(history: History, first_id: int) -> list[bytes]:
    calls = (each.call for each in history.invocations)
    return [call.key for call in calls if call.reply.id >= first_id and not call.scope]
