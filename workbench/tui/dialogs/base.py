"""The base class of all dialogs, and the two that take no typed text: a page to read, and a choice."""

import time
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget

from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import BLANK, LineDocument, line
from workbench.tui.lines.view import LineView
from workbench.tui.panes.footer import key_hint
from workbench.tui.theme import KEY
from workbench.util.text import one_line

T = TypeVar("T")
KeyHint = tuple[str, str, str]  # a key, its label, and the action that a click on the hint runs
_REST_SECONDS = 0.5  # how long the typing must pause before an `unasked` question takes a key


class Dialog(ModalScreen[T | None]):
    """A modal frame with a title, a subclass's widgets, and a line of key hints.

    Its result is the value given to `answer`, or None if the user closes it.
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "close")]

    def __init__(self, title: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._frame_title = title
        self._hint_bar = Bar()

    def parts(self) -> Iterable[Widget]:
        """Return the widgets inside the frame, from top to bottom."""
        raise NotImplementedError

    def hints(self) -> list[KeyHint]:
        """Return the key hints for the bottom of the frame."""
        return [("esc", "close", "close")]

    def compose(self) -> ComposeResult:
        """Put the widgets and the hints in a frame."""
        frame = Vertical(*self.parts(), self._hint_bar, id="frame")
        frame.border_title = Content(one_line(self._frame_title))
        self.show_hints()
        yield frame

    def show_hints(self) -> None:
        """Redraw the key hints. Call it when `hints` would give something new."""
        self._hint_bar.show([span for hint in self.hints() for span in key_hint(*hint)])

    async def action_do(self, action: str) -> None:
        """Run the action of a hint that was clicked. See `theme.link`."""
        await self.run_action(action)

    def answer(self, value: T | None) -> None:
        """Close the dialog with this result."""
        if self.is_active:  # a second key may come before the dialog has gone
            self.dismiss(value)

    def action_close(self) -> None:
        """Close the dialog with no result."""
        self.answer(None)


class PageDialog(Dialog[None]):
    """A document to read, on the whole screen. It opens with the cursor on the section `start`, if given."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close")]

    def __init__(self, title: str, document: LineDocument, start: int | None = None) -> None:
        super().__init__(title, "full")
        self.view = LineView(document, id="list")
        self._start_section = start

    def parts(self) -> Iterable[Widget]:
        """Show the document."""
        yield self.view

    def on_mount(self) -> None:
        """Scroll to the starting section, once the view has a size."""
        self.call_after_refresh(self.view.point_at, self._start_section)


class ChoiceDialog(Dialog[str]):
    """A question with a key for each answer. `options` holds each key and its label, and the result is the key.

    No answer is selected at first, so a stray enter chooses nothing. `grave` draws the frame in the error colour.
    `unasked` is for a question that may open while the user is typing: it ignores keys until the typing pauses.
    """

    AUTO_FOCUS = ""  # if the options had the focus, a typed j or k would select one, and enter would choose it
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(
        self,
        title: str,
        body: LineDocument,
        options: Sequence[tuple[str, str]],
        *,
        danger: bool = False,
        interrupts: bool = False,
    ) -> None:
        super().__init__(title, "danger" if danger else "")
        self._ignore_keys_until = time.monotonic()
        if interrupts:
            self._ignore_keys_until += _REST_SECONDS
        self._keys = [key for key, _ in options]
        self._body = LineView([[BLANK], *body], id="body")
        rows = [[line((key, KEY), "  ", label)] for key, label in options]
        self._options = LineView(rows, listing=True, id="options")

    def parts(self) -> Iterable[Widget]:
        """Show the question above its options."""
        return self._body, self._options

    def hints(self) -> list[KeyHint]:
        """Offer to leave the question unanswered."""
        return [("esc", "not now", "close")]

    @property
    def listening(self) -> bool:
        """Whether a key pressed now counts as an answer."""
        return time.monotonic() >= self._ignore_keys_until

    def on_key(self, event: events.Key) -> None:
        """Answer with an option's key, or select the first option with an arrow. Closing works at any time."""
        if not self.listening:
            self._ignore_keys_until = time.monotonic() + _REST_SECONDS
            if event.key not in ("escape", "ctrl+c"):
                event.stop()
        elif event.key in self._keys:
            self.answer(event.key)
        elif event.key in ("up", "down") and not self.focused:
            self._options.focus()
            self._options.point_at(0)

    def action_page(self, direction: int) -> None:
        """Scroll the text of the question one page down (1) or up (-1)."""
        self._body.action_page(direction)

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        """Answer with the option that was clicked, or that enter was pressed on."""
        if self.focused is self._options:
            self.answer(self._keys[chosen.section])
