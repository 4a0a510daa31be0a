"""Ending a sandbox that takes too much of the machine.

The limits are on all of its processes together. Resource limits hold for each alone, and an ordinary user cannot count
on having a control group, so the sandbox's own /proc is read from outside.
"""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.toolbox.process import WorkerProcess

MAX_PROCESSES = 500
MAX_BACKGROUND_SECONDS = 60  # of processor time, from the end of one call to the start of the next
CHECK_SECONDS = 0.2


class _Usage(NamedTuple):
    processes: list[Path]  # their directories in /proc
    resident_bytes: int
    processor_seconds: float


class LimitWatch:
    """Checks one sandbox for as long as `worker`, the process that started it, is alive."""

    def __init__(self, worker: WorkerProcess, init_pid: int, megabytes: int) -> None:
        self._worker = worker
        self._proc = Path(f"/proc/{init_pid}/root/proc")
        self._megabytes = megabytes
        self._last_request = -1
        self._seconds_at_last_request = 0.0

    def start(self) -> None:
        asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check)

    def _check(self) -> None:
        if not self._worker.alive:
            return
        if excess := self._excess(_usage_in(self._proc)):
            self._worker.kill(f"was ended, because the sandbox {excess}")
        else:
            self.start()

    def _excess(self, usage: _Usage) -> str:
        """Say which limit was passed, or return "" if none was."""
        if len(usage.processes) > MAX_PROCESSES:
            return f"had more than {MAX_PROCESSES} processes"

        # The resident sizes count a page once for each process that shares it. The exact sizes are slow to read.
        allowed_bytes = self._megabytes * 10**6
        if 0 < allowed_bytes < usage.resident_bytes and sum(map(_share_of_memory, usage.processes)) > allowed_bytes:
            return f"used more than {self._megabytes:,} MB of memory (sandbox_memory)"

        activity = self._worker.activity
        if activity.open_requests or activity.requests != self._last_request:  # a call has its own timeout
            self._last_request, self._seconds_at_last_request = activity.requests, usage.processor_seconds
        if usage.processor_seconds - self._seconds_at_last_request > MAX_BACKGROUND_SECONDS:
            return f"used more than {MAX_BACKGROUND_SECONDS} s of processor time between calls"
        return ""


def _usage_in(proc: Path) -> _Usage:
    processes: list[Path] = []
    pages = ticks = 0
    with suppress(OSError):  # the sandbox has just ended
        processes = [path for path in proc.iterdir() if path.name.isdecimal()]
    for process in processes:
        with suppress(OSError, IndexError):  # the process has
            fields = (process / "stat").read_bytes().rpartition(b")")[2].split()  # from the third; see proc(5)
            ticks += sum(map(int, fields[11:15]))  # its own, and those of the children that it has waited for
            pages += int(fields[21])
    return _Usage(processes, pages * os.sysconf("SC_PAGE_SIZE"), ticks / os.sysconf("SC_CLK_TCK"))


def _share_of_memory(process: Path) -> int:
    """A process's bytes, with each shared page divided among those that share it."""
    with suppress(OSError):
        if found := re.search(rb"^Pss: +(\d+) kB", (process / "smaps_rollup").read_bytes(), re.MULTILINE):
            return int(found[1]) * 1024
    return 0
