"""What an experiment or a check has found, as far as it has come."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.blocks import BLANK, Section, bar, line, paragraph
from workbench.tui.lines.view import LineView
from workbench.tui.theme import MUTED, WARN
from workbench.tui.view_state import ViewState

T = TypeVar("T")

_BAR_CELLS = 30
_ROWS_AFTER_FOCUS = 3


class FindingsReport(NamedTuple, Generic[T]):
    """Findings as the dialog shows them: a summary above a list."""

    summary: Section
    rows: Sequence[tuple[T | None, Section]]  # what enter opens, if anything, and how the row looks
    progress: tuple[int, int, str] | None = None  # how many are done, of how many, and the bar's label
    focus: int | None = None  # the row to bring into view


class FollowUp(NamedTuple):
    """A key that goes on from finished findings to another action."""

    key: str
    label: str
    run: Callable[[], Awaitable[None]]


class Findings(Dialog[Any]):
    """Shows a report, and answers with the chosen row's value or its `FollowUp`. Escape cancels, then closes."""

    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close")]

    def __init__(
        self,
        title: str,
        state: ViewState,
        report: Callable[[], FindingsReport[Any]],
        enter_hint: str,
        follow_up: FollowUp | None = None,
    ) -> None:
        super().__init__(title, "full")
        self._state = state
        self._report = report
        self._enter_hint = enter_hint
        self._follow_up = follow_up
        self._values: list[object] = []
        self._working = False
        self._focus: tuple[int, bool] | None = None  # the row last brought into view, and whether it was at work
        self._summary = LineView(id="body")
        self._summary.can_focus = False
        self._list = LineView(listing=True, id="list")

    def parts(self) -> Iterable[Widget]:
        return self._summary, self._list

    def hints(self) -> list[KeyHint]:
        if self._working:
            return [("esc", "stop, and keep what has finished", "close")]
        hints: list[KeyHint] = []
        if any(self._values):
            hints.append(("enter", self._enter_hint, "choose"))
        if self._follow_up:
            hints.append((self._follow_up.key, self._follow_up.label, "follow_up"))
        return [*hints, ("esc", "close", "close")]

    def on_mount(self) -> None:
        self._show_report()

    def update(self) -> None:
        """Show the report as it is now."""
        if self.is_mounted:
            self._show_report()

    def _show_report(self) -> None:
        summary, rows, progress, focus = self._report()
        self._working = progress is not None and self._state.busy
        if progress and self._working:
            done, total, label = progress
            share = min(done / max(total, 1), 1)
            retry = self._state.progress.retry
            waiting = [paragraph((f"↻ {retry}", WARN))] if retry else []
            summary = [line(*bar(share, _BAR_CELLS), (f"  {label}", MUTED)), *waiting, BLANK, *summary]
        self._values = [value for value, _ in rows]
        self._summary.show([[BLANK, *summary]])
        if self._working or not rows:
            self._list.cursor = None
        else:
            self._list.cursor = min(self._list.cursor or 0, len(rows) - 1)
        self._list.show([section for _, section in rows])
        if focus is not None and (focus, self._working) != self._focus:
            self._focus = focus, self._working
            if not self._working:
                self._list.cursor = focus  # at once, since enter may come before the next frame
            self.call_after_refresh(self._bring_into_view, focus)  # the summary's new height decides the list's
        self.show_hints()

    def _bring_into_view(self, row: int) -> None:
        self._list.point_at(min(row + _ROWS_AFTER_FOCUS, len(self._values) - 1))
        self._list.point_at(row)
        if self._working:
            self._list.point_at(None)

    def action_close(self) -> None:
        if self._working:
            self.run_worker(self._state.cancel())
        else:
            self.answer(None)

    def on_key(self, event: events.Key) -> None:
        if self._follow_up and event.key == self._follow_up.key:
            event.stop()
            self.action_follow_up()

    def action_follow_up(self) -> None:
        if not self._working:
            self.answer(self._follow_up)

    def action_choose(self) -> None:
        self._list.action_choose()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if self._working or self._list.cursor is None or chosen.section >= len(self._values):
            return
        self._list.point_at(chosen.section)
        value = self._values[chosen.section]
        if value:
            self.answer(value)
