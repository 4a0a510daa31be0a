"""A suite's verdicts: a row for each test, and below them all that is known about the selected one."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.debugger.findings import Verdict
from workbench.tui.dialogs.base import KeyHint
from workbench.tui.dialogs.findings import Findings, FindingsReport
from workbench.tui.lines.view import LineView
from workbench.tui.reports.verdicts import verdict_details
from workbench.tui.view_state import ViewState

RERUN_FAILURES = "rerun failures"
SHOW_RUNS = "show runs"


class _SelectingList(LineView):
    def __init__(self, on_select: Callable[[], None]) -> None:
        super().__init__(listing=True, id="list")
        self._on_select = on_select

    def point_at(self, section: int | None) -> None:
        super().point_at(section)
        self._on_select()


class VerdictsDialog(Findings):
    """Answers with the chosen verdict, with `RERUN_FAILURES` or with `SHOW_RUNS`. Those two are for a live run."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("r", "rerun"), Binding("t", "runs")]

    def __init__(
        self, title: str, state: ViewState, report: Callable[[], FindingsReport[Verdict]], *, is_live: bool
    ) -> None:
        super().__init__(title, state, report, "open")
        self._is_live = is_live
        self._list = _SelectingList(self._show_details)
        self._details = LineView(id="details")
        self._list.styles.height = "3fr"
        self._details.styles.height = "2fr"

    def parts(self) -> Iterable[Widget]:
        return *super().parts(), self._details

    def hints(self) -> list[KeyHint]:
        *hints, close = super().hints()
        if self._can_rerun:
            hints.append(("r", "rerun the failures", "rerun"))
        if self._is_live and not self._working:
            hints.append(("t", "table of runs", "runs"))
        return [*hints, close]

    @property
    def _can_rerun(self) -> bool:
        has_failures = any(isinstance(each, Verdict) and each.status != "passed" for each in self._values)
        return self._is_live and has_failures and not self._working

    def _show_report(self) -> None:
        super()._show_report()
        self._list.styles.max_height = len(self._values) + 1  # so that the details follow a short list closely
        self._show_details()

    def _show_details(self) -> None:
        selected = None if self._list.cursor is None else self._values[self._list.cursor]
        details = [verdict_details(selected, self._state.debugger.folder)] if isinstance(selected, Verdict) else []
        self._details.show(details, from_top=True)

    def action_rerun(self) -> None:
        if self._can_rerun:
            self.answer(RERUN_FAILURES)

    def action_runs(self) -> None:
        if self._is_live and not self._working:
            self.answer(SHOW_RUNS)
