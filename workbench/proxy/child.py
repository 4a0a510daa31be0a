"""The attached program's process. It ends with us, however we end."""

import asyncio
import codecs
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from workbench.errors import InputError

GRACE_SECONDS = 2

# A shell function that prints what to signal: a process group as it is, or a process with all its descendants.
_FAMILY = "family() { echo $1; [ $1 -lt 0 ] || for each in $(pgrep -P $1); do family $each; done; }"
# It reads whom to end, and then waits for its input to close, as it does when we are gone, even by kill -9.
_WATCHDOG = f"""{_FAMILY}
read target || exit; read _; all=$(family $target)
kill -s TERM -- $all; sleep {GRACE_SECONDS}; kill -s KILL -- $all"""
_LAST_READS = 64  # whatever it left in the pipe, but not all that a process it left behind may go on to print


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


class Child:
    """With `on_output`, what it prints is captured and it has no input. Without, it has our own three streams."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], on_output: Callable[[str], None] | None
    ) -> None:
        # To use our terminal it must stay in our process group. Otherwise it gets one that can be ended as a whole.
        self.shares_terminal = on_output is None and has_terminal()
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._watchdog.stdin
        lifeline, sign = self._watchdog.stdin.fileno(), 1 if self.shares_terminal else -1
        captured = subprocess.PIPE if on_output else None
        try:
            self._process = subprocess.Popen(
                command,
                env={**environment, "PYTHONUNBUFFERED": "1"} if on_output else environment,
                stdin=subprocess.DEVNULL if on_output else None,
                stdout=captured,
                stderr=subprocess.STDOUT if on_output else None,
                start_new_session=not self.shares_terminal,
                # It reports itself before it runs, so there is no moment at which it could outlive us.
                preexec_fn=lambda: os.write(lifeline, b"%d\n" % (sign * os.getpid())),
            )
        except OSError as error:
            self._dismiss_watchdog()
            raise InputError(f"Cannot start {command[0]}: {error.strerror}.") from None
        self._target = sign * self._process.pid
        self._output = _Output(self._process, on_output) if on_output else None
        self.exited = asyncio.create_task(self._wait())  # gives the status as a shell would

    def send(self, number: int) -> None:
        if not self.exited.done():
            _signal([self._target], number)

    async def end(self) -> None:
        if self.exited.done():
            return
        listed = subprocess.run(["/bin/sh", "-c", f"{_FAMILY}; family {self._target}"], capture_output=True)
        family = [int(word) for word in listed.stdout.split()]
        _signal(family, signal.SIGTERM)
        await asyncio.wait([self.exited], timeout=GRACE_SECONDS)
        _signal(family, signal.SIGKILL)
        await asyncio.shield(self.exited)

    async def _wait(self) -> int:
        try:
            status = await asyncio.to_thread(self._process.wait)
        except asyncio.CancelledError:  # the event loop is closing, and would wait for that thread for ever
            self.send(signal.SIGKILL)
            raise
        if not self.shares_terminal:
            self.send(signal.SIGKILL)  # what it left running
        self._dismiss_watchdog()
        if self._output:
            self._output.close()
        return status if status >= 0 else 128 - status

    def _dismiss_watchdog(self) -> None:
        self._watchdog.kill()
        self._watchdog.communicate()


def _signal(targets: list[int], number: int) -> None:
    for target in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


class _Output:
    def __init__(self, process: subprocess.Popen[bytes], on_output: Callable[[str], None]) -> None:
        assert process.stdout
        self._pipe = process.stdout
        self._on_output = on_output
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._pipe.fileno(), False)
        self._loop.add_reader(self._pipe, self._read)

    def _read(self) -> bool:
        """Whether there may be more."""
        try:
            data = os.read(self._pipe.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._pipe)
        if text := self._decode(data, not data):
            self._on_output(text)
        return bool(data)

    def close(self) -> None:
        for _ in range(_LAST_READS):
            if not self._read():
                break
        self._loop.remove_reader(self._pipe)
        self._pipe.close()
