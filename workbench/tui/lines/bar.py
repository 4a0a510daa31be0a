"""One line, with something at each end."""

from textual.strip import Strip
from textual.widget import Widget

from workbench.tui.lines.blocks import Spans, fit


class Bar(Widget):
    ALLOW_SELECT = False

    def __init__(self, left: Spans = (), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._ends: tuple[Spans, Spans] = left, ()

    def show(self, left: Spans, right: Spans = ()) -> None:
        if (left, right) != self._ends:
            self._ends = left, right
            self.refresh()

    def render_line(self, y: int) -> Strip:
        left, right = self._ends
        return fit([" ", *left], [*right, " "] if right else (), self.size.width).apply_style(self.rich_style)
