"""The table of runs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.analysis.run_columns import INFERRED_NOTE, columns_of
from workbench.analysis.runs import RunRow
from workbench.errors import InputError
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.dialogs.picker import Picker, PickerOption
from workbench.tui.dialogs.prompt import TextPrompt
from workbench.tui.dialogs.twin import RunChoice, TwinDialog
from workbench.tui.labels import joined
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import BLANK, Block, LazySequence, StyledText, StyledTexts, heading, line
from workbench.tui.lines.view import LineView
from workbench.tui.reports.help import QUERY_HELP
from workbench.tui.reports.runs import TWIN_MARK, RunLines, difference_row, run_details
from workbench.tui.runs_view import RunsView
from workbench.tui.theme import ACCENT, BAD, KEY, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, visible

_FIRST_UPDATE_SECONDS = 0.05
_UPDATE_SECONDS = 1
_FRAME_CELLS = 4
_ROOMY_ROWS = 32  # from this height on, empty lines separate the parts


class RunsDialog(Dialog[RunChoice]):
    """Lists runs above the differences of the failed ones. `keys` are the main screen's that a twin passes on."""

    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter"),
        Binding("s", "sort"),
        Binding("f", "failed"),
        Binding("d", "twin"),
        Binding("tab,shift+tab", "switch_list", priority=True),
        Binding("q", "app.leave"),
    ]

    def __init__(self, view: RunsView, keys: dict[str, str]) -> None:
        super().__init__(f"Runs · {view.title}", "full")
        self._view = view
        self._table = view.table
        self._keys = keys
        self._rows: list[RunRow] = []
        self._rows_read = 0  # by the time of the last update
        self._lines: RunLines | None = None
        self._summary = Bar()
        self._header = Bar()
        self._list = _RunList(self._on_cursor)
        self._details = LineView()
        self._differences = LineView(listing=True, id="differences")
        self._details.can_focus = False
        self._differences.styles.max_height = "18vh"

    def parts(self) -> Iterable[Widget]:
        return self._summary, self._header, self._list, self._details, self._differences

    def hints(self) -> list[KeyHint]:
        if self._differences.cursor is not None:
            return [("enter", "filter to these runs", "choose"), ("tab", "runs", "switch_list")]
        hints = [("enter", "open", "choose")]
        if self._view.selected and self._table.has_failed(self._view.selected):
            hints.append(("d", "twin", "twin"))
        hints += [("/", "filter", "filter"), ("s", "sort", "sort"), ("f", "failed", "failed")]
        if self._differences.document:
            hints.append(("tab", "differences", "switch_list"))
        if self._view.query:
            return [*hints, ("esc", "all", "close")]
        return [*hints, ("q", "quit", "app.leave")]

    def on_mount(self) -> None:
        if not self._view.opened and not self._table.failed_query:
            self._guess_failed()
        self._show_rows()
        self._start(self._follow_reading)

    @property
    def _is_roomy(self) -> bool:
        return self.app.size.height >= _ROOMY_ROWS

    def on_resize(self) -> None:
        for bar in (self._summary, self._header, self._hint_bar):
            bar.styles.margin = (1 if self._is_roomy else 0, 0, 0, 0)
        self._lay_out()

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await work()
            except InputError as error:
                self.notify(visible(str(error)), severity="error", markup=False)

        self.run_worker(run)  # type: ignore[arg-type]

    # Showing

    async def _follow_reading(self) -> None:
        view = self._view
        while view.reading:
            reading = view.reading
            fills_screen = self._rows_read > self.app.size.height
            await asyncio.wait([reading], timeout=_UPDATE_SECONDS if fills_screen else _FIRST_UPDATE_SECONDS)
            is_done = reading.done()
            if not self._table.failed_query or view.failed_is_guess:
                self._guess_failed()
            self._show_rows()
            if is_done:
                view.reading = None
                reading.result()
                if self._table.problems:
                    more = len(self._table.problems) - 1
                    note = f" ({counted(more, 'more problem')}: `workbench runs` lists them)" if more else ""
                    self.notify(visible(self._table.problems[0] + note), severity="error", markup=False)
        await self._find_differences()

    def _guess_failed(self) -> None:
        guess = self._table.guess_failed()
        if guess != self._table.failed_query:
            self._table.set_failed(guess)
        self._view.failed_is_guess = bool(guess)

    async def _find_differences(self) -> None:
        view, failed_query = self._view, self._table.failed_query
        if not view.differences or view.differences[0] != failed_query:
            view.differences = None
            self._differences.show([])
            found = await asyncio.to_thread(self._table.differences)
            if failed_query != self._table.failed_query:  # it was changed meanwhile, and another search is under way
                return
            view.differences = failed_query, found
        _, differences = view.differences
        self._differences.show([difference_row(each) for each in differences.found], from_top=True)
        self._on_cursor()

    def _show_rows(self, rows: list[RunRow] | None = None) -> None:
        """List the runs that match, keeping the selection. Given `rows`, only the filter has changed."""
        view = self._view
        self._rows_read = len(self._table.rows)
        self._rows = self._table.matching(view.query) if rows is None else rows
        if view.sorted_by:
            self._rows = self._table.sorted(self._rows, view.sorted_by, descending=view.descending)
        self._list.cursor = self._position_of(view.selected)
        self._lay_out(keep_columns=rows is not None)
        self._summary.show(*self._summary_spans())

    def _position_of(self, run: RunRow | None) -> int:
        """Find a run by its place in its file, since the table may have been read again."""
        if run is None:
            return 0
        places = enumerate(self._rows)
        return next((position for position, row in places if row.branch == run.branch and row.file == run.file), 0)

    def _lay_out(self, *, keep_columns: bool = False) -> None:
        view, rows = self._view, self._rows
        if not self._lines or not keep_columns:
            width = self.app.size.width - _FRAME_CELLS
            self._lines = RunLines(self._table, width, view.sorted_by, descending=view.descending)
        lines = self._lines
        self._header.show(lines.header())
        if rows:
            self._list.show(LazySequence(len(rows), lambda index: lines.row(rows[index])))
            self.call_after_refresh(lambda: self._list.point_at(self._list.cursor))
        else:
            empty = "No run matches." if view.query else "There are no runs here."
            self._list.cursor = None
            self._list.show([[BLANK, line(("Reading…" if view.is_reading else empty, MUTED))]])
        self._on_cursor()

    def _summary_spans(self) -> tuple[StyledTexts, StyledTexts]:
        view, table = self._view, self._table
        total = counted(len(table.rows), "run")
        left: list[StyledText] = [(f"{len(self._rows):,} of {total}" if view.query else total, STRONG)]
        if view.is_reading:
            left.append(("reading…", WARN))
        failed = len([row for row in self._rows if table.has_failed(row)])
        if failed or table.failed_query:
            left.append((f"{failed:,} failed", BAD))
        left.append((view.query, TOOL))
        if not table.failed_query:
            return joined(left), []
        guess = " (inferred)" if view.failed_is_guess else ""
        return joined(left), [("failed: ", MUTED), (table.failed_query, ACCENT), (guess, MUTED)]

    def _on_cursor(self) -> None:
        """Show the selected run's details, and the heading of the differences under them."""
        view, cursor = self._view, self._list.cursor
        row = self._rows[cursor] if cursor is not None and cursor < len(self._rows) else None
        view.selected = row or view.selected
        notes: list[StyledText] = []
        if row and self._lines and self._lines.has_twin(row):
            notes.append((f"{TWIN_MARK} another run passed this task", MUTED))
        if row and row.inferred_errors:
            notes.append((INFERRED_NOTE, MUTED))
        blocks = [self._heading("Selected", joined(notes)), *(run_details(row) if row else [BLANK, BLANK])]
        if view.differences and view.differences[1].failed:
            _, found = view.differences
            blocks.append(self._heading("Differences", [(found.summary, MUTED)]))
            if found.others and not found.found:
                blocks.append(line("Pick a failed run: ", ("d", KEY), " shows where it parts from a passing one."))
        self._details.show([blocks])
        self.show_hints()

    def _heading(self, title: str, note: StyledTexts) -> Block:
        """A heading. A small screen has no room for the empty line above it."""
        whole = heading(title, *note)
        return whole if self._is_roomy else Block(lambda width: whole.lines(width)[1:])

    # Keys

    def action_close(self) -> None:
        """Clear the filter or, if there is none, close."""
        if self._view.query:
            self._filter_by("")
        else:
            self.answer(None)

    def action_switch_list(self) -> None:
        to_differences = self._differences.cursor is None and bool(self._differences.document)
        self.set_focus(self._differences if to_differences else self._list)
        self._differences.point_at(0 if to_differences else None)
        self.show_hints()

    def action_choose(self) -> None:
        chosen_list = self._list if self._differences.cursor is None else self._differences
        chosen_list.action_choose()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if self.focused is self._differences and self._view.differences:
            _, differences = self._view.differences
            self._differences.point_at(None)
            self.set_focus(self._list)
            self._filter_by(differences.found[chosen.section].query)
        elif chosen.section != self._list.cursor:
            if self._rows:
                self._list.point_at(chosen.section)  # a first click selects, and a second opens
        else:
            self.answer(RunChoice(self._rows[chosen.section]))

    def _filter_by(self, query: str) -> str:
        self._require_known_fields(query)
        rows = self._table.matching(query)
        if query:
            self._view.selected = None
        self._view.query = query
        self._show_rows(rows)
        return query

    def _require_known_fields(self, query: str) -> None:
        unknown = self._table.unknown_fields(query)
        if unknown and not self._view.is_reading:
            raise InputError(
                f"No run has the field {unknown[0]}. There are: {', '.join(self._table.fields()) or 'none'}."
            )

    def action_filter(self) -> None:
        self.app.push_screen(
            TextPrompt("Show the runs where this holds", self._filter_by, self._view.query, QUERY_HELP)
        )

    def action_failed(self) -> None:
        def set_failed(query: str) -> str:
            self._require_known_fields(query)
            self._table.set_failed(query)
            self._view.failed_is_guess = False
            self._show_rows()
            self._start(self._find_differences)
            return query

        self.app.push_screen(
            TextPrompt("A run failed where this holds", set_failed, self._table.failed_query, QUERY_HELP)
        )

    def action_sort(self) -> None:
        self._start(self._choose_order)

    async def _choose_order(self) -> None:
        view = self._view
        options = [
            PickerOption(column, column.title, "reverse" if column.name == view.sorted_by else "")
            for column in columns_of(self._table)
        ]
        column = await self.app.push_screen_wait(Picker("Sort by", options))
        if column:
            view.descending = not view.descending if column.name == view.sorted_by else column.is_number
            view.sorted_by = column.name
            view.selected = None
            self._show_rows()

    def action_twin(self) -> None:
        self._start(self._show_twin)

    async def _show_twin(self) -> None:
        row = self._view.selected
        if row is None or not self._rows:
            return
        comparison = await asyncio.to_thread(self._table.twin, row)
        if not self.is_active:  # the key was pressed twice
            return
        choice = await self.app.push_screen_wait(TwinDialog(comparison, self._keys))
        if choice:
            self.answer(choice)


class _RunList(LineView):
    """A list that says when its cursor has moved."""

    def __init__(self, on_cursor: Callable[[], None]) -> None:
        super().__init__(listing=True, id="list")
        self._report_cursor = on_cursor

    def point_at(self, section: int | None) -> None:
        super().point_at(section)
        self._report_cursor()
