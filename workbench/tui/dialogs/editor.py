"""Editing a text, in place or in the user's own editor. What was typed survives any refusal."""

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
from workbench.tui.dialogs.base import Dialog, Hint
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.lines.fields import Area
from workbench.tui.lines.view import LineView
from workbench.tui.theme import BAD, MUTED
from workbench.util.editor import run_editor

LONGEST_IN_PLACE = 200_000  # characters; a text area takes seconds over more


@dataclass(frozen=True)
class Draft:
    title: str
    text: str
    suffix: str = ".txt"
    note: str = ""
    switch: str = ""  # names a yes-or-no choice that goes with the text
    switched: bool = False
    error: str = ""
    outside: bool = False  # it is to be opened in $EDITOR


class Editor(Dialog[Draft]):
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
        self._untouched = self._area.text  # an area evens out line ends, which is no edit

    def parts(self) -> Iterable[Widget]:
        note = (self._draft.error, BAD) if self._draft.error else (self._draft.note, MUTED)
        return LineView([[paragraph(note), BLANK]]), self._area

    def hints(self) -> list[Hint]:
        draft = self._draft
        switch = [("ctrl+t", f"[{'x' if draft.switched else ' '}] {draft.switch}", "switch")] * bool(draft.switch)
        return [("ctrl+s", "save", "save"), *switch, ("ctrl+g", "$EDITOR", "save(True)"), ("esc", "cancel", "close")]

    def action_switch(self) -> None:
        self._draft = replace(self._draft, switched=not self._draft.switched)
        self.show_hints()

    def action_save(self, outside: bool = False) -> None:
        text = self._draft.text if self._area.text == self._untouched else self._area.text
        self.answer(replace(self._draft, text=text, outside=outside))


async def revise(app: App[Any], draft: Draft, apply: Callable[[Draft], object]) -> bool:
    """Let the user edit until `apply` raises no `InputError`. False if they give up."""
    while True:
        if not draft.outside and len(draft.text) <= LONGEST_IN_PLACE:
            if (edited := await app.push_screen_wait(Editor(draft))) is None:
                return False
            draft = edited
        try:
            if draft.outside or len(draft.text) > LONGEST_IN_PLACE:
                draft = replace(draft, text=await edited_outside(app, draft.text, draft.suffix))
            apply(draft)
        except InputError as error:
            if len(draft.text) > LONGEST_IN_PLACE:
                raise
            draft = replace(draft, error=str(error), outside=False)
        else:
            return True


async def edited_outside(app: App[Any], text: str, suffix: str) -> str:
    with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        path = Path(folder, f"edit{suffix}")
        path.write_bytes(text.encode())
        await with_terminal(app, lambda: run_editor(path))
        try:
            edited = path.read_bytes().decode("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read what the editor saved: {error}") from None
    return edited if text.endswith("\n") else edited.removesuffix("\n").removesuffix("\r")  # editors add a last one


async def with_terminal(app: App[Any], editing: Callable[[], Awaitable[None]]) -> None:
    """Lend the terminal to the user's editor."""
    try:
        # Nothing may be painted meanwhile. And `suspend` restores the screen only if no exception passes through it.
        with app.batch_update(), app.suspend():
            (failure,) = await asyncio.gather(editing(), return_exceptions=True)
    except SuspendNotSupported as error:
        raise InputError(f"Cannot open an editor here: {error}") from None
    if failure:
        raise failure
