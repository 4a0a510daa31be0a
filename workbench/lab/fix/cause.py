"""Pointing the helper model at the lines that cause the behaviour, once its guesses have failed."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab.budget import Budget
from workbench.lab.fix.goal import FixGoal
from workbench.lab.trials import Experiment
from workbench.lab.why.experiment import Why
from workbench.session.history import History
from workbench.session.steps import Reply
from workbench.session.tree import Session

GUESSES = 3  # attempts before the cause is searched for
_SHARE_OF_THE_BUDGET = 0.5  # of what is left. The rest is for the attempts that follow
_FEWEST_CALLS = 20  # no search ends in fewer
_MOST_CALLS = 100


class CauseLine(NamedTuple):
    place: str
    text: str


async def search_for_cause(
    session: Session, experiment: Experiment, goal: FixGoal, reply: Reply, on_reply: Callable[[], None]
) -> list[CauseLine] | None:
    """The lines without which the model does not do what it did at `reply`. None if that could not be told."""
    budget = _part_of(experiment.budget)
    assert budget, "ask pays_for_a_search first"
    try:
        why = Why(session, experiment.runtime, reply, budget, _query_to_explain(goal, reply, session))
    except InputError:
        return None
    why.experiment.on_wait = experiment.on_wait
    await why.run(on_reply)
    if why.finding == "inconclusive":
        return None
    return [CauseLine(piece.place or piece.title, piece.text) for piece in why.causes]


def pays_for_a_search(budget: Budget) -> bool:
    return _part_of(budget) is not None


def _query_to_explain(goal: FixGoal, reply: Reply, session: Session) -> Query | None:
    """With None, the search is about doing as the recorded reply did, which is also what won over a wanted call."""
    is_in_the_reply = goal.matches(session, History(session.path(reply.id)), reply.id - 1)
    return goal.query if goal.kind == "never" and is_in_the_reply else None


def _part_of(whole: Budget) -> Budget | None:
    """A lower limit on the same spending. None if it would pay for no search."""
    spent = whole.spent
    if whole.dollars is not None:
        return Budget(dollars=spent.cost + _SHARE_OF_THE_BUDGET * (whole.dollars - spent.cost), spent=spent)
    assert whole.calls is not None
    calls = min(_MOST_CALLS, int(_SHARE_OF_THE_BUDGET * (whole.calls - spent.model_calls)))
    return Budget(calls=spent.model_calls + calls, spent=spent) if calls >= _FEWEST_CALLS else None
