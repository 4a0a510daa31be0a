"""What a run is, and the row that stands for one in a table. The table, `stats` and `search` all count by this.

A run is one conversation from its first message to its end, however many turns it has: a record of a log, or a
branch of a session. An experiment's samples are not runs, and neither is a fork that has not been run since its edit.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from workbench.analysis.query import meta_of
from workbench.analysis.run_index import RunIndex
from workbench.session.history import History
from workbench.session.paths import status_of
from workbench.session.steps import Reply, Setup, Stop
from workbench.session.tree import Branch, Session
from workbench.session.wrappers import headline_of

# "ended" is another program's run whose log stops after a message or a result. The last two are a test's verdicts.
RunOutcome = Literal["done", "ended", "paused", "failed", "passed", "inconclusive"]
VERDICT_FIELD = "test_outcome"  # among the fields that a suite saves with a run
_VERDICTS: dict[object, RunOutcome] = {"passed": "passed", "failed": "failed", "inconclusive": "inconclusive"}


class RunRow(Struct, kw_only=True, eq=False, gc=False):
    """One run, small enough to keep ten thousand of. `load` reads it whole."""

    file: Path | None
    branch: int  # its number in that file, as `--branch` takes it
    outcome: RunOutcome
    message: str  # the start of the first one
    calls: int
    errors: int  # the inferred ones included
    inferred_errors: int
    cost: float | None
    seconds: float | None
    meta: Mapping[str, Any]
    index: RunIndex
    load: Callable[[], Session]  # gives a session whose current branch is the run

    def __repr__(self) -> str:
        return f"RunRow({self.name}, {self.outcome}, calls={self.calls}, errors={self.errors}, meta={self.meta})"

    @property
    def name(self) -> str:
        """The run's file and its number there."""
        return f"{self.file.name if self.file else 'run'}#{self.branch}"


def runs_in(session: Session) -> list[tuple[int, Branch]]:
    """Return the branches of a session that are runs, each with its number."""
    runs = [(number, branch) for number, branch in enumerate(session.branches, 1) if _is_run(branch)]
    # The branches before a test's run only hold its messages and recorded answers.
    first = next((number for number, branch in runs if _is_test(branch)), 0)
    return [(number, branch) for number, branch in runs if number >= first]


def _is_test(branch: Branch) -> bool:
    return branch.fork is not None and branch.fork.label == "test"


def has_separate_runs(session: Session) -> bool:
    """Whether an import holds several conversations, as opposed to one and its forks."""
    if session.file:
        return False
    return len([branch for _, branch in runs_in(session) if not branch.fork or branch.fork.parent == 0]) > 1


def _is_run(branch: Branch) -> bool:
    fork = branch.fork
    if fork and fork.sample:
        return False
    if fork and fork.number:
        return any(isinstance(step, Reply | Stop) and step.origin == "live" for step in branch.steps)
    return any(step.numbered for step in branch.steps)


def _repeated_steps(session: Session, history: History) -> set[int]:
    """The ids of the copies that a compaction kept, and of what a trace repeats from an earlier one."""
    reused = [step for step in history.steps if step.origin == "recorded"]
    if not reused:
        return set()
    is_import = not session.file and session.external is not None
    on_path = {step.id for step in history.steps}
    return {step.id for step in reused if step.source in on_path or (is_import and not step.source)}


def row_of(session: Session, branch: Branch, file: Path | None, number: int, load: Callable[[], Session]) -> RunRow:
    """Summarise a branch. The row keeps no reference to the session, unless `load` does."""
    history = History(branch.path())  # not the branch's own, which it would keep
    repeated = _repeated_steps(session, history)
    invocations = [each for each in history.invocations if each.call.reply.id not in repeated]
    flagged = 0
    inferred: set[int] = set()
    for invocation in invocations:
        result = invocation.result
        if result and result.is_error:
            flagged += 1
        elif result and invocation.has_inferred_error:
            inferred.add(result.id)
    # A fork that was made here has the record's first steps, but not its reward.
    is_own_record = not session.file or branch.fork is None or branch.fork.parent == 0 or _is_test(branch)
    meta = dict(meta_of(history)) if is_own_record else {}
    verdict = _VERDICTS.get(meta.pop(VERDICT_FIELD, None))
    spend = history.spend
    return RunRow(
        file=file,
        branch=number,
        outcome=verdict or _outcome(history),
        message=next((headline_of(message) for message in history.messages if message.id not in repeated), ""),
        calls=len(invocations),
        errors=flagged + len(inferred),
        inferred_errors=len(inferred),
        cost=None if spend.unpriced and not spend.cost else spend.cost,
        seconds=_seconds(history),
        meta=meta,
        index=RunIndex(session, history, inferred, repeated),
        load=load,
    )


def _outcome(history: History) -> RunOutcome:
    status, _ = status_of(history.steps)
    return "ended" if history.is_end_of_log else status


def _seconds(history: History) -> float | None:
    """The time spent working or, where the log has only timestamps, from the first step to the last."""
    first = next(step for step in history.steps if step.numbered or isinstance(step, Setup))
    if history.seconds or not history.spec().external:
        return history.seconds
    return max(history.steps[-1].at - first.at, 0) or None
