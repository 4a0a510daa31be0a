"""A dialog that asks for one line of text."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from textual.widget import Widget

from workbench.errors import InputError
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.blocks import LineDocument, paragraph
from workbench.tui.lines.fields import Field
from workbench.tui.lines.view import LineView
from workbench.tui.theme import BAD

T = TypeVar("T")


class TextPrompt(Dialog[T]):
    """One field, whose result is what `parse` makes of its text.

    If `parse` raises `InputError`, the dialog shows the message and stays open.
    """

    AUTO_FOCUS = "Field"

    def __init__(self, title: str, parse: Callable[[str], T], value: str = "", help: LineDocument = ()) -> None:
        super().__init__(title)
        self._parse = parse
        self._help = help
        self._field = Field(value)
        self._note = LineView(help, id="body")

    def parts(self) -> Iterable[Widget]:
        """Show the field above the help text."""
        return self._field, self._note

    def hints(self) -> list[KeyHint]:
        """Offer to submit and to cancel."""
        return [("enter", "ok", "submit"), ("esc", "cancel", "close")]

    def on_input_submitted(self) -> None:
        """Submit on enter."""
        self.action_submit()

    def action_submit(self) -> None:
        """Answer with the parsed text, or show why it is not valid."""
        try:
            self.answer(self._parse(self._field.value.strip()))
        except InputError as error:
            self._note.show([[paragraph((str(error), BAD))], *self._help], from_top=True)
