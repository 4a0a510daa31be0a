"""An attached program as a target."""

import shlex
import signal
from collections.abc import Callable
from pathlib import Path

from workbench.debugger.observer import DebuggerObserver
from workbench.debugger.target import Capabilities, Effect, NextRequest, TargetStatus
from workbench.errors import InputError
from workbench.loop.runner import StepMode
from workbench.proxy.attachment import Attachment
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.options import AttachOptions
from workbench.session.request import Request, RequestBuilder
from workbench.session.steps import Step
from workbench.session.tree import Branch


class ProgramTarget(ProxyObserver):
    """Holds and releases another program's traffic, and passes on what the proxy reports."""

    capabilities = Capabilities(takes_messages=False, runs_tools=False, uses_agent_folder=False)

    def __init__(self, options: AttachOptions, observer: Callable[[], DebuggerObserver]) -> None:
        self.options = options
        self._observer = observer
        self._attachment = Attachment(options, self)
        self.session = self._attachment.session
        self.breakpoints = self._attachment.breakpoints
        self._requests = RequestBuilder(self.session)
        self._released_edits: set[Branch] = set()

    async def listen(self) -> None:
        await self._attachment.__aenter__()

    async def close(self) -> None:
        """Stop listening, and end the program."""
        await self._attachment.__aexit__()

    # The program

    @property
    def name(self) -> str:
        """Its command or, where the user starts it, the address that it is to use."""
        command = self.options.command
        return shlex.join([Path(command[0]).name, *command[1:]]) if command else self.address

    @property
    def address(self) -> str:
        """Where the proxy listens, to show to the user."""
        return self._attachment.url

    @property
    def codex_line(self) -> str:
        return self._attachment.codex_line

    @property
    def export_line(self) -> str:
        return self._attachment.export_line

    @property
    def summary(self) -> str:
        return self._attachment.summary

    @property
    def is_replay(self) -> bool:
        return self.options.replay is not None

    @property
    def divergence(self) -> str:
        """How a replayed program left its recording. Empty while it follows it."""
        replay = self._attachment.replay
        if not replay:
            return ""
        if not replay.divergence and replay.still_expected and self.exit_status is not None:
            return self.summary
        return replay.divergence

    @property
    def started(self) -> bool:
        return self._attachment.child is not None

    @property
    def waits_to_start(self) -> bool:
        return bool(self.options.command) and not self.started

    @property
    def exit_status(self) -> int | None:
        child = self._attachment.child
        return child.exited.result() if child and child.exited.done() else None

    @property
    def has_failed(self) -> bool:
        """Whether it has ended, and either went past the proxy or left its replay. Its own status may still be 0."""
        return self.exit_status is not None and self._attachment.has_failed

    @property
    def skipped_replay(self) -> bool:
        """Whether it ended without making the recorded requests. One that diverged was sent an error, and knows."""
        replay = self._attachment.replay
        return self.has_failed and replay is not None and not replay.divergence

    @property
    def alive(self) -> bool:
        return self.started and self.exit_status is None

    def start(self, *, capture: bool = True) -> None:
        """Start the command, if there is one. Without `capture` it has our own input and output."""
        self._attachment.start_program(capture=capture)

    def interrupt(self) -> None:
        """Pass on a Ctrl+C, unless the program shares our terminal and so has had its own."""
        child = self._attachment.child
        if child and not child.shares_terminal:
            child.send(signal.SIGINT)

    # As a target

    def owns(self, branch: Branch) -> bool:
        """Whether the program made this branch, or goes on with it. Any other runs in our own loop."""
        made_by_an_edit = bool(branch.fork and branch.fork.left)
        return not made_by_an_edit or branch in self._released_edits or self._edits_what_is_held(branch)

    def _edits_what_is_held(self, branch: Branch) -> bool:
        is_version = any(held.version_for(branch).branch is branch for held in self._attachment.holds)
        return is_version and any(step.origin == "edited" and self._attachment.can_edit(step) for step in branch.steps)

    def status(self, branch: Branch) -> TargetStatus:
        attachment = self._attachment
        if self.waits_to_start:
            return TargetStatus(state="paused", next="start the program", effect="runs_program", can_advance=True)
        if self.exit_status is not None:
            ending = f"ended with status {self.exit_status}"
            if not self.session.steps:
                ending += ", and no request came through the proxy"
            return TargetStatus(state="failed" if self.exit_status or self.has_failed else "done", next=ending)
        next_action = attachment.next_action(branch)
        if attachment.held is None:
            return TargetStatus(state="stepping" if attachment.paused else "running", next=next_action)
        effect: Effect = "nothing"
        if attachment.held.kind == "request":
            effect = "free" if self.is_replay else "costs_money"
        warning = "it gave up waiting, so this waits for its retry" if attachment.abandoned else ""
        return TargetStatus(state="held", next=next_action, effect=effect, can_advance=True, warning=warning)

    async def advance(self, branch: Branch, mode: StepMode) -> None:
        """Release what is held, as `branch` has it. Where that has no version of it, its newest edit is sent."""
        attachment = self._attachment
        if self.exit_status is not None:
            raise InputError(
                "The program has ended. An edit makes a branch that can go on in the workbench's own loop."
            )
        released = attachment.holds if mode == "end" else attachment.holds[:1]
        versions = (held.version_for(branch) for held in released)
        self._released_edits |= {version.branch for version in versions if self.owns(version.branch)}
        if mode == "action":
            attachment.step(branch)
        elif mode == "turn":
            attachment.step_turn(branch)
        elif not self.waits_to_start:  # a plain start keeps to --paused
            attachment.resume(branch)
        if self.waits_to_start:
            self.start()

    def pause(self) -> None:
        self._attachment.pause()

    def next_request(self, branch: Branch) -> NextRequest:
        held = self._attachment.held
        spec = branch.history.spec(held.trip.scope if held else "")
        body = self._attachment.held_request(branch)
        if held and body:
            return NextRequest(Request(spec.model, body, spec.betas, format=held.trip.request.format.name), spec)
        built = self._requests.build(branch.history.steps)
        return NextRequest(built, spec, "Built from the steps: the program has not made it.")

    def edit_note(self, step: Step) -> str:
        if self._attachment.can_edit(step):
            return "This is held, so the run goes on with your edit. To undo it, continue from this branch instead."
        return "This is not held, so the program never sees the edit. It can go on in the workbench's own loop."

    def system_prompt(self, branch: Branch) -> list[str]:
        """The held request's system prompt, a text for each of its blocks. Empty where it cannot be edited."""
        return self._attachment.system_prompt if self.owns(branch) else []

    def edit_system_prompt(self, branch: Branch, text: str, block: int) -> None:
        if not self.owns(branch):
            raise InputError("The program never sees this branch. Edit its system prompt on one of its own.")
        self._attachment.edit_system_prompt(branch, text, block)

    # What the proxy reports

    def on_delta(self, kind: str, text: str, /) -> None:
        self._observer().on_delta(kind, text)

    def on_hold(self) -> None:
        self._observer().on_program_change()

    def on_output(self, text: str) -> None:
        self._observer().on_program_output(text)

    def on_exit(self, status: int) -> None:
        self._observer().on_program_exit(status)

    def on_divergence(self, message: str) -> None:
        self._observer().on_program_change()

    def on_notice(self, message: str) -> None:
        self._observer().on_notice(message)
