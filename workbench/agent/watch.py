"""Noticing saves, however an editor makes them."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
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


class _OtherFiles:
    """Files to watch besides the agent's own. More may be named as time goes on."""

    def __init__(self, paths: Callable[[], Iterable[Path]]) -> None:
        self._paths = paths
        self._began = time.time_ns()
        self._stamps: dict[Path, tuple[int, int, int] | None] = {}
        self.changed = False  # until it is reset

    def look(self) -> bool:
        """Set `changed` if a file was saved. Returns whether that is so, or there is a new file to watch."""
        known = len(self._stamps)
        for path in list(self._paths()):
            try:
                status = path.stat()
                stamp = status.st_ctime_ns, status.st_ino, status.st_size
            except (OSError, ValueError):
                stamp = None
            if path in self._stamps:
                self.changed = self.changed or stamp != self._stamps[path]
            elif stamp and stamp[0] > self._began:
                self.changed = True
            self._stamps[path] = stamp
        return self.changed or len(self._stamps) > known

    @property
    def directories(self) -> set[str]:
        return {str(path.resolve().parent) for path, stamp in self._stamps.items() if stamp}


async def _until_changed(scan: FolderScan, others: _OtherFiles) -> None:
    """Wait until the scan is out of date. Each call sets up a new watch: a replaced directory sends no events."""
    while scan.is_current() and not others.look():
        try:
            async with aclosing(file_events(*_directories_to_watch(scan) | others.directories)) as events:
                async for _ in events:
                    if not scan.is_current() or others.look():
                        return
        except (OSError, RuntimeError):  # a directory went away under us, or the system has no watches left
            await asyncio.sleep(_RECHECK_MS / 1000)


async def saves(folder: Path, other_files: Callable[[], Iterable[Path]] = tuple) -> AsyncIterator[None]:
    """Yield once at the start, then whenever one of an agent's files or `other_files` has changed, appeared or gone."""
    scan = FolderScan(folder)
    others = _OtherFiles(other_files)
    others.look()
    yield
    while True:
        await _until_changed(scan, others)
        before, scan = scan, scan.again()
        others.look()
        if scan.stamps != before.stamps or others.changed:
            others.changed = False
            yield
            await asyncio.sleep(_REWATCH_DELAY_SECONDS)
