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
from workbench.toolbox.docstrings import with_argument_notes
from workbench.toolbox.outputs import ToolFailure, ToolOutput, timed_out
from workbench.toolbox.process import WorkerDied, WorkerProcess
from workbench.util.json_fields import Json

MAX_WORKERS = 16
IMPORT_SECONDS = 120
WHOLE_FOLDER = "tools"  # the path of a problem that cannot be traced to one file
_IMPORT = re.compile(r"^[ \t]*(?:from|import) (?:.*\([^)]*\)|.*)", re.MULTILINE)


class _DeclaredTool(Struct):
    """A tool as its file declares it."""

    definition: Json
    options: Json
    path: str
    line: int
    code_path: str  # the file of its function, which may not be that of its definition
    runs: bool  # False for a definition with no function
    from_docstring: bool  # its description is a whole docstring, with the notes on arguments


class _DiscoveryResult(Struct):
    """What a worker reports after it has imported the tool files."""

    tools: list[_DeclaredTool]
    functions: frozenset[str]
    problems: list[Problem]


class PythonTools:
    """The tools in one version of the files, and a pool of workers that run them. A reload makes a new one."""

    def __init__(self, folder: Path, sources: dict[str, str], environment: Environment) -> None:
        self.folder = folder
        self.sources = sources
        self.environment = environment
        self.tools: list[Tool] = []  # their paths are relative to this agent's own folder
        self.functions: frozenset[str] = frozenset()  # the names that a tool's `dry_run` may refer to
        self.problems: list[Problem] = []
        self._workers: list[WorkerProcess] = []
        self._busy: set[WorkerProcess] = set()
        self._slots = asyncio.Semaphore(MAX_WORKERS)
        self._retired = False

    @property
    def broken(self) -> set[str]:
        """The paths of the files that failed to load."""
        return {problem.path for problem in self.problems if problem.fatal}

    async def discover(self) -> None:
        """Import the files in a worker, and fill in `tools`, `functions` and `problems`."""
        if not self.sources:
            return
        try:
            worker = await self._acquire()
            try:
                reply = await worker.ask({}, IMPORT_SECONDS)  # an empty request asks for the list of tools
                described = msgspec.convert(reply, _DiscoveryResult)
            finally:
                self._release(worker)
        except (WorkerDied, TimeoutError) as error:
            self.problems = [self._import_crash(str(error) or f"took more than {IMPORT_SECONDS} seconds")]
            return
        self.functions = described.functions
        self.problems = described.problems
        versions = self._versions({declared.code_path for declared in described.tools})
        tools = [self._tool(declared, versions[declared.code_path]) for declared in described.tools]
        self.tools = [tool for tool in tools if tool is not None]

    def _import_crash(self, how: str) -> Problem:
        """The problem for a worker that died while importing, placed by the traceback that it printed."""
        printed = self._workers[-1].take_output() if self._workers else ""
        frames = re.findall(rf'File "{re.escape(str(self.folder))}/(.+?)", line (\d+)', printed)
        path, line = next((frame for frame in frames if frame[0] in self.sources), (WHOLE_FOLDER, 1))
        return Problem(path, int(line), f"the process that imports the tools {how}", fatal=True)

    def _tool(self, declared: _DeclaredTool, version: str) -> Tool | None:
        """Build a tool from its declaration. If its options are invalid, add a problem and return None."""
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
        definition = with_argument_notes(declared.definition) if declared.from_docstring else declared.definition
        return Tool(definition=definition, kind=kind, path=path, line=line, version=version, **options)

    def _versions(self, paths: set[str]) -> dict[str, str]:
        """For each of `paths`, a hash of that file and of the tool files that it imports, however indirectly.

        Imports are matched by name alone, so a hash may cover more files than it needs to.
        """
        digests = {path: hashlib.sha256(text.encode()).digest() for path, text in self.sources.items()}
        files_by_name: defaultdict[str, set[str]] = defaultdict(set)  # a file's own name and its packages' names
        for path in self.sources:
            for name in Path(path).with_suffix("").parts[1:]:
                files_by_name[name].add(path)
        imports: dict[str, set[str]] = {}
        for path, text in self.sources.items():
            names = re.findall(r"\w+", " ".join(_IMPORT.findall(text)))
            imports[path] = {file for name in names for file in files_by_name[name]}
        versions = {}
        for path in paths:
            used: set[str] = set()
            pending = {path, *files_by_name["__init__"]}
            while pending:
                used |= pending
                pending = {imported for file in pending for imported in imports[file]} - used
            versions[path] = hashlib.sha256(b"".join(digests[file] for file in sorted(used))).hexdigest()[:12]
        return versions

    async def call(self, tool: Tool, arguments: Json, *, dry_run: bool = False) -> ToolOutput:
        """Run a tool, or its dry run, in a worker. A crash or a timeout comes back as a failure."""
        async with self._slots:
            try:
                worker = await self._acquire()
            except (WorkerDied, TimeoutError) as error:
                return ToolOutput(failure=_crashed(tool, str(error) or "did not start in time"))
            request = {"name": tool.name, "arguments": arguments, "dry_run": tool.dry_run if dry_run else ""}
            try:
                worker.take_output()  # whatever importing printed is not this call's
                reply = await worker.ask(request, tool.timeout)
                failure = ToolFailure.from_fields(reply["failure"]) if "failure" in reply else None
                output = ToolOutput(
                    content=reply.get("content", ""), failure=failure, traceback=reply.get("traceback", "")
                )
            except TimeoutError:
                output = ToolOutput(failure=timed_out(tool.name, tool.timeout), lost=True)
            except WorkerDied as error:
                output = ToolOutput(failure=_crashed(tool, str(error)), lost=True)
            finally:
                printed = worker.take_output()
                self._release(worker)
            output.output = printed
            return output

    async def _acquire(self) -> WorkerProcess:
        """Reserve the oldest idle worker, or start one. So consecutive calls share their module's state."""
        for worker in [each for each in self._workers if each not in self._busy]:
            if worker.usable:
                self._busy.add(worker)
                return worker
            worker.end()
            self._workers.remove(worker)
        worker = WorkerProcess(self.folder, self.environment)
        self._workers.append(worker)
        self._busy.add(worker)
        try:
            await worker.ask(self.sources, IMPORT_SECONDS)
        except BaseException:
            self._release(worker)
            raise
        return worker

    def _release(self, worker: WorkerProcess) -> None:
        self._busy.discard(worker)
        if self._retired:
            worker.end()

    def retire(self) -> None:
        """End each worker as soon as it is idle: a reload must not cut off a write."""
        self._retired = True
        for worker in self._workers:
            if worker not in self._busy:
                worker.end()


def _crashed(tool: Tool, how: str) -> ToolFailure:
    return ToolFailure(error="crashed", message=f"The process of {tool.name} {how}.")
