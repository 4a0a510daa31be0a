"""One run's sandbox. Its state is always that of the sandboxed writes on the path that it is asked about."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from workbench.agent.folder import Agent
from workbench.session.effects import name_of_call
from workbench.session.history import ToolInvocation
from workbench.session.steps import Call
from workbench.toolbox.bubblewrap import ENVIRONMENT, confined, mounted_in
from workbench.toolbox.copy_secrets import SecretEraser
from workbench.toolbox.folder_copy import Entries, fingerprint, list_copy, pack
from workbench.toolbox.outputs import ToolOutput
from workbench.toolbox.process import WorkerDied, WorkerProcess
from workbench.toolbox.sandbox_limits import LimitWatch
from workbench.toolbox.workers import IMPORT_SECONDS

MAX_IDLE_SANDBOXES = 8
_MAX_STARTING = os.cpu_count() or 1  # more would be no faster, and a finished run's sandbox may come first

_Start = Callable[[], Awaitable[WorkerProcess]]
_Redo = Callable[[WorkerProcess, Call], Awaitable[ToolOutput]]


class SandboxFactory:
    """Starts confined workers, each in a sandbox that no other run is using.

    Importing may take seconds, so a sandbox whose import left nothing behind keeps that process as a template. When a
    run ends, the next gets a new fork of it, which first ends the other processes and restores the files.
    """

    def __init__(self, python: Path) -> None:
        self._python = python
        self._idle: list[tuple[object, WorkerProcess]] = []  # each template, with what it was made from
        self._starting = 0
        self._changed = asyncio.Event()  # a sandbox has become idle, or has finished starting
        self._closed = False

    async def start(self, agent: Agent, sources: dict[str, str]) -> WorkerProcess:
        """Raises InputError if the folder cannot be copied, and WorkerDied or TimeoutError if the import fails."""
        entries = await asyncio.to_thread(list_copy, agent, mounted_in(agent.folder, self._python))
        eraser = SecretEraser(agent)
        sources = {path: eraser.erased(path, text.encode()).decode() for path, text in sources.items()}
        inputs = sources, fingerprint(entries), agent.settings
        while self._idle or self._starting >= _MAX_STARTING:
            if not self._idle:
                self._changed.clear()
                await self._changed.wait()
                continue
            made_from, template = self._idle.pop()
            if made_from == inputs and template.usable:
                with suppress(WorkerDied, TimeoutError):
                    return await self._fork(template, inputs, "reset")
            template.end()

        self._starting += 1
        try:
            return await self._start_new(agent, sources, entries, inputs)
        finally:
            self._starting -= 1
            self._changed.set()

    async def _start_new(
        self, agent: Agent, sources: dict[str, str], entries: Entries, inputs: object
    ) -> WorkerProcess:
        worker = await self._spawn(agent, entries)
        await worker.ask("load", IMPORT_SECONDS, files=sources)
        settled = await worker.ask("settle", IMPORT_SECONDS)
        if not sources or not settled["can_fork"]:
            return worker
        await worker.ask("become_template", IMPORT_SECONDS)
        return await self._fork(worker, inputs, "ping")

    async def _spawn(self, agent: Agent, entries: Entries) -> WorkerProcess:
        """Start a sandbox with a copy of the folder, and watch its limits before any of the folder's code runs."""
        import tempfile  # kept out of the launch

        with await asyncio.to_thread(pack, agent, entries) as archive, tempfile.TemporaryFile() as info:
            command = confined(self._python, agent.folder, info.fileno())
            worker = WorkerProcess.spawn(command, Path("/"), ENVIRONMENT, [archive.fileno(), info.fileno()])
            await worker.ask("unpack", IMPORT_SECONDS, archive=archive.fileno())
            info.seek(0)
            LimitWatch(worker, json.load(info)["child-pid"], agent.settings.sandbox_memory).start()
        return worker

    async def _fork(self, template: WorkerProcess, inputs: object, first_request: str) -> WorkerProcess:
        worker = template.fork()
        worker.on_end = template.end  # if it fails to start
        await worker.ask(first_request, IMPORT_SECONDS)
        worker.on_end = lambda: self._take_back(template, inputs)
        return worker

    def _take_back(self, template: WorkerProcess, inputs: object) -> None:
        if self._closed or len(self._idle) >= MAX_IDLE_SANDBOXES:
            template.end()
        else:
            self._idle.append((inputs, template))
            self._changed.set()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop()[1].end()


class Sandbox:
    """A confined worker. Where it has done other writes than a path has, a new one does the path's writes again."""

    def __init__(self) -> None:
        self.notes: list[str] = []  # on each write that gave another result when it was done again
        self._worker: WorkerProcess | None = None
        self._basis: object = None
        self._done: list[bytes] = []  # the `Call.key` of each write so far
        self._turn = asyncio.Lock()
        self._retired = False

    @asynccontextmanager
    async def worker(
        self, writes: list[ToolInvocation], basis: object, write: bytes | None, *, start: _Start, redo: _Redo
    ) -> AsyncIterator[WorkerProcess]:
        """Reserve the worker, once it has done `writes` and no others. `write` is the key of the next one, if any.

        A change of `basis` means that the copy of the folder is out of date.
        """
        async with self._turn:
            try:
                worker = await self._caught_up(writes, basis, start, redo)
                if write is not None:
                    self._done.append(write)
                yield worker
            finally:
                if self._retired and self._worker:
                    self._worker.end()

    async def _caught_up(
        self, writes: list[ToolInvocation], basis: object, start: _Start, redo: _Redo
    ) -> WorkerProcess:
        is_on_the_way = self._done == [each.call.key for each in writes[: len(self._done)]]
        if not (self._worker and self._worker.usable and is_on_the_way and basis == self._basis):
            if self._worker:
                self._worker.end()
            self._worker = await start()
            self._basis, self._done, self.notes = basis, [], []
        for write in writes[len(self._done) :]:
            output = await redo(self._worker, write.call)
            if output.lost:
                raise WorkerDied(f"could not be rebuilt, because {name_of_call(write.call)} failed: {output.text}")
            self._done.append(write.call.key)
            recorded = write.answer
            if recorded and recorded.origin != "edited" and recorded.text != output.text:
                self.notes.append(
                    f"{name_of_call(write.call)} gave another result when it was done again to rebuild the sandbox, "
                    "so the state may differ from the recorded one."
                )
        return self._worker

    def retire(self) -> None:
        """End the worker as soon as it is idle."""
        self._retired = True
        if self._worker and not self._turn.locked():
            self._worker.end()
