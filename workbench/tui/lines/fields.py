"""Text inputs that are safe for any text. Textual's own write the control characters that they hold to the terminal."""

from rich.segment import Segment
from textual.strip import Strip
from textual.widgets import Input, TextArea

from workbench.util.text import visible


def _with_visible_controls(strip: Strip) -> Strip:
    if visible(strip.text) == strip.text:
        return strip
    return Strip([Segment(visible(segment.text), segment.style) for segment in strip])


class Area(TextArea):
    """An input of many lines that shows control characters as symbols. Its text keeps them as they are."""

    def on_mount(self) -> None:
        """Turn off the line highlight, and the blinking cursor, whose timer would keep an idle screen busy."""
        self.cursor_blink = False
        self.highlight_cursor_line = False

    def render_line(self, y: int) -> Strip:
        """Draw a line with its control characters spelled out."""
        return _with_visible_controls(super().render_line(y))


class Field(Input):
    """An input of one line that shows control characters as symbols. Its value keeps them as they are."""

    def on_mount(self) -> None:
        """Turn off the blinking cursor, whose timer would keep an idle screen busy."""
        self.cursor_blink = False

    def render_line(self, y: int) -> Strip:
        """Draw the line with its control characters spelled out."""
        return _with_visible_controls(super().render_line(y))
