"""Noticing saves, however an editor makes them."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

from workbench.agent.files import Listing

_RECHECK_MS = 2000  # for what events miss: a network drive, or a save made while the watch was being set up
_REST_SECONDS = 0.05  # setting up a watch on hundreds of directories would hold up the reload and its paint


def _watched(listing: Listing) -> set[str]:
    """Directories, since a watch on a file dies with its first atomic save. Links are followed to their targets."""
    links = (path for name in listing.stamps if (path := listing.folder / name).is_symlink())
    return {*listing.directories, *(str(link.resolve().parent) for link in links)}


async def stirrings(*paths: str | Path) -> AsyncGenerator[None, None]:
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


async def _until_changed(listing: Listing) -> None:
    """The watch is set up anew each time, since a directory that was replaced goes silent."""
    while listing.is_current():
        try:
            async with aclosing(stirrings(*_watched(listing))) as events:
                async for _ in events:
                    if not listing.is_current():
                        return
        except (OSError, RuntimeError):  # a directory went away under us, or the system has no watches left
            await asyncio.sleep(_RECHECK_MS / 1000)


async def saves(folder: Path) -> AsyncIterator[None]:
    """Yield once at the start, then whenever one of an agent's files has changed, appeared or gone."""
    listing = Listing(folder)
    yield
    while True:
        await _until_changed(listing)
        before, listing = listing, Listing(folder)
        if listing.stamps != before.stamps:
            yield
            await asyncio.sleep(_REST_SECONDS)
