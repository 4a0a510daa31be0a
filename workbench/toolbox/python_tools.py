"""One version of an agent's Python tools, and the worker processes that run it."""

import asyncio
import hashlib
import re
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.agent.environment import Environment
from workbench.agent.files import Problem
from workbench.agent.settings import ToolSettings
from workbench.session.spec import Tool, ToolKind
from workbench.toolbox.outputs import Failure, ToolOutput, timed_out
from workbench.toolbox.process import Worker, WorkerDied
from workbench.util.json_fields import Json

MOST_WORKERS = 16
IMPORT_SECONDS = 120
WHOLE_FOLDER = "tools"  # the path of a problem that is no one file's
_IMPORT = re.compile(r"^[ \t]*(?:from|import) (?:.*\([^)]*\)|.*)", re.MULTILINE)


class _Declared(Struct):
    """A tool as its file declares it."""

    definition: Json
    options: Json
    path: str
    line: int
    code_path: str
    runs: bool


class _Description(Struct):
    tools: list[_Declared]
    functions: frozenset[str]
    problems: list[Problem]


class PythonTools:
    def __init__(self, folder: Path, sources: dict[str, str], environment: Environment) -> None:
        self.folder = folder
        self.sources = sources
        self.environment = environment
        self.tools: list[Tool] = []  # with paths from the agent's own folder
        self.functions: frozenset[str] = frozenset()  # every name that a dry run could go by
        self.problems: list[Problem] = []
        self._workers: list[Worker] = []
        self._busy: set[Worker] = set()
        self._slots = asyncio.Semaphore(MOST_WORKERS)
        self._retired = False

    @property
    def broken(self) -> set[str]:
        return {problem.path for problem in self.problems if problem.fatal}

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
            self.problems = [self._cause_of_death(str(error) or f"took more than {IMPORT_SECONDS} seconds")]
            return
        self.functions, self.problems = described.functions, described.problems
        versions = self._versions({path for each in described.tools for path in (each.path, each.code_path)})
        self.tools = [tool for each in described.tools if (tool := self._tool(each, versions[each.code_path]))]

    def _cause_of_death(self, how: str) -> Problem:
        """After a crash, the worker has printed where it was."""
        printed = self._workers[-1].take_output() if self._workers else ""
        frames = re.findall(rf'File "{re.escape(str(self.folder))}/(.+?)", line (\d+)', printed)
        path, line = next((frame for frame in frames if frame[0] in self.sources), (WHOLE_FOLDER, 1))
        return Problem(path, int(line), f"the process that imports the tools {how}", fatal=True)

    def _tool(self, declared: _Declared, version: str) -> Tool | None:
        try:
            options = msgspec.convert(declared.options, ToolSettings).given
        except msgspec.ValidationError as error:
            message = f"@tool: {error}".replace("`$.", "`").replace(" | null", "")
            self.problems.append(Problem(declared.code_path, declared.line, message, fatal=True))
            return None
        kind: ToolKind = "python"
        if not declared.runs:
            kind = "external" if declared.definition.get("type", "custom") == "custom" else "server"
        path, line = declared.path, declared.line
        return Tool(definition=declared.definition, kind=kind, path=path, line=line, version=version, **options)

    def _versions(self, declaring: set[str]) -> dict[str, str]:
        """For each file, a hash of it and of what it imports, however indirectly."""
        digests = {path: hashlib.sha256(text.encode()).digest() for path, text in self.sources.items()}
        by_name: defaultdict[str, set[str]] = defaultdict(set)  # a file goes by its own name and its packages'
        for path in self.sources:
            for name in Path(path).with_suffix("").parts[1:]:
                by_name[name].add(path)
        imported = {
            path: {each for word in re.findall(r"\w+", " ".join(_IMPORT.findall(text))) for each in by_name[word]}
            for path, text in self.sources.items()
        }
        versions = {}
        for path in declaring:
            used, new = set[str](), {path, *by_name["__init__"]}
            while new:
                used |= new
                new = set().union(*(imported[each] for each in new)) - used
            versions[path] = hashlib.sha256(b"".join(digests[each] for each in sorted(used))).hexdigest()[:12]
        return versions

    async def call(self, tool: Tool, arguments: Json, *, dry_run: bool = False) -> ToolOutput:
        async with self._slots:
            try:
                worker = await self._acquire()
            except (WorkerDied, TimeoutError) as error:
                return ToolOutput(failure=_crashed(tool, str(error) or "did not start in time"))
            request = {"name": tool.name, "arguments": arguments, "dry_run": tool.dry_run if dry_run else ""}
            try:
                worker.take_output()  # whatever importing printed is not this call's
                reply = await worker.ask(request, tool.timeout)
                failure = Failure.from_fields(reply["failure"]) if "failure" in reply else None
                answer = ToolOutput(
                    content=reply.get("content", ""), failure=failure, traceback=reply.get("traceback", "")
                )
            except TimeoutError:
                answer = ToolOutput(failure=timed_out(tool.name, tool.timeout), lost=True)
            except WorkerDied as error:
                answer = ToolOutput(failure=_crashed(tool, str(error)), lost=True)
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
