"""The one query language of breakpoints, search and expectations."""

import operator
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.errors import InputError
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.loads import skills_loaded
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Notice, Reply, Result, Step, Stop, User, canonical
from workbench.session.tree import Session

KEYS = "tool: input.NAME: skill: repeat: cost: time: is:write is:diverged is:error is:edited"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_MISSING = object()
_SEARCHED = (User, Reply, Notice, Stop)


class Subject(NamedTuple):
    """What a query is asked about: a call (`step` is then its result, if any) or another step."""

    step: Step | None
    invocation: ToolInvocation | None
    cassette: Cassette


class Term(NamedTuple):
    test: Callable[[Subject], bool]
    needs_result: bool = False
    negated: bool = False


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[Term, ...]

    @classmethod
    def parse(cls, text: str) -> "Query":
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise InputError(f"Cannot read the query {text!r}: {str(error).lower()}.") from None
        if not words:
            raise InputError(f"The query is empty. Use plain text or these keys: {KEYS}")
        return cls(text, tuple(_term(word) for word in words))

    def holds(self, subject: Subject) -> bool:
        for term in self.terms:  # noqa: SIM110 (search runs this for every step, and `all` doubles its time)
            if term.test(subject) == term.negated:
                return False
        return True

    def stops_before(self, invocation: ToolInvocation, cassette: Cassette) -> bool:
        return not self._needs_result and self.holds(Subject(None, invocation, cassette))

    def stops_after(self, invocation: ToolInvocation, cassette: Cassette) -> bool:
        """A skill can also turn out to be loaded only once the result is there."""
        return self.holds(Subject(invocation.result, invocation, cassette)) and not self.stops_before(
            invocation, cassette
        )

    @property
    def _needs_result(self) -> bool:
        return any(term.needs_result for term in self.terms)

    def unknown_names(self, specs: Collection[AgentSpec]) -> list[str]:
        """The words that name a tool or a skill that none of these agents has: probably slips."""
        names = {
            "tool": [name for each in specs for name in each.tools_by_name],
            "skill": [name for each in specs for name in each.skills_by_name],
        }
        words = (word.removeprefix("-").partition(":") for word in shlex.split(self.text))
        return [
            f"{key}:{value}" for key, _, value in words if key in names and not any(map(_matcher(value), names[key]))
        ]

    def calls(self, session: Session, history: History) -> list[ToolInvocation]:
        """The calls on a branch that match, answered or not."""
        cassette = Cassette(session, history)
        return [each for each in history.invocations if self.holds(Subject(each.result, each, cassette))]

    def search(self, session: Session, history: History) -> list[Step]:
        """The steps that match. A call is found at its result or, while it has none, at its reply."""
        cassette = Cassette(session, history)
        waiting: defaultdict[int, list[ToolInvocation]] = defaultdict(list)
        for invocation in history.invocations:
            if not invocation.result:
                waiting[invocation.call.reply.id].append(invocation)
        found: list[Step] = []
        for step in history.steps:
            if type(step) is Result:
                invocations = history.by_step.get(step.id)
                matches = self.holds(Subject(step, invocations[0] if invocations else None, cassette))
            else:
                matches = type(step) in _SEARCHED and (
                    self.holds(Subject(step, None, cassette))
                    or (step.id in waiting and any(self.holds(Subject(None, e, cassette)) for e in waiting[step.id]))
                )
            if matches:
                found.append(step)
        return found


def word_for(key: str, value: Any) -> str:
    """The query word that matches exactly this value."""
    text = as_text(value).replace("\\", "\\\\").replace("*", "\\*")
    word = f"{key}:{text}"
    return word if re.fullmatch(r"""[^\s'"\\]+""", word) else shlex.quote(word)


def _term(word: str) -> Term:
    if word.startswith("-") and len(word) > 1:
        return _positive_term(word[1:])._replace(negated=True)
    return _positive_term(word)


def _positive_term(word: str) -> Term:
    key, colon, value = word.partition(":")
    is_key = key.startswith("input.") or (re.fullmatch(r"[A-Za-z]+", key) and not value.startswith(("/", " ")))
    if not colon or not is_key:
        return _text_term(word)
    if key.startswith("input."):
        names, fits = key.removeprefix("input."), _matcher(value)
        return _call_term(lambda e: any(map(fits, _spellings(_dig(e.call.input, names)))))
    if not value:
        raise InputError(f"The query word {word!r} has no value. The keys are: {KEYS}")
    match key.lower():
        case "tool":
            fits = _matcher(value)
            return _call_term(lambda e: fits(e.call.name))
        case "skill":
            fits = _matcher(value)
            return Term(lambda s: any(map(fits, _skills(s))))
        case "repeat":
            within = _comparison(word, value)
            return _call_term(lambda e: within(e.repeat))
        case "cost":
            within = _comparison(word, value.replace("$", ""))
            return _call_term(lambda e: within(e.cost))
        case "time":
            within = _comparison(word, value.removesuffix("s"))
            return Term(lambda s: isinstance(s.step, Reply | Result) and within(s.step.seconds), needs_result=True)
        case "is" if value.lower() in _STATES:
            return _STATES[value.lower()]
    raise InputError(f"The query word {word!r} is not known. Use plain text (a colon is \\:) or these keys: {KEYS}")


def _call_term(test: Callable[[ToolInvocation], bool]) -> Term:
    return Term(lambda subject: subject.invocation is not None and test(subject.invocation))


def _skills(subject: Subject) -> list[str]:
    invocation = subject.invocation
    result = subject.step if isinstance(subject.step, Result) else None
    return skills_loaded(invocation.call, result, invocation.spec) if invocation else []


def _is_error(subject: Subject) -> bool:
    step = subject.step
    return (isinstance(step, Result) and step.is_error) or (isinstance(step, Stop) and step.failed)


_STATES = {
    "write": _call_term(lambda invocation: invocation.writes),
    "diverged": Term(lambda s: s.invocation is not None and s.invocation is s.cassette.divergence),
    "error": Term(_is_error, needs_result=True),
    "edited": Term(lambda s: s.step is not None and s.step.origin == "edited", needs_result=True),
}


def _text_term(word: str) -> Term:
    pieces = _pieces(word.casefold())

    def test(subject: Subject) -> bool:
        step, invocation = subject.step, subject.invocation
        text = step.message if isinstance(step, Stop) else getattr(step, "text", "")
        if _in_order(pieces, text.casefold()):
            return True
        return invocation is not None and _in_order(pieces, _spelled_out(invocation.call).casefold())

    return Term(test, needs_result=True)


def _pieces(pattern: str) -> list[str]:
    """The literal text between wildcards. A backslash makes the next star, colon or backslash plain."""
    pieces = [""]
    for token in re.findall(r"\\[\\*:]|.", pattern, re.DOTALL):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += token[-1]
    return pieces


def _in_order(pieces: list[str], text: str) -> bool:
    position = 0
    for piece in pieces:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def _matcher(pattern: str) -> Callable[[str], bool]:
    first, *rest = _pieces(pattern)
    if not rest:
        return lambda text: text == first
    *middle, last = rest
    return lambda text: (
        len(text) >= len(first) + len(last)
        and text.startswith(first)
        and text.endswith(last)
        and _in_order(middle, text[len(first) : len(text) - len(last)])
    )


def _comparison(word: str, value: str) -> Callable[[float], bool]:
    found = re.fullmatch(r"(>=|<=|>|<|=)?([0-9]+\.?[0-9]*|\.[0-9]+)", value)
    if not found:
        raise InputError(f"The query word {word!r} needs a number, such as >2. The keys are: {KEYS}")
    compare, bound = _COMPARISONS[found[1] or "="], float(found[2])
    return lambda number: bool(compare(number, bound))


def _dig(value: Any, names: str) -> Any:
    if isinstance(value, list):
        value = {str(n): item for n, item in enumerate(value)}
    if not isinstance(value, dict):
        return _MISSING
    name, _, rest = names.partition(".")
    if names in value or not rest:
        return value.get(names, _MISSING)
    return _dig(value.get(name), rest)


def _spelled_out(call: Call) -> str:
    return canonical([call.name, call.input]).decode()


def _spellings(value: Any) -> list[str]:
    if value is _MISSING:
        return []
    text = as_text(value)
    if type(value) in (int, float) and (whole := text.removesuffix(".0")).lstrip("-").isdecimal():
        return [whole, f"{whole}.0"]
    return [text]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value).decode()
