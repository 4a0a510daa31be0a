"""A table of runs as lines: its rows, the selected run's details, and the differences of the failed ones."""

from collections.abc import Callable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from textual.strip import Strip

from workbench.analysis.differences import RunDifference, task_of
from workbench.analysis.run_columns import RunColumn, columns_of, field_text
from workbench.analysis.run_fields import display_rank
from workbench.analysis.run_table import RunTable
from workbench.analysis.runs import RunRow
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import Block, Section, StyledText, StyledTexts, bar, fit, line
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MUTED, PLAIN, STRONG, TOOL, WARN
from workbench.util.text import one_line

TWIN_MARK = "⇄"
_OUTCOME_MARKS = {"failed": ("✗", BAD), "passed": ("✓", GOOD), "done": ("✓", GOOD), "ended": ("·", MUTED)}
_GAP = "  "
_ALWAYS_SHOWN = ("run", "outcome", "calls", "errors")
_MESSAGE_CELLS = 20  # the others get a column only while the first message keeps this much
_MEASURED_ROWS = 200
_NAME_CHARS = 28
_CALLS_LISTED = 60
_BAR_CELLS = 12
_WIDTH_FOR_BARS = 110


class RunLines:
    """Lays out the rows of a table for one width. Columns that do not fit are left out, the last fields first."""

    def __init__(self, table: RunTable, width: int, sorted_by: str, *, descending: bool) -> None:
        self._table = table
        self._sorted_by = sorted_by
        self._arrow = "↓" if descending else "↑"
        self._passed_tasks = table.passed_tasks()
        *others, self._message = columns_of(table)
        measured = [*table.rows[:: len(table.rows) // _MEASURED_ROWS + 1], *table.rows[-1:]]
        self._columns: list[tuple[RunColumn, int]] = []
        room = width - _MESSAGE_CELLS
        for column in [RunColumn("run", _run_namer(table.rows, min(width // 4, _NAME_CHARS))), *others]:
            cells = max(
                cell_len(text) for text in [self._title(column), *(self._text(column, row) for row in measured)]
            )
            if column.name == "outcome":
                cells += 2  # for the twin's mark, which a row that was not measured may have
            if cells <= room or column.name in (sorted_by, *_ALWAYS_SHOWN):
                self._columns.append((column, cells))
                room -= cells + len(_GAP)

    def _title(self, column: RunColumn) -> str:
        return column.title + self._arrow if column.name == self._sorted_by else column.title

    def _text(self, column: RunColumn, row: RunRow) -> str:
        text = column.text(row)
        if column.name == "outcome":
            mark, _ = _OUTCOME_MARKS.get(text, ("○", WARN))
            return f"{mark} {text}"
        return text

    def header(self) -> StyledTexts:
        spans: list[StyledText] = []
        for column, cells in [*self._columns, (self._message, len(self._title(self._message)))]:
            style = ACCENT if column.name == self._sorted_by else MUTED
            spans += [(_padded(self._title(column), cells, column), style + STRONG), _GAP]
        return spans

    def has_twin(self, row: RunRow) -> bool:
        """Whether a run failed at a task that another run passed."""
        return self._table.has_failed(row) and task_of(row) in self._passed_tasks

    def row(self, row: RunRow) -> Section:
        spans: list[StyledText] = []
        for column, cells in self._columns:
            text = self._text(column, row)
            if column.name == "outcome" and self.has_twin(row):
                text += f" {TWIN_MARK}"
            spans += [(_padded(text, cells, column), self._style(column, row)), _GAP]
        return [line(*spans, row.message)]

    def _style(self, column: RunColumn, row: RunRow) -> Style:
        if column.name == "outcome":
            _, style = _OUTCOME_MARKS.get(column.text(row), ("", WARN))
            return style
        if column.name == "errors":
            return WARN if row.errors else FAINT
        return PLAIN if column.name == "calls" else MUTED


def _run_namer(rows: Sequence[RunRow], name_chars: int) -> Callable[[RunRow], str]:
    """Name runs by their number if all are from one file, and otherwise by their file too."""
    if not rows or rows[0].file == rows[-1].file:
        return lambda row: str(row.branch)

    def name(row: RunRow) -> str:
        stem = one_line(row.file.stem, name_chars) if row.file else "run"
        return stem if row.branch == 1 else f"{stem}#{row.branch}"

    return name


def _padded(text: str, cells: int, column: RunColumn) -> str:
    if column.is_number:
        return text.rjust(cells)  # a number that is too long pushes the others aside, since a cut one would be wrong
    if cell_len(text) > cells:
        return set_cell_size(text, cells - 1) + "…"
    return set_cell_size(text, cells)


def run_details(row: RunRow) -> Section:
    """Two lines about one run: its name and fields, and the tools that it called."""
    names = sorted(row.meta, key=lambda name: display_rank(name, row.meta[name]))
    fields: list[StyledText] = [(row.name, STRONG)]
    fields += [(f"{name} {field_text(name, row)}", MUTED) for name in names]
    calls: list[StyledText] = []
    for subject in row.index.distinct:
        invocation = subject.invocation
        if invocation and len(calls) < _CALLS_LISTED:
            failed = invocation.result is not None and invocation.result.is_error
            calls.append((f"✗ {invocation.call.name}", BAD) if failed else (invocation.call.name, TOOL))
    return [line(*joined(fields)), line(*joined(calls or [("no calls", MUTED)], (" › ", FAINT)))]


def difference_row(difference: RunDifference) -> Section:
    """One difference: its query, and the share of failed and of other runs that match."""
    rates = [(difference.failed_rate, "failed", BAD), (difference.other_rate, "others", GOOD)]
    note = " ~ inferred" if difference.inferred else ""

    def layout(width: int) -> list[Strip]:
        spans: list[StyledText] = []
        for rate, whose, style in rates:
            if width >= _WIDTH_FOR_BARS:
                spans += [*bar(rate, _BAR_CELLS, style), " "]
            spans += [(f"{rate:4.0%}", style), (f" of {whose}  ", MUTED)]
        return [fit([*spans, (difference.query, TOOL), (note, WARN)], (), width)]

    return [Block(layout)]
