"""Noticing saves, however an editor makes them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from workbench.agent.files import Listing

_RECHECK_MS = 2000  # for what events miss: a network drive, or a watched folder that was replaced


def _watched(listing: Listing) -> set[Path]:
    """Directories, since a watch on a file dies with its first atomic save. Links are followed to their targets."""
    links = (path for name in listing.stamps if (path := listing.folder / name).is_symlink())
    return listing.directories | {link.resolve().parent for link in links}


async def saves(folder: Path) -> AsyncIterator[None]:
    """Yield whenever one of an agent's files has changed, appeared or gone."""
    from watchfiles import awatch  # kept out of the launch

    listing = Listing(folder)
    yield  # for whatever was saved before the watch began
    while True:
        directories = listing.directories
        with suppress(OSError):  # a directory went away under us, or the system has no watches left
            events = awatch(
                *_watched(listing),
                watch_filter=None,
                recursive=False,
                step=10,
                debounce=50,
                rust_timeout=_RECHECK_MS,
                yield_on_timeout=True,
            )
            async for _ in events:
                before, listing = listing, Listing(folder)
                if listing.stamps != before.stamps:
                    yield
                if listing.directories != directories:
                    break
            await events.aclose()
            continue
        await asyncio.sleep(_RECHECK_MS / 1000)
        listing = Listing(folder)
        yield
