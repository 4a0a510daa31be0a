"""`workbench attach` on the screen."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from workbench.loop.bench import Bench
from workbench.proxy.options import AttachOptions
from workbench.session.display import visible
from workbench.tui.app import Workbench
from workbench.tui.debuggee import Debuggee
from workbench.tui.desk import Desk


def run_attached(options: AttachOptions) -> int:
    """Returns the exit status."""

    async def run() -> int:
        async with attached(debuggee) as desk:
            return await Workbench(desk).run_to_the_end()

    debuggee = Debuggee(options)
    status = asyncio.run(run())
    with suppress(OSError):  # the terminal may be gone
        print(visible(debuggee.attachment.summary), file=sys.stderr)
    return status


@asynccontextmanager
async def attached(debuggee: Debuggee) -> AsyncIterator[Desk]:
    """A replay's program waits for a key, so that the user is warned before its tools run."""
    attachment = debuggee.attachment
    bench = Bench(attachment.options.folder)
    bench.breakpoints = attachment.breakpoints
    debuggee.desk = Desk(bench, attachment.session, debuggee=debuggee)
    async with attachment:
        if not attachment.replay:
            attachment.start_program()
        yield debuggee.desk
