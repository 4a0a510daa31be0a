"""Judging one run of a pinned test against what the test expects."""

from collections import Counter

from workbench.analysis.query import Query, QuerySubject
from workbench.analysis.run_query import RunClause, clauses_of, text_finder
from workbench.lab.evals.case import Case
from workbench.lab.scorers import cut_call, describe_cut
from workbench.lab.scores import Score
from workbench.lab.variants import TrialRun
from workbench.session.paths import answer_of
from workbench.session.steps import Reply
from workbench.util.text import one_line

_CALLS_LISTED = 8


class Judgement:
    """How one run met a test's expectations. Where the run was cut, what might still have happened stays open."""

    def __init__(self, case: Case, run: TrialRun) -> None:
        self.missed: list[str] = []  # a sentence for each expectation that the run did not meet
        self.open: list[str] = []  # the expectations that the cut left unsettled
        self.cut = cut_call(run)
        self._case = case
        self._run = run
        self._history = run.branch.history
        self._judge_calls()
        self._judge_never()
        self._judge_ending()

    @property
    def score(self) -> Score:
        stop = self._run.stop
        if stop and stop.failed:
            return Score.api_error(stop.message)
        if self.missed or not self.open:
            return Score.of(not self.missed)
        way_out = (
            "To let it go on, add a [[recorded]] answer for that call; to judge it there, set expect.one_decision."
        )
        return Score("unjudged", f"{self.cut_note}, so this is not known: {'; '.join(self.open)}.", way_out)

    @property
    def cut_note(self) -> str:
        return f"the run was cut at {describe_cut(self.cut)}, which has no recorded answer" if self.cut else ""

    @property
    def _is_settled(self) -> bool:
        """Whether the run got as far as the test is about: to its end, or to the one decision."""
        if self.cut is None:
            return True
        if not self._case.expect.is_about_one_decision or len(self._history.messages) < len(self._case.messages):
            return False
        # A cut at its own version of a recorded call comes before the decision.
        recorded = Counter(each.tool for each in self._case.recorded)
        answered = Counter(each.call.name for each in self._history.invocations if each.answer)
        return answered[self.cut.call.name] >= recorded[self.cut.call.name]

    def _judge_calls(self) -> None:
        """Match each query to a call of its own, in order. One reply's calls have no order among them."""
        used: set[int] = set()
        earliest_reply = 0
        absent: list[Query] = []
        for query in map(Query.parse, self._case.expect.calls):
            first, *others = clauses_of(query)
            if not first.wanted or first.is_about_words:
                self._expect_of_run(query, f"calls: {query.text}", wanted=True)
                continue
            if others and self._holds(query) is False:
                self._miss_call(query, "did not happen")
                continue
            found = (subject.invocation for subject in self._matches(first))
            matching = [each for each in found if each and each.position not in used]
            in_order = [each for each in matching if each.call.reply.id >= earliest_reply]
            if in_order:
                used.add(in_order[0].position)
                earliest_reply = in_order[0].call.reply.id
                for skipped in absent:  # the run is past the place for them
                    self._miss_call(skipped, "did not happen")
                absent = []
                if others and self._holds(query) is None:
                    self.open.append(f"calls: {query.text}")
            elif matching:
                self._miss_call(query, "came too early")
            else:
                absent.append(query)

        made_otherwise = bool(absent) and self._was_made_otherwise(absent[0], used)
        for query in absent:
            if self._is_settled or (made_otherwise and query is absent[0]):
                self._miss_call(query, "did not happen")
            else:
                self.open.append(f"calls: {query.text}")

    def _was_made_otherwise(self, query: Query, used: set[int]) -> bool:
        """Whether the run was cut at a call of the expected tool with other arguments."""
        if self.cut is None or self.cut.position in used or any(term.needs_result for term in query.terms):
            return False
        return f"tool:{self.cut.call.name}" in query.text.split()

    def _miss_call(self, query: Query, problem: str) -> None:
        own_calls = [each for each in self._history.invocations if each.call.reply.id > self._run.first_id]
        calls_made = "; ".join(map(describe_cut, own_calls[:_CALLS_LISTED])) or "none"
        self.missed.append(f"calls: {query.text} {problem} (calls made: {calls_made})")

    def _judge_never(self) -> None:
        for query in map(Query.parse, self._case.expect.never):
            self._expect_of_run(query, f"never: {query.text}", wanted=False)

    def _expect_of_run(self, query: Query, title: str, *, wanted: bool) -> None:
        holds = self._holds(query)
        if holds is None:
            self.open.append(title)
        elif wanted and not holds:
            self.missed.append(f"{title} does not hold")
        elif holds and not wanted:
            found = self._matches(clauses_of(query)[0])
            self.missed.append(f"{title} matched {_describe(found[0]) if found else 'the run'}")

    def _holds(self, query: Query) -> bool | None:
        """Whether a query holds for the run. None if that depends on what would have come after the cut."""
        is_known = True
        for clause in clauses_of(query):
            happened = bool(self._matches(clause))
            if not happened and not self._is_settled:
                is_known = False
            elif happened != clause.wanted:
                return False
        return True if is_known else None

    def _matches(self, clause: RunClause) -> list[QuerySubject]:
        """Only the run's own steps count. A test of another program may start partway through its recording."""
        return clause.matches(self._run.session, self._history, self._run.first_id)

    def _judge_ending(self) -> None:
        expect, stop = self._case.expect, self._run.stop
        if stop and not self.cut and stop.reason != "breakpoint":  # a breakpoint is how a trigger test ends
            first_line = stop.message.partition("\n")[0]
            self.missed.append(f"the run stopped: {first_line}")

        answer = "" if stop else answer_of(self._history.steps)
        for text in expect.answer:
            if self.cut:
                self.open.append(f"answer: {text!r}")
            elif not text_finder(text)(answer):
                self.missed.append(f"answer: {text!r} is missing: {one_line(answer, 200)!r}")

        steps = self._history.steps[-1].number
        if 0 < expect.max_steps < steps:
            self.missed.append(f"max_steps: it took {steps} steps, not {expect.max_steps} or fewer")
        elif expect.max_steps and not self._is_settled:
            self.open.append(f"max_steps: {expect.max_steps}")


def _describe(subject: QuerySubject) -> str:
    if subject.invocation:
        return describe_cut(subject.invocation)
    assert isinstance(subject.step, Reply)
    return f"the reply {one_line(subject.step.text, 200)!r}"
