"""One worker process, from outside: it can be asked one thing at a time, and really ended."""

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


class WorkerDied(Exception):
    """The message says how."""


class _Output:
    """The beginning and the end of what a process prints."""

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
        if self._read():  # after a pause, so that a tool that floods us cannot take a whole core
            self._resume = self._loop.call_later(_FLOOD_PAUSE_SECONDS, self._listen)

    def _read(self) -> bool:
        """False once the other end has closed."""
        try:
            data = os.read(self._descriptor, 1 << 20)
        except BlockingIOError:
            return True
        self._kept += data
        if (excess := len(self._kept) - 2 * KEPT_OUTPUT_BYTES) > 0:
            del self._kept[KEPT_OUTPUT_BYTES : KEPT_OUTPUT_BYTES + excess]
            self._dropped += excess
        return bool(data)

    def take(self) -> str:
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


class Worker:
    def __init__(self, folder: Path, environment: Environment) -> None:
        self.alive = True
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        watched, self._lifeline = os.pipe()
        printed, printing = os.pipe()
        self._output = _Output(printed)
        self._last_output = ""
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "workbench.toolbox.worker", str(theirs.fileno()), str(watched)],
                cwd=folder,
                env={**environment, "PYTHONIOENCODING": "utf-8:backslashreplace"},
                stdin=subprocess.DEVNULL,
                stdout=printing,
                stderr=printing,
                pass_fds=(theirs.fileno(), watched),
                start_new_session=True,  # away from the terminal, and in a group that can be ended as one
            )
        except (OSError, ValueError) as error:
            self._release()
            raise WorkerDied(f"could not start ({error})") from error
        finally:
            theirs.close()
            os.close(watched)
            os.close(printing)

    @property
    def usable(self) -> bool:
        return self.alive and self._process.poll() is None

    async def ask(self, request: Json, seconds: float) -> Json:
        """Raises TimeoutError or WorkerDied. After either, and after a cancel, the process is gone."""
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
            piece = await asyncio.get_running_loop().sock_recv(self._socket, min(size - len(data), 1 << 20))
            if not piece:
                raise EOFError
            data += piece
        return data

    def take_output(self) -> str:
        """What it has printed since this was last asked."""
        return self._output.take() if self.alive else self._last_output

    def end(self) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._last_output = self._output.take()
            self._release()

    def _release(self) -> None:
        self.alive = False
        self._output.close()
        self._socket.close()
        os.close(self._lifeline)
