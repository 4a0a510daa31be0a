"""Judging one run of a pinned test against what the test expects."""

from collections import Counter

from workbench.analysis.query import Query, QuerySubject, argument_text, split_words
from workbench.analysis.run_query import RunClause, clauses_of, text_finder
from workbench.lab.evals.case import Case
from workbench.lab.evals.verdicts import Expectation
from workbench.lab.scorers import cut_call, describe_cut
from workbench.lab.scores import Score
from workbench.lab.variants import TrialRun
from workbench.session.cassette import Cassette
from workbench.session.history import ToolInvocation
from workbench.session.paths import answer_of
from workbench.session.steps import Reply
from workbench.util.text import one_line

_CALLS_LISTED = 8


class Judgement:
    """How one run met a test's expectations. Where the run was cut, what might still have happened stays open."""

    def __init__(self, case: Case, run: TrialRun) -> None:
        self.missed: list[str] = []  # a sentence for each expectation that the run did not meet
        self.expectations: list[Expectation] = []  # the same, as what was expected beside what happened
        self.open: list[str] = []  # the expectations that the cut left unsettled
        self.cut = cut_call(run)
        self._used: set[int] = set()  # the positions of the calls that have matched a query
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
            return Score.of_failure(stop)
        if self.missed or not self.open:
            return Score.of(not self.missed)
        way_out = (
            "To let it go on, add a [[recorded]] answer for that call; to judge it there, set expect.one_decision."
        )
        if self._case.expect.check or self._case.dataset:
            way_out = f"To let writes run, set sandbox = true in workbench.toml. {way_out}"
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

    @property
    def can_ask_judge(self) -> bool:
        """Whether the run got far enough for a judge: to its answer, or to the one decision."""
        return self._run.stop is None or (self.cut is not None and self._is_settled)

    def _judge_calls(self) -> None:
        """Match each query to a call of its own, in order. One reply's calls have no order among them."""
        used = self._used
        earliest_reply = 0
        absent: list[Query] = []
        for query in map(Query.parse, self._case.expect.calls):
            first, *others = clauses_of(query)
            if not first.wanted or first.is_about_words:
                self._expect_of_run(query, "calls", wanted=True)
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
        own_calls = self._own_calls
        calls_made = "; ".join(map(describe_cut, own_calls[:_CALLS_LISTED])) or "none"
        others = len(own_calls) - _CALLS_LISTED
        if others > 0:
            calls_made += f"; and {others} more"
        sentence = f"calls: {query.text} {problem} (calls made: {calls_made})"
        expected, got = query.text, f"no such call, among {len(own_calls)}"
        if problem == "came too early":
            got = f"{_tool_of(query)} {problem}"
        elif nearest := self._nearest_call(query):
            invocation, words = nearest
            name = invocation.call.name
            expected = f"{name}\n" + "\n".join(words)
            got = f"{name}\n" + "\n".join(_counterpart(word, invocation) for word in words)
            sentence += f". The nearest is {one_line(got, 300)}"
        elif tool := _tool_of(query):
            got = f"no call of {tool} that is not already matched" if self._calls_of(tool) else f"no call of {tool}"
        self._miss(sentence, "calls", expected, got.strip())

    @property
    def _own_calls(self) -> list[ToolInvocation]:
        return [each for each in self._history.invocations if each.call.reply.id > self._run.first_id]

    def _calls_of(self, tool: str) -> list[ToolInvocation]:
        return [each for each in self._own_calls if each.call.name == tool]

    def _nearest_call(self, query: Query) -> tuple[ToolInvocation, list[str]] | None:
        """The unmatched call of the expected tool for which the fewest words fail, with those words."""
        cassette = Cassette(self._run.session, self._history)
        words = list(zip(split_words(query.text), query.terms, strict=True))
        candidates = []
        for invocation in self._calls_of(_tool_of(query)):
            subject = QuerySubject(invocation.result, invocation, cassette)
            failing = [word for word, term in words if term.test(subject) == term.negated]
            if failing and invocation.position not in self._used:
                candidates.append((invocation, failing))
        return min(candidates, key=lambda candidate: len(candidate[1]), default=None)

    def _miss(self, sentence: str, kind: str, expected: str, got: str) -> None:
        self.missed.append(sentence)
        self.expectations.append(Expectation(kind, expected, got, met=False))

    def _judge_never(self) -> None:
        for query in map(Query.parse, self._case.expect.never):
            self._expect_of_run(query, "never", wanted=False)

    def _expect_of_run(self, query: Query, kind: str, *, wanted: bool) -> None:
        title = f"{kind}: {query.text}"
        holds = self._holds(query)
        if holds is None:
            self.open.append(title)
        elif wanted and not holds:
            self._miss(f"{title} does not hold", kind, query.text, "it does not hold")
        elif holds and not wanted:
            found = self._matches(clauses_of(query)[0])
            matched = _describe(found[0]) if found else "the run"
            self._miss(f"{title} matched {matched}", kind, query.text, matched)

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
            self._miss(f"the run stopped: {first_line}", "run", "an answer", first_line)

        answer = "" if stop else answer_of(self._history.steps)
        for text in expect.answer:
            if self.cut:
                self.open.append(f"answer: {text!r}")
            elif not text_finder(text)(answer):
                sentence = f"answer: {text!r} is missing: {one_line(answer, 200)!r}"
                self._miss(sentence, "answer", text, one_line(answer, 1000) or "no answer")

        steps = self._history.steps[-1].number
        if 0 < expect.max_steps < steps:
            sentence = f"max_steps: it took {steps} steps, not {expect.max_steps} or fewer"
            self._miss(sentence, "max_steps", f"{expect.max_steps} or fewer", str(steps))
        elif expect.max_steps and not self._is_settled:
            self.open.append(f"max_steps: {expect.max_steps}")

        if self.cut and expect.check:
            self.open.append(f"check: {expect.check}")
        if not self._is_settled:
            self.open += [f"judge: {statement}" for statement in expect.judge]


def _tool_of(query: Query) -> str:
    """The tool that a query names, if it names one."""
    names = [word.removeprefix("tool:") for word in split_words(query.text) if word.startswith("tool:")]
    return names[0] if names and "*" not in names[0] else ""


def _counterpart(word: str, invocation: ToolInvocation) -> str:
    """What a call has in the place of a query word that it does not match."""
    key = word.removeprefix("-").partition(":")[0]
    if not key.startswith("input."):
        return one_line(invocation.result.text) if invocation.result else "no result"
    text = argument_text(invocation.call, key.removeprefix("input."))
    return f"no {key}" if text is None else f"{key}:{text}"


def _describe(subject: QuerySubject) -> str:
    if subject.invocation:
        return describe_cut(subject.invocation)
    assert isinstance(subject.step, Reply)
    return f"the reply {one_line(subject.step.text, 200)!r}"
