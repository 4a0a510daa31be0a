"""The application: it joins the main screen to its actions, and has the theme, the clipboard and the ways of ending."""

import asyncio
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.reactive import Reactive
from textual.widgets import Input, TextArea

from workbench.debugger import Debugger
from workbench.errors import StorageError
from workbench.tui.actions import background, general, runs, sessions
from workbench.tui.actions.table import ACTIONS
from workbench.tui.lines.view import Copy
from workbench.tui.observer import ViewObserver
from workbench.tui.saved_theme import saved_theme
from workbench.tui.screen import MainScreen, key_bindings
from workbench.tui.textual_private import CrashReportingApp, key_name
from workbench.tui.theme import DARK, LIGHT, THEMES
from workbench.tui.view_state import ViewState
from workbench.util.text import visible


class _ScreenWithActions(MainScreen, inherit_bindings=False):
    """The actions import the main screen, so it cannot import them. They are joined here."""

    BINDINGS: ClassVar[list[BindingType]] = key_bindings(ACTIONS)
    runs_file: Path | None = None  # a file of many runs, to list at launch

    def on_mount(self) -> None:
        self.state.on_reload = lambda: background.after_reload(self)
        self.call_after_refresh(self.perform, background.begin)
        self.call_after_refresh(self.perform, runs.show_at_launch, self.runs_file)

    def handle_storage_error(self, error: StorageError) -> None:
        self.perform(sessions.rescue, error)


class Workbench(CrashReportingApp, inherit_bindings=False):
    TITLE = "workbench"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours is made from the table of actions
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+q", "leave", priority=True)]

    ansi_theme_dark = Reactive(THEMES[DARK][1], init=False)  # assigning it would parse the styles again

    def __init__(self, debugger: Debugger, runs_file: Path | None = None) -> None:
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.state = ViewState(debugger)
        debugger.observer = ViewObserver(self.state)
        self.main = _ScreenWithActions(self.state, ACTIONS)
        self.main.runs_file = runs_file
        for theme, _ in THEMES.values():
            self.register_theme(theme)
        # Assigning the theme would style and paint everything a second time.
        self.set_reactive(App.theme, "ansi-dark" if self.no_color else saved_theme())
        self.stylesheet.set_variables(self.get_css_variables())
        self.ansi_theme_light = THEMES[LIGHT][1]

    def get_default_screen(self) -> MainScreen:
        return self.main

    async def on_event(self, event: events.Event) -> None:
        """Outside a text field, a key does the same whatever the keyboard's layout."""
        if isinstance(event, events.Key) and not event.is_forwarded and not isinstance(self.focused, Input | TextArea):
            event = _on_us_keyboard(event)
        await super().on_event(event)

    def copy_to_clipboard(self, text: str) -> None:
        """Copy through the terminal, which works over SSH, and through the system, for terminals that ignore that."""
        super().copy_to_clipboard(text)
        self.run_worker(lambda: _copy_through_system(text), thread=True)

    def on_copy(self, message: Copy) -> None:
        self.copy_to_clipboard(message.text)
        self.main.tell(f"Copied {len(message.text):,} characters.")

    def action_leave(self) -> None:
        self.main.perform(general.quit)

    async def on_unmount(self) -> None:
        self.state.on_change = lambda: None
        self.state.on_notice = lambda message, is_problem: None
        await self.state.close()

    def crash_report(self, error: Exception) -> str:
        report = self.state.debugger.agent.masker.text("".join(traceback.format_exception(error)))
        return visible(f"{report}\nThe workbench crashed. Finished steps are saved.")

    async def run_to_the_end(self) -> int:
        """Run until the user quits or a signal comes, and return the exit status."""
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._end_on_signal, number)
        await self.run_async()
        return self.return_code or 0

    def _end_on_signal(self, number: int) -> None:
        if not sys.__stdin__ or os.isatty(sys.__stdin__.fileno()):
            self.call_next(self.exit, return_code=128 + number)
        else:  # in a task of its own, since an app that is already quitting takes no more messages
            self._ending = asyncio.create_task(self._end_without_terminal(number))

    async def _end_without_terminal(self, number: int) -> None:
        with self.batch_update():  # the terminal is gone, and Textual would wait for ever to write to it
            await self.state.close()
            os._exit(128 + number)


def _on_us_keyboard(event: events.Key) -> events.Key:
    if not event.character or event.character.isascii():
        return event
    from workbench.tui.layouts import us_key

    character = us_key(event.character)
    return events.Key(key_name(character), character) if character else event


def _copy_through_system(text: str) -> None:
    import pyperclip  # kept out of the launch

    with suppress(pyperclip.PyperclipException, OSError):
        pyperclip.copy(text)
