"""A program on a pseudo-terminal. Text is painted once it has arrived there: no emulator is timed."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from benchmarks.texts import KEYS

COLUMNS, ROWS = 160, 48
PATIENCE_SECONDS = 60

_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_P][^\x07\x1b]*(?:\x07|\x1b\\))")
_REPLIES = {  # what a plain xterm answers; without these some programs wait for a timeout
    b"\x1b[c": b"\x1b[?62;22c",
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[5n": b"\x1b[0n",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
}
_QUERY = re.compile(b"|".join(map(re.escape, _REPLIES)))


class Terminal:
    """A running program that is sent keys, and whose output is watched. Times are in milliseconds."""

    def __init__(self, command: Sequence[str | Path], environment: Mapping[str, str], folder: Path) -> None:
        self._ours, theirs = os.openpty()
        self._output = bytearray()
        self.resize(COLUMNS)
        modes = termios.tcgetattr(theirs)
        modes[3] &= ~termios.ECHO  # the kernel's echo must never count as a paint
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self._started = time.monotonic()
        self._process = psutil.Popen(
            command,
            env=environment,
            cwd=folder,
            stdin=theirs,
            stdout=theirs,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over_processes(lambda process: process.kill())
        self._process.wait()
        os.close(self._ours)

    def send(self, keys: str) -> None:
        os.write(self._ours, keys.encode())

    @property
    def text(self) -> str:
        """All that has been read from the program so far, without escape sequences."""
        return _ESCAPES.sub(b"", self._output).decode(errors="replace")

    def resize(self, columns: int) -> None:
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, columns, 0, 0))

    def pass_time(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._read(end - time.monotonic())

    def settle(self) -> None:
        """Return once the program has used under 15% of a core for 0.3 s."""
        for _ in range(50):
            before = self.cpu_ms()
            self.pass_time(0.3)
            if self.cpu_ms() - before < 45:
                return

    def time(self, act: Callable[[], object], text: str) -> float:
        """From an act until `text` is painted."""
        start, began = len(self._output), time.monotonic()
        act()
        return (self._wait(text, start, PATIENCE_SECONDS) - began) * 1e3

    def press(self, keys: str, text: str = "") -> float:
        """From keys until `text` is painted, or else the keys themselves. A pause follows, as a person's would."""
        took = self.time(lambda: self.send(keys), text or keys)
        self.pass_time(0.11)
        return took

    def ready(self, text: str = "", *, settle: bool = True) -> float:
        """From the start until `text`, and then a typed key, are painted."""
        while len(b"".join(_ESCAPES.sub(b"", self._output).split())) < 20:
            self._read_until(self._started + PATIENCE_SECONDS, "a first frame")
        self._wait(text, 0, PATIENCE_SECONDS)
        start = len(self._output)
        while time.monotonic() < self._started + PATIENCE_SECONDS:
            self.send(KEYS[0])
            with suppress(TimeoutError):  # some programs drop what is typed just after their first frame
                took = (self._wait(KEYS[0], start, 0.05) - self._started) * 1e3
                if settle:
                    self.settle()
                return took
        raise TimeoutError("No typed key was painted.")

    def cpu_ms(self) -> float:
        """The CPU time of all its processes."""
        # Linux's id for a process's CPU clock, which is finer than the ticks that psutil reads.
        return self._over_processes(lambda process: time.clock_gettime((~process.pid << 3) | 2) * 1e3)

    def memory_mb(self) -> float:
        return self._over_processes(lambda process: process.memory_info().rss / 1e6)

    def peak_memory_mb(self) -> float:
        """The most that its main process has held at any moment."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def _over_processes(self, measure: Callable[[psutil.Process], float | None]) -> float:
        total = 0.0
        with suppress(psutil.NoSuchProcess):
            for process in (*self._process.children(recursive=True), self._process):
                with suppress(OSError, psutil.Error):
                    total += measure(process) or 0
        return total

    def _wait(self, text: str, start: int, patience: float) -> float:
        end = time.monotonic() + patience
        while True:
            now = time.monotonic()
            if text.encode() in _ESCAPES.sub(b"", self._output[start:]):
                return now
            start = max(start, len(self._output) - 512)
            self._read_until(end, repr(text))

    def _read_until(self, end: float, awaited: str) -> None:
        if time.monotonic() > end:
            last = " ".join(_ESCAPES.sub(b"", self._output[-40_000:]).decode(errors="replace").split())
            raise TimeoutError(f"Timed out waiting for {awaited}. Last painted: {last[-2000:]}")
        self._read(end - time.monotonic())

    def _read(self, seconds: float) -> None:
        if select.select([self._ours], [], [], max(seconds, 0))[0]:
            data = os.read(self._ours, 1 << 16)
            self._output += data
            for query in _QUERY.findall(data):
                os.write(self._ours, _REPLIES[query])
