"""What the screen knows about a table of runs."""

import asyncio
from dataclasses import dataclass

from workbench.analysis.differences import RunDifferences
from workbench.analysis.run_table import RunTable
from workbench.analysis.runs import RunRow
from workbench.session.tree import Session


@dataclass
class RunsView:
    """A table and how it is being looked at, which lasts while one of its runs is open."""

    title: str
    table: RunTable
    reading: asyncio.Future[None] | None = None  # done once the table has all its rows
    query: str = ""
    sorted_by: str = ""
    descending: bool = False
    failed_is_guess: bool = False
    is_of_own_sessions: bool = False  # those grow while the table is closed, so it is read again each time
    selected: RunRow | None = None
    opened: tuple[RunRow, Session] | None = None
    differences: tuple[str, RunDifferences] | None = None  # with the query for failure that they were found by

    def look_as(self, earlier: "RunsView") -> None:
        """Take over the filter, the order and the selection of an earlier table of the same runs."""
        self.query, self.sorted_by, self.descending = earlier.query, earlier.sorted_by, earlier.descending
        self.selected = earlier.selected
        self.table.set_failed(earlier.table.failed_query)

    @property
    def is_reading(self) -> bool:
        return self.reading is not None and not self.reading.done()
