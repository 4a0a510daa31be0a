"""Text inputs that are safe for any text. Textual's own write the control characters that they hold to the terminal."""

from rich.segment import Segment
from textual import events
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, TextArea

from workbench.tui.textual_private import bound_actions
from workbench.util.text import visible


def _with_visible_controls(strip: Strip) -> Strip:
    if visible(strip.text) == strip.text:
        return strip
    return Strip([Segment(visible(segment.text), segment.style) for segment in strip])


async def _run_own_binding(widget: Widget, event: events.Key) -> None:
    """Act on an editing key, such as backspace or an arrow, at once.

    Textual waits until the key has bubbled up to the app, and in a burst the letters after it would get ahead.
    """
    for action in bound_actions(widget, event.key):
        if await widget.app.run_action(action, widget):
            event.stop()
            event.prevent_default()
            return


class Area(TextArea):
    """An input of many lines that shows control characters as symbols. Its text keeps them as they are."""

    def on_mount(self) -> None:
        """Turn off the line highlight, and the blinking cursor, whose timer would keep an idle screen busy."""
        self.cursor_blink = False
        self.highlight_cursor_line = False

    async def on_key(self, event: events.Key) -> None:
        await _run_own_binding(self, event)

    def render_line(self, y: int) -> Strip:
        """Draw a line with its control characters spelled out."""
        return _with_visible_controls(super().render_line(y))


class Field(Input):
    """An input of one line that shows control characters as symbols. Its value keeps them as they are."""

    def on_mount(self) -> None:
        """Turn off the blinking cursor, whose timer would keep an idle screen busy."""
        self.cursor_blink = False

    async def on_key(self, event: events.Key) -> None:
        await _run_own_binding(self, event)

    def render_line(self, y: int) -> Strip:
        """Draw the line with its control characters spelled out."""
        return _with_visible_controls(super().render_line(y))
