"""An attached program, as the screen steers and describes it."""

import asyncio
import shlex
from pathlib import Path

from rich.style import Style

from workbench.errors import InputError
from workbench.loop.actions import Ask
from workbench.loop.runner import StepMode
from workbench.providers.backend import FRAME_SECONDS
from workbench.proxy.attachment import REPLAY_WARNING, Attachment
from workbench.proxy.observer import ProxyObserver
from workbench.proxy.options import AttachOptions
from workbench.session.request import Request
from workbench.session.spec import AgentSpec
from workbench.session.steps import Step
from workbench.session.tree import Branch
from workbench.tui.lines.blocks import BLANK, Document, Span, Spans, heading, long_text, paragraph, tinted
from workbench.tui.theme import ACCENT, BAD, GOOD, KEY, MUTED, STRONG, TOOL, WARN, link
from workbench.tui.view_state import ViewState
from workbench.util.text import one_line

KEPT_OUTPUT = 2_000_000  # characters
_RUNS_TOOLS = "its own tools do run", WARN


class Debuggee(ProxyObserver):
    state: ViewState  # given once there is one

    def __init__(self, options: AttachOptions) -> None:
        self.attachment = Attachment(options, self)
        self.output = ""
        self._unshown: list[str] = []
        self._given: set[Branch] = set()  # edits that the program went on with

    @property
    def name(self) -> str:
        command = self.attachment.options.command
        return one_line(shlex.join([Path(command[0]).name, *command[1:]]), 40) if command else self.attachment.url

    async def close(self) -> None:
        await self.attachment.__aexit__()

    # Hearing

    def on_delta(self, kind: str, text: str, /) -> None:
        progress = self.state.progress
        if not self.state.busy:
            if not progress.action:
                progress.on_action(Ask("", self.state.timeline.history.spec()))
            progress.on_delta(kind, text)

    def on_hold(self) -> None:
        self.state.changed()

    def on_output(self, text: str) -> None:
        """However much comes, it is painted only once a frame."""
        if not self._unshown:
            asyncio.get_running_loop().call_later(FRAME_SECONDS, self._show_output)
        self._unshown.append(text)

    def _show_output(self) -> None:
        self.output = "".join([self.output, *self._unshown])[-KEPT_OUTPUT:]
        self._unshown = []
        self.state.on_change()

    def on_exit(self, status: int) -> None:
        self.state.on_notice(f"The program ended with status {status}. O shows its output.", bool(status))
        self.state.changed()

    def on_divergence(self, message: str) -> None:
        self.state.changed()

    def on_notice(self, message: str) -> None:
        self.state.on_notice(message, True)

    # Steering

    @property
    def _unstarted(self) -> bool:
        return bool(self.attachment.options.command) and not self.attachment.child

    @property
    def _status(self) -> int | None:
        child = self.attachment.child
        return child.exited.result() if child and child.exited.done() else None

    @property
    def alive(self) -> bool:
        return self.attachment.child is not None and self._status is None

    @property
    def can_go(self) -> bool:
        return self._unstarted or self.attachment.held is not None

    @property
    def pausing(self) -> bool:
        return not self.can_go and self._status is None and self.attachment.paused

    @property
    def running(self) -> bool:
        return not self.can_go and self._status is None and not self.attachment.paused

    def owns(self, branch: Branch) -> bool:
        """Whether the program made a branch, or goes on with it. Only our own forks name one that they left."""
        return not (branch.fork and branch.fork.left) or branch in self._given or self._edits_what_is_held(branch)

    def _edits_what_is_held(self, branch: Branch) -> bool:
        held = any(hold.version_for(branch).branch is branch for hold in self.attachment.holds)
        return held and any(step.origin == "edited" and self.attachment.can_edit(step) for step in branch.steps)

    def go(self, mode: StepMode) -> None:
        attachment = self.attachment
        if self._status is not None:
            raise InputError("The program has ended. An edit makes a fork of ours, which can go on.")
        released = attachment.holds[: None if mode == "end" else 1]
        branch = attachment.session.branch
        versions = (hold.version_for(branch) for hold in released)
        self._given |= {version.branch for version in versions if self.owns(version.branch)}
        if not self._unstarted or mode != "end":  # a plain start keeps to --paused
            {"action": attachment.step, "turn": attachment.step_turn, "end": attachment.resume}[mode](branch)
        if self._unstarted:
            attachment.start_program()
        self.state.follow()

    def pause(self) -> None:
        self.attachment.pause()
        self.state.changed()

    def next_request(self) -> tuple[Request, AgentSpec]:
        history = self.state.timeline.history
        spec = history.spec()
        if body := self.attachment.held_request(self.attachment.session.branch):
            return Request(spec.model, body, spec.betas), spec
        return self.state.requests.build(history.steps), spec

    # Describing

    @property
    def status(self) -> tuple[str, Style, Span, Span]:
        """A word with its style, what happens next, and what comes of that."""
        attachment, hold = self.attachment, self.attachment.held
        if self._unstarted:
            return "paused", WARN, "next: start the program", _RUNS_TOOLS
        if (status := self._status) is not None:
            return "failed" if status else "done", BAD if status else GOOD, f"ended with status {status}", ""
        doing = one_line(attachment.next_action(attachment.session.branch))
        if hold is None:
            return ("stepping", ACCENT, doing, "what comes is held") if self.pausing else ("running", ACCENT, doing, "")
        if attachment.abandoned:
            return "held", WARN, f"next: {doing}", ("it gave up waiting, so this waits for its retry", BAD)
        price = ("free", GOOD) if attachment.replay else ("costs money", WARN)
        return "held", WARN, f"next: {doing}", price if hold.kind == "request" else ""

    @property
    def next_row(self) -> str:
        return f"{'▶' if self.can_go else '●' if self._status is None else '■'} {self.status[2]}"

    def edit_note(self, step: Step) -> str:
        if self.attachment.can_edit(step):
            return "This is held, so the run goes on with your edit. Switching back to this branch undoes it."
        return "The program never sees this edit, since it is not of something held. It only makes a fork of ours."

    def notices(self) -> list[Spans]:
        found: list[Spans] = []
        if not self.state.steered:
            found.append([("A fork of ours. ", WARN + STRONG), ("The program never sees it. [ and ] lead back.", WARN)])
        if self.attachment.replay:
            if self._divergence:
                found.append([("Diverged. ", BAD + STRONG), ("O shows where.", BAD + link("output"))])
            found.append([("Replay: no model is asked. ", WARN), ("The program's own tools do run.", WARN + STRONG)])
        return found

    @property
    def _divergence(self) -> str:
        replay = self.attachment.replay
        if replay and not replay.divergence and replay.unused and self._status is not None:
            return self.attachment.summary
        return replay.divergence if replay else ""

    def welcome(self) -> Document:
        attachment = self.attachment
        if not attachment.options.command:
            return [[BLANK, paragraph(("Waiting for a program.", STRONG))], *self._how_to_connect()]
        headline = "Press c to start the program." if self._unstarted else "No request has come from the program."
        note = REPLAY_WARNING if attachment.replay else f"Its traffic shows here, on its way to {attachment.upstream}."
        return [[BLANK, paragraph((headline, STRONG)), BLANK, paragraph((note, MUTED))]]

    def _how_to_connect(self) -> Document:
        copy = link("copy")
        return [
            [BLANK, paragraph("Run this in its terminal, and then start it there:"), BLANK],
            tinted(self.attachment.export_line, TOOL),
            [BLANK, paragraph(("y", KEY + copy), (" copies the line.", copy))],
        ]

    def output_tab(self) -> Document:
        printed = [[BLANK], long_text(self.output) if self.output else [paragraph(("It has printed nothing.", MUTED))]]
        diverged = [[heading("diverged")], tinted(self._divergence, BAD)] if self._divergence else []
        return [*(printed if self.attachment.options.command else self._how_to_connect()), *diverged]
