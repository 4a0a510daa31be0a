"""Starting a worker process, exchanging messages with it, and killing it. Its own code is in `worker/`."""

import asyncio
import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.agent.environment import Environment
from workbench.util.json_fields import Json

KEPT_OUTPUT_BYTES = 50_000  # at each end
_FLOOD_PAUSE_SECONDS = 0.001
LAUNCH_SCRIPT = Path(__file__).resolve().parent / "worker" / "launch.py"


class WorkerDied(Exception):
    """A worker could not start, or ended. The message, such as "exited with status 1", lacks a subject."""

    def __init__(self, how: str, printed: str = "") -> None:
        super().__init__(how)
        self.printed = printed


class OutputCapture:
    """Collects what a process prints. Of a long output, only the beginning and the end are kept."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        self._kept = bytearray()
        self._dropped = 0
        self._resume: asyncio.TimerHandle | None = None
        os.set_blocking(descriptor, False)
        self._listen()

    def _listen(self) -> None:
        self._loop.add_reader(self._descriptor, self._on_readable)

    def _on_readable(self) -> None:
        self._loop.remove_reader(self._descriptor)
        if self._read():  # listen again after a pause, so that a tool that prints endlessly cannot take a whole core
            self._resume = self._loop.call_later(_FLOOD_PAUSE_SECONDS, self._listen)

    def _read(self) -> bool:
        """Read what is waiting in the pipe. Returns False once the other end has closed."""
        try:
            data = os.read(self._descriptor, 1 << 20)
        except BlockingIOError:
            return True
        self._kept += data
        excess = len(self._kept) - 2 * KEPT_OUTPUT_BYTES
        if excess > 0:
            del self._kept[KEPT_OUTPUT_BYTES : KEPT_OUTPUT_BYTES + excess]
            self._dropped += excess
        return bool(data)

    def take(self) -> str:
        """Return the collected text, and start collecting afresh."""
        self._read()
        if self._dropped:
            self._kept[KEPT_OUTPUT_BYTES:KEPT_OUTPUT_BYTES] = b"\n[%d bytes left out]\n" % self._dropped
        text = self._kept.decode(errors="backslashreplace")
        self._kept, self._dropped = bytearray(), 0
        return text

    def close(self) -> None:
        if self._resume:
            self._resume.cancel()
        self._loop.remove_reader(self._descriptor)
        os.close(self._descriptor)


@dataclass
class WorkerActivity:
    """What a spawned worker and its forks have in common."""

    requests: int = 0
    open_requests: int = 0
    how_killed: str = ""


class WorkerProcess:
    """A process that runs Python tools, one request at a time. `spawn` and `fork` make one.

    A request is one line of JSON. A reply is JSON too, after eight bytes that give its length.
    """

    def __init__(self) -> None:
        self.alive = True
        self.activity = WorkerActivity()
        self.on_end: Callable[[], None] = lambda: None
        self._socket, worker_socket = socket.socketpair()
        self._socket.setblocking(False)
        # Nothing is written to the lifeline. The worker kills itself when our end closes.
        worker_lifeline, self._lifeline = os.pipe()
        output_reader, output_writer = os.pipe()
        self._output = OutputCapture(output_reader)
        self._last_output = ""
        self._worker_ends = [worker_socket.detach(), worker_lifeline, output_writer]
        self._process: subprocess.Popen[bytes] | None = None
        self._status_pipe: int | None = None  # a forked worker is not our child, so its exit status comes this way

    @classmethod
    def spawn(
        cls, python: Sequence[str], folder: Path, environment: Environment, inherited: Sequence[int] = ()
    ) -> "WorkerProcess":
        """Start a worker with the command `python`, which may wrap an interpreter in a sandbox."""
        worker = cls()
        channel, lifeline, output = worker._worker_ends
        with worker._starting():
            worker._process = subprocess.Popen(
                [*python, "-u", LAUNCH_SCRIPT, str(channel), str(lifeline)],
                cwd=folder,
                env={**environment, "PYTHONIOENCODING": "utf-8:backslashreplace"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(channel, lifeline, *inherited),
                start_new_session=True,  # away from the terminal, and in a group that can be ended as one
            )
        return worker

    def fork(self) -> "WorkerProcess":
        """Start a copy of this worker, which must have been asked to `become_template`."""
        worker = WorkerProcess()
        worker.activity = self.activity
        worker._status_pipe, status_writer = os.pipe()
        worker._worker_ends.append(status_writer)
        with worker._starting():
            socket.send_fds(self._socket, [b"f"], worker._worker_ends)
        return worker

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            self._close_descriptors()
            raise WorkerDied(f"could not start ({error})") from error
        finally:
            for descriptor in self._worker_ends:
                os.close(descriptor)

    @property
    def usable(self) -> bool:
        """Whether an idle worker is still running."""
        if not self.alive:
            return False
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:  # its end is open, and it has nothing to say
            return True
        except OSError:
            return False
        return False

    async def ask(self, kind: str, seconds: float, /, **fields: Any) -> Json:
        """Send a request and return its reply. `kind` names a method of `Worker`, and `fields` are its arguments.

        Raises TimeoutError or WorkerDied. After either, and after a cancel, the process is gone.
        """
        request = json.dumps([kind, fields]).encode() + b"\n"
        self.activity.requests += 1
        self.activity.open_requests += 1
        try:
            async with asyncio.timeout(seconds):
                await asyncio.get_running_loop().sock_sendall(self._socket, request)
                size = int.from_bytes(await self._receive(8))
                reply: Json = json.loads(await self._receive(size))
                return reply
        except (EOFError, ConnectionError):
            try:
                status = await asyncio.to_thread(self._exit_status)
            finally:
                self.end()
            how = f"was killed by {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
            raise WorkerDied(self.activity.how_killed or how, self.take_output()) from None
        except BaseException:
            self.end()
            raise
        finally:
            self.activity.open_requests -= 1

    def _exit_status(self) -> int:
        """Wait a moment for the exit status, since the socket closes just before there is one."""
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError, OSError):
            if self._process:
                return self._process.wait(1)
            if self._status_pipe is not None:
                with selectors.DefaultSelector() as selector:
                    selector.register(self._status_pipe, selectors.EVENT_READ)
                    if selector.select(1):
                        return int(os.read(self._status_pipe, 16))
        return -signal.SIGKILL

    async def _receive(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            chunk = await asyncio.get_running_loop().sock_recv(self._socket, min(size - len(data), 1 << 20))
            if not chunk:
                raise EOFError
            data += chunk
        return data

    def take_output(self) -> str:
        """What the process has printed since this was last called."""
        return self._output.take() if self.alive else self._last_output

    def kill(self, how: str) -> None:
        """Kill a spawned worker in the middle of its work. A request to it or to a fork fails with `how`."""
        self.activity.how_killed = how
        self._kill_group()

    def _kill_group(self) -> None:
        assert self._process
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def end(self) -> None:
        """Kill the process and everything in its process group."""
        if self.alive:
            if self._process:  # a forked worker is killed by closing its lifeline
                self._kill_group()
                self._process.wait()
            self._last_output = self._output.take()
            self._close_descriptors()
            self.on_end()

    def _close_descriptors(self) -> None:
        self.alive = False
        self._output.close()
        self._socket.close()
        os.close(self._lifeline)
        if self._status_pipe is not None:
            os.close(self._status_pipe)
