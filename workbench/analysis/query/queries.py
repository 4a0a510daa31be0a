"""A whole query, and where on a branch it holds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from workbench.analysis.query.parsing import parse_terms, split_words
from workbench.analysis.query.terms import QuerySubject, QueryTerm
from workbench.analysis.query.values import matcher
from workbench.session.cassette import Cassette
from workbench.session.history import History, ToolInvocation
from workbench.session.spec import AgentSpec
from workbench.session.steps import Notice, Reply, Result, Step, Stop, User
from workbench.session.tree import Session

_SEARCHED_STEPS = (User, Reply, Notice, Stop)


@dataclass(frozen=True)
class Query:
    """A parsed query. It matches where all of its words do."""

    text: str
    terms: tuple[QueryTerm, ...]

    @classmethod
    def parse(cls, text: str) -> "Query":
        """Compile a query, or raise an error that names the word that is wrong."""
        return cls(text, parse_terms(text))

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
            if key in known and not any(map(matcher(pattern), known[key])):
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
