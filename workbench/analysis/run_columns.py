"""The columns of a table of runs, as text. The screen and the command show the same ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from workbench.analysis.query import as_text
from workbench.analysis.run_table import RunTable
from workbench.analysis.runs import RunRow
from workbench.session.spend import dollars
from workbench.util.text import one_line

INFERRED_NOTE = "~ inferred from a result's text"
_FIELD_CHARS = 24


class RunColumn(NamedTuple):
    name: str  # as `RunTable.sorted` takes it
    text: Callable[[RunRow], str]
    is_number: bool = False

    @property
    def title(self) -> str:
        return one_line(self.name.removeprefix("meta."), _FIELD_CHARS)


def columns_of(table: RunTable) -> list[RunColumn]:
    """Return the columns that have something to show, with the first message last."""
    columns = [
        RunColumn("outcome", table.outcome),
        RunColumn("calls", lambda row: str(row.calls), is_number=True),
        RunColumn("errors", _errors, is_number=True),
    ]
    if any(row.cost for row in table.rows):
        columns.append(RunColumn("cost", lambda row: "" if row.cost is None else dollars(row.cost), is_number=True))
    if any(row.seconds for row in table.rows):
        columns.append(RunColumn("time", _time, is_number=True))
    for name in table.fields():
        is_number = next((type(row.meta[name]) in (int, float) for row in table.rows if name in row.meta), False)
        columns.append(RunColumn(f"meta.{name}", partial(field_text, name), is_number))
    return [*columns, RunColumn("message", lambda row: row.message)]


def field_text(name: str, row: RunRow) -> str:
    """One of a run's own fields, shortened for a cell."""
    value = row.meta.get(name, "")
    return f"{value:.6g}" if isinstance(value, float) else one_line(as_text(value), _FIELD_CHARS)


def _errors(row: RunRow) -> str:
    return f"~{row.errors}" if row.inferred_errors else str(row.errors)


def _time(row: RunRow) -> str:
    if row.seconds is None:
        return ""
    return f"{row.seconds:.1f}s" if row.seconds < 100 else f"{row.seconds / 60:.0f}min"
