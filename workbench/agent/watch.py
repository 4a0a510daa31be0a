"""Noticing saves, however an editor makes them."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

from workbench.agent.files import FolderScan

_RECHECK_MS = 2000  # for what events miss: a network drive, or a save made while the watch was being set up
_REWATCH_DELAY_SECONDS = 0.05  # setting up a watch on hundreds of directories would delay the reload on screen


def _directories_to_watch(scan: FolderScan) -> set[str]:
    """The agent's directories, and those that hold its linked files. A watch on a file ends at an atomic save."""
    linked_files = (target for path, target in scan.links.items() if path in scan.stamps)
    return {*scan.directories, *(str(target.parent) for target in linked_files)}


async def file_events(*paths: str | Path) -> AsyncGenerator[None, None]:
    """Yield whenever one of these files or directories may have changed."""
    from watchfiles import watch  # kept out of the launch; cancelling its `awatch` takes until the next timeout

    stop = threading.Event()
    events = watch(
        *paths,
        watch_filter=None,
        recursive=False,
        step=12,  # milliseconds between polls, even while nothing changes
        debounce=50,
        rust_timeout=_RECHECK_MS,
        yield_on_timeout=True,
        stop_event=stop,
    )
    try:
        while await asyncio.to_thread(next, events, None) is not None:
            yield
    finally:
        stop.set()


async def _until_changed(scan: FolderScan) -> None:
    """Wait until the scan is out of date. Each call sets up a new watch: a replaced directory sends no events."""
    while scan.is_current():
        try:
            async with aclosing(file_events(*_directories_to_watch(scan))) as events:
                async for _ in events:
                    if not scan.is_current():
                        return
        except (OSError, RuntimeError):  # a directory went away under us, or the system has no watches left
            await asyncio.sleep(_RECHECK_MS / 1000)


async def saves(folder: Path) -> AsyncIterator[None]:
    """Yield once at the start, then whenever one of an agent's files has changed, appeared or gone."""
    scan = FolderScan(folder)
    yield
    while True:
        await _until_changed(scan)
        before, scan = scan, FolderScan(folder)
        if scan.stamps != before.stamps:
            yield
            await asyncio.sleep(_REWATCH_DELAY_SECONDS)
