"""A widget of one line, for the title, the status, tabs and key hints."""

from textual.strip import Strip
from textual.widget import Widget

from workbench.tui.lines.blocks import StyledTexts, fit


class Bar(Widget):
    """One line with text at its left and right ends. If both do not fit, the left is cut short."""

    ALLOW_SELECT = False

    def __init__(self, left: StyledTexts = (), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._left = left
        self._right: StyledTexts = ()

    def show(self, left: StyledTexts, right: StyledTexts = ()) -> None:
        """Replace the text, and repaint only if it has changed."""
        if left != self._left or right != self._right:
            self._left = left
            self._right = right
            self.refresh()

    def render_line(self, y: int) -> Strip:
        """Draw the line, with a space at each edge."""
        left = [" ", *self._left]
        right = [*self._right, " "] if self._right else []
        return fit(left, right, self.size.width).apply_style(self.rich_style)
