"""Making the agent go: sending, stepping, continuing."""

from workbench.errors import InputError
from workbench.loop.actions import Wait
from workbench.loop.runner import StepMode
from workbench.session import edits
from workbench.session.steps import Fork
from workbench.tui.screen import Main


def send(main: Main) -> None:
    if main.box.text.strip():
        go(main, "end")


def step(main: Main) -> None:
    if main.state.replay and not main.box.text.strip():
        main.action_do("forward")
    else:
        go(main, "action")


def turn(main: Main) -> None:
    go(main, "turn")


def go_on(main: Main) -> None:
    go(main, "end")


def go(main: Main, mode: StepMode) -> None:
    """Send what is being typed, if anything, and run. In a replay, this takes over at the step in view."""
    state = main.state
    text = main.box.text if main.typing else ""
    rewound = state.timeline.shown < len(state.timeline.steps)
    if state.steered and not rewound:
        state.steered.go(mode)
        return
    if not text.strip() and not rewound and isinstance(state.next_action, Wait):
        first = "Edit" if state.debuggee else "Send a message, edit"
        raise InputError(f"Nothing is waiting. {first} a step, or go on from an earlier one with g.")
    if state.agent_warning:
        main.do_intent("stops.go_if_accepted", mode)
        return
    state.make_writable()
    if rewound:
        _fork_at(main, state.timeline.shown - 1)
    if text.strip():
        before = state.session.head
        try:
            state.runner.send(text)
        finally:
            if state.session.head != before:  # even if it is not on disk yet
                main.box.take()
    drive(main, mode)


def drive(main: Main, mode: StepMode) -> None:
    running = main.state.run(mode)

    async def see_through() -> None:
        if stop := await running:
            main.do_intent("stops.settle", stop, mode)

    main.start(see_through)


async def cancel(main: Main) -> None:
    if not main.state.busy and main.state.steered and main.state.steered.running:
        main.state.steered.pause()
    elif not main.state.busy:
        main.tell("Nothing is running. ctrl+q quits.")
    await main.state.cancel()


def take_over(main: Main) -> None:
    state = main.state
    if state.index >= len(state.timeline.steps) - 1:
        raise InputError("This is the end of the branch. Select an earlier step to go on from.")
    state.make_writable()
    _fork_at(main, state.index)


def _fork_at(main: Main, index: int) -> None:
    step = main.state.timeline.steps[index]
    edits.fork(main.state.session, main.state.session.branch, step.id, Fork(label=f"from step {step.number}"))
    main.state.follow()


def shorten(main: Main) -> None:
    main.state.make_writable()
    edits.shorten_oldest_results(main.state.session, main.state.session.branch)
    main.tell("The oldest results are sent shortened on this branch. The session keeps them whole.")
