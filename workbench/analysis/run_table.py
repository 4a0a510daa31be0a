"""Many runs as one table, from any source: which of them failed, filters, orders, differences and twins."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from workbench.analysis.diff import Diff, diff
from workbench.analysis.differences import RunDifferences, find_differences, nearest, task_of
from workbench.analysis.query import Query, as_text, split_words, word_for
from workbench.analysis.run_fields import display_rank, is_verdict_field, last_part
from workbench.analysis.run_index import RunFilter
from workbench.analysis.runs import RunRow
from workbench.errors import InputError
from workbench.session.steps import Step
from workbench.session.tree import Session

_SORT_KEYS: dict[str, Callable[[RunRow], Any]] = {
    "message": lambda row: row.message.casefold(),
    "calls": lambda row: row.calls,
    "errors": lambda row: row.errors,
    "cost": lambda row: row.cost,
    "time": lambda row: row.seconds,
}


class TwinComparison(NamedTuple):
    """A failed run on the left of a diff, and the passing run that is most like it on the right."""

    failed: RunRow
    twin: RunRow
    same_task: bool
    session: Session  # the failed run, to which the diff's left steps belong
    diff: Diff

    def step_at(self, position: int | None) -> Step | None:
        """The failed run's call or reply at a row of the diff or, if it has none there, the next one that it made."""
        later = self.diff.rows[position or 0 :]
        entries = [row.left for row in later if row.left and row.left.kind in ("call", "answer")]
        return (entries[0].result or entries[0].step) if entries else None


class RunTable:
    """Rows of runs, and the query that says which of them failed.

    Without that query, a row's own outcome decides. One thread may append to `rows` while another reads the table.
    """

    def __init__(self, rows: Iterable[RunRow] = (), failed: str = "") -> None:
        self.rows = list(rows)
        self.problems: list[str] = []  # what could not be read
        self.set_failed(failed)

    def set_failed(self, query: str) -> None:
        """Say which runs failed, or with an empty query leave that to their own outcomes."""
        self._failed_filter = RunFilter(Query.parse(query)) if query else None
        self._failed_by_row: dict[RunRow, bool] = {}
        self.failed_query = query

    def guess_failed(self) -> str:
        """Return the query for failure that a field such as `reward` suggests, or "" if none does."""
        verdicts = [name for name in self.fields() if is_verdict_field(name)]
        namesakes = Counter(map(last_part, verdicts))
        for name in verdicts:
            # Of `lint.passed` and `tests.passed`, neither speaks for the whole run.
            if "." not in name or namesakes[last_part(name)] == 1:
                values = {as_text(row.meta[name]).removesuffix(".0") for row in self.rows if name in row.meta}
                if values <= {"0", "1"}:
                    return word_for(f"meta.{name}", 0)
                if values <= {"false", "true"}:
                    return word_for(f"meta.{name}", False)
        return ""

    def has_failed(self, row: RunRow) -> bool:
        if not self._failed_filter:
            return row.outcome == "failed"
        if row not in self._failed_by_row:
            self._failed_by_row[row] = self._failed_filter.holds(row.meta, row.index)
        return self._failed_by_row[row]

    def outcome(self, row: RunRow) -> str:
        """The word for how a run went. A run that lacks a field by which failure is told has not passed."""
        if self.has_failed(row):
            return "failed"
        if not self._failed_filter or row.outcome == "inconclusive":
            return row.outcome
        return "passed" if all(name in row.meta for name in self._failed_filter.fields) else "unknown"

    def passing(self) -> list[RunRow]:
        """The runs that are known to have gone well."""
        return [row for row in self.rows if self.outcome(row) in ("passed", "done", "ended")]

    def fields(self) -> list[str]:
        """The names of the records' own fields: the most telling first, and then the least nested."""
        names: dict[str, Any] = {}
        for row in self.rows:
            names.update(row.meta)
        return sorted(names, key=lambda name: (display_rank(name, names[name]), name.count(".")))

    def matching(self, query: str) -> list[RunRow]:
        """The runs that a query holds for. An empty one holds for all."""
        if not query:
            return self.rows.copy()
        holds = RunFilter(Query.parse(query)).holds
        return [row for row in self.rows if holds(row.meta, row.index)]

    def unknown_fields(self, query: str) -> list[str]:
        """The fields that a query names and no run has. They are probably typos."""
        named = RunFilter(Query.parse(query)).fields if query else []
        return [name for name in named if not any(name in row.meta for row in self.rows)]

    def sorted(self, rows: Sequence[RunRow], column: str, *, descending: bool = False) -> list[RunRow]:
        """Order rows by a column, such as "calls" or "meta.reward". Those without a value come last either way."""
        value_of = self._sort_key(column)
        known = [row for row in rows if value_of(row) is not None]
        known.sort(key=lambda row: (isinstance(value_of(row), str), value_of(row)), reverse=descending)
        return known + [row for row in rows if value_of(row) is None]

    def _sort_key(self, column: str) -> Callable[[RunRow], Any]:
        if column.startswith("meta."):
            name = column.removeprefix("meta.")
            return lambda row: row.meta.get(name)
        keys = {"outcome": self.outcome, **_SORT_KEYS}
        if column not in keys:
            raise InputError(f"There is no column {column!r}. There are: {', '.join(keys)} and meta.NAME.")
        return keys[column]

    def differences(self, rows: Sequence[RunRow] | None = None) -> RunDifferences:
        """Rank what sets the failed runs apart from the others, among `rows` or else among all."""
        among = self.rows.copy() if rows is None else rows
        failed = [row for row in among if self.has_failed(row)]
        others = [row for row in among if self.outcome(row) not in ("failed", "inconclusive", "unknown")]
        return find_differences(failed, others, split_words(self.failed_query))

    def passed_tasks(self) -> set[str]:
        """The tasks, as `task_of` names them, that some run has passed."""
        return {task_of(row) for row in self.passing()}

    def twin(self, row: RunRow) -> TwinComparison:
        """Compare a failed run with the passing run that is most like it, from the first call that differs."""
        if not self.has_failed(row):
            raise InputError("This run did not fail. Choose a failed one to compare with a passing one.")
        passing = self.passing()
        if not passing:
            raise InputError("No run passed, so there is none to compare this one with.")
        twin = nearest(row, passing)
        session = row.load()
        found = diff(session.branch.history, twin.load().branch.history, calls_first=True)
        return TwinComparison(row, twin, task_of(row) == task_of(twin), session, found)
