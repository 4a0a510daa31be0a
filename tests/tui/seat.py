"""A user in front of the screen: they press keys, click on words, and wait until they see something."""

import asyncio
import time
from contextlib import asynccontextmanager

from rich.cells import cell_len
from textual import events
from textual.keys import _character_to_key

from workbench.agent.folder import load_agent
from workbench.agent.trust import note_run
from workbench.debugger import Debugger
from workbench.tui.app import Workbench


class Seat:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.main, self.state = app, pilot, app.main, app.state
        self.debugger = app.state.debugger
        self.pressed = []

    @property
    def session(self):
        return self.state.session

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    def text(self, widget=None):
        """What is on the screen, or in one widget, with wrapped lines joined."""
        strips = self.app.screen._compositor.render_strips()
        if widget:
            strips = [strips[y].crop(*widget.region.column_span) for y in widget.region.line_range]
        return " ".join(" ".join(strip.text.strip("│▎▐ ") for strip in strips).split())

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert self.app.is_running or condition(), "The app has ended."
            assert time.monotonic() < deadline, "\n" + "\n".join(self.lines)
            await asyncio.sleep(0.02)

    async def see(self, *texts, within=None):
        await self.until(lambda: all(text in shown for shown in [self.text(within)] for text in texts))

    async def press(self, *keys):
        """Pilot's own `press` waits for the whole process to be idle, which takes far longer."""
        self.pressed += keys
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            receiver = self.app.focused or self.app.screen
            route = [self.app, *receiver.ancestors_with_self]
            self.app.post_message(events.Key(name, key if len(key) == 1 else " " if key == "space" else None))
            for node in route:  # or the next key may overtake this one, and go to a dialog that is about to close
                await self._caught_up(node)
            await self.pilot.pause(0.001)

    async def _caught_up(self, node):
        """Wait until a widget has handled the messages that it has now, or has been removed."""
        reached = asyncio.Event()
        if node.call_later(reached.set):
            while node.is_running and not reached.is_set():
                await asyncio.sleep(0.001)

    async def type(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause(0.001)

    async def answer(self, title, *keys):
        """Wait for a dialog, and press keys in it."""
        await self.until(lambda: self.app.screen is not self.main and title in self.text())
        await self.until(lambda: getattr(self.app.screen, "listening", self.app.screen.focused))
        await self.press(*keys)

    async def fill(self, title, text, key="ctrl+s"):
        """Replace the text of a dialog, and submit it."""
        await self.answer(title, *["f7"] * (key == "ctrl+s"))
        await self.type(text)
        await self.press(key)

    async def command(self, words):
        await self.press("ctrl+p")
        await self.fill("Commands", words, "enter")

    async def send(self, text, key="enter"):
        await self.type(text)
        await self.press(key)

    async def rest(self, *texts):
        """Wait until the agent has stopped, and the main screen shows these."""
        await self.until(
            lambda: not self.state.busy and self.app.screen is self.main and all(t in self.text() for t in texts)
        )

    def place(self, words):
        y, line = next((y, line) for y, line in enumerate(self.lines) if words in line)
        return cell_len(line[: line.index(words)]), y

    async def click(self, words):
        await self.see(words)
        await self.pilot.click(offset=self.place(words))


@asynccontextmanager
async def seated_at(debugger, size=(160, 48)):
    app = Workbench(debugger)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Seat(app, pilot)


def seated(folder, session=None, size=(160, 48), **options):
    return seated_at(Debugger(session or folder, agent=folder, offline_fallback=True, **options), size)


def known(folder):
    """A folder whose code the user has run before, so that the screen loads its tools unasked."""
    note_run(load_agent(folder))
    return folder
