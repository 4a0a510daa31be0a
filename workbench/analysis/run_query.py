"""What a query means in a verdict, where it is about a whole run and not about one step."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.analysis.query import Query, QuerySubject, QueryTerm
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import with_new_file
from workbench.session.spec import LOAD_SKILL
from workbench.session.steps import Reply, Result, canonical
from workbench.session.tree import Session


def fold(text: str) -> str:
    """Text in the form in which verdicts compare it: in one letter case, with composed accents and plain spaces."""
    return unicodedata.normalize("NFC", text.casefold()).replace("\u00a0", " ").replace("\u202f", " ")


def text_finder(*parts: str) -> Callable[[str], bool]:
    """A test of whether a text holds these parts in order. A number matches only whole: 5000 is not in 150000."""
    patterns = [re.escape(fold(part)) for part in parts]
    patterns[0] = _number_start(parts[0]) + patterns[0]
    patterns[-1] += _number_end(parts[-1])
    compiled = [re.compile(pattern) for pattern in patterns]

    def holds(text: str) -> bool:
        folded, position = fold(text), 0
        for pattern in compiled:
            found = pattern.search(folded, position)
            if not found:
                return False
            position = found.end()
        return True

    return holds


def _number_start(part: str) -> str:
    if re.match(r"\d{3}(?!\d)", part):  # it could be the last group of 1,500
        return r"(?<!\d)(?<!\d[.,])"
    return r"(?<!\d)(?<!\d\.)" if part[:1].isdecimal() else ""


def _number_end(part: str) -> str:
    """Zeros after the decimal point change no number, so 12 is in 12.00 and not in 12.50."""
    if re.search(r"\d\.\d+$", part):
        return r"0*(?!\d)"
    return r"(?!\d|,\d{3}(?!\d)|\.0*[1-9])" if part[-1:].isdecimal() else ""


@dataclass(frozen=True)
class RunClause:
    """Words that must hold on one step of a run or, if the clause is not `wanted`, on none."""

    terms: tuple[QueryTerm, ...]
    wanted: bool = True

    @property
    def is_about_words(self) -> bool:
        return self.terms[0].said

    @property
    def is_about_calls(self) -> bool:
        """Whether a call shows it before it has a result."""
        return not any(term.said or term.needs_result for term in self.terms)

    def matches(self, session: Session, history: History, after: int = 0) -> list[QuerySubject]:
        """The replies and calls later than the step with the id `after` on which all the words hold."""
        return [subject for subject in _subjects(session, history, after) if self.holds(subject)]

    def holds(self, subject: QuerySubject) -> bool:
        for term, finder in zip(self.terms, self._finders, strict=True):
            is_found = any(map(finder, _texts(subject, term))) if finder else term.test(subject)
            if is_found == term.negated:
                return False
        return True

    @cached_property
    def _finders(self) -> list[Callable[[str], bool] | None]:
        return [text_finder(*term.text_parts) if term.text_parts else None for term in self.terms]


def clauses_of(query: Query) -> list[RunClause]:
    """Split a query into the clauses that must all hold for a run.

    Each `said:` word is a clause of its own, and the other words hold together on one step. If those are all
    negated, each one holds for a run that has no such step.
    """
    alone = [term for term in query.terms if term.said]
    together = tuple(term for term in query.terms if not term.said)
    if all(term.negated for term in together):
        alone += together
        together = ()
    clauses = [RunClause((term._replace(negated=False),), wanted=not term.negated) for term in alone]
    return [RunClause(together), *clauses] if together else clauses


def _subjects(session: Session, history: History, after: int) -> Iterator[QuerySubject]:
    """What the agent did and said. The user's messages are no part of that."""
    cassette = Cassette(session, history)
    for step in history.steps:
        if isinstance(step, Reply):
            if step.id > after:
                yield QuerySubject(step, None, cassette)
            for invocation in history.by_step.get(step.id, ()):
                if (invocation.result or step).id > after:
                    yield QuerySubject(invocation.result, invocation, cassette)


def _texts(subject: QuerySubject, term: QueryTerm) -> Iterator[str]:
    step, invocation = subject.step, subject.invocation
    if isinstance(step, Reply) and not (term.said and step.scope):  # a sub-agent's words never reach the user
        yield step.text
    if invocation and not term.said:
        yield canonical([invocation.call.name, invocation.call.input]).decode()
        yield from _strings_in(invocation.call.input)  # JSON's escapes hide line ends and quotes
        if isinstance(step, Result):
            yield _without_sources(step, invocation, subject.cassette.session)


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def _without_sources(result: Result, invocation: ToolInvocation, session: Session) -> str:
    """A result's text without the instructions in it. Loading a skill that says "sorry" is not saying sorry."""
    if invocation.call.name == LOAD_SKILL and not result.is_error:
        return ""
    text = result.text
    spans = session.spans.get(result.id) or session.spans.get(result.source, ())  # a reused result is a copy
    sources = [span.text for span in spans]
    sources += [source for skill in invocation.spec.skills for source in (skill.text, skill.body)]
    for source in sources:
        if source.strip():
            text = with_new_file(text, source, "")
    return text
