"""Starting a worker process, exchanging messages with it, and killing it. Its own code is in `worker/`."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from workbench.agent.environment import Environment
from workbench.util.json_fields import Json

KEPT_OUTPUT_BYTES = 50_000  # at each end
_FLOOD_PAUSE_SECONDS = 0.001
_WORKER_COMMAND = (sys.executable, "-P", "-u", "-m", "workbench.toolbox.worker")


class WorkerDied(Exception):
    """A worker could not start, or ended. The message, such as "exited with status 1", lacks a subject."""


class _OutputCapture:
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


class WorkerProcess:
    """A process that runs Python tools, one request at a time.

    A request is one line of JSON. A reply is JSON too, after eight bytes that give its length.
    """

    def __init__(self, folder: Path, environment: Environment) -> None:
        self.alive = True
        self._socket, worker_socket = socket.socketpair()
        self._socket.setblocking(False)
        # Nothing is written to the lifeline. The worker kills itself when our end closes.
        worker_lifeline, self._lifeline = os.pipe()
        output_reader, output_writer = os.pipe()
        self._output = _OutputCapture(output_reader)
        self._last_output = ""
        try:
            self._process = subprocess.Popen(
                [*_WORKER_COMMAND, str(worker_socket.fileno()), str(worker_lifeline)],
                cwd=folder,
                env={**environment, "PYTHONIOENCODING": "utf-8:backslashreplace"},
                stdin=subprocess.DEVNULL,
                stdout=output_writer,
                stderr=output_writer,
                pass_fds=(worker_socket.fileno(), worker_lifeline),
                start_new_session=True,  # away from the terminal, and in a group that can be ended as one
            )
        except (OSError, ValueError) as error:
            self._close_descriptors()
            raise WorkerDied(f"could not start ({error})") from error
        finally:
            worker_socket.close()
            os.close(worker_lifeline)
            os.close(output_writer)

    @property
    def usable(self) -> bool:
        """Whether the process is still running."""
        return self.alive and self._process.poll() is None

    async def ask(self, request: Json, seconds: float) -> Json:
        """Send a request and return its reply.

        Raises TimeoutError or WorkerDied. After either, and after a cancel, the process is gone.
        """
        try:
            async with asyncio.timeout(seconds):
                await asyncio.get_running_loop().sock_sendall(self._socket, json.dumps(request).encode() + b"\n")
                size = int.from_bytes(await self._receive(8))
                reply: Json = json.loads(await self._receive(size))
                return reply
        except (EOFError, ConnectionError):
            with contextlib.suppress(subprocess.TimeoutExpired):  # its socket closes just before it has a status
                await asyncio.to_thread(self._process.wait, 1)
            self.end()
            status = self._process.returncode
            how = f"was killed by {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
            raise WorkerDied(how) from None
        except BaseException:
            self.end()
            raise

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

    def end(self) -> None:
        """Kill the process and everything in its process group."""
        if self.alive:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._last_output = self._output.take()
            self._close_descriptors()

    def _close_descriptors(self) -> None:
        self.alive = False
        self._output.close()
        self._socket.close()
        os.close(self._lifeline)
