"""Textual's text inputs, kept from writing the control characters that they hold to the terminal."""

from rich.segment import Segment
from textual.strip import Strip
from textual.widgets import Input, TextArea

from workbench.util.text import visible


def _spelled_out(strip: Strip) -> Strip:
    if visible(strip.text) == strip.text:
        return strip
    return Strip([Segment(visible(segment.text), segment.style) for segment in strip])


class Area(TextArea):
    def on_mount(self) -> None:
        self.cursor_blink = False  # an idle screen has no timer running
        self.highlight_cursor_line = False

    def render_line(self, y: int) -> Strip:
        return _spelled_out(super().render_line(y))


class Field(Input):
    def on_mount(self) -> None:
        self.cursor_blink = False

    def render_line(self, y: int) -> Strip:
        return _spelled_out(super().render_line(y))
