"""Running an agent with no screen: getting it ready, telling how it goes, and how it ended."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn

from workbench.analysis.audit import earlier_runs
from workbench.cli.narration import EXIT_STATUS, narrate, recorded_decision, run_json, totals
from workbench.cli.opening import resume_command
from workbench.cli.output import emit, emit_json, say, warn
from workbench.debugger import Debugger, DebuggerObserver, RunResult
from workbench.providers.backend import OFFLINE
from workbench.session.paths import is_answer
from workbench.session.steps import Step, Stop, canonical
from workbench.session.tree import Branch, Session
from workbench.util.text import one_line

_EARLIER_RUNS_SHOWN = 5
_OUTAGES_TOLD = 3


def exit_with(work: Coroutine[Any, Any, int]) -> NoReturn:
    """Run a command's work, and exit with its status. A signal cancels it, so that it can say where it stopped."""

    async def main() -> int:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        sys.exit(asyncio.run(main()))
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGINT)


async def prepare(debugger: Debugger, branch: Branch, *, asks_model: bool, reruns: bool = False) -> None:
    """Load the agent, and say whatever the user should know before it runs. `reruns`: with recorded results."""
    is_programs = debugger.reruns_program(branch=branch) if reruns else not debugger.runs_tools(branch=branch)
    await debugger.prepare(asks_model=asks_model, runs_tools=not is_programs)
    if asks_model and debugger.model == OFFLINE:
        say("Using the offline stand-in, which is not a language model.", fg="yellow")
    elif asks_model and not branch.history.steps and not debugger.agent.scan.has_agent:
        warn(f"There is no agent in {debugger.folder}, so the model is asked with no prompt, skills or tools.")
    if is_programs:
        for message in debugger.source_warnings():
            warn(message)
        return
    for problem in debugger.problems:
        warn(str(problem))
    for message in debugger.unknown_names(branch=branch):
        warn(message)
    other_agent = debugger.other_agent_warning(branch=branch)
    if other_agent:
        say(other_agent, fg="yellow")


class Narrator(DebuggerObserver):
    """Prints each step to stderr as it happens."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._answer: Step | None = None  # held back, since the last one is printed as the result

    def on_step(self, step: Step) -> None:
        if self._answer:
            say(narrate(self.session, self._answer, whole=True) or "", dim=True)
        self._answer = step if not step.scope and is_answer(step) else None
        told_at_the_end = isinstance(step, Stop) or step is self._answer
        line = None if told_at_the_end else narrate(self.session, step)
        if line:
            say(line, dim=True)

    def on_retry(self, message: str) -> None:
        if message:
            say(f"     {message}", fg="yellow")

    def on_reload(self, changed: list[str]) -> None:
        if changed:
            say(f"     reloaded {', '.join(changed)}", dim=True)


class OutageNotices(DebuggerObserver):
    """Says, once for each cause, that an experiment waits for the API."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def on_retry(self, message: str) -> None:
        if message and message not in self._told and len(self._told) < _OUTAGES_TOLD:
            self._told.add(message)
            say(message, fg="yellow")


async def finish(debugger: Debugger, running: Awaitable[object], *, as_json: bool) -> int:
    """Wait for a run, print how it ended, and return the exit status."""
    with suppress(asyncio.CancelledError):  # the run has recorded it, and can be resumed
        await running
    return report_run(debugger, debugger.result(), as_json=as_json)


def report_run(debugger: Debugger, result: RunResult, *, as_json: bool, how_to_approve: str = "") -> int:
    """Print how a run stands and how to go on, and return the exit status."""
    stop = result.stop
    if stop:
        say(f"{result.status.capitalize()}: {stop.message}", fg="red" if stop.failed else "yellow")
    needs_approval = stop is not None and stop.reason == "approval"
    if stop and needs_approval and stop.partial:
        say(f"Preview: {stop.partial}")
    if needs_approval and how_to_approve:
        say(how_to_approve)
    elif result.status != "done":
        say(_how_to_go_on(debugger, result))
    if as_json:
        emit_json(run_json(debugger, result))
    elif result.status == "done":
        emit(result.answer)
    say(f"{totals(result.spend)} · {result.file}", dim=True)
    return EXIT_STATUS[result.status]


def _how_to_go_on(debugger: Debugger, result: RunResult) -> str:
    resume = resume_command(debugger, result.branch)
    file = shlex.quote(str(result.file))
    stop = result.stop
    if stop and stop.reason in ("approval", "may_have_run", "unimplemented"):
        return _how_to_answer_call(debugger, result.branch, stop, resume, file)
    if stop and stop.reason in ("mcp_consent", "trust") and debugger.trust_requests:
        return f"To allow it: {resume} --approve {shlex.quote(debugger.trust_requests[0].token)}"
    if stop and stop.reason == "answer_mismatch":
        return (
            f"To send it anyway: {resume}\n"
            f'To answer yourself: {resume} "YOUR ANSWER"\n'
            f"To have a model play the user: {resume} --user model"
        )
    if stop and stop.reason == "prompt_too_long":
        return f"To send the oldest results shortened: workbench fork {file} --shorten && {resume}"
    return f"To go on: {resume}"


def _how_to_answer_call(debugger: Debugger, branch: Branch, stop: Stop, resume: str, file: str) -> str:
    call = debugger.waiting_call(branch=branch)
    lines = [f"Call: {call.name} {one_line(canonical(call.input).decode(), 500)}"]
    if before := recorded_decision(debugger, branch):
        did = before.title if before.invocation else f"no call, but the answer: {before.text}"
        lines.append(f"Before: {one_line(did, 500)}")
    if stop.reason == "may_have_run" and stop.partial:
        lines.append(f"Output: {stop.partial}")
    for run in earlier_runs(debugger.session, call.name)[-_EARLIER_RUNS_SHOWN:]:
        lines.append(f"Earlier, on branch {run.branch + 1}: {canonical(run.input).decode()} {run.status}")
    if stop.reason == "approval":
        lines.append(f"To run it: {resume} --approve {shlex.quote(call.name)}")
    elif stop.reason == "may_have_run":
        lines.append(f"To run it: {resume} --approve {shlex.quote(call.id)}")
    lines.append(f"To answer by hand: workbench edit {file} --call {shlex.quote(call.id)} --result TEXT")
    return "\n".join(lines)
