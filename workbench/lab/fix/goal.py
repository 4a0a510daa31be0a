"""What a fix is to achieve, and where in the recording that is decided."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from workbench.analysis.query import Query
from workbench.analysis.run_query import RunClause, clauses_of
from workbench.errors import InputError
from workbench.session.history import History
from workbench.session.steps import Reply, Result, Step
from workbench.session.tree import Session

_MOST_REPLIES_FOR_A_WHOLE_RUN = 12  # of a longer conversation, only the last turn is sampled by default


@dataclass(frozen=True)
class FixGoal:
    """A behaviour to stop or to bring about, as a query, or a sentence for a judge."""

    kind: Literal["never", "want", "should"]
    text: str

    @classmethod
    def of(cls, never: str, want: str, should: str) -> "FixGoal":
        goals = [cls("never", never.strip()), cls("want", want.strip()), cls("should", should.strip())]
        given = [goal for goal in goals if goal.text]
        if len(given) != 1:
            raise InputError("Give exactly one of: what it should do, a query it must never match, a query you want.")
        return given[0]

    def __str__(self) -> str:
        return self.text if self.kind == "should" else f"{self.kind} {self.text}"

    @cached_property
    def query(self) -> Query | None:
        return None if self.kind == "should" else Query.parse(self.text)

    @cached_property
    def clauses(self) -> list[RunClause]:
        return clauses_of(self.query) if self.query else []

    @property
    def is_about_calls(self) -> bool:
        """Whether it is about calls that are made, so that a reply shows it before any tool has run."""
        return bool(self.clauses) and all(clause.wanted and clause.is_about_calls for clause in self.clauses)

    def matches(self, session: Session, history: History, after: int = 0) -> bool:
        """Whether its query holds for the steps later than the one with the id `after`."""
        return all(bool(clause.matches(session, history, after)) == clause.wanted for clause in self.clauses)


@dataclass(frozen=True)
class SampledPart:
    """The part of a recording that each sample does again: from a reply to the end of some turn."""

    start: Reply
    last_turn: int  # counts the user's messages, from 1
    is_chosen: bool = False  # whether the user said that it goes wrong at `start`


def part_to_sample(goal: FixGoal, session: Session, history: History, step: Step | None) -> SampledPart:
    """Begin at `step`, or where the recording did what it never should, or else at the first reply.

    Raises `InputError` if the recording meets the goal already.
    """
    replies = [each for each in history.steps if isinstance(each, Reply)]
    if not replies:
        raise InputError("There is nothing to fix yet: the model has not replied on this branch.")
    start = _reply_for(step, session, replies) if step else None
    after = start.id - 1 if start else 0
    where = f"From step {start.number} on, this run" if start else "This run"
    if goal.kind == "want" and goal.matches(session, history, after):
        raise InputError(f"{where} matches {goal.text} already, so there is nothing to bring about.")
    if goal.kind == "never" and not goal.matches(session, history, after):
        raise InputError(f"{where} does not match {goal.text}, so there is nothing to stop.")

    if goal.kind == "never" and all(clause.wanted for clause in goal.clauses):
        shown_at = [_first_reply_with(clause, session, history, after) for clause in goal.clauses]
        shown_at.sort(key=lambda reply: reply.id)
        return SampledPart(start or shown_at[0], _turn_of(shown_at[-1], history))
    if start:
        return SampledPart(start, _turn_of(start, history), is_chosen=True)
    last_turn = _turn_of(replies[-1], history)
    if len(replies) > _MOST_REPLIES_FOR_A_WHOLE_RUN:
        replies = [reply for reply in replies if _turn_of(reply, history) == last_turn]
    return SampledPart(replies[0], last_turn)


def _reply_for(step: Step, session: Session, replies: list[Reply]) -> Reply:
    """A result stands for the reply that made its call, and a message for the reply to it."""
    call = session.call_of(step) if isinstance(step, Result) else None
    if call:
        return call.reply
    later = [reply for reply in replies if reply.id >= step.id]
    if not later:
        raise InputError(f"The model has not replied since step {step.number}.")
    return later[0]


def _first_reply_with(clause: RunClause, session: Session, history: History, after: int) -> Reply:
    subject = clause.matches(session, history, after)[0]
    if subject.invocation:
        return subject.invocation.call.reply
    assert isinstance(subject.step, Reply)
    return subject.step


def _turn_of(reply: Reply, history: History) -> int:
    return len([message for message in history.messages if message.id < reply.id])
