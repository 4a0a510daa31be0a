"""A failed run beside the passing run that is most like it."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.analysis.differences import task_of
from workbench.analysis.run_table import TwinComparison
from workbench.analysis.runs import RunRow
from workbench.session.steps import Step
from workbench.session.tree import Session
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.blocks import Block, LazySequence, Section, line, strip_of
from workbench.tui.lines.view import LineView
from workbench.tui.reports.twin import twin_row, two_sides
from workbench.tui.theme import BAD, FAINT, GOOD, MUTED, STRONG, WARN


class RunChoice(NamedTuple):
    """A run to open, perhaps at a step of a session that is loaded already, and a key to press there."""

    row: RunRow
    session: Session | None = None
    step: Step | None = None
    key: str = ""


class TwinDialog(Dialog[RunChoice]):
    """Opens at the first call that differs. Enter, or one of `keys`, goes on with the failed run at the cursor."""

    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close"), Binding("n,d", "next_difference")]

    def __init__(self, comparison: TwinComparison, keys: dict[str, str]) -> None:
        super().__init__("A failed run and its passing twin", "full")
        self._comparison = comparison
        self._keys = keys  # the word for each
        found = comparison.diff
        self._names = LineView([self._heading()])
        self._names.can_focus = False
        rows = LazySequence(
            len(found.rows), lambda at: twin_row(found.rows[at], is_first_difference=at == found.divergence)
        )
        self._rows = LineView(rows, listing=True, id="list")
        self._rows.cursor = found.divergence or 0

    def _heading(self) -> Section:
        comparison = self._comparison
        failed, twin = comparison.failed, comparison.twin
        names = (f"#{failed.branch}", f"#{twin.branch}") if failed.file == twin.file else (failed.name, twin.name)
        task = ("  the same task", MUTED) if comparison.same_task else ("  another task", WARN)
        left = [(f"✗ failed {names[0]}", BAD + STRONG), (f"  {task_of(failed)}", MUTED)]
        section = [two_sides(left, [(f"✓ passed {names[1]}", GOOD + STRONG), task])]
        if comparison.diff.setup_changes:
            subjects = ", ".join(change.subject for change in comparison.diff.setup_changes)
            section.append(line((f"Their agents differ in: {subjects}", WARN)))
        elif not comparison.diff.differs:
            section.append(line(("The two runs are alike in every step.", WARN)))
        return [*section, Block(lambda width: [strip_of([("─" * width, FAINT)])])]

    def parts(self) -> Iterable[Widget]:
        return self._names, self._rows

    def hints(self) -> list[KeyHint]:
        passed_on = [(key, word, f"open({key!r})") for key, word in self._keys.items()]
        moves = [("n", "next difference", "next_difference"), ("esc", "back", "close")]
        return [("enter", "open the failed run", "open('')"), *passed_on, *moves]

    def on_mount(self) -> None:
        self.call_after_refresh(self._show_row, self._comparison.diff.divergence or 0)

    def _show_row(self, position: int) -> None:
        """Put a row in the upper part of the view, so that both what led to it and what followed can be seen."""
        self._rows.point_at(len(self._rows.document) - 1)
        self._rows.point_at(position)
        self._rows.scroll_lines(-self._rows.size.height // 4)
        self._rows.point_at(position)

    def action_next_difference(self) -> None:
        differing = [position for position, row in enumerate(self._comparison.diff.rows) if row.is_differing_call]
        if differing:
            self._show_row(next((each for each in differing if each > (self._rows.cursor or 0)), differing[0]))

    def on_key(self, event: events.Key) -> None:
        if event.character in self._keys:
            event.stop()
            self.action_open(event.character)

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if chosen.section == self._rows.cursor:
            self.action_open("")
        else:
            self._rows.point_at(chosen.section)

    def action_open(self, key: str) -> None:
        comparison = self._comparison
        self.answer(RunChoice(comparison.failed, comparison.session, comparison.step_at(self._rows.cursor), key))
