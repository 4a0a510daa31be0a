"""Answer the workbench's requests, one at a time, until it goes away."""

import contextlib
import json
import os
import signal
import sys
import threading
from typing import Any

from workbench.toolbox.worker.calling import call
from workbench.toolbox.worker.discovery import Catalogue
from workbench.toolbox.worker.sources import install


def _die_with_parent(lifeline: int) -> None:
    """The pipe closes however the workbench ends, `kill -9` included."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    channel, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    with os.fdopen(channel, "rb") as requests, os.fdopen(channel, "wb", closefd=False) as replies:
        sources = json.loads(requests.readline())
        install(sources)
        catalogue = Catalogue(sources)
        reply: dict[str, Any] = {}
        while True:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):  # a tool may have closed or replaced it
                    stream.flush()
            data = json.dumps(reply).encode()
            replies.write(len(data).to_bytes(8) + data)
            replies.flush()
            if not (line := requests.readline()):
                return
            request = json.loads(line)
            reply = call(catalogue, **request) if request else catalogue.describe()


if __name__ == "__main__":
    main()
