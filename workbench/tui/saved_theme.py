"""Remembers the choice between the dark and the light theme."""

from contextlib import suppress
from pathlib import Path

from workbench.tui.theme import DARK, LIGHT
from workbench.util.state import state_folder


def _light_mark() -> Path:
    return state_folder() / "light-theme"


def saved_theme() -> str:
    return LIGHT if _light_mark().exists() else DARK


def save_theme(theme: str) -> None:
    mark = _light_mark()
    with suppress(OSError):  # the choice then lasts only until the workbench quits
        if theme == LIGHT:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        else:
            mark.unlink(missing_ok=True)
