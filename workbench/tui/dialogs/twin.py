"""A failed run beside the passing run that is most like it."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from workbench.analysis.differences import task_of
from workbench.analysis.run_table import TwinComparison
from workbench.analysis.runs import RunRow
from workbench.session.steps import Step
from workbench.session.tree import Session
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.blocks import Block, StyledTexts, fit, side_by_side
from workbench.tui.lines.view import LineView
from workbench.tui.reports.diff import diff_page
from workbench.tui.theme import BAD, FAINT, GOOD, MUTED, STRONG, WARN

_RULE = " │ "


class RunChoice(NamedTuple):
    """A run to open, perhaps at a step of a session that is loaded already, and a key to press there."""

    row: RunRow
    session: Session | None = None
    step: Step | None = None
    key: str = ""


class TwinDialog(Dialog[RunChoice]):
    """Opens at the first call that differs. Enter, or one of `keys`, goes on with the failed run there."""

    AUTO_FOCUS = "#list"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close")]

    def __init__(self, comparison: TwinComparison, keys: dict[str, str]) -> None:
        super().__init__("A failed run and its passing twin", "full")
        self._comparison = comparison
        self._keys = keys  # the word for each
        document, self._start = diff_page(comparison.diff, comparison.failed.name, comparison.twin.name)
        self._names = LineView([[Block(self._name_lines)]])
        self._names.can_focus = False
        self._diff = LineView(document, id="list")

    def _name_lines(self, width: int) -> list[Strip]:
        failed, twin = self._comparison.failed, self._comparison.twin
        task = (f"  {task_of(failed)}", MUTED)
        twin_task = ("  the same task", MUTED) if self._comparison.same_task else ("  another task", WARN)
        left: StyledTexts = [(f"✗ failed  #{failed.branch}", BAD + STRONG), task]
        right: StyledTexts = [(f"✓ passed  #{twin.branch}", GOOD + STRONG), twin_task]
        if failed.file != twin.file:
            left = [(f"✗ {failed.name}", BAD + STRONG), task]
            right = [(f"✓ {twin.name}", GOOD + STRONG), twin_task]
        half = max((width - len(_RULE)) // 2, 2)
        return side_by_side([[fit(left, (), half)], [fit(right, (), half)]], [half, half], (_RULE, FAINT))

    def parts(self) -> Iterable[Widget]:
        return self._names, self._diff

    def hints(self) -> list[KeyHint]:
        passed_on = [(key, word, f"open({key!r})") for key, word in self._keys.items()]
        return [("enter", "open the failed run here", "open('')"), *passed_on, ("esc", "back", "close")]

    def on_mount(self) -> None:
        self.call_after_refresh(self._scroll_to_divergence)

    def _scroll_to_divergence(self) -> None:
        """Put it in the upper part of the view, so that both what led to it and what followed can be seen."""
        self._diff.point_at(len(self._diff.document) - 1)
        self._diff.point_at(self._start or 0)
        self._diff.scroll_lines(-self._diff.size.height // 4)
        self._diff.point_at(self._start or 0)

    def on_key(self, event: events.Key) -> None:
        if event.character in self._keys:
            event.stop()
            self.action_open(event.character)

    def on_line_view_chosen(self) -> None:
        self.action_open("")

    def action_open(self, key: str) -> None:
        comparison = self._comparison
        self.answer(RunChoice(comparison.failed, comparison.session, comparison.step, key))
