"""What each kind of query word tests."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.analysis.query.values import (
    MISSING,
    call_text,
    composed,
    contains_in_order,
    literal_parts,
    matcher,
    text_forms,
    value_at,
)
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import skills_loaded
from workbench.session.steps import Notice, Reply, Result, Setup, Step, Stop, User
from workbench.session.wrappers import codex_skill_name, command_name


class QuerySubject(NamedTuple):
    """What a query is tested against: a call, with its result as `step` if it has one, or any other step."""

    step: Step | None
    invocation: ToolInvocation | None
    cassette: Cassette
    infers_errors: bool = False  # a search does. A breakpoint or a verdict goes by the flag alone


class QueryTerm(NamedTuple):
    """One word of a query, compiled."""

    test: Callable[[QuerySubject], bool]
    needs_result: bool = False  # a breakpoint can test it only after the call has run
    negated: bool = False
    text_parts: tuple[str, ...] = ()  # of a word that looks for text, which a verdict does in its own way
    said: bool = False  # it looks only in replies
    meta_test: Callable[[Mapping[str, Any]], bool] | None = None  # of `meta.NAME`: its test of a run's own fields


def meta_of(history: History) -> Mapping[str, Any]:
    """Return a run's own fields: those of the record that it was imported from."""
    return next((step.meta for step in history.steps if isinstance(step, Setup)), {})


def call_term(test: Callable[[ToolInvocation], bool]) -> QueryTerm:
    """Make a term that only a call can match."""
    return QueryTerm(lambda subject: subject.invocation is not None and test(subject.invocation))


def argument_term(dotted_path: str, pattern: str) -> QueryTerm:
    matches_text = matcher(composed(pattern))
    as_json = MISSING
    if pattern.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            as_json = json.loads(composed(pattern))

    def test(invocation: ToolInvocation) -> bool:
        argument = value_at(invocation.call.input, dotted_path)
        if isinstance(argument, list | dict) and argument == as_json:
            return True
        return any(matches_text(composed(text)) for text in text_forms(argument))

    return call_term(test)


def meta_term(name: str, pattern: str, in_range: Callable[[float], bool] | None) -> QueryTerm:
    """Make a term about one of the run's own fields. It takes a pattern or, for a number, a comparison."""
    matches_text = matcher(pattern)

    def test(meta: Mapping[str, Any]) -> bool:
        value = meta.get(name, MISSING)
        if in_range and type(value) in (int, float):
            return in_range(value)
        return any(map(matches_text, text_forms(value)))

    return QueryTerm(lambda subject: test(meta_of(subject.cassette.history)), meta_test=test)


def duration_term(in_range: Callable[[float], bool]) -> QueryTerm:
    def test(subject: QuerySubject) -> bool:
        return isinstance(subject.step, Reply | Result) and in_range(subject.step.seconds)

    return QueryTerm(test, needs_result=True)


def skill_term(pattern: str) -> QueryTerm:
    """Make a term for a step that loads a skill."""
    matches_text = matcher(pattern)
    return QueryTerm(lambda subject: any(map(matches_text, _skills(subject))))


def _skills(subject: QuerySubject) -> list[str]:
    if isinstance(subject.step, User):  # in Claude Code, the user can load one with a slash command
        command = command_name(subject.step.text)
        return [command] if command else []
    if isinstance(subject.step, Notice):  # Codex adds one that the user names
        skill = codex_skill_name(subject.step.text)
        return [skill] if skill else []
    invocation = subject.invocation
    result = subject.step if isinstance(subject.step, Result) else None
    return skills_loaded(invocation.call, result, invocation.spec) if invocation else []


def _is_error(subject: QuerySubject) -> bool:
    step = subject.step
    if subject.infers_errors and subject.invocation and subject.invocation.has_inferred_error:
        return True
    return (isinstance(step, Result) and step.is_error) or (isinstance(step, Stop) and step.failed)


def _is_divergence(subject: QuerySubject) -> bool:
    return subject.invocation is not None and subject.invocation is subject.cassette.divergence


def _is_edited(subject: QuerySubject) -> bool:
    return subject.step is not None and subject.step.origin == "edited"


IS_TERMS = {
    "write": call_term(lambda invocation: invocation.writes),
    "diverged": QueryTerm(_is_divergence),
    "error": QueryTerm(_is_error, needs_result=True),
    "edited": QueryTerm(_is_edited, needs_result=True),
}


def text_term(word: str) -> QueryTerm:
    """Make a term that looks for text, in any letter case, in a step or in a call's name and arguments."""
    parts = literal_parts(word.casefold())

    def test(subject: QuerySubject) -> bool:
        step, invocation = subject.step, subject.invocation
        text = step.message if isinstance(step, Stop) else getattr(step, "text", "")
        if contains_in_order(parts, text.casefold()):
            return True
        return invocation is not None and contains_in_order(parts, call_text(invocation.call).casefold())

    return QueryTerm(test, needs_result=True, text_parts=tuple(parts))


def said_term(pattern: str) -> QueryTerm:
    """Make a term that looks for text in a reply. A call stands for the reply that made it."""
    parts = literal_parts(pattern.casefold())

    def test(subject: QuerySubject) -> bool:
        step = subject.step
        if step is None and subject.invocation:
            step = subject.invocation.call.reply
        return isinstance(step, Reply) and contains_in_order(parts, step.text.casefold())

    return QueryTerm(test, text_parts=tuple(parts), said=True)
