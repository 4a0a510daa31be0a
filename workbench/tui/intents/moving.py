"""Moving the focus, the selection and the branch in view."""

from textual.widget import Widget

from workbench.errors import InputError
from workbench.tui.panes.inspector import OUTPUT
from workbench.tui.screen import Main


def escape(main: Main) -> None:
    state = main.state
    if state.busy and (state.progress.pausing or state.progress.retry):
        main.action_do("cancel")
    elif state.busy:
        state.pause()
    elif main.typing:
        history(main)
    elif state.replay:
        state.follow()
    elif state.search:
        state.search = None
        state.changed()
    elif state.steered and state.steered.running:
        state.steered.pause()
    elif main.zoomed:
        zoom(main)
    else:
        state.follow()


def history(main: Main) -> None:
    main.go_to(main.history)


def chat(main: Main) -> None:
    main.go_to(main.chat)


def inspector(main: Main) -> None:
    main.go_to(main.inspector)


def message(main: Main) -> None:
    main.go_to(main.box)


def next_pane(main: Main, direction: int = 1) -> None:
    panes: list[Widget] = [main.history, main.chat, main.inspector, *[main.box] * main.box.display]
    here = next(n for n, pane in enumerate(panes) if pane.has_class("focused"))
    main.go_to(panes[(here + direction) % len(panes)])


def previous_pane(main: Main) -> None:
    next_pane(main, -1)


def zoom(main: Main) -> None:
    main.zoomed = not main.zoomed
    main.repaint()


def show_tab(main: Main, tab: str) -> None:
    inspector(main)
    main.inspector.open(tab)


def output(main: Main) -> None:
    if not main.state.debuggee:
        raise InputError("No program is attached. What a tool printed is in the inspector, under its result.")
    show_tab(main, OUTPUT)


def next_tab(main: Main, direction: int = 1) -> None:
    if main.inspector.display:
        main.inspector.turn(direction)
        main.repaint()
    else:
        inspector(main)


def show_changes(main: Main) -> None:
    main.state.select(main.state.timeline.last)
    show_tab(main, "Changes")


def back(main: Main) -> None:
    forward(main, -1)


def forward(main: Main, count: int = 1) -> None:
    if main.state.replay:
        main.do_intent("replaying.seek", count)
    elif main.inspector.has_class("focused"):
        next_tab(main, count)
    else:
        main.state.move(count)


def show_branch(main: Main, number: int) -> None:
    main.state.session.switch(main.state.session.branches[number])


def next_branch(main: Main, direction: int = 1) -> None:
    session, ring = main.state.session, main.state.timeline.ring
    if len(ring) == 1:
        raise InputError("This session has one branch. An edit makes another.")
    session.switch(ring[(ring.index(session.branch) + direction) % len(ring)])


def previous_branch(main: Main) -> None:
    next_branch(main, -1)
