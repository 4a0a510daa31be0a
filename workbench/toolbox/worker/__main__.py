"""Answer the workbench's requests, one at a time, until it goes away."""

import contextlib
import faulthandler
import fcntl
import json
import os
import signal
import sys
import threading
from typing import Any

from workbench.toolbox.worker.calling import call
from workbench.toolbox.worker.discovery import ToolRegistry
from workbench.toolbox.worker.sources import install


def _die_with_parent(lifeline: int) -> None:
    """Kill this process group when the lifeline pipe closes, as it does however the workbench ends."""
    if sys.platform == "linux":  # the kernel does it, even while a tool keeps the thread below from running
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    """Import the sources that the first request holds, then serve requests: a tool call, or {} to list the tools."""
    channel, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, False)
    # A forked child that kept the channel could answer in our place, or hide our death.
    os.register_at_fork(after_in_child=lambda: os.dup2(os.open(os.devnull, os.O_RDWR), channel, inheritable=False))
    faulthandler.enable()
    _die_with_parent(lifeline)
    with os.fdopen(channel, "rb") as requests, os.fdopen(channel, "wb", closefd=False) as replies:
        sources = json.loads(requests.readline())
        install(sources)
        registry = ToolRegistry(sources)
        reply: dict[str, Any] = {}  # the first reply only says that the import is done
        while True:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):  # a tool may have closed or replaced it
                    stream.flush()
            data = json.dumps(reply).encode()
            replies.write(len(data).to_bytes(8) + data)
            replies.flush()
            line = requests.readline()
            if not line:
                return
            request = json.loads(line)
            reply = call(registry, **request) if request else registry.describe()


if __name__ == "__main__":
    main()
