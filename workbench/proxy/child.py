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

# Its input closes when we are gone, even by kill -9.
_WATCHDOG = f'read _; kill -s TERM -- "$0" && sleep {GRACE_SECONDS} && kill -s KILL -- "$0"'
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
        captured = subprocess.PIPE if on_output else None
        try:
            self._process = subprocess.Popen(
                command,
                env={**environment, "PYTHONUNBUFFERED": "1"} if on_output else environment,
                stdin=subprocess.DEVNULL if on_output else None,
                stdout=captured,
                stderr=subprocess.STDOUT if on_output else None,
                start_new_session=not self.shares_terminal,
            )
        except OSError as error:
            raise InputError(f"Cannot start {command[0]}: {error.strerror}.") from None
        self._target = self._process.pid if self.shares_terminal else -self._process.pid
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._target)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._output = _Output(self._process, on_output) if on_output else None
        self.exited = asyncio.create_task(self._wait())  # gives the status as a shell would

    def send(self, number: int) -> None:
        if not self.exited.done():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self._target, number)

    async def end(self) -> None:
        self.send(signal.SIGTERM)
        await asyncio.wait([self.exited], timeout=GRACE_SECONDS)
        self.send(signal.SIGKILL)
        await asyncio.shield(self.exited)

    async def _wait(self) -> int:
        try:
            status = await asyncio.to_thread(self._process.wait)
        except asyncio.CancelledError:  # the event loop is closing, and would wait for that thread for ever
            self.send(signal.SIGKILL)
            raise
        if not self.shares_terminal:
            self.send(signal.SIGKILL)  # what it left running
        self._watchdog.kill()
        self._watchdog.communicate()
        if self._output:
            self._output.close()
        return status if status >= 0 else 128 - status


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
