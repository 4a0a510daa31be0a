"""Making the agent go: sending, stepping, continuing."""

from workbench.errors import InputError
from workbench.loop.actions import Wait
from workbench.loop.runner import Reach
from workbench.session import edits
from workbench.session.steps import Fork
from workbench.tui.screen import Main


def send(main: Main) -> None:
    if main.box.text.strip():
        go(main, "end")


def step(main: Main) -> None:
    if main.desk.replay and not main.box.text.strip():
        main.action_do("forward")
    else:
        go(main, "action")


def turn(main: Main) -> None:
    go(main, "turn")


def go_on(main: Main) -> None:
    go(main, "end")


def go(main: Main, reach: Reach) -> None:
    """Send what is being typed, if anything, and run. In a replay, this takes over at the step in view."""
    desk = main.desk
    text = main.box.text if main.typing else ""
    rewound = desk.timeline.shown < len(desk.timeline.steps)
    if desk.steered and not rewound:
        desk.steered.go(reach)
        return
    if not text.strip() and not rewound and isinstance(desk.next_action, Wait):
        first = "Edit" if desk.debuggee else "Send a message, edit"
        raise InputError(f"Nothing is waiting. {first} a step, or go on from an earlier one with g.")
    if desk.agent_warning:
        main.do_intent("stops.go_if_accepted", reach)
        return
    desk.make_writable()
    if rewound:
        _fork_at(main, desk.timeline.shown - 1)
    if text.strip():
        before = desk.session.head
        try:
            desk.runner.send(text)
        finally:
            if desk.session.head != before:  # even if it is not on disk yet
                main.box.take()
    drive(main, reach)


def drive(main: Main, reach: Reach) -> None:
    running = main.desk.run(reach)

    async def see_through() -> None:
        if stop := await running:
            main.do_intent("stops.settle", stop, reach)

    main.start(see_through)


async def cancel(main: Main) -> None:
    if not main.desk.busy and main.desk.steered and main.desk.steered.running:
        main.desk.steered.pause()
    elif not main.desk.busy:
        main.tell("Nothing is running. ctrl+q quits.")
    await main.desk.cancel()


def take_over(main: Main) -> None:
    desk = main.desk
    if desk.index >= len(desk.timeline.steps) - 1:
        raise InputError("This is the end of the branch. Select an earlier step to go on from.")
    desk.make_writable()
    _fork_at(main, desk.index)


def _fork_at(main: Main, index: int) -> None:
    step = main.desk.timeline.steps[index]
    edits.fork(main.desk.session, step.id, Fork(label=f"from step {step.number}"))
    main.desk.follow()


def shorten(main: Main) -> None:
    main.desk.make_writable()
    edits.shorten_oldest_results(main.desk.session)
    main.tell("The oldest results are sent shortened on this branch. The session keeps them whole.")
