"""Finding the lines that cause the behaviour, once the helper model's guesses have failed."""

from collections.abc import Callable

from workbench.analysis.query import Query, split_words
from workbench.errors import InputError
from workbench.lab.budget import Budget
from workbench.lab.fix.goal import FixGoal, SampledPart
from workbench.lab.trials import Experiment
from workbench.lab.why.behaviour import reply_to_explain
from workbench.lab.why.experiment import Why
from workbench.lab.why.hints import prior_weights
from workbench.lab.why.pieces import Piece
from workbench.session.history import History
from workbench.session.steps import Reply
from workbench.session.tree import Session
from workbench.util.json_fields import Json

GUESSES = 3  # attempts before the cause is searched for
_SHARE_OF_THE_BUDGET = 0.5  # of what is left. The rest is for the attempts that follow
_FEWEST_CALLS = 20  # no search ends in fewer
_MOST_CALLS = 100

Cause = list[Piece]  # lines that stop the behaviour when they are removed together


async def search_for_causes(
    session: Session, experiment: Experiment, goal: FixGoal, part: SampledPart, on_reply: Callable[[], None]
) -> list[Cause] | None:
    """The causes of what went wrong in `part`, the most suspect first. None if that could not be told."""
    budget = _part_of(experiment.budget)
    assert budget, "ask pays_for_a_search first"
    try:
        reply, query = _question(goal, part, session)
        why = Why(session, experiment.runtime, reply, budget, query)
    except InputError:
        return None
    why.experiment.on_wait = experiment.on_wait
    await why.run(on_reply)
    if why.finding == "inconclusive":
        return None
    causes = [cause.pieces for cause in why.proven]
    texts = [" ".join(piece.text for piece in cause) for cause in causes]
    weights = prior_weights(texts, why.behaviour.words)
    return [cause for _, cause in sorted(zip(weights, causes, strict=True), key=lambda pair: -pair[0])]


def pays_for_a_search(budget: Budget) -> bool:
    return _part_of(budget) is not None


def cause_as_material(cause: Cause) -> list[Json]:
    return [
        {"file": piece.file, "text": piece.text} if piece.file else {"in": piece.title, "text": piece.text}
        for piece in cause
    ]


def _question(goal: FixGoal, part: SampledPart, session: Session) -> tuple[Reply, Query | None]:
    """What to ask `why`. With no query, the search is about doing as the recorded reply did."""
    if goal.kind == "never":
        is_in_the_reply = goal.matches(session, History(session.path(part.start.id)), part.start.id - 1)
        return part.start, goal.query if is_in_the_reply else None
    query = None
    if goal.kind == "want" and len(split_words(goal.text)) == 1 and not goal.text.startswith("-"):
        query = Query.parse(f"-{goal.text}")  # why did it not?
    reply = part.start if part.is_chosen else reply_to_explain(session, session.branch.history, query)
    return reply, query


def _part_of(whole: Budget) -> Budget | None:
    """A lower limit on the same spending. None if it would pay for no search."""
    spent = whole.spent
    if whole.dollars is not None:
        return Budget(dollars=spent.cost + _SHARE_OF_THE_BUDGET * (whole.dollars - spent.cost), spent=spent)
    assert whole.calls is not None
    calls = min(_MOST_CALLS, int(_SHARE_OF_THE_BUDGET * (whole.calls - spent.model_calls)))
    return Budget(calls=spent.model_calls + calls, spent=spent) if calls >= _FEWEST_CALLS else None
