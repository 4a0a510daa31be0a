"""The main screen: it lays the panes out, repaints them from the desk, and hands each action to its intent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widget import Widget

from workbench.errors import InputError, StorageError, WorkbenchError
from workbench.providers.backend import FRAME_SECONDS
from workbench.tui.actions import BY_NAME, LISTED
from workbench.tui.lines.bar import Bar
from workbench.tui.lines.blocks import line
from workbench.tui.lines.view import LineView
from workbench.tui.panes.box import MessageBox
from workbench.tui.panes.chat import Chat
from workbench.tui.panes.footer import footer
from workbench.tui.panes.history import HistoryPane
from workbench.tui.panes.inspector import SKILLS, Inspector
from workbench.tui.panes.pane import Pane
from workbench.tui.panes.status import notices, status_line, title_bar
from workbench.tui.view_state import ViewState
from workbench.util.text import visible

T = TypeVar("T")

_TOAST_CHARS = 600
_UNNOTICED_SECONDS = 0.4
_THREE_PANES, _TWO_PANES = 120, 70  # columns


def _bindings() -> Iterator[Binding]:
    """A key with priority acts before the next one is read. The others let the focused widget have its say first."""
    for action in LISTED:
        if action.chord not in ("", "enter"):
            yield Binding(action.chord, f"do({action.name!r})", priority=action.chord in ("escape", "tab", "shift+tab"))
        for key in action.keys.split():
            yield Binding(key, f"letter({action.name!r})", priority=True)


class Main(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "MessageBox"
    BINDINGS: ClassVar[list[BindingType]] = list(_bindings())

    def __init__(self, state: ViewState) -> None:
        super().__init__()
        self.state = state
        self.history, self.chat, self.inspector = HistoryPane(state), Chat(state), Inspector(state)
        self.box = MessageBox(state)
        self.zoomed = False
        self.also_paint: Callable[[], None] = lambda: None  # a dialog that shows the desk too
        self._pane: Widget = self.chat  # the one that last had the focus
        self._beside: Widget = self.chat  # the history's neighbour, where only two fit
        self._title, self._status, self._footer = Bar(id="title"), Bar(id="status"), Bar(id="footer")
        self._banner = LineView(id="banner")
        self._banner.can_focus = False
        self._noticed: object = None
        self._painted_at = 0.0
        self._due = False
        self.box.add_class("pane", "focused")
        self.box.display = self.box.can_focus = not state.debuggee  # a program writes its own messages

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._banner
        yield Horizontal(self.history, self.chat, self.inspector, id="panes")
        yield self.box
        yield self._status
        yield self._footer

    def on_mount(self) -> None:
        self.state.on_change = self._changed
        self.state.on_notice = lambda message, is_problem: self.tell(message, problem=is_problem)
        self.state.on_reload = lambda: self.do_intent("background.check")
        if self.state.debuggee:
            self.go_to(self.history)
        self.repaint()
        self.call_after_refresh(self.do_intent, "background.begin")

    # Painting

    def _changed(self) -> None:
        """However many changes come, a running agent is painted only once a frame."""
        if not self._due:
            self._due = True
            streaming = self.state.busy or self.state.progress.action
            wait = self._painted_at + FRAME_SECONDS - time.monotonic() if streaming else 0
            asyncio.get_running_loop().call_later(max(wait, 0), self.call_next, self.repaint)

    def repaint(self) -> None:
        self._due = False
        state, width = self.state, self.app.size.width
        hidden = self._arrange_panes()
        for pane in (self.history, self.chat, self.inspector):
            pane.update()
        self._title.show(*title_bar(state))
        self._status.show(*status_line(state, width, typing=self.typing))
        self._footer.show(*footer(state, width, hidden, typing=self.typing, on_skills=self.on_skills_tab))
        if (noticed := notices(state)) != self._noticed:
            self._noticed = noticed
            self._banner.show([[line(*spans) for spans in noticed]])
        self.also_paint()
        self._painted_at = time.monotonic()

    def _arrange_panes(self) -> list[str]:
        """Show as many as there is room for, and return the names of the others."""
        panes: dict[str, Widget] = {"history": self.history, "chat": self.chat, "inspector": self.inspector}
        width = self.app.size.width
        shown = list(panes.values()) if width >= _THREE_PANES else [self.history, self._beside]
        if self.zoomed or width < _TWO_PANES:
            shown = [self._pane]
        for pane in panes.values():
            if pane.display != (pane in shown):
                pane.display = pane in shown
        return [name for name, pane in panes.items() if pane not in shown and not self.zoomed]

    def on_resize(self) -> None:
        self.repaint()

    # The focus

    @property
    def typing(self) -> bool:
        return self.box.has_class("focused")

    @property
    def on_skills_tab(self) -> bool:
        return self.inspector.has_class("focused") and self.inspector.tab == SKILLS

    def go_to(self, target: Widget) -> None:
        if target is not self.box:
            self._pane = target
            self._beside = self._beside if target is self.history else target
        elif not self.zoomed:
            self._pane = self._beside = self.chat
        for pane in (self.history, self.chat, self.inspector, self.box):
            pane.set_class(pane is target, "focused")
        self._arrange_panes()
        self.set_focus(target.view if isinstance(target, Pane) else target, scroll_visible=False)
        self._changed()

    def on_descendant_focus(self) -> None:
        """The mouse has moved it."""
        target = next((pane for pane in self.query(Pane) if pane.view is self.focused), self.focused)
        if target and not target.has_class("focused"):
            self.go_to(target)

    # Acting

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "letter" or not self.typing

    def action_letter(self, name: str) -> None:
        self.action_do(name)

    def action_do(self, name: str, *arguments: Any) -> None:
        action = BY_NAME[name]
        with self._explaining():
            if action.own_loop and self.state.debuggee:
                raise InputError("That is for the workbench's own loop, and not for an attached program.")
            if action.idle:
                self.state.require_idle()
            self.do_intent(action.intent, *arguments)

    def do_intent(self, intent: str, *arguments: Any) -> None:
        module, _, name = intent.partition(".")
        function = getattr(import_module(f"workbench.tui.intents.{module}"), name)
        if iscoroutinefunction(function):
            self.start(lambda: function(self, *arguments))
        else:
            function(self, *arguments)

    def start(self, work: Callable[[], Awaitable[object]], only_one: str = "") -> None:
        """Work in the background. `only_one` names work that this takes the place of."""

        async def explained() -> None:
            with self._explaining():
                await work()

        self.run_worker(explained, group=only_one or "intents", exclusive=bool(only_one))  # type: ignore[arg-type]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self.do_intent("sessions.rescue", error)
        except WorkbenchError as error:
            self.tell(str(error), problem=True)

    async def in_thread(self, doing: str, work: Callable[[], T]) -> T:
        """Slow work that leaves the screen alive. While it lasts, a toast says what it is."""
        result = asyncio.ensure_future(asyncio.to_thread(work))
        while result not in (await asyncio.wait([result], timeout=_UNNOTICED_SECONDS))[0]:
            self.tell(doing)
        return result.result()

    async def ask(self, dialog: Screen[T]) -> T:
        return await self.app.push_screen_wait(dialog)

    def tell(self, message: str, *, problem: bool = False) -> None:
        shown = visible(message[:_TOAST_CHARS]) + "…" * (len(message) > _TOAST_CHARS)
        if any(each.message == shown for each in self.app._notifications):
            return
        self.notify(shown, severity="error" if problem else "information", timeout=8 if problem else 3, markup=False)
