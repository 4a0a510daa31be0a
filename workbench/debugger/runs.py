"""Operations on many runs, which need no open debugger: reading them into a table, and searching them.

The importers are slow to import, and a search of sessions needs none. So each function that needs them imports them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from workbench.analysis.query import Query
from workbench.analysis.run_table import RunTable
from workbench.analysis.runs import has_separate_runs, runs_in
from workbench.debugger.library import session_files
from workbench.errors import InputError
from workbench.session.steps import Step
from workbench.session.store import sessions_folder
from workbench.session.tree import Session
from workbench.util.collector import exempt_live_objects

__all__ = ["RunMatch", "fill_table", "has_separate_runs", "holds_runs", "read_runs", "search_runs", "table_of"]

_FILES_LOOKED_INTO = 20  # to tell a folder of logs from one that only has some JSON in it


class RunMatch(NamedTuple):
    """The steps of one run that a search found."""

    branch: int
    steps: list[Step]


def read_runs(*paths: str | PathLike[str], failed: str = "") -> RunTable:
    """Read sessions, logs and folders of them as one table. `failed` is the query that says which runs failed.

    table = read_runs("results.json", failed="meta.reward:0")
    for difference in table.differences().found:
        print(difference.query, difference.failed_rate, difference.other_rate)
    """
    table = RunTable(failed=failed)
    fill_table(table, [Path(path) for path in paths or ["."]])
    return table


def fill_table(table: RunTable, paths: Sequence[Path], is_wanted: Callable[[], bool] = lambda: True) -> None:
    """Append the runs in `paths` as they are read, for as long as `is_wanted`.

    A file that was named must open. One that was only found in a folder is noted among the table's problems.
    """
    for file in dict.fromkeys(session_files(Path(), paths)):
        if not is_wanted():
            return
        try:
            _add_file(table, file, is_wanted)
        except (InputError, OSError) as error:
            message = str(error) if isinstance(error, InputError) else f"Cannot read {file}: {error.strerror}."
            if file in paths:
                raise InputError(message) from error
            table.problems.append(message)
    exempt_live_objects("runs")  # or a collection among the rows would hold up a key for 50 ms


def _add_file(table: RunTable, file: Path, is_wanted: Callable[[], bool]) -> None:
    from workbench.importers import run_rows

    if only_row := run_rows.row_of_small_file(file, table.problems):
        table.rows.append(only_row)
        return
    if run_rows.is_worth_reading_by_record(file):
        rows_before, problems_before = len(table.rows), len(table.problems)
        try:
            for row in run_rows.rows_by_record(file, table.problems):
                table.rows.append(row)
                if not is_wanted():
                    break
        except run_rows.NotSeparateRuns:
            del table.rows[rows_before:], table.problems[problems_before:]
        else:
            if len(table.rows) > rows_before:
                return
    table.rows += run_rows.rows_of_file(file, table.problems)


def table_of(session: Session, file: Path) -> RunTable:
    """Make a table of a session that has been read from `file` already."""
    from workbench.importers import run_rows

    table = RunTable(run_rows.rows_of_session(session, file))
    table.problems += session.problems
    return table


def holds_runs(path: Path) -> bool:
    """Whether a quick look shows that a file is a list of runs, or that a folder holds logs or sessions."""
    from workbench.importers import run_rows

    if not path.is_dir():
        return path.is_file() and run_rows.begins_with_separate_runs(path)
    saved = sessions_folder(path)
    logs = (file for file in session_files(path, [path]) if file.parent != saved)
    for file in islice(logs, _FILES_LOOKED_INTO):
        with suppress(InputError):
            if holds_runs(file) or run_rows.rows_of_file(file, []):
                return True
    return False


def search_runs(session: Session, query: Query) -> Iterator[RunMatch]:
    """Search every run of a session. A step that several of them share is found once."""
    seen: set[int] = set()
    for number, branch in runs_in(session):
        steps = [step for step in query.search(session, branch.history) if step.id not in seen]
        seen.update(step.id for step in steps)
        if steps:
            yield RunMatch(number, steps)
