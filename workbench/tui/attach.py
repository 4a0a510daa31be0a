"""`workbench attach` on the screen."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from workbench.loop.runtime import AgentRuntime
from workbench.proxy.options import AttachOptions
from workbench.tui.app import Workbench
from workbench.tui.debuggee import Debuggee
from workbench.tui.view_state import ViewState
from workbench.util.text import visible


def run_attached(options: AttachOptions) -> int:
    """Returns the exit status."""

    async def run() -> int:
        async with attached(debuggee) as state:
            return await Workbench(state).run_to_the_end()

    debuggee = Debuggee(options)
    status = asyncio.run(run())
    with suppress(OSError):  # the terminal may be gone
        print(visible(debuggee.attachment.summary), file=sys.stderr)
    return status


@asynccontextmanager
async def attached(debuggee: Debuggee) -> AsyncIterator[ViewState]:
    """A replay's program waits for a key, so that the user is warned before its tools run."""
    attachment = debuggee.attachment
    runtime = AgentRuntime(attachment.options.folder)
    runtime.breakpoints = attachment.breakpoints
    debuggee.state = ViewState(runtime, attachment.session, debuggee=debuggee)
    async with attachment:
        if not attachment.replay:
            attachment.start_program()
        yield debuggee.state
