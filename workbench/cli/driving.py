"""Running an agent with no screen: getting it ready, telling how it goes, and how it ended."""

import asyncio
import shlex
import signal
import sys
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from workbench.analysis.audit import earlier_runs
from workbench.analysis.query import Query
from workbench.cli.narration import EXIT_STATUS, narrate, outcome, totals
from workbench.cli.output import emit, emit_json, say
from workbench.cli.sessions import resume_command
from workbench.errors import InputError, WorkbenchError
from workbench.loop.consent import EVERY_TOOL
from workbench.loop.opening import other_agent_warning
from workbench.loop.runner import Runner, RunObserver
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE
from workbench.providers.client import missing_credentials
from workbench.session.file import HeadRecord
from workbench.session.paths import active_scope, is_answer, pending_calls, status_of
from workbench.session.steps import Step, Stop, canonical
from workbench.session.tree import Session
from workbench.toolbox.checks import prepare_checks
from workbench.util.text import one_line


def exit_with(work: Coroutine[Any, Any, int]) -> NoReturn:
    """Ctrl+C, SIGTERM and a closed terminal all cancel the work, so that it can say where it stopped."""

    async def main() -> int:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        sys.exit(asyncio.run(main()))
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGINT)


def refuse_broken(runtime: AgentRuntime) -> None:
    if fatal := [str(problem) for problem in runtime.problems if problem.fatal]:
        raise InputError("\n".join(fatal))


def require_model(runtime: AgentRuntime) -> None:
    if missing := missing_credentials(runtime.model, runtime.agent.environment):
        raise WorkbenchError(f"There are no credentials. {missing} To try tools without a model, add --model offline.")
    if runtime.model == OFFLINE:
        say("Using the offline stand-in, which is not a language model.", fg="yellow")
    runtime.model_client.prepare(runtime.model)


@asynccontextmanager
async def ready_runtime(
    folder: Path, model: str, approve: Iterable[str] = (), breaks: Iterable[str] = (), *, asks_model: bool = True
) -> AsyncIterator[AgentRuntime]:
    async with AgentRuntime(folder, model) as runtime:
        refuse_broken(runtime)
        runtime.breakpoints = [Query.parse(query) for query in breaks]
        runtime.approve(approve)
        if asks_model:
            require_model(runtime)
        await asyncio.gather(runtime.refresh(), asyncio.to_thread(prepare_checks))
        refuse_broken(runtime)
        for problem in runtime.problems:
            say(f"Warning: {problem}", fg="yellow")
        for query in runtime.breakpoints:
            for word in query.unknown_names(runtime.specs.values()):
                say(f"Warning: in --break, {word} names nothing that the agent has.", fg="yellow")
        yield runtime


class _Progress(RunObserver):
    def __init__(self, session: Session) -> None:
        self.session = session

    def on_step(self, record: Step | HeadRecord) -> None:
        said_at_the_end = isinstance(record, HeadRecord | Stop) or (not record.scope and is_answer(record))
        if isinstance(record, Step) and not said_at_the_end and (line := narrate(self.session, record)):
            say(line, dim=True)

    def on_retry(self, message: str) -> None:
        say(f"     {message}", fg="yellow")

    def on_reload(self, changed: list[str]) -> None:
        say(f"     reloaded {', '.join(changed)}", dim=True)


def warn_of_other_agent(session: Session, runtime: AgentRuntime) -> None:
    if warning := other_agent_warning(session, session.branch, runtime):
        say(warning, fg="yellow")


def narrated_runner(session: Session, runtime: AgentRuntime) -> Runner:
    warn_of_other_agent(session, runtime)
    _approve_calls(session, runtime)
    progress = _Progress(session)
    session.listeners.append(progress.on_step)
    return Runner(session, runtime, session.branch, progress)


def _approve_calls(session: Session, runtime: AgentRuntime) -> None:
    """What `--approve` names that is no tool is the id of a waiting call, or a slip."""
    steps = session.branch.history.steps
    waiting = {call.id: call for call in pending_calls(steps, active_scope(steps))}
    tools = {name for spec in runtime.specs.values() for name in spec.tools_by_name}
    for name in sorted(runtime.consent.approved - tools - {EVERY_TOOL}):
        if name in waiting:
            runtime.consent.allow_once(waiting[name])
        elif not name.startswith("mcp:"):
            say(f"Warning: --approve {name} names no tool and no waiting call.", fg="yellow")


async def finish(session: Session, running: Coroutine[Any, Any, object], *, as_json: bool) -> int:
    with suppress(asyncio.CancelledError):  # the runner has recorded it, and the session can be resumed
        await running
    return tell_outcome(session, as_json=as_json)


def tell_outcome(session: Session, *, as_json: bool, way_on: str = "") -> int:
    """Returns the exit status."""
    document = outcome(session)
    status, stop = status_of(session.branch.history.steps)
    if stop:
        say(f"{status.capitalize()}: {stop.message}", fg="red" if stop.failed else "yellow")
    if status != "done":
        if stop and stop.reason == "approval" and stop.partial:
            say(f"Preview: {stop.partial}")
        say(way_on if way_on and stop and stop.reason == "approval" else _way_on(session, stop))
    if as_json:
        emit_json(document)
    elif status == "done":
        emit(document["answer"])
    say(f"{totals(session)} · {session.file}", dim=True)
    return EXIT_STATUS[status]


def _way_on(session: Session, stop: Stop | None) -> str:
    file = shlex.quote(str(session.file))
    resume = resume_command(session)
    waiting = pending_calls(session.branch.history.steps, stop.scope) if stop else []
    call = next((each for each in waiting if stop and each.index == stop.index), None)
    if stop and call and stop.reason in ("approval", "may_have_run", "unimplemented"):
        lines = [f"Call: {call.name} {one_line(canonical(call.input).decode(), 500)}"]
        lines += [f"Output: {stop.partial}"] * bool(stop.partial and stop.reason == "may_have_run")
        for run in earlier_runs(session, call.name)[-5:]:
            lines.append(f"Earlier, on branch {run.branch + 1}: {canonical(run.input).decode()} {run.status}")
        if stop.reason != "unimplemented":
            lines.append(
                f"To run it: {resume} --approve {shlex.quote(call.name if stop.reason == 'approval' else call.id)}"
            )
        return "\n".join(
            [*lines, f"To answer by hand: workbench edit {file} --call {shlex.quote(call.id)} --result TEXT"]
        )
    if stop and stop.reason == "mcp_consent":
        return f"To allow it: {resume} --approve mcp:NAME"
    if stop and stop.reason == "prompt_too_long":
        return f"To send the oldest results shortened: workbench fork {file} --shorten && {resume}"
    return f"To go on: {resume}"
