"""The query language that breakpoints, search and test expectations share."""

import json
import operator
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.errors import InputError
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import skills_loaded
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Notice, Reply, Result, Setup, Step, Stop, User, canonical
from workbench.session.tree import Session
from workbench.session.wrappers import codex_skill_name, command_name

KEYS = "tool: input.NAME: meta.NAME: skill: said: repeat: cost: time: is:write is:diverged is:error is:edited"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_MISSING = object()
_SEARCHED_STEPS = (User, Reply, Notice, Stop)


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


@dataclass(frozen=True)
class Query:
    """A parsed query. It matches where all of its words do."""

    text: str
    terms: tuple[QueryTerm, ...]

    @classmethod
    def parse(cls, text: str) -> "Query":
        """Compile a query, or raise an error that names the word that is wrong."""
        try:
            words = split_words(text)
        except ValueError as error:
            raise InputError(f"Cannot read the query {text!r}: {str(error).lower()}.") from None
        if not words:
            raise InputError(f"The query is empty. Use plain text or these keys: {KEYS}")
        return cls(text, tuple(_parse_word(word) for word in words))

    def holds(self, subject: QuerySubject) -> bool:
        """Whether every word matches `subject`."""
        for term in self.terms:  # noqa: SIM110 (search runs this for every step, and `all` doubles its time)
            if term.test(subject) == term.negated:
                return False
        return True

    def stops_before(self, invocation: ToolInvocation, cassette: Cassette) -> bool:
        """Whether, as a breakpoint, it stops before a call runs."""
        return not self._needs_result and self.holds(QuerySubject(None, invocation, cassette))

    def stops_after(self, invocation: ToolInvocation, cassette: Cassette) -> bool:
        """Whether, as a breakpoint, it stops after a call has its result. It never stops on both sides of one call.

        A query that needs no result can still match only now: a result can show that a call loaded a skill.
        """
        matches = self.holds(QuerySubject(invocation.result, invocation, cassette))
        return matches and not self.stops_before(invocation, cassette)

    @property
    def _needs_result(self) -> bool:
        return any(term.needs_result for term in self.terms)

    def unknown_names(self, specs: Collection[AgentSpec]) -> list[str]:
        """Return the words that name a tool or a skill that none of these agents has. They are probably typos."""
        known = {
            "tool": [name for spec in specs for name in spec.tools_by_name],
            "skill": [name for spec in specs for name in spec.skills_by_name],
        }
        if any(spec.external for spec in specs):  # another program's skills are not in its spec
            del known["skill"]
        unknown = []
        for word in split_words(self.text):
            key, _, pattern = word.removeprefix("-").partition(":")
            if key in known and not any(map(_matcher(pattern), known[key])):
                unknown.append(f"{key}:{pattern}")
        return unknown

    def calls(self, session: Session, history: History) -> list[ToolInvocation]:
        """Return the calls on a branch that match, answered or not."""
        cassette = Cassette(session, history)
        return [each for each in history.invocations if self.holds(QuerySubject(each.result, each, cassette))]

    def search(self, session: Session, history: History) -> list[Step]:
        """Return the steps that match. A call is found at its result or, while it has none, at its reply.

        Here `is:error` also holds for an error that is inferred from a result's text.
        """
        cassette = Cassette(session, history)
        waiting: defaultdict[int, list[ToolInvocation]] = defaultdict(list)
        for invocation in history.invocations:
            if not invocation.result:
                waiting[invocation.call.reply.id].append(invocation)
        found: list[Step] = []
        for step in history.steps:
            if type(step) is Result:
                invocations = history.by_step.get(step.id)
                answered = invocations[0] if invocations else None
                matches = self.holds(QuerySubject(step, answered, cassette, True))
            elif type(step) in _SEARCHED_STEPS:
                matches = self.holds(QuerySubject(step, None, cassette))
                if not matches and step.id in waiting:
                    matches = any(self.holds(QuerySubject(None, each, cassette)) for each in waiting[step.id])
            else:
                continue
            if matches:
                found.append(step)
        return found


def meta_of(history: History) -> Mapping[str, Any]:
    """Return a run's own fields: those of the record that it was imported from."""
    return next((step.meta for step in history.steps if isinstance(step, Setup)), {})


def word_for(key: str, value: Any) -> str:
    """Return the query word that matches exactly this value, escaped and quoted as needed."""
    text = as_text(value).replace("\\", "\\\\").replace("*", "\\*")
    word = f"{key}:{text}"
    return word if re.fullmatch(r"""[^\s'"\\]+""", word) else shlex.quote(word)


def split_words(text: str) -> list[str]:
    """Split a query as a shell would, but keep an argument's JSON list or object whole, with its spaces and quotes."""
    for found in re.finditer(r"(?<!\S)-?input\.[^\s:'\"]+:(?=[\[{])", text):
        with suppress(ValueError, RecursionError):  # it is no JSON, or it is inside quotes
            before = shlex.split(text[: found.start()])
            _, end = json.JSONDecoder().raw_decode(text, found.end())
            if not text[end : end + 1].strip():
                return [*before, text[found.start() : end], *split_words(text[end:])]
    return shlex.split(text)


def _parse_word(word: str) -> QueryTerm:
    if word.startswith("-") and len(word) > 1:
        return _parse_positive_word(word[1:])._replace(negated=True)
    return _parse_positive_word(word)


def _parse_positive_word(word: str) -> QueryTerm:
    key, colon, value = word.partition(":")
    if colon and key.startswith("meta."):
        return _meta_term(word, key.removeprefix("meta."), value)
    # A URL or a phrase such as "note: this" has a colon too, but is plain text.
    is_key = key.startswith("input.") or (re.fullmatch(r"[A-Za-z]+", key) and not value.startswith(("/", " ")))
    if not colon or not is_key:
        return _text_term(word)
    if key.startswith("input."):
        return _argument_term(key.removeprefix("input."), value)
    if not value:
        raise InputError(f"The query word {word!r} has no value. The keys are: {KEYS}")
    match key.lower():
        case "tool":
            matches_text = _matcher(value)
            return _call_term(lambda invocation: matches_text(invocation.call.name))
        case "skill":
            matches_text = _matcher(value)
            return QueryTerm(lambda subject: any(map(matches_text, _skills(subject))))
        case "said":
            return _said_term(value)
        case "repeat":
            in_range = _comparison(word, value)
            return _call_term(lambda invocation: in_range(invocation.repeat))
        case "cost":
            in_range = _comparison(word, value.replace("$", ""))
            return _call_term(lambda invocation: in_range(invocation.cost))
        case "time":
            return _duration_term(_comparison(word, value.removesuffix("s")))
        case "is" if value.lower() in _IS_TERMS:
            return _IS_TERMS[value.lower()]
    raise InputError(f"The query word {word!r} is not known. Use plain text (a colon is \\:) or these keys: {KEYS}")


def _call_term(test: Callable[[ToolInvocation], bool]) -> QueryTerm:
    """Make a term that only a call can match."""
    return QueryTerm(lambda subject: subject.invocation is not None and test(subject.invocation))


def _argument_term(dotted_path: str, pattern: str) -> QueryTerm:
    matches_text = _matcher(_composed(pattern))
    as_json = _MISSING
    if pattern.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            as_json = json.loads(_composed(pattern))

    def test(invocation: ToolInvocation) -> bool:
        argument = _value_at(invocation.call.input, dotted_path)
        if isinstance(argument, list | dict) and argument == as_json:
            return True
        return any(matches_text(_composed(text)) for text in _text_forms(argument))

    return _call_term(test)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _meta_term(word: str, name: str, pattern: str) -> QueryTerm:
    """Make a term about one of the run's own fields. It takes a pattern or, for a number, a comparison."""
    matches_text = _matcher(pattern)
    in_range = _comparison(word, pattern) if re.fullmatch(r"[<>]=?[0-9.]+", pattern) else None

    def test(meta: Mapping[str, Any]) -> bool:
        value = meta.get(name, _MISSING)
        if in_range and type(value) in (int, float):
            return in_range(value)
        return any(map(matches_text, _text_forms(value)))

    return QueryTerm(lambda subject: test(meta_of(subject.cassette.history)), meta_test=test)


def _duration_term(in_range: Callable[[float], bool]) -> QueryTerm:
    def test(subject: QuerySubject) -> bool:
        return isinstance(subject.step, Reply | Result) and in_range(subject.step.seconds)

    return QueryTerm(test, needs_result=True)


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


_IS_TERMS = {
    "write": _call_term(lambda invocation: invocation.writes),
    "diverged": QueryTerm(_is_divergence),
    "error": QueryTerm(_is_error, needs_result=True),
    "edited": QueryTerm(_is_edited, needs_result=True),
}


def _text_term(word: str) -> QueryTerm:
    """Make a term that looks for text, in any letter case, in a step or in a call's name and arguments."""
    parts = _literal_parts(word.casefold())

    def test(subject: QuerySubject) -> bool:
        step, invocation = subject.step, subject.invocation
        text = step.message if isinstance(step, Stop) else getattr(step, "text", "")
        if _contains_in_order(parts, text.casefold()):
            return True
        return invocation is not None and _contains_in_order(parts, call_text(invocation.call).casefold())

    return QueryTerm(test, needs_result=True, text_parts=tuple(parts))


def _said_term(pattern: str) -> QueryTerm:
    """Make a term that looks for text in a reply. A call stands for the reply that made it."""
    parts = _literal_parts(pattern.casefold())

    def test(subject: QuerySubject) -> bool:
        step = subject.step
        if step is None and subject.invocation:
            step = subject.invocation.call.reply
        return isinstance(step, Reply) and _contains_in_order(parts, step.text.casefold())

    return QueryTerm(test, text_parts=tuple(parts), said=True)


def _literal_parts(pattern: str) -> list[str]:
    """Split a pattern at its wildcards. A backslash makes the next star, colon or backslash literal."""
    parts = [""]
    for token in re.findall(r"\\[\\*:]|.", pattern, re.DOTALL):
        if token == "*":
            parts.append("")
        else:
            parts[-1] += token[-1]  # the character itself, without any backslash before it
    return parts


def _contains_in_order(parts: list[str], text: str) -> bool:
    position = 0
    for part in parts:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Return a test of whether a whole text matches a pattern with `*` wildcards."""
    first, *rest = _literal_parts(pattern)
    if not rest:
        return lambda text: text == first
    *middle, last = rest
    return lambda text: (
        len(text) >= len(first) + len(last)
        and text.startswith(first)
        and text.endswith(last)
        and _contains_in_order(middle, text[len(first) : len(text) - len(last)])
    )


def _comparison(word: str, value: str) -> Callable[[float], bool]:
    """Turn a value such as ">=2" into a test of a number."""
    found = re.fullmatch(r"(>=|<=|>|<|=)?([0-9]+\.?[0-9]*|\.[0-9]+)", value)
    if not found:
        raise InputError(f"The query word {word!r} needs a number, such as >2. The keys are: {KEYS}")
    compare, bound = _COMPARISONS[found[1] or "="], float(found[2])
    return lambda number: bool(compare(number, bound))


def _value_at(value: Any, dotted_path: str) -> Any:
    """Follow a path such as "items.0.sku", or return `_MISSING`. A key that itself has dots in it is tried first."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return _MISSING
    name, _, rest = dotted_path.partition(".")
    if dotted_path in value or not rest:
        return value.get(dotted_path, _MISSING)
    return _value_at(value.get(name), rest)


def argument_text(call: Call, dotted_path: str) -> str | None:
    """Return an argument as a query would write it, or None if the call has no such argument."""
    value = _value_at(call.input, dotted_path)
    return None if value is _MISSING else as_text(value)


def call_text(call: Call) -> str:
    """Return a call's name and arguments, as plain text in a query sees them."""
    return canonical([call.name, call.input]).decode()


def _text_forms(value: Any) -> list[str]:
    """Return the ways that a query may write an argument. A whole number is both "5" and "5.0"."""
    if value is _MISSING:
        return []
    text = as_text(value)
    if type(value) in (int, float):
        whole = text.removesuffix(".0")
        if whole.lstrip("-").isdecimal():
            return [whole, f"{whole}.0"]
    return [text]


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else canonical(value).decode()
