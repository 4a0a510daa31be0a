"""A fix as far as it has come, with the key that applies it."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.debugger.fix_findings import Fix
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.view import LineView
from workbench.tui.reports.fix import fix_report
from workbench.tui.view_state import ViewState


class FixDialog(Dialog[bool]):
    """Answers True to apply the edit. Escape first cancels, and then closes."""

    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close"), Binding("a", "apply")]

    def __init__(self, state: ViewState, fix: Fix) -> None:
        super().__init__("Fix", "full")
        self._state = state
        self._fix = fix
        self._view = LineView(id="list")

    def parts(self) -> Iterable[Widget]:
        yield self._view

    @property
    def _can_apply(self) -> bool:
        return bool(self._fix.proven) and not self._fix.test_file and not self._state.busy

    def hints(self) -> list[KeyHint]:
        if self._state.busy:
            return [("esc", "stop, and keep what was found", "close")]
        if self._can_apply:
            return [("a", "apply the edit and write its test", "apply"), ("esc", "close", "close")]
        return [("esc", "close", "close")]

    def on_mount(self) -> None:
        self._show_report()

    def update(self) -> None:
        """Show the fix as it is now."""
        if self.is_mounted:
            self._show_report()

    def _show_report(self) -> None:
        self._view.show(fix_report(self._fix))
        self.show_hints()

    def action_apply(self) -> None:
        if self._can_apply:
            self.answer(True)

    def action_close(self) -> None:
        if self._state.busy:
            self.run_worker(self._state.cancel())
        else:
            self.answer(None)
