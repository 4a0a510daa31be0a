"""Moving the focus and the selection."""

from textual.widget import Widget

from workbench.errors import InputError
from workbench.tui.actions import replay
from workbench.tui.panes.inspector import CHANGES, OUTPUT
from workbench.tui.screen import MainScreen


def escape(screen: MainScreen) -> None:
    """Back out of the innermost thing: a run, the box, a replay, a search, a program, the zoom, a table's run."""
    state = screen.state
    if state.busy and (state.progress.pausing or state.progress.retry):
        screen.start(state.cancel)
    elif state.busy:
        state.pause()
    elif screen.typing:
        history(screen)
    elif state.replay:
        state.follow()
    elif state.search:
        state.search = None
        state.changed()
    elif state.status.state == "running":
        state.pause()
    elif screen.zoomed:
        zoom(screen)
    elif state.runs and state.runs.opened:
        screen.action_do("show_runs")
    else:
        state.follow()


def history(screen: MainScreen) -> None:
    screen.go_to(screen.history)


def chat(screen: MainScreen) -> None:
    screen.go_to(screen.chat)


def inspector(screen: MainScreen) -> None:
    screen.go_to(screen.inspector)


def message(screen: MainScreen) -> None:
    screen.go_to(screen.box)


def pick_question(screen: MainScreen, index: int) -> None:
    """Put one of the welcome's questions into the box."""
    screen.box.set_text(screen.state.questions[index])
    message(screen)


def next_pane(screen: MainScreen, direction: int = 1) -> None:
    if screen.typing and direction == 1 and screen.box.complete_path():
        return
    panes: list[Widget] = [screen.history, screen.chat, screen.inspector]
    if screen.box.display:
        panes.append(screen.box)
    focused = next(index for index, pane in enumerate(panes) if pane.has_class("focused"))
    screen.go_to(panes[(focused + direction) % len(panes)])


def previous_pane(screen: MainScreen) -> None:
    next_pane(screen, -1)


def zoom(screen: MainScreen) -> None:
    screen.zoomed = not screen.zoomed
    screen.repaint()


def show_tab(screen: MainScreen, tab: str) -> None:
    inspector(screen)
    screen.inspector.open(tab)


def output(screen: MainScreen) -> None:
    if not screen.debugger.program:
        raise InputError("No program is attached. What a tool printed is in the inspector, under its result.")
    show_tab(screen, OUTPUT)


def next_tab(screen: MainScreen, direction: int = 1) -> None:
    """Turn to the inspector's next tab or, where the inspector is hidden, show it first."""
    if screen.inspector.display:
        screen.inspector.turn(direction)
        screen.repaint()
    else:
        inspector(screen)


def show_changes(screen: MainScreen) -> None:
    """Show how the next request differs from the last one."""
    screen.state.select(screen.state.timeline.last)
    show_tab(screen, CHANGES)


def back(screen: MainScreen) -> None:
    forward(screen, -1)


def forward(screen: MainScreen, direction: int = 1) -> None:
    if screen.state.replay:
        replay.seek(screen, direction)
    elif screen.inspector.has_class("focused"):
        next_tab(screen, direction)
    else:
        screen.state.move(direction)
