"""What an experiment or a check has found, as far as it has come."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.tui.dialogs.base import Dialog, Hint
from workbench.tui.lines.blocks import BLANK, Section, bar, line
from workbench.tui.lines.view import LineView
from workbench.tui.theme import MUTED
from workbench.tui.view_state import ViewState

T = TypeVar("T")

PIN = "pin"
_BAR_CELLS = 30


class Report(NamedTuple, Generic[T]):
    summary: Section
    rows: Sequence[tuple[T | None, Section]]  # what enter opens, if anything, and how the row looks
    progress: tuple[int, int, str] | None = None  # done, of how many, and of what


class Findings(Dialog[Any]):
    """It answers with what a row opens, or with `PIN`. Escape first cancels the work, and only then closes."""

    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close"), Binding("T", "pin")]

    def __init__(
        self, title: str, state: ViewState, report: Callable[[], Report[Any]], verb: str, *, pins: bool
    ) -> None:
        super().__init__(title, "full")
        self._state, self._report, self._verb, self._pins = state, report, verb, pins
        self._values: list[object] = []
        self._working = False
        self._summary = LineView(id="body")
        self._summary.can_focus = False
        self._list = LineView(listing=True, id="list")

    def parts(self) -> Iterable[Widget]:
        return self._summary, self._list

    def hints(self) -> list[Hint]:
        if self._working:
            return [("esc", "stop, and keep what has finished", "close")]
        opens = [("enter", self._verb, "choose")] * any(self._values)
        return [*opens, *[("T", "keep as a test", "pin")] * self._pins, ("esc", "close", "close")]

    def on_mount(self) -> None:
        self.update()

    def update(self) -> None:
        summary, rows, progress = self._report()
        self._working = progress is not None and self._state.busy
        if progress and self._working:
            done, total, unit = progress
            summary = [line(*bar(min(done / max(total, 1), 1), _BAR_CELLS), (f"  {unit}", MUTED)), BLANK, *summary]
        self._values = [value for value, _ in rows]
        self._summary.show([[BLANK, *summary]])
        self._list.cursor = None if self._working or not rows else min(self._list.cursor or 0, len(rows) - 1)
        self._list.show([section for _, section in rows])
        self.show_hints()

    def action_close(self) -> None:
        if self._working:
            self.run_worker(self._state.cancel())
        else:
            self.answer(None)

    def action_pin(self) -> None:
        if self._pins and not self._working:
            self.answer(PIN)

    def action_choose(self) -> None:
        self._list.action_choose()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if not self._working and self._list.cursor is not None and chosen.section < len(self._values):
            self._list.point_at(chosen.section)
            if value := self._values[chosen.section]:
                self.answer(value)
