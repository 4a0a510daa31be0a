"""Turns what the debugger reports into changes of the view."""

import asyncio

from workbench.debugger import DebuggerObserver
from workbench.loop.actions import Action, AskModel
from workbench.providers.backend import FRAME_SECONDS
from workbench.session.steps import Reply, Step, Stop
from workbench.tui.view_state import ViewState

_KEPT_OUTPUT_CHARS = 2_000_000
_FILES_NAMED = 3  # in one toast


class ViewObserver(DebuggerObserver):
    def __init__(self, state: ViewState) -> None:
        self._state = state
        self._problems_reported = set(state.debugger.problems)
        self._pending_output: list[str] = []

    def on_step(self, step: Step) -> None:
        attached_program_stopped = isinstance(step, Stop) and not self._state.busy
        if isinstance(step, Reply) or attached_program_stopped:
            self._state.progress.clear()
        self._state.changed()

    def on_switch(self) -> None:
        self._state.picked = None
        self._state.replay = None
        self._state.changed()

    def on_action(self, action: Action) -> None:
        self._state.progress.clear()
        self._state.progress.action = action
        self._state.changed()

    def on_delta(self, kind: str, text: str, /) -> None:
        state = self._state
        if not state.progress.action:  # an attached program announces no action before its reply streams
            if state.busy:
                return
            self.on_action(AskModel("", state.timeline.history.spec()))
        state.progress.retry = ""
        state.progress.deltas.append((kind, text))
        state.on_change()

    def on_retry(self, message: str) -> None:
        self._state.progress.deltas = []
        self._state.progress.retry = message
        self._state.changed()

    def on_reload(self, changed: list[str]) -> None:
        state = self._state
        state.marks_stale_replies = True
        state.check_names()
        state.on_reload()

        problems = set(state.debugger.problems)
        broken = sorted(each for each in problems if each not in self._problems_reported or each.path in changed)
        self._problems_reported = problems
        if broken and changed:  # with no save to answer, the banner is enough
            lines = [str(problem) for problem in broken[:_FILES_NAMED]]
            state.on_notice("\n".join([*lines, "The last good version, if there was one, stays in force."]), True)

        broken_paths = {problem.path for problem in broken}
        reloaded = [path for path in changed if path not in broken_paths]
        if reloaded:
            message = f"Reloaded {', '.join(reloaded[:_FILES_NAMED])}"
            if len(reloaded) > _FILES_NAMED:
                message += f" and {len(reloaded) - _FILES_NAMED} more"
            state.on_notice(message, False)

    # An attached program

    def on_notice(self, message: str) -> None:
        self._state.on_notice(message, True)

    def on_program_change(self) -> None:
        self._state.changed()

    def on_program_output(self, text: str) -> None:
        """Collect the output, so that it is painted once a frame however much comes."""
        if not self._pending_output:
            asyncio.get_running_loop().call_later(FRAME_SECONDS, self._show_output)
        self._pending_output.append(text)

    def _show_output(self) -> None:
        output = "".join([self._state.program_output, *self._pending_output])
        self._state.program_output = output[-_KEPT_OUTPUT_CHARS:]
        self._pending_output = []
        self._state.on_change()

    def on_program_exit(self, status: int) -> None:
        self._state.on_notice(f"The program ended with status {status}. O shows its output.", status != 0)
        self._state.changed()
