"""The attached program's process. It ends when the workbench does, even after `kill -9`."""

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
_LIST_TREE = "tree() { echo $1; [ $1 -lt 0 ] || for each in $(pgrep -P $1); do tree $each; done; }"
# A script that reads a process id, waits for its input to close, as it does when we die, and then ends that process.
_WATCHDOG = f"""{_LIST_TREE}
read target || exit; read _; all=$(tree $target)
kill -s TERM -- $all; sleep {GRACE_SECONDS}; kill -s KILL -- $all"""
# Enough reads to empty the pipe after the program exits. There is a limit, as a process that it started may print on.
_MAX_FINAL_READS = 64


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


class ChildProcess:
    """Runs the program, with a watchdog process that ends it if the workbench dies.

    With `on_output`, its output is captured and it has no input. Without, it inherits our stdin, stdout and stderr.
    """

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], on_output: Callable[[str], None] | None
    ) -> None:
        # To use our terminal it must stay in our process group. Otherwise it gets one that can be ended as a whole.
        self.shares_terminal = on_output is None and _has_terminal()
        self.has_input = on_output is None
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._watchdog.stdin
        watchdog_input = self._watchdog.stdin.fileno()
        try:
            self._process = subprocess.Popen(
                command,
                env={**environment, "PYTHONUNBUFFERED": "1"} if on_output else environment,
                stdin=subprocess.DEVNULL if on_output else None,
                stdout=subprocess.PIPE if on_output else None,
                stderr=subprocess.STDOUT if on_output else None,
                start_new_session=not self.shares_terminal,
                # The child gives the watchdog its id before it runs, so it can at no moment outlive us.
                preexec_fn=lambda: os.write(watchdog_input, b"%d\n" % self._signal_target(os.getpid())),
            )
        except OSError as error:
            self._stop_watchdog()
            raise InputError(f"Cannot start {command[0]}: {error.strerror}.") from None
        self._target = self._signal_target(self._process.pid)
        self._output = _OutputReader(self._process, on_output) if on_output else None
        self.exited = asyncio.create_task(self._wait())  # its result is the exit status, as a shell reports it

    @property
    def has_failed(self) -> bool:
        """Whether it has ended with an error of its own, and not by a signal."""
        return self.exited.done() and not self.exited.cancelled() and 0 < self.exited.result() < 128

    def _signal_target(self, pid: int) -> int:
        """The id that `kill` takes: the process's own, or its negative for the whole process group."""
        return pid if self.shares_terminal else -pid

    def send(self, number: int) -> None:
        """Send a signal to the program, if it is still running."""
        if not self.exited.done():
            _signal([self._target], number)

    async def end(self) -> None:
        """Ask the program and its descendants to end, and kill them if they have not after a grace period."""
        if self.exited.done():
            return
        listed = subprocess.run(["/bin/sh", "-c", f"{_LIST_TREE}; tree {self._target}"], capture_output=True)
        targets = [int(word) for word in listed.stdout.split()]
        _signal(targets, signal.SIGTERM)
        await asyncio.wait([self.exited], timeout=GRACE_SECONDS)
        _signal(targets, signal.SIGKILL)
        await asyncio.shield(self.exited)

    async def _wait(self) -> int:
        try:
            status = await asyncio.to_thread(self._process.wait)
        except asyncio.CancelledError:  # the event loop is closing, and would wait for that thread for ever
            self.send(signal.SIGKILL)
            raise
        if not self.shares_terminal:
            self.send(signal.SIGKILL)  # the processes that it left running in its group
        self._stop_watchdog()
        if self._output:
            self._output.close()
        return status if status >= 0 else 128 - status

    def _stop_watchdog(self) -> None:
        self._watchdog.kill()
        self._watchdog.communicate()


def _signal(targets: list[int], number: int) -> None:
    for target in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


class _OutputReader:
    """Passes on a process's output as text, as it comes, without blocking the event loop."""

    def __init__(self, process: subprocess.Popen[bytes], on_output: Callable[[str], None]) -> None:
        assert process.stdout
        self._pipe = process.stdout
        self._on_output = on_output
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._pipe.fileno(), False)
        self._loop.add_reader(self._pipe, self._read)

    def _read(self) -> bool:
        """Read one chunk. Returns whether there may be more."""
        try:
            data = os.read(self._pipe.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._pipe)
        text = self._decode(data, final=not data)
        if text:
            self._on_output(text)
        return bool(data)

    def close(self) -> None:
        for _ in range(_MAX_FINAL_READS):
            if not self._read():
                break
        self._loop.remove_reader(self._pipe)
        self._pipe.close()
