"""One version of an agent's Python tools, and the worker processes that run it."""

import asyncio
import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.agent.environment import Environment
from workbench.agent.files import Problem
from workbench.session.blueprint import Json, Tool
from workbench.toolbox.answers import Answer, Failure, timed_out
from workbench.toolbox.process import Worker, WorkerDied

MOST_WORKERS = 16
IMPORT_SECONDS = 120


class Declared(Struct):
    """A tool as its file declares it."""

    definition: Json
    options: Json
    path: str
    line: int
    code_path: str
    runs: bool


class _Description(Struct):
    tools: list[Declared]
    problems: list[Problem]


class PythonTools:
    def __init__(self, folder: Path, sources: dict[str, str], environment: Environment) -> None:
        self.folder = folder
        self.sources = sources
        self.environment = environment
        self.declared: list[Declared] = []
        self.problems: list[Problem] = []
        self._workers: list[Worker] = []
        self._busy: set[Worker] = set()
        self._slots = asyncio.Semaphore(MOST_WORKERS)
        self._retired = False

    async def discover(self) -> None:
        if not self.sources:
            return
        try:
            worker = await self._acquire()
            try:
                described = msgspec.convert(await worker.ask({}, IMPORT_SECONDS), _Description)
            finally:
                self._release(worker)
        except (WorkerDied, TimeoutError) as error:
            how = str(error) or f"took more than {IMPORT_SECONDS} seconds"
            self.problems = [Problem("tools", 1, f"the process that imports the tools {how}", fatal=True)]
        else:
            self.declared, self.problems = described.tools, described.problems

    def version(self, tool: Declared) -> str:
        """A hash of its own file, the files that it names, and the helper files that declare no tool."""
        own = self.sources[tool.code_path]
        declaring = {path for each in self.declared for path in (each.path, each.code_path)}
        parts = [
            text
            for path, text in self.sources.items()
            if path == tool.code_path or path not in declaring or f"{Path(path).stem} import" in own
        ]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]

    async def call(self, tool: Tool, arguments: Json, *, dry_run: bool = False) -> Answer:
        async with self._slots:
            try:
                worker = await self._acquire()
            except (WorkerDied, TimeoutError) as error:
                return Answer(failure=_crashed(tool, str(error) or "did not start in time"))
            request = {"name": tool.name, "arguments": arguments, "dry_run": tool.dry_run if dry_run else ""}
            try:
                worker.take_output()  # whatever importing printed is not this call's
                reply = await worker.ask(request, tool.timeout)
                failure = Failure.from_fields(reply["failure"]) if "failure" in reply else None
                answer = Answer(content=reply.get("content", ""), failure=failure, traceback=reply.get("traceback", ""))
            except TimeoutError:
                answer = Answer(failure=timed_out(tool.name, tool.timeout), lost=True)
            except WorkerDied as error:
                answer = Answer(failure=_crashed(tool, str(error)), lost=True)
            finally:
                output = worker.take_output()
                self._release(worker)
            answer.output = output
            return answer

    async def _acquire(self) -> Worker:
        """The oldest idle worker, so that calls made one after another share their module's state."""
        for worker in [each for each in self._workers if each not in self._busy]:
            if worker.usable:
                self._busy.add(worker)
                return worker
            worker.end()
            self._workers.remove(worker)
        worker = Worker(self.folder, self.environment)
        self._workers.append(worker)
        self._busy.add(worker)
        try:
            await worker.ask(self.sources, IMPORT_SECONDS)
        except BaseException:
            self._release(worker)
            raise
        return worker

    def _release(self, worker: Worker) -> None:
        self._busy.discard(worker)
        if self._retired:
            worker.end()

    def retire(self) -> None:
        """End each worker as soon as it is idle: a reload must not cut off a write."""
        self._retired = True
        for worker in self._workers:
            if worker not in self._busy:
                worker.end()


def _crashed(tool: Tool, how: str) -> Failure:
    return Failure(error="crashed", message=f"The process of {tool.name} {how}.")
