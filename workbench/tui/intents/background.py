"""What goes on by itself after the first frame."""

import asyncio

from workbench.agent.files import Problem
from workbench.agent.watch import saves, stirrings
from workbench.loop.bench import Bench
from workbench.models.protocol import FRAME_SECONDS, OFFLINE
from workbench.tui.lines.markdown import warm_up
from workbench.tui.screen import Main

_FIRST_KEYS_SECONDS = 0.2  # they get the processor first


async def begin(main: Main) -> None:
    if main.desk.debuggee:  # the folder only keeps its session
        return
    greet(main)
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    async for _ in saves(main.desk.bench.folder):
        main.start(main.desk.reload)  # on its own, so that a failure does not end the watch


def check(main: Main) -> None:
    """Lint the agent as it has just been loaded."""
    desk = main.desk

    async def work() -> None:
        await asyncio.sleep(FRAME_SECONDS)  # the reload is painted first
        desk.lint = await asyncio.to_thread(_lint, desk.bench)
        desk.on_change()

    if desk.bench.ready and not desk.debuggee:
        main.start(work, only_one="lint")


def _lint(bench: Bench) -> list[Problem]:
    from workbench.lab.lint import lint  # slow, and so in the thread too

    return lint(bench)


def greet(main: Main) -> None:
    """Take up the session that has just been opened."""
    session = main.desk.session
    if session.problems:
        main.tell("\n".join(session.problems[:3]) + "\n…" * (len(session.problems) > 3), problem=True)
    main.start(
        lambda: _follow_file(main) if session.steps or session.read_only else _get_ready(main), only_one="session"
    )


async def _get_ready(main: Main) -> None:
    """A new session is about to be run, so load what it needs while its first message is typed."""
    await asyncio.sleep(_FIRST_KEYS_SECONDS)
    bench = main.desk.bench
    main.start(main.desk.load_tools)
    if bench.model != OFFLINE:
        await asyncio.wait([bench.gateway.prepare(bench.model)])
    await asyncio.to_thread(warm_up)


async def _follow_file(main: Main) -> None:
    session = main.desk.session
    if not session.read_only or not session.file:
        return
    try:
        async for _ in stirrings(session.file):
            if not session.read_only:
                return
            session.refresh()
    except OSError as error:
        main.tell(f"Cannot follow {session.file}: {error.strerror or error}.", problem=True)
