"""The program around the main screen: themes, toasts, the clipboard, and every way of ending."""

import asyncio
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingType
from textual.reactive import Reactive

from workbench.tui.lines.view import Copy
from workbench.tui.screen import Main
from workbench.tui.theme import DARK, LIGHT, THEMES
from workbench.tui.view_state import ViewState
from workbench.util.state import state_folder
from workbench.util.text import visible


def _light_mark() -> Path:
    return state_folder() / "light-theme"


class Workbench(App[None], inherit_bindings=False):
    TITLE = "workbench"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours is made from the table of actions
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+q", "leave", priority=True)]

    ansi_theme_dark = Reactive(THEMES[DARK][1], init=False)  # assigning it would parse the styles again

    def __init__(self, state: ViewState) -> None:
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.state = state
        self.main = Main(state)
        for theme, _ in THEMES.values():
            self.register_theme(theme)
        # Assigning the theme would style and paint everything a second time.
        self.set_reactive(App.theme, "ansi-dark" if self.no_color else LIGHT if _light_mark().exists() else DARK)
        self.stylesheet.set_variables(self.get_css_variables())
        self.ansi_theme_light = THEMES[LIGHT][1]

    def get_default_screen(self) -> Main:
        return self.main

    def switch_theme(self) -> None:
        self.theme = DARK if self.theme == LIGHT else LIGHT
        with suppress(OSError):  # it then lasts only until the end of this run
            _light_mark().unlink(missing_ok=True)
            if self.theme == LIGHT:
                _light_mark().parent.mkdir(parents=True, exist_ok=True)
                _light_mark().touch()

    def copy_to_clipboard(self, text: str) -> None:
        """Through the terminal, which also works over SSH, and through the system for terminals that ignore that."""
        super().copy_to_clipboard(text)
        self.run_worker(lambda: _copy_through_system(text), thread=True)

    def on_copy(self, message: Copy) -> None:
        self.copy_to_clipboard(message.text)
        self.main.tell(f"Copied {len(message.text):,} characters.")

    def action_leave(self) -> None:
        self.main.action_do("quit")

    async def on_unmount(self) -> None:
        self.state.on_change, self.state.on_notice = lambda: None, lambda message, is_problem: None
        await self.state.close()

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report shows local variables, and those may hold keys."""
        cause = getattr(error, "error", error)  # a worker's failure wraps the real one
        report = self.state.runtime.agent.masker.text("".join(traceback.format_exception(cause)))
        self._exit_renderables.append(Text(visible(f"{report}\nThe workbench crashed. Finished steps are saved.")))
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        self.panic()

    def panic(self, *renderables: Any) -> None:
        super().panic(*() if self._exit_renderables else renderables)

    async def run_to_the_end(self) -> int:
        """Returns the exit status."""
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._end_on, number)
        await self.run_async()
        return self.return_code or 0

    def _end_on(self, number: int) -> None:
        if not sys.__stdin__ or os.isatty(sys.__stdin__.fileno()):
            self.call_next(self.exit, return_code=128 + number)
        else:  # in a task of its own, since an app that is already quitting takes no more messages
            self._ending = asyncio.create_task(self._end_unseen(number))

    async def _end_unseen(self, number: int) -> None:
        with self.batch_update():  # the terminal is gone, and Textual would wait for ever to write to it
            await self.state.close()
            os._exit(128 + number)


def _copy_through_system(text: str) -> None:
    import pyperclip  # kept out of the launch

    with suppress(pyperclip.PyperclipException, OSError):
        pyperclip.copy(text)
