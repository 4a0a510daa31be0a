"""`workbench attach` on the screen."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from workbench.debugger import Debugger
from workbench.proxy.options import AttachOptions
from workbench.tui.app import Workbench
from workbench.util.text import visible


def run_attached(options: AttachOptions) -> int:
    """Debug a program on the screen, and return the workbench's exit status."""
    debugger = Debugger.attach(options)

    async def run() -> int:
        async with attached(debugger):
            return await Workbench(debugger).run_to_the_end()

    status = asyncio.run(run())
    assert debugger.program
    with suppress(OSError):  # the terminal may be gone
        print(visible(debugger.program.summary), file=sys.stderr)
    return status


@asynccontextmanager
async def attached(debugger: Debugger) -> AsyncIterator[Debugger]:
    """Listen, and start the program. In a replay it waits for a key, so that the user is warned that its tools run."""
    async with debugger:
        if debugger.program and not debugger.program.is_replay:
            debugger.program.start()
        yield debugger
