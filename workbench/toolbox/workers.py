"""Starting unconfined workers quickly, and the ones that belong to one run."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from workbench.agent.environment import Environment
from workbench.toolbox.process import WorkerDied, WorkerProcess

MAX_WORKERS = 16  # for one run
MAX_POOLS = 4  # for one session
IMPORT_SECONDS = 120


class WorkerFactory:
    """Starts workers that have imported one version of the tool files, and have run no call.

    Importing may take seconds, so a worker is a fork of a template process where that is safe. The template has
    imported the tools or, if that opens something that forks would share, only the installed packages that they use.
    """

    def __init__(self, python: Path, folder: Path, sources: dict[str, str], environment: Environment) -> None:
        self._python = python
        self._folder = folder
        self._sources = sources
        self._environment = environment
        self._unused: WorkerProcess | None = None
        self._template: WorkerProcess | None = None
        self._template_has_tools = False
        self._libraries: list[str] = []  # for the next template to import. Emptied if they cannot be forked either
        self._can_fork_tools = False
        self._preparing = asyncio.Lock()
        self._closed = False

    async def spawn(self) -> WorkerProcess:
        """Start a worker from nothing."""
        worker = WorkerProcess.spawn([str(self._python)], self._folder, self._environment)
        await worker.ask("load", IMPORT_SECONDS, files=self._sources)
        return worker

    async def adopt(self, worker: WorkerProcess, *, can_fork: bool, libraries: list[str]) -> None:
        """Take over the worker that listed the tools, as the template or else for the first run."""
        self._can_fork_tools, self._libraries = can_fork, libraries
        if can_fork:
            await self._make_template(worker, has_tools=True)
        else:
            self._unused = worker

    async def start(self) -> WorkerProcess:
        """Raises WorkerDied or TimeoutError if the import fails."""
        unused, self._unused = self._unused, None
        if unused and unused.usable:
            return unused
        if unused:
            unused.end()
        async with self._preparing:
            if not (self._template and self._template.usable) and not self._closed:
                with suppress(WorkerDied, TimeoutError):  # starting from nothing reports it
                    await self._start_template()
        if self._template is None:
            return await self.spawn()
        worker = self._template.fork()
        if self._template_has_tools:
            await worker.ask("ping", IMPORT_SECONDS)
        else:
            await worker.ask("load", IMPORT_SECONDS, files=self._sources)
        return worker

    async def _start_template(self) -> None:
        self._end_template()
        if self._can_fork_tools:
            worker = await self.spawn()
            reply = await worker.ask("describe", IMPORT_SECONDS)
            await self.adopt(worker, can_fork=reply["can_fork"], libraries=reply["libraries"])
        elif self._libraries:
            libraries, self._libraries = self._libraries, []
            worker = WorkerProcess.spawn([str(self._python)], self._folder, self._environment)
            reply = await worker.ask("preload", IMPORT_SECONDS, libraries=libraries)
            if reply["can_fork"]:
                await self._make_template(worker, has_tools=False)
            else:
                worker.end()

    async def _make_template(self, worker: WorkerProcess, *, has_tools: bool) -> None:
        await worker.ask("become_template", IMPORT_SECONDS)
        self._template, self._template_has_tools = worker, has_tools
        if self._closed:
            self._end_template()

    def forget_imports(self) -> None:
        """After a real write, have later runs import the tools again: an import may read what the write changed."""
        if self._template_has_tools:
            self._end_template()

    def _end_template(self) -> None:
        if self._template:
            self._template.end()
        self._template = None

    def close(self) -> None:
        self._closed = True
        self._end_template()
        if self._unused:
            self._unused.end()


class WorkerPool:
    """One run's unconfined workers. Reads run side by side until a write, and then all calls go to its worker."""

    def __init__(self, factory: WorkerFactory) -> None:
        self.writes: Counter[bytes] = Counter()  # by `Call.key`: the writes whose effects the worker may hold in memory
        self._factory = factory
        self._workers: list[WorkerProcess] = []
        self._busy: set[WorkerProcess] = set()
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        self._writer: WorkerProcess | None = None
        self._writers_turn = asyncio.Lock()
        self._retired = False

    @asynccontextmanager
    async def worker(self, write: bytes | None = None) -> AsyncIterator[WorkerProcess]:
        """Reserve a worker for a read or, given its key, for a write. Raises WorkerDied or TimeoutError."""
        if write is not None or self._writer:
            async with self._writers_turn:
                if self._writer and not self._writer.usable:
                    self._forget_writer()
                if write is not None or self._writer:
                    async with self._reserved(self._writer) as worker:
                        if write is not None:
                            self._keep_only(worker)
                            self.writes[write] += 1
                        yield worker
                    return
        async with self._slots, self._reserved(None) as worker:
            yield worker

    @asynccontextmanager
    async def _reserved(self, worker: WorkerProcess | None) -> AsyncIterator[WorkerProcess]:
        worker = worker or self._oldest_idle()
        if worker is None:
            worker = await self._factory.start()
            self._workers.append(worker)
        self._busy.add(worker)
        try:
            yield worker
        finally:
            self._busy.discard(worker)
            if self._retired:
                worker.end()
            if worker is self._writer and not worker.alive:
                self._forget_writer()

    def _oldest_idle(self) -> WorkerProcess | None:
        for worker in [each for each in self._workers if each not in self._busy]:
            if worker.usable:
                return worker
            worker.end()
            self._workers.remove(worker)
        return None

    def _keep_only(self, writer: WorkerProcess) -> None:
        self._writer = writer
        self._end_idle()

    def _forget_writer(self) -> None:
        self._writer = None
        self.writes.clear()

    def _end_idle(self) -> None:
        for worker in self._workers:
            if worker not in self._busy:
                worker.end()

    def retire(self) -> None:
        """End each worker as soon as it is idle: a reload must not cut off a write."""
        self._retired = True
        self._end_idle()


class BranchPools:
    """The pools of one run. A session has several once a branch leaves out the writes that another has done."""

    def __init__(self, factory: WorkerFactory) -> None:
        self._factory = factory
        self._pools: list[WorkerPool] = []  # the last used comes last
        self._retired = False

    def pool_for(self, writes: Counter[bytes]) -> WorkerPool:
        """The pool that has done the most of a path's writes, and then the fewest others."""
        if self._pools and self._pools[-1].writes == writes:  # as for nearly every call
            return self._pools[-1]

        def fit(pool: WorkerPool) -> tuple[int, int]:
            return (pool.writes & writes).total(), -(pool.writes - writes).total()

        pool = max([*reversed(self._pools), WorkerPool(self._factory)], key=fit)
        self._pools = [*(each for each in self._pools if each is not pool), pool]
        if len(self._pools) > MAX_POOLS:
            self._pools.pop(0).retire()
        if self._retired:
            pool.retire()
        return pool

    def retire(self) -> None:
        self._retired = True
        for pool in self._pools:
            pool.retire()
