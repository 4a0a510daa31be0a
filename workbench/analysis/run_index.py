"""What a query needs of one run, in little memory: its text as bytes, and its steps without their text."""

from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from workbench.analysis.query import Query, QuerySubject, QueryTerm, call_text, split_words
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import skills_loaded
from workbench.session.spec import AgentSpec, Skill, Tool
from workbench.session.steps import Call, Notice, Origin, Reply, Result, Stop, User
from workbench.session.tree import Session
from workbench.session.wrappers import codex_skill_name, command_name

_SEPARATOR = b"\xff"  # in no UTF-8 text, so no match reaches across it
_NO_RECORDING = Cassette(Session(), History())
_NO_REPLY = Reply(content=[], stop_reason="tool_use")


class RunIndex:
    """A run's steps as queries see them. Here `is:error` also holds for the errors that were inferred.

    Attributes:
        text: The casefolded text of every step, in UTF-8.
        starts: Where each step's text starts, and then where the last one ends.
        subjects: The steps, in the same order. Those that differ only in their text are one object.
        said: How many of them come before the calls: the messages, replies, notices and stops.
        distinct: Each of those objects once.
    """

    __slots__ = ("distinct", "said", "starts", "subjects", "text")

    def __init__(
        self, session: Session, history: History, inferred_errors: Collection[int], repeated: Collection[int]
    ) -> None:
        """Index a history without the `repeated` steps, which are counted where they first happened."""
        texts: list[bytes] = []
        self.subjects: list[QuerySubject] = []
        for step in history.steps:
            if step.id in repeated:
                continue
            if type(step) is Reply:
                text = step.text
                texts.append(_folded(text) if text else _SEPARATOR)
                self.subjects.append(_plain_subject(Reply, step.origin, step.seconds))
            elif type(step) is User or type(step) is Notice:
                text = step.text
                texts.append(_folded(text))
                if command_name(text) or codex_skill_name(text):  # its text shows which skill it loaded
                    self.subjects.append(QuerySubject(step, None, _NO_RECORDING))
                else:
                    self.subjects.append(_plain_subject(type(step), step.origin, 0))
            elif isinstance(step, Stop):
                texts.append(_folded(step.message))
                stop = Stop(reason=step.reason, message="", failed=step.failed, origin=step.origin)
                self.subjects.append(QuerySubject(stop, None, _NO_RECORDING))
        self.said = len(self.subjects)
        self.distinct = list(dict(zip(map(id, self.subjects), self.subjects, strict=True)).values())

        divergence = Cassette(session, history).divergence if history.forks else None
        for invocation in history.invocations:
            if invocation.call.reply.id in repeated:
                continue
            result = invocation.result
            texts.append(_folded(result.text if result else "") + _folded(call_text(invocation.call)))
            is_error = result is not None and (result.is_error or result.id in inferred_errors)
            subject = _call_subject(invocation, is_error, diverges=invocation is divergence)
            self.subjects.append(subject)
            self.distinct.append(subject)
        self.text = b"".join(texts)
        self.starts = array("I", accumulate(map(len, texts), initial=0))

    def may_continue(self, earlier: "RunIndex") -> bool:
        """Whether this run may be `earlier` gone on or tried again: it begins with all that was said there."""
        if not self.text.startswith(earlier.text[: earlier.starts[earlier.said]]):
            return False
        is_answered = any(isinstance(subject.step, Reply) for subject in earlier.distinct)
        return len(self.subjects) > len(earlier.subjects) or not is_answered

    def steps_with(self, parts: Sequence[bytes]) -> Iterator[int]:
        """Yield the position of each step whose text has these parts in order."""
        longest = max(parts, key=len)
        found = self.text.find(longest)
        while 0 <= found < len(self.text):
            position = bisect_right(self.starts, found) - 1
            if len(parts) == 1 or self.has_text(position, parts):
                yield position
            found = self.text.find(longest, self.starts[position + 1])

    def has_text(self, position: int, parts: Sequence[bytes]) -> bool:
        """Whether one step has these parts in order, in its own text or in its call."""
        text = self.text[self.starts[position] : self.starts[position + 1]]
        return any(_has_in_order(piece, parts) for piece in text.split(_SEPARATOR))


class RunFilter:
    """A query, as a test of whole runs.

    `meta.*` is about the run, and the other words must all hold on one step. If all of those are negated, the run
    must have no step with any of them.
    """

    def __init__(self, query: Query) -> None:
        words = [word.removeprefix("-") for word in split_words(query.text)]
        # The names of the run's own fields that it tests.
        self.fields = [
            word.partition(":")[0].removeprefix("meta.")
            for word, term in zip(words, query.terms, strict=True)
            if term.meta_test
        ]
        self._meta_tests = [(term.meta_test, term.negated) for term in query.terms if term.meta_test]
        terms = [term for term in query.terms if not term.meta_test]
        self._required: list[_StepTest] = []
        self._forbidden: list[_StepTest] = []
        if all(term.negated for term in terms):
            self._forbidden = [_StepTest([term._replace(negated=False)]) for term in terms]
        else:
            self._required = [_StepTest(terms)]

    def holds(self, meta: Mapping[str, Any], index: RunIndex) -> bool:
        # Plain loops, since this runs for each of many thousand runs while the user waits.
        for meta_test, negated in self._meta_tests:
            if meta_test(meta) == negated:
                return False
        for test in self._required:
            if not test.holds_in(index):
                return False
        for test in self._forbidden:  # noqa: SIM110
            if test.holds_in(index):
                return False
        return True


class _StepTest:
    """Words that must all hold on one step."""

    def __init__(self, terms: list[QueryTerm]) -> None:
        others = tuple(term for term in terms if not term.text_parts)
        self._holds = others[0].test if len(others) == 1 and not others[0].negated else Query("", others).holds
        self._texts = [(_encoded(term.text_parts), term) for term in terms if term.text_parts]
        self._lead = next((parts for parts, term in self._texts if not term.negated), None)

    def holds_in(self, index: RunIndex) -> bool:
        if not self._texts:
            return any(map(self._holds, index.distinct))
        positions = index.steps_with(self._lead) if self._lead else range(len(index.subjects))
        for position in positions:
            subject = index.subjects[position]
            if not self._holds(subject):
                continue
            for parts, term in self._texts:
                is_in_scope = not term.said or isinstance(subject.step, Reply)
                has_text = is_in_scope and (parts is self._lead or index.has_text(position, parts))
                if has_text == term.negated:
                    break
            else:
                return True
        return False


def _folded(text: str) -> bytes:
    return text.casefold().encode("utf-8", "backslashreplace") + _SEPARATOR


def _encoded(parts: Sequence[str]) -> list[bytes]:
    return [part.encode(errors="backslashreplace") for part in parts]


def _has_in_order(text: bytes, parts: Sequence[bytes]) -> bool:
    for part in filter(None, parts):
        _, found, text = text.partition(part)
        if not found:
            return False
    return True


@lru_cache(maxsize=256)
def _plain_subject(kind: type[User | Reply | Notice], origin: Origin, seconds: float) -> QuerySubject:
    if issubclass(kind, Reply):
        return QuerySubject(Reply(content=[], stop_reason="", origin=origin, seconds=seconds), None, _NO_RECORDING)
    return QuerySubject(kind(content=[], origin=origin), None, _NO_RECORDING)


def _call_subject(invocation: ToolInvocation, is_error: bool, *, diverges: bool) -> QuerySubject:
    """Copy a call without what would keep its session in memory: its reply, its result's text and the prompt."""
    call, result, skills = invocation.call, invocation.result, invocation.spec.skills
    if result:
        # Its text is what shows that a result loaded a skill.
        text = result.text if skills and skills_loaded(call, result, invocation.spec) else ""
        result = _bare_result(text, is_error, result.origin, result.seconds)
    spec = _bare_spec(call.name, invocation.writes, skills)
    bare_call = Call(_NO_REPLY, call.index, "", spec.tools[0].name, call.input)
    bare = ToolInvocation(bare_call, spec, invocation.position, invocation.repeat, invocation.cost, result)
    cassette = _NO_RECORDING
    if diverges:
        cassette = Cassette(_NO_RECORDING.session, _NO_RECORDING.history)
        cassette.divergence = bare
    return QuerySubject(result, bare, cassette)


@lru_cache(maxsize=256)
def _bare_result(text: str, is_error: bool, origin: Origin, seconds: float) -> Result:
    return Result(content=text, is_error=is_error, origin=origin, seconds=seconds)


@lru_cache(maxsize=1024)
def _bare_spec(tool: str, writes: bool, skills: tuple[Skill, ...]) -> AgentSpec:
    return AgentSpec(tools=(Tool(definition={"name": tool}, read_only=not writes),), skills=skills)
