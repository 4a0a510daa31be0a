"""What goes on by itself after the first frame."""

import asyncio

from workbench.agent.files import Problem
from workbench.agent.watch import file_events, saves
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import FRAME_SECONDS, OFFLINE
from workbench.tui.lines.markdown import warm_up
from workbench.tui.screen import Main

_FIRST_KEYS_SECONDS = 0.2  # they get the processor first


async def begin(main: Main) -> None:
    if main.state.debuggee:  # the folder only keeps its session
        return
    greet(main)
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    async for _ in saves(main.state.runtime.folder):
        main.start(main.state.reload)  # on its own, so that a failure does not end the watch


def check(main: Main) -> None:
    """Lint the agent as it has just been loaded."""
    state = main.state

    async def work() -> None:
        await asyncio.sleep(FRAME_SECONDS)  # the reload is painted first
        state.lint = await asyncio.to_thread(_lint, state.runtime)
        state.on_change()

    if state.runtime.ready and not state.debuggee:
        main.start(work, only_one="lint")


def _lint(runtime: AgentRuntime) -> list[Problem]:
    from workbench.lab.lint import lint  # slow, and so in the thread too

    return lint(runtime)


def greet(main: Main) -> None:
    """Take up the session that has just been opened."""
    session = main.state.session
    if session.problems:
        main.tell("\n".join(session.problems[:3]) + "\n…" * (len(session.problems) > 3), problem=True)
    main.start(
        lambda: _follow_file(main) if session.steps or session.read_only else _get_ready(main), only_one="session"
    )


async def _get_ready(main: Main) -> None:
    """A new session is about to be run, so load what it needs while its first message is typed."""
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    runtime = main.state.runtime
    main.start(main.state.load_tools)
    if runtime.model != OFFLINE:
        await asyncio.wait([runtime.model_client.prepare(runtime.model)])
    await asyncio.to_thread(warm_up)


async def _follow_file(main: Main) -> None:
    session = main.state.session
    if not session.read_only or not session.file:
        return
    try:
        async for _ in file_events(session.file):
            if not session.read_only:
                return
            session.refresh()
    except OSError as error:
        main.tell(f"Cannot follow {session.file}: {error.strerror or error}.", problem=True)
