"""Saving the files that a call made in the sandbox."""

import os
from pathlib import Path

from workbench.errors import InputError
from workbench.session.steps import Result
from workbench.tui.lines.blocks import line
from workbench.tui.screen import MainScreen
from workbench.tui.theme import MUTED
from workbench.tui.view_state import ViewState
from workbench.util.text import counted, one_line


def hint(state: ViewState) -> str:
    return "save files" if isinstance(state.selected, Result) and state.selected.files else ""


async def save_files(screen: MainScreen) -> None:
    """Save those of the selected result or, if it has none, those of the whole branch."""
    from workbench.tui.dialogs.prompt import TextPrompt

    selected = screen.state.selected
    step = selected if isinstance(selected, Result) and selected.files else None
    files = screen.debugger.sandbox_files(step, branch=screen.state.branch)
    if not files:
        raise InputError("No file was created or changed in the sandbox.")

    def save(text: str) -> str:
        if not text.strip():
            raise InputError("Name a folder.")
        directory = Path(os.path.expanduser(text.strip()))  # noqa: PTH111 (Path's raises for ~nobody)
        return " ".join([f"Saved in {directory}.", *screen.debugger.save_files(files, directory)])

    listed = [line(one_line(file.path), (f"  {counted(file.size, 'byte')}", MUTED)) for file in files]
    title = f"Save {counted(len(files), 'file')} in the folder"
    outcome = await screen.ask(TextPrompt(title, save, "sandbox-files", [listed]))
    if outcome:
        screen.tell(outcome)
