"""Editing a text, in a dialog or in the user's own editor. An edit that is rejected opens again, with the reason."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.errors import InputError
from workbench.tui.dialogs.base import Dialog, KeyHint
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.lines.fields import Area
from workbench.tui.lines.view import LineView
from workbench.tui.theme import BAD, MUTED
from workbench.util.editor import run_editor

_MAX_DIALOG_CHARS = 200_000  # a text area takes seconds to open a longer text, so that goes to $EDITOR


@dataclass(frozen=True)
class Draft:
    """A text being edited, with what the editor shows around it."""

    title: str
    text: str
    suffix: str = ".txt"  # of the temporary file, so that $EDITOR picks the right syntax
    note: str = ""  # shown above the text
    switch: str = ""  # the label of a checkbox that goes with the text, if there is one
    switched: bool = False  # whether that checkbox is ticked
    error: str = ""  # why the last edit was rejected; shown in place of the note
    outside: bool = False  # open it in $EDITOR instead of the dialog
    line: int = 0  # where the cursor starts, from 1


class Editor(Dialog[Draft]):
    """A text area for a draft. The result is the draft with the edited text."""

    AUTO_FOCUS = "Area"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save"),
        Binding("ctrl+g", "save(True)"),
        Binding("ctrl+t", "switch"),
    ]

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft.title, "tall")
        self._draft = draft
        self._area = Area(draft.text, id="list")
        self._initial_text = self._area.text  # may differ from the draft: a text area normalises line endings

    def on_mount(self) -> None:
        if self._draft.line > 1:
            self._area.move_cursor((min(self._draft.line, self._area.document.line_count) - 1, 0))
            self.call_after_refresh(self._area.scroll_cursor_visible, center=True)

    def parts(self) -> Iterable[Widget]:
        """Show the error or the note above the text."""
        note = (self._draft.error, BAD) if self._draft.error else (self._draft.note, MUTED)
        return LineView([[paragraph(note), BLANK]]), self._area

    def hints(self) -> list[KeyHint]:
        """Offer to save, to tick the checkbox if there is one, to go to $EDITOR, and to cancel."""
        hints = [("ctrl+s", "save", "save")]
        if self._draft.switch:
            checkbox = "[x]" if self._draft.switched else "[ ]"
            hints.append(("ctrl+t", f"{checkbox} {self._draft.switch}", "switch"))
        hints.append(("ctrl+g", "$EDITOR", "save(True)"))
        hints.append(("esc", "cancel", "close"))
        return hints

    def action_switch(self) -> None:
        """Tick or clear the checkbox."""
        self._draft = replace(self._draft, switched=not self._draft.switched)
        self.show_hints()

    def action_save(self, outside: bool = False) -> None:
        """Answer with the edited draft. With `outside`, it is to be edited further in $EDITOR."""
        text = self._draft.text if self._area.text == self._initial_text else self._area.text
        self.answer(replace(self._draft, text=text, outside=outside))


async def edit_until_applied(app: App[Any], draft: Draft, apply: Callable[[Draft], object]) -> bool:
    """Let the user edit a draft, and pass it to `apply`. Return whether it was applied, and False if they cancel.

    If `apply` raises `InputError`, the dialog opens again with the message and the edited text. For a text that is
    too long for the dialog, the error is raised instead.
    """
    while True:
        if not draft.outside and _fits_dialog(draft):
            edited = await app.push_screen_wait(Editor(draft))
            if edited is None:
                return False
            draft = edited
        try:
            if draft.outside or not _fits_dialog(draft):
                draft = replace(draft, text=await edit_externally(app, draft.text, draft.suffix))
            apply(draft)
        except InputError as error:
            if not _fits_dialog(draft):
                raise
            draft = replace(draft, error=str(error), outside=False)
        else:
            return True


def _fits_dialog(draft: Draft) -> bool:
    return len(draft.text) <= _MAX_DIALOG_CHARS


async def edit_externally(app: App[Any], text: str, suffix: str) -> str:
    """Open `text` in the user's editor, as a temporary file with this suffix, and return what they saved."""
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        path = Path(folder, f"edit{suffix}")
        path.write_bytes(text.encode())
        await with_terminal(app, lambda: run_editor(path))
        try:
            edited = path.read_bytes().decode("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read what the editor saved: {error}") from None
    if text.endswith("\n"):
        return edited
    return edited.removesuffix("\n").removesuffix("\r")  # many editors add a final line break of their own


async def with_terminal(app: App[Any], editing: Callable[[], Awaitable[None]]) -> None:
    """Suspend the app while `editing` runs, so that the user's editor can have the terminal."""
    try:
        # `batch_update` keeps the app from painting over the editor. `suspend` does not restore the screen if an
        # exception passes through it, so `gather` returns the exception, to be raised afterwards.
        with app.batch_update(), app.suspend():
            (failure,) = await asyncio.gather(editing(), return_exceptions=True)
    except SuspendNotSupported as error:
        raise InputError(f"Cannot open an editor here: {error}") from None
    if failure:
        raise failure
