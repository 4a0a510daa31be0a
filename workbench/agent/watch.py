"""Noticing saves, however an editor makes them."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

from workbench.agent.files import FolderScan

_RECHECK_MS = 2000  # for what events miss: a network drive, or a save made while the watch was being set up
_REST_SECONDS = 0.05  # setting up a watch on hundreds of directories would hold up the reload and its paint


def _watched(scan: FolderScan) -> set[str]:
    """Directories, since a watch on a file dies with its first atomic save. Links are followed to their targets."""
    links = (path for name in scan.stamps if (path := scan.folder / name).is_symlink())
    return {*scan.directories, *(str(link.resolve().parent) for link in links)}


async def file_events(*paths: str | Path) -> AsyncGenerator[None, None]:
    """Yield whenever one of these files or directories may have changed."""
    from watchfiles import watch  # kept out of the launch; cancelling its `awatch` takes until the next timeout

    stop = threading.Event()
    events = watch(
        *paths,
        watch_filter=None,
        recursive=False,
        step=12,  # it wakes this often even at rest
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
    """The watch is set up anew each time, since a directory that was replaced goes silent."""
    while scan.is_current():
        try:
            async with aclosing(file_events(*_watched(scan))) as events:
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
            await asyncio.sleep(_REST_SECONDS)
