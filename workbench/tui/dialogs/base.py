"""The frame that every dialog has, and the two that need no typing."""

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
from workbench.tui.lines.blocks import BLANK, Document, line
from workbench.tui.lines.view import LineView
from workbench.tui.panes.footer import key_hint
from workbench.tui.theme import KEY
from workbench.util.text import one_line

T = TypeVar("T")
Hint = tuple[str, str, str]  # a key, its word, and the action that a click on them runs
_REST_SECONDS = 0.5


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "close")]

    def __init__(self, title: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._heading = title
        self._hints = Bar()

    def parts(self) -> Iterable[Widget]:
        raise NotImplementedError

    def hints(self) -> list[Hint]:
        return [("esc", "close", "close")]

    def compose(self) -> ComposeResult:
        frame = Vertical(*self.parts(), self._hints, id="frame")
        frame.border_title = Content(one_line(self._heading))
        self.show_hints()
        yield frame

    def show_hints(self) -> None:
        self._hints.show([span for hint in self.hints() for span in key_hint(*hint)])

    async def action_do(self, action: str) -> None:
        await self.run_action(action)

    def answer(self, value: T | None) -> None:
        if self.is_active:  # a second key may come before the dialog has gone
            self.dismiss(value)

    def action_close(self) -> None:
        self.answer(None)


class Page(Dialog[None]):
    """A document to read."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "close")]

    def __init__(self, title: str, document: Document, start: int | None = None) -> None:
        super().__init__(title, "full")
        self.view = LineView(document, id="list")
        self._start = start

    def parts(self) -> Iterable[Widget]:
        yield self.view

    def on_mount(self) -> None:
        self.call_after_refresh(self.view.point_at, self._start)


class Choice(Dialog[str]):
    """A question whose answers have a key each. None is chosen at first, so a stray enter answers nothing."""

    AUTO_FOCUS = ""  # a list with the focus would take j and k for moves, and then enter for an answer
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(
        self,
        title: str,
        body: Document,
        options: Sequence[tuple[str, str]],
        *,
        grave: bool = False,
        unasked: bool = False,
    ) -> None:
        """An `unasked` one may open under the user's fingers, so it hears nothing until the keys have rested."""
        super().__init__(title, "grave" * grave)
        self._deaf_until = time.monotonic() + _REST_SECONDS * unasked
        self._keys = [key for key, _ in options]
        self._body = LineView([[BLANK], *body], id="body")
        self._options = LineView(
            [[line((key, KEY), "  ", about)] for key, about in options], listing=True, id="options"
        )

    def parts(self) -> Iterable[Widget]:
        return self._body, self._options

    def hints(self) -> list[Hint]:
        return [("esc", "not now", "close")]

    @property
    def listening(self) -> bool:
        return time.monotonic() >= self._deaf_until

    def on_key(self, event: events.Key) -> None:
        if not self.listening:
            self._deaf_until = time.monotonic() + _REST_SECONDS
            if event.key not in ("escape", "ctrl+c"):
                event.stop()
        elif event.key in self._keys:
            self.answer(event.key)
        elif event.key in ("up", "down") and not self.focused:
            self._options.focus()
            self._options.point_at(0)

    def action_page(self, direction: int) -> None:
        self._body.action_page(direction)

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if self.focused is self._options:
            self.answer(self._keys[chosen.section])
