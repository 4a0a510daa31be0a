"""Running the agent: sending, stepping, continuing and cancelling."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from workbench.debugger import RunResult
from workbench.errors import InputError
from workbench.session.paths import answer_of
from workbench.session.tree import Branch
from workbench.tui.actions import approvals, replay
from workbench.tui.lines.blocks import heading, long_text, paragraph
from workbench.tui.screen import MainScreen
from workbench.tui.theme import WARN

if TYPE_CHECKING:
    from workbench.debugger.choices import StepMode, UserSource


def send(screen: MainScreen) -> None:
    if screen.box.text.strip():
        _advance(screen, "end")


def step(screen: MainScreen) -> None:
    if screen.state.replay and not screen.box.text.strip():
        replay.seek(screen, 1)
    else:
        _advance(screen, "action")


def turn(screen: MainScreen) -> None:
    _advance(screen, "turn")


def go_on(screen: MainScreen) -> None:
    _advance(screen, "end")


def _advance(screen: MainScreen, mode: "StepMode") -> None:
    """Send what is being typed, if anything, and run. In a replay, this takes over at the step in view."""
    state, debugger, branch = screen.state, screen.debugger, screen.state.branch
    timeline = state.timeline
    has_message = screen.typing and bool(screen.box.text.strip())
    rewound = timeline.shown < len(timeline.steps)
    if not state.capabilities.uses_agent_folder and not rewound:
        screen.perform(_release_program, branch, mode)
        return
    if not has_message and not rewound and not state.status.can_advance:
        first = "Send a message, edit" if screen.box.display else "Edit"
        raise InputError(f"Nothing is waiting. {first} a step, or go on from an earlier one with g.")
    if state.agent_warning:
        screen.perform(_advance_if_accepted, mode)
        return

    if rewound:
        branch = debugger.fork(timeline.steps[timeline.shown - 1], branch=branch)
    if has_message:
        _add_message(screen, branch)
    start_run(screen, lambda: debugger.run(branch=branch, mode=mode), mode)


async def _release_program(screen: MainScreen, branch: Branch, mode: "StepMode") -> None:
    """Let an attached program go on. It runs by itself, so the screen does not become busy."""
    await screen.debugger.run(branch=branch, mode=mode)
    screen.state.follow()


async def _advance_if_accepted(screen: MainScreen, mode: "StepMode") -> None:
    if await approvals.confirm_agent(screen):
        _advance(screen, mode)


def _add_message(screen: MainScreen, branch: Branch) -> None:
    screen.debugger.preload_model()  # so that it loads beside the tools, and not after them
    steps_before = len(screen.state.session.steps)
    try:
        screen.debugger.add_message(screen.box.text, files=screen.box.files, branch=branch)
    finally:
        if len(screen.state.session.steps) > steps_before:  # the session has it, even if it is not on disk yet
            screen.box.mark_sent()


def start_run(screen: MainScreen, begin: Callable[[], Coroutine[Any, Any, RunResult]], mode: "StepMode") -> None:
    """Start a run now. If it stops with a question, ask that, and go on in `mode` if the answer allows it."""
    running = screen.state.start_task(begin)
    screen.state.follow()

    async def finish() -> None:
        result = await running
        if result and result.stop and result.stop.reason == "answer_mismatch":
            await _ask_who_answers(screen, result.branch, result.stop.message, mode)
            return
        branch = await approvals.ask_about_stop(screen, result, mode) if result else None
        if branch:
            start_run(screen, lambda: screen.debugger.run(branch=branch, mode=mode), mode)

    screen.start(finish)


async def _ask_who_answers(screen: MainScreen, branch: Branch, problem: str, mode: "StepMode") -> None:
    """Offer the three ways on from a recorded answer that no longer fits."""
    from workbench.tui.dialogs.base import ChoiceDialog
    from workbench.tui.dialogs.prompt import TextPrompt

    if (screen.typing and screen.box.text) or not screen.is_active:  # a key meant for something else must not answer
        screen.tell(f"{problem} Send a message of your own, or go on to send it anyway.")
        return
    question = long_text(answer_of(branch.history.steps))
    options = [("s", "Send the recorded answer anyway"), ("t", "Type another"), ("m", "Have a model play the user")]
    body = [[paragraph((problem, WARN)), heading("the agent says")], question]
    choice = await screen.ask(ChoiceDialog("Who answers the agent?", body, options, interrupts=True))
    if choice is None:
        return
    if choice == "t":
        text = await screen.ask(TextPrompt("Your answer", str, help=[question]))
        if not text:
            return
        screen.debugger.add_message(text, branch=branch)
    user: UserSource = "model" if choice == "m" else "ask"
    start_run(screen, lambda: screen.debugger.run(branch=branch, mode=mode, user=user), mode)


async def cancel(screen: MainScreen) -> None:
    state = screen.state
    if state.busy:
        await state.cancel()
    elif state.status.state == "running":  # an attached program, which can only be held
        state.pause()
    else:
        screen.tell("Nothing is running. ctrl+q quits.")


def fork_here(screen: MainScreen) -> None:
    """Start a new branch after the selected step."""
    state = screen.state
    if state.index >= len(state.timeline.steps) - 1:
        raise InputError("This is the end of the branch. Select an earlier step to go on from.")
    screen.debugger.fork(state.timeline.steps[state.index], branch=state.branch)
    state.follow()
