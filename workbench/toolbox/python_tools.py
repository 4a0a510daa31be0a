"""One version of an agent's Python tools: finding out what they are. `python_calls.py` runs them."""

import os
import re
import time

import msgspec
from msgspec import Struct

from workbench.agent.environment import Environment
from workbench.agent.files import SETTINGS_FILE, Problem
from workbench.agent.folder import Agent
from workbench.agent.interpreter import Interpreter
from workbench.agent.settings import ToolSettings
from workbench.errors import InputError
from workbench.session.spec import Tool, ToolKind
from workbench.toolbox.docstrings import with_argument_notes
from workbench.toolbox.outputs import ToolOutput
from workbench.toolbox.process import WorkerDied
from workbench.toolbox.provider import CallContext
from workbench.toolbox.python_calls import PythonCalls
from workbench.toolbox.shell_tools import shell_tools_of
from workbench.toolbox.versions import ProjectModules, tool_versions
from workbench.toolbox.workers import IMPORT_SECONDS, WorkerFactory
from workbench.util.json_fields import Json
from workbench.util.text import one_line

WHOLE_FOLDER = "tools"  # the path of a problem that cannot be traced to one file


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
    python_version: str
    modules: list[str]  # the project's own, outside tools/
    can_fork: bool
    libraries: list[str]
    opened: dict[str, bool]


class ImportFiles(Struct):
    """The files that importing the tools opened."""

    began: int  # Unix time in nanoseconds
    opened: dict[str, bool] = {}  # by absolute path: whether it was written


class PythonTools:
    """The tools in one version of the files, with bash and the file tools. A reload makes a new one."""

    def __init__(self, agent: Agent, python: Interpreter, sources: dict[str, str], environment: Environment) -> None:
        self.sources = sources
        self.environment = environment
        self.python_version = ""
        self.tools: list[Tool] = []  # the project's own. Their paths are relative to this agent's folder
        self.functions: frozenset[str] = frozenset()  # the names that a tool's `dry_run` may refer to
        self.problems: list[Problem] = []
        self.modules = ProjectModules(agent.folder)
        self.import_files = ImportFiles(time.time_ns())
        self._python = python
        self._factory = WorkerFactory(python.path, agent.folder, sources, environment)
        self.calls = PythonCalls(agent, python, sources, self._factory, self.modules)

    @property
    def broken(self) -> set[str]:
        """The paths of the files that failed to load."""
        return {problem.path for problem in self.problems if problem.fatal}

    def list_tools(self) -> list[Tool]:
        own = {tool.name for tool in self.tools}
        return self.tools + [tool for tool in shell_tools_of(self.calls.agent) if tool.name not in own]

    def list_problems(self) -> list[Problem]:
        return self.problems

    async def call(self, tool: Tool, arguments: Json, context: CallContext) -> ToolOutput:
        return await self.calls.call(tool, arguments, context)

    async def close(self) -> None:
        self.calls.retire()

    async def discover(self, *, confined: bool) -> None:
        """Import the files in a worker, and fill in `tools`, `functions` and `problems`."""
        if not self.sources:
            return
        try:
            described = await self._describe(confined=confined)
        except InputError as error:
            self.problems = [Problem(WHOLE_FOLDER, 1, str(error), fatal=True)]
            return
        except WorkerDied as error:
            self.problems = [self._import_crash(str(error), error.printed)]
            return
        except TimeoutError:
            self.problems = [self._import_crash(f"took more than {IMPORT_SECONDS} seconds", "")]
            return
        self.python_version = described.python_version
        self.import_files.opened = described.opened
        self.functions = described.functions
        self.problems = [self._with_advice(problem) for problem in described.problems]
        code_paths = {declared.code_path for declared in described.tools}
        modules = self.modules.add(described.modules)
        versions = tool_versions(code_paths, self.calls.agent.folder, self.sources, modules)
        tools = [self._tool(declared, versions[declared.code_path]) for declared in described.tools]
        self.tools = [tool for tool in tools if tool is not None]

    async def _describe(self, *, confined: bool) -> _DiscoveryResult:
        if not os.access(self._python.path, os.X_OK):
            advice = f"Create that environment, or set python in {SETTINGS_FILE}."
            raise InputError(f"the tools' Python, {self._python}, does not exist or cannot be run. {advice}")
        if confined:
            worker = await self.calls.sandboxes.start(self.calls.agent, self.sources)
        else:
            worker = await self._factory.spawn()
        described = msgspec.convert(await worker.ask("describe", IMPORT_SECONDS), _DiscoveryResult)
        if confined:
            worker.end()
        else:
            await self._factory.adopt(worker, can_fork=described.can_fork, libraries=described.libraries)
        return described

    def _with_advice(self, problem: Problem) -> Problem:
        advice = self._python.install_advice(problem.message, self.calls.agent.folder)
        return msgspec.structs.replace(problem, message=f"{problem.message}. {advice}") if advice else problem

    def _import_crash(self, how: str, printed: str) -> Problem:
        """The problem for a worker that died while importing, placed by the traceback that it printed."""
        message = f"the process that imports the tools {how}"
        frames = re.findall(rf'File "{re.escape(str(self.calls.agent.folder))}/(.+?)", line (\d+)', printed)
        for path, line in frames:
            if path in self.sources:
                return Problem(path, int(line), message, fatal=True)
        if printed.strip():
            message += f", on {self._python}: {one_line(printed.strip().splitlines()[-1], 300)}"
        return Problem(WHOLE_FOLDER, 1, message, fatal=True)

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
