"""What goes on by itself after the first frame: watching files, loading ahead, and lint."""

import asyncio

from workbench.providers.backend import FRAME_SECONDS
from workbench.tui.lines.markdown import warm_up
from workbench.tui.screen import MainScreen
from workbench.tui.view_state import RecentRun

_FIRST_KEYS_SECONDS = 0.2  # the first keys get the processor before any background work does
_PROBLEMS_SHOWN = 3
_RECENT_RUNS = 5


async def begin(screen: MainScreen) -> None:
    """Take up the session, and reload the agent after each save."""
    debugger = screen.debugger
    if not debugger.program:
        on_session_opened(screen)
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    async for _ in debugger.saves():
        screen.start(debugger.reload)  # as work of its own, so that a failure does not end the watch


def on_session_opened(screen: MainScreen) -> None:
    """Report what could not be read. Then get a new session ready to run, or follow one that is written elsewhere."""
    problems = screen.state.session.problems
    if problems:
        lines = problems[:_PROBLEMS_SHOWN]
        if len(problems) > _PROBLEMS_SHOWN:
            lines = [*lines, "…"]
        screen.tell("\n".join(lines), problem=True)
    if screen.state.is_new_session:
        screen.start(lambda: _preload(screen), replaces="session")
        screen.start(lambda: _find_recent_runs(screen), replaces="recent runs")
        screen.start(lambda: _find_questions(screen), replaces="questions")
    else:
        screen.start(screen.debugger.follow_file, replaces="session")
        screen.start(lambda: _find_spans(screen), replaces="spans")


async def _find_spans(screen: MainScreen) -> None:
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    await screen.debugger.find_spans()
    screen.state.changed()


async def _find_recent_runs(screen: MainScreen) -> None:
    """Offer the folder's latest Claude Code runs on the first screen."""
    from workbench.debugger.library import claude_code_runs

    if screen.debugger.agent.scan.has_agent:  # its first message may be on its way
        await asyncio.sleep(_FIRST_KEYS_SECONDS)
    found = await asyncio.to_thread(claude_code_runs, screen.debugger.folder, _RECENT_RUNS)
    runs = [RecentRun(each.path, each.title, each.modified) for each in found]
    if runs != screen.state.recent_runs:
        screen.state.recent_runs = runs
        screen.state.changed()


async def _find_questions(screen: MainScreen) -> None:
    """Offer the questions of the agent's tests on the first screen."""
    if screen.state.session.steps or screen.debugger.program:
        return
    await asyncio.sleep(FRAME_SECONDS)
    questions = await asyncio.to_thread(screen.debugger.example_questions)
    if questions != screen.state.questions:
        screen.state.questions = questions
        screen.state.on_change()


def after_reload(screen: MainScreen) -> None:
    screen.start(lambda: _find_questions(screen), replaces="questions")
    _lint_after_reload(screen)


async def _preload(screen: MainScreen) -> None:
    """Load what a run needs while its first message is typed. A folder's code loads only if it has run here before."""
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    if screen.state.runs or not screen.debugger.agent.scan.has_agent:  # no message is on its way
        return
    if screen.state.preloads_tools:
        screen.start(screen.debugger.load_tools)
    await asyncio.wait([screen.debugger.preload_model()])
    await asyncio.to_thread(warm_up)


def _lint_after_reload(screen: MainScreen) -> None:
    """Update the count of lint findings. Lint needs the tools, so this waits until something else has loaded them."""
    state, debugger = screen.state, screen.debugger

    async def lint() -> None:
        await asyncio.sleep(FRAME_SECONDS)  # the reload is painted first
        if any(request.stop_reason == "trust" for request in debugger.trust_requests):
            return  # lint would refuse, and its toast would cover the question. The answer brings another reload
        state.lint = await debugger.lint() if debugger.agent.scan.has_agent else []  # it refuses an empty folder
        state.on_change()

    if debugger.tools_loaded and not debugger.program:
        screen.start(lint, replaces="lint")
