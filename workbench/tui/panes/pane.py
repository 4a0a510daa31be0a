"""The frame around each of the three views."""

from textual.app import ComposeResult
from textual.widget import Widget

from workbench.tui.lines.view import LineView
from workbench.tui.view_state import ViewState


class Pane(Widget):
    def __init__(self, title: str, state: ViewState, view: LineView) -> None:
        super().__init__(classes="pane")
        self.border_title = title
        self.state = state
        self.view = view

    def compose(self) -> ComposeResult:
        yield self.view

    def update(self) -> None:
        """Show the view's state as it is now."""
        raise NotImplementedError
