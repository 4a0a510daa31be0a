"""The main screen: it lays out the panes, repaints them from the view's state, and runs the action of each key."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.geometry import Size
from textual.screen import Screen
from textual.widget import Widget

from workbench.errors import InputError, StorageError, WorkbenchError
from workbench.providers.backend import FRAME_SECONDS
from workbench.tui.key_action import ActionTable
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import StyledTexts, line, paragraph
from workbench.tui.lines.view import LineView
from workbench.tui.panes.box import MessageBox
from workbench.tui.panes.chat import Chat
from workbench.tui.panes.footer import footer
from workbench.tui.panes.history import HistoryPane
from workbench.tui.panes.inspector import SKILLS, Inspector
from workbench.tui.panes.pane import Pane
from workbench.tui.panes.status import notices, status_line, title_bar
from workbench.tui.textual_private import dismiss_notices, is_toast_showing
from workbench.tui.view_state import ViewState
from workbench.util.text import visible

T = TypeVar("T")

_TOAST_CHARS = 600
_SLOW_WORK_SECONDS = 0.4  # after which a toast says what is being done
_THREE_PANES_COLUMNS = 120
_TWO_PANES_COLUMNS = 70
_WHOLE_TABS_COLUMNS = 80


def key_bindings(actions: ActionTable) -> list[BindingType]:
    """Bind every action's keys. One with priority acts before the next key is read, and before the focused widget."""
    bindings: list[BindingType] = []
    for action in actions.listed:
        if action.chord not in ("", "enter"):  # the message box handles enter itself
            priority = action.chord in ("escape", "tab", "shift+tab")
            bindings.append(Binding(action.chord, f"do({action.name!r})", priority=priority))
        for key in action.keys.split():
            bindings.append(Binding(key, f"letter({action.name!r})", priority=True))
    return bindings


class _Panes(Horizontal):
    BLANK = True  # the panes cover all of it, so Textual need not draw it


class MainScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "MessageBox"
    BLANK = True  # likewise

    def __init__(self, state: ViewState, actions: ActionTable) -> None:
        super().__init__()
        self.state = state
        self.debugger = state.debugger
        self.actions = actions
        self.history = HistoryPane(state)
        self.chat = Chat(state)
        self.inspector = Inspector(state)
        self.box = MessageBox(state)
        self.zoomed = False
        self.repaint_dialog: Callable[[], None] = lambda: None  # set while a dialog shows work in progress
        self._last_focused_pane: Widget = self.chat
        self._beside_history: Widget = self.chat  # where only two panes fit
        self._title = Bar(id="title")
        self._status = Bar(id="status")
        self._footer = Bar(id="footer")
        self._banner = LineView(id="banner")
        self._banner.can_focus = False
        self._banner_notices: list[StyledTexts] | None = None
        self._painted_at = 0.0
        self._sizes: list[Size] = []  # of the terminal and the panes, at the last resize
        self._has_been_shown = False
        self._repaint_scheduled = False
        self.box.add_class("pane", "focused")
        self.box.display = self.box.can_focus = state.capabilities.takes_messages

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._banner
        yield _Panes(self.history, self.chat, self.inspector, id="panes")
        yield self.box
        yield self._status
        yield self._footer

    def on_mount(self) -> None:
        self.state.on_change = self._schedule_repaint
        self.state.on_notice = lambda message, is_problem: self.tell(message, problem=is_problem)
        if not self.box.display:
            self.go_to(self.history)
        self.repaint()

    # Painting

    def _schedule_repaint(self) -> None:
        """Repaint soon. However many changes come, a running agent is painted only once a frame."""
        if self._repaint_scheduled:
            return
        self._repaint_scheduled = True
        wait = 0.0
        if self.state.busy or self.state.progress.action:
            wait = max(self._painted_at + FRAME_SECONDS - time.monotonic(), 0)
        asyncio.get_running_loop().call_later(wait, self.call_next, self.repaint)

    def repaint(self) -> None:
        self._repaint_scheduled = False
        state, width = self.state, self.app.size.width
        hidden = self._arrange_panes()
        for pane in (self.history, self.chat, self.inspector):
            pane.update()
        self._title.show(*title_bar(state, width))
        self._status.show(*status_line(state, width, typing=self.typing))
        self._footer.show(*footer(state, self.actions, width, hidden, typing=self.typing, on_skills=self.on_skills_tab))
        current_notices = notices(state)
        if current_notices != self._banner_notices:
            self._banner_notices = current_notices
            block = paragraph if len(current_notices) == 1 else line  # one alone has room to wrap
            self._banner.show([[block(*spans) for spans in current_notices]])
        self.repaint_dialog()
        self._painted_at = time.monotonic()

    def _arrange_panes(self) -> list[str]:
        """Show as many panes as there is room for, and return the names of the others."""
        panes: dict[str, Widget] = {"history": self.history, "chat": self.chat, "inspector": self.inspector}
        width = self.app.size.width
        if self.zoomed or width < _TWO_PANES_COLUMNS:
            shown = [self._last_focused_pane]
        elif width < _THREE_PANES_COLUMNS:
            shown = [self.history, self._beside_history]
        else:
            shown = list(panes.values())
        for pane in panes.values():
            if pane.display != (pane in shown):
                pane.display = pane in shown
        self.inspector.styles.min_width = self.inspector.width_for_tabs if width >= _WHOLE_TABS_COLUMNS else 0
        self.chat.is_alone = shown == [self.chat]
        if self.zoomed:
            return []
        return [name for name, pane in panes.items() if pane not in shown]

    def on_resize(self) -> None:
        """Repaint for new sizes. At launch, Textual reports the same ones three times."""
        sizes = [self.app.size, self.history.size, self.chat.size, self.inspector.size]
        if sizes != self._sizes:
            self._sizes = sizes
            self.repaint()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        """Keep Textual from styling every widget again for the first frame: it has just done so, as it mounted them."""
        if not self._has_been_shown:
            self._has_been_shown = True
            event.refresh_styles = False

    # The focus

    @property
    def typing(self) -> bool:
        return self.box.has_class("focused")

    @property
    def on_skills_tab(self) -> bool:
        return self.inspector.has_class("focused") and self.inspector.tab == SKILLS

    def go_to(self, widget: Widget) -> None:
        """Give the focus to a pane or to the message box, and make room for it."""
        if widget is not self.box:
            self._last_focused_pane = widget
            if widget is not self.history:
                self._beside_history = widget
        elif not self.zoomed:
            self._last_focused_pane = self._beside_history = self.chat
        for pane in (self.history, self.chat, self.inspector, self.box):
            pane.set_class(pane is widget, "focused")
        self._arrange_panes()
        self.set_focus(widget.view if isinstance(widget, Pane) else widget, scroll_visible=False)
        self._schedule_repaint()

    def on_descendant_focus(self) -> None:
        """Follow the focus when the mouse has moved it."""
        widget = next((pane for pane in self.query(Pane) if pane.view is self.focused), self.focused)
        if widget and not widget.has_class("focused"):
            self.go_to(widget)

    # Running actions

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Leave the letters to the message box while it has the focus."""
        return action != "letter" or not self.typing

    def action_letter(self, name: str) -> None:
        self.action_do(name)

    def action_do(self, name: str, *arguments: Any) -> None:
        """Run the action of a key or a click, which Textual can only give by name."""
        action = self.actions.by_name[name]
        with self._showing_errors():
            if action.own_loop_only and self.debugger.program:
                raise InputError("That is for the workbench's own loop, and not for an attached program.")
            if action.needs_idle:
                self.state.require_idle()
            self.perform(action.function, *arguments)

    def perform(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call an action's function with this screen: at once or, if it is async, in the background."""
        if iscoroutinefunction(function):
            self.start(lambda: function(self, *arguments))
        else:
            function(self, *arguments)

    def start(self, work: Callable[[], Awaitable[object]], replaces: str = "") -> None:
        """Work in the background, and show any error. Earlier work with the same `replaces` is cancelled."""

        async def run() -> None:
            with self._showing_errors():
                await work()

        self.run_worker(run, group=replaces or "actions", exclusive=bool(replaces))  # type: ignore[arg-type]

    @contextmanager
    def _showing_errors(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self.handle_storage_error(error)
        except WorkbenchError as error:
            self.tell(str(error), problem=True)

    def handle_storage_error(self, error: StorageError) -> None:
        """Tell the user that the session cannot be saved."""
        raise NotImplementedError

    async def in_thread(self, description: str, work: Callable[[], T]) -> T:
        """Do slow work in a thread. While it lasts, a toast shows the description."""
        result = asyncio.ensure_future(asyncio.to_thread(work))
        while True:
            await asyncio.wait([result], timeout=_SLOW_WORK_SECONDS)
            if result.done():
                return result.result()
            self.tell(description)

    async def ask(self, dialog: Screen[T]) -> T:
        """Show a dialog, and wait for its answer."""
        dismiss_notices(self.app)
        return await self.app.push_screen_wait(dialog)

    def tell(self, message: str, *, problem: bool = False) -> None:
        """Show a toast, unless the same one is already showing."""
        shown = visible(message[:_TOAST_CHARS])
        if len(message) > _TOAST_CHARS:
            shown += "…"
        if is_toast_showing(self.app, shown):
            return
        if problem:
            self.notify(shown, severity="error", timeout=8, markup=False)
        else:
            self.notify(shown, timeout=3, markup=False)
