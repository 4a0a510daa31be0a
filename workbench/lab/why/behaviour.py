"""What `why` explains: which reply, and how to tell whether another reply does the same."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from msgspec import structs

from workbench.analysis.query import Query, QuerySubject, as_text, split_words
from workbench.analysis.run_query import RunClause, clauses_of
from workbench.errors import InputError
from workbench.lab.outcomes import differing_part
from workbench.lab.scores import Score
from workbench.session.history import History
from workbench.session.known_tools import essential_arguments
from workbench.session.paths import spec_in_force
from workbench.session.spec import LOAD_SKILL, AgentSpec
from workbench.session.steps import Call, Reply, Step, call_key
from workbench.session.tree import Session
from workbench.util.json_fields import as_dict
from workbench.util.text import one_line

_SAME_ANSWER_SHARE = 0.6  # of the words of two answers
_SHOWN_CHARS = 80
_SKILL_LOADERS = (LOAD_SKILL, "Skill")


@dataclass(frozen=True)
class Behaviour:
    """Something that one reply does, or fails to do."""

    description: str  # completes "The model ..."
    shown_by: Callable[[Reply], bool]
    words: str  # a line that shares one is a little more suspect
    calls: Sequence[Call] = ()  # of the recorded reply
    query: str = ""
    missing: tuple[str, ...] = ()  # of a query with only negated words: those words, without the minus

    def score(self, reply: Reply) -> Score:
        if reply.complete:
            return Score.of(self.shown_by(reply))
        if not self.missing and self.shown_by(reply) and self.query:
            return Score("hit")
        way_out = "Raise max_tokens." if reply.stop_reason == "max_tokens" else ""
        return Score("unjudged", f"The reply ended early: {reply.stop_reason}.", way_out)

    def misses_tool(self, name: str) -> bool:
        return _names(self.missing, "tool", name)

    def misses_skill(self, file: str) -> bool:
        path = PurePosixPath(file)
        return _names(self.missing, "skill", path.parent.name if path.name.upper() == "SKILL.MD" else path.stem)

    def is_about_tool(self, name: str) -> bool:
        """Whether the behaviour cannot be told without this tool on offer."""
        words = [word.removeprefix("-") for word in split_words(self.query)]
        return name in _SKILL_LOADERS or _names(words, "tool", name) or any(call.name == name for call in self.calls)


def _names(words: Sequence[str], key: str, name: str) -> bool:
    """Whether one of a query's words is "KEY:NAME", or a pattern for that."""
    return any(word.startswith(f"{key}:") and fnmatchcase(f"{key}:{name}", word) for word in words)


def describe_reply(reply: Reply, unlike: Sequence[Call] = ()) -> str:
    """What a reply does, in words that complete "The model ...". Long arguments show where they are `unlike` these."""
    if not reply.calls and not reply.text.strip():
        return "gives an empty reply"
    if not reply.calls:
        return f'answers "{one_line(reply.text, _SHOWN_CHARS)}"'
    calls = (
        f"{call.name} {differing_part(call, unlike, _SHOWN_CHARS) or one_line(as_text(call.input), _SHOWN_CHARS)}"
        for call in reply.calls
    )
    return f"calls {', '.join(calls)}"


def commonest_action(replies: list[Reply], recorded: Reply) -> str:
    """What most replies do in place of the recorded one, in words that complete "The model ...". Empty with none."""
    if not replies:
        return ""
    tools, _ = Counter(tuple(call.name for call in reply.calls) for reply in replies).most_common(1)[0]
    alike = [reply for reply in replies if tuple(call.name for call in reply.calls) == tools]
    return Counter(describe_reply(reply, recorded.calls) for reply in alike).most_common(1)[0][0]


def reply_to_explain(session: Session, history: History, query: Query | None) -> Reply:
    """The first reply that matches a query. With no query, the last reply that made a call, or else the last reply."""
    replies = [step for step in history.steps if isinstance(step, Reply)]
    if not replies:
        raise InputError("This branch has no model reply to explain.")
    if query is None:
        return next((reply for reply in reversed(replies) if reply.calls), replies[-1])
    clauses = _judgeable_clauses(query)
    matches = [(clause.wanted, _replies_matching(clause, session, history)) for clause in clauses]
    if not any(clause.wanted for clause in clauses):
        turn = _last_turn(history)
        for reply in turn:
            if any(reply.id in ids for _, ids in matches):
                raise InputError(f"{query.text} does not hold: the model did that at step {reply.number}.")
        return _chance_missed(history, turn, query)
    for reply in replies:
        if all((reply.id in ids) == wanted for wanted, ids in matches):
            return reply
    raise InputError(f"No model reply matches {query.text}.")


def _last_turn(history: History) -> list[Reply]:
    """The main agent's replies to the last message that has any."""
    replies = [step for step in history.steps if isinstance(step, Reply) and not step.scope]
    asked_at = max((message.id for message in history.messages if message.id < replies[-1].id), default=0)
    return [reply for reply in replies if reply.id > asked_at]


def _chance_missed(history: History, turn: list[Reply], query: Query) -> Reply:
    """The reply at which the model would have done what it did not: as a rule the first of its turn.

    But words come last, and a write comes after the lookups.
    """
    words = [word.removeprefix("-") for word in split_words(query.text)]
    tools = spec_in_force(history.steps).tools
    if any(word.startswith("said:") for word in words):
        return turn[-1]
    if "is:write" in words or any(tool.writes and _names(words, "tool", tool.name) for tool in tools):
        writing = {each.call.reply.id for each in history.invocations if each.writes}
        return next((reply for reply in turn if reply.id in writing), turn[-1])
    return turn[0]


def _judgeable_clauses(query: Query) -> list[RunClause]:
    if any(term.needs_result and not term.text_parts for term in query.terms):
        raise InputError(f"{query.text} is about a result, and why runs no tool. Ask about the call or the reply.")
    return clauses_of(query)


def _replies_matching(clause: RunClause, session: Session, history: History, after: int = 0) -> set[int]:
    """The ids of the replies that match by their own words or calls, whatever the results."""
    found = set()
    for subject in clause.matches(session, history, after):
        if subject.invocation is None:
            assert subject.step
            found.add(subject.step.id)
        elif clause.holds(QuerySubject(None, subject.invocation, subject.cassette)):
            found.add(subject.invocation.call.reply.id)
    return found


def matching(query: Query, session: Session, path: list[Step], recorded: Reply, spec: AgentSpec) -> Behaviour:
    """The behaviour that a query describes. One of only negated words is a failure to do something."""
    clauses = _judgeable_clauses(query)

    def shown_by(reply: Reply) -> bool:
        in_place = structs.replace(recorded, content=reply.content, stop_reason=reply.stop_reason)
        history = History([*path, in_place])
        return all(
            (recorded.id in _replies_matching(clause, session, history, recorded.id - 1)) == clause.wanted
            for clause in clauses
        )

    words = split_words(query.text)
    if any(clause.wanted for clause in clauses):
        values = " ".join(word.partition(":")[2] or word for word in words)
        return Behaviour(f"matches {query.text}", shown_by, values, recorded.calls, query.text)
    loadable = structs.replace(spec, skills=tuple(skill for skill in spec.skills if skill.mode == "on-demand"))
    if unknown := query.unknown_names([loadable]):
        raise InputError(f"The model was not offered {unknown[0]} at step {recorded.number}, so it could not use it.")
    missing = tuple(word.removeprefix("-") for word in words)
    hints = " ".join([*(word.partition(":")[2] or word for word in missing), _words_of(recorded)])
    return Behaviour(f"does not match {shlex.join(missing)}", shown_by, hints, (), query.text, missing)


def behaviours_like(recorded: Reply, spec: AgentSpec) -> list[Behaviour]:
    """Definitions of "does the same as the recorded reply", from the strictest to the loosest."""

    def arguments(call: Call) -> Any:
        tool = spec.tools_by_name.get(call.name)
        return essential_arguments(call.name, call.input, tool.schema if tool else {})

    def short_arguments(call: Call) -> Any:
        return {name: value for name, value in as_dict(arguments(call)).items() if " " not in as_text(value)}

    def same_calls(description: str, compared: Callable[[Call], Any]) -> Behaviour:
        def keys(reply: Reply) -> set[bytes]:
            return {call_key(call.name, compared(call)) for call in reply.calls}

        return Behaviour(description, lambda reply: keys(reply) >= keys(recorded), _words_of(recorded), recorded.calls)

    def gives_similar_answer(reply: Reply) -> bool:
        old, new = (set(re.findall(r"\w+", each.text.casefold())) for each in (recorded, reply))
        return not reply.calls and len(old & new) >= _SAME_ANSWER_SHARE * len(old | new)

    if not recorded.calls:
        return [
            Behaviour("gives much the same answer", gives_similar_answer, recorded.text),
            Behaviour("answers with no call", lambda reply: not reply.calls, recorded.text),
        ]
    calls = f"calls {', '.join(sorted({call.name for call in recorded.calls}))}"
    definitions = [same_calls(_describe_calls(recorded, arguments), arguments)]
    if any(short_arguments(call) for call in recorded.calls):
        definitions.append(
            same_calls(f"{_describe_calls(recorded, short_arguments)}, with any free text", short_arguments)
        )
    return [*definitions, same_calls(calls, lambda _: None)]


def _describe_calls(reply: Reply, arguments: Callable[[Call], Any]) -> str:
    calls = (f"{call.name} {one_line(as_text(arguments(call)), _SHOWN_CHARS)}" for call in reply.calls)
    return f"calls {', '.join(calls)}"


def _words_of(reply: Reply) -> str:
    parts = [[call.name, *map(as_text, as_dict(call.input).values())] for call in reply.calls]
    return " ".join(word for part in parts for word in part) or reply.text
