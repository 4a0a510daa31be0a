"""All of one agent's tools: what they are, and calling them."""

import asyncio
import base64
import random
from collections.abc import Callable
from contextlib import suppress

from msgspec import structs

from workbench.agent.environment import Environment, for_tools
from workbench.agent.files import SETTINGS_FILE, Problem
from workbench.agent.folder import Agent
from workbench.agent.interpreter import Interpreter
from workbench.agent.mcp_config import ServerConfig
from workbench.agent.trust import SANDBOX_OFF
from workbench.session.blocks import map_text
from workbench.session.spec import Tool, ToolKind
from workbench.session.steps import SandboxFile
from workbench.toolbox import confinement
from workbench.toolbox.bubblewrap import sandbox_obstacle
from workbench.toolbox.builtin_provider import BuiltinTools
from workbench.toolbox.mcp_tools import McpTools
from workbench.toolbox.outputs import ToolFailure, ToolOutput
from workbench.toolbox.provider import CallContext, ToolProvider
from workbench.toolbox.python_tools import WHOLE_FOLDER, ImportFiles, PythonTools
from workbench.toolbox.shell_tools import shell_tools_of
from workbench.toolbox.worker.unused import GIVES_NO_TOOL
from workbench.util.json_fields import Json
from workbench.util.redaction import literal_labels

FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 30
_jitter = random.Random()  # not the global generator, which a program that embeds us may have seeded


class Toolbox:
    """One agent's Python, MCP and built-in tools. It starts nothing until `load` is called."""

    def __init__(self, agent: Agent, python: Interpreter) -> None:
        self.tools: list[Tool] = []  # its Python and MCP tools as declared, without the overrides of workbench.toml
        self.problems: list[Problem] = []
        self.python = python
        self.sandbox_obstacle = ""  # why the sandbox that the agent asks for cannot be had
        self.awaits_import_consent = False  # the tool files should be imported in the sandbox, and there is none
        self._agent = agent
        self._python = PythonTools(agent, python, {}, {})
        self._python_inputs: object = None  # all that the last import depended on, but for the project's other modules
        self._python_problems: list[Problem] = []
        self._mcp = McpTools(agent)

    @property
    def _providers(self) -> dict[ToolKind, ToolProvider]:
        return {"python": self._python, "mcp": self._mcp, "builtin": BuiltinTools(self._agent)}

    @property
    def awaiting_consent(self) -> dict[str, ServerConfig]:
        """The MCP servers that the user has not allowed yet."""
        return self._mcp.awaiting_consent

    @property
    def complete(self) -> bool:
        """Whether `tools` is known to hold every tool that the files declare."""
        has_broken_file = any(problem.fatal for problem in (*self.problems, *self._agent.problems))
        return self._mcp.complete and not has_broken_file and not self.awaits_import_consent

    @property
    def functions(self) -> frozenset[str]:
        """The names of the Python functions that a tool's `dry_run` may refer to."""
        return self._python.functions

    @property
    def python_version(self) -> str:
        """Such as "3.12.1". Empty until that Python has imported a tool file."""
        return self._python.python_version

    @property
    def modules(self) -> list[str]:
        """The project's modules outside tools/ that the tools have imported so far, relative to the agent folder."""
        return self._python.modules.paths

    @property
    def import_files(self) -> ImportFiles:
        return self._python.import_files

    def changed_modules(self) -> list[str]:
        """Those of `modules` that were saved since."""
        return self._python.modules.changed()

    async def load(
        self,
        agent: Agent,
        python: Interpreter,
        may_start: Callable[[Agent, ServerConfig], bool],
        *,
        may_import_unconfined: bool,
    ) -> None:
        """Import the agent's tool files and start its MCP servers. A later call restarts only what has changed."""
        self._agent, self.python = agent, python
        self._python.calls.agent = agent
        self.sandbox_obstacle = await asyncio.to_thread(sandbox_obstacle) if confinement.asks_for_sandbox(agent) else ""
        cannot_confine_import = bool(self.sandbox_obstacle and agent.tool_files) and confinement.confines_every_tool(
            agent
        )
        self.awaits_import_consent = cannot_confine_import and not may_import_unconfined
        await asyncio.gather(self._load_python(), self._mcp.load(agent, may_start, python.relocation))

        python_tools = self._python.list_tools()
        self._mcp.taken_names = {tool.name for tool in python_tools}
        self.tools = [self._placed(tool) for tool in (*python_tools, *self._mcp.list_tools())]
        self.problems = [
            structs.replace(problem, path=agent.path_prefix + problem.path, message=agent.masked(problem.message))
            for problem in (*self._python_problems, *self._mcp.list_problems(), *self._sandbox_problems())
            if not self._is_about_a_dry_run(problem)
        ]

    def _is_about_a_dry_run(self, problem: Problem) -> bool:
        """Whether a file that a worker took for unused holds a dry run. Workers do not know the settings."""
        if not problem.message.startswith(GIVES_NO_TOOL):
            return False
        names = [tool.dry_run for tool in self.tools]
        names += [options.dry_run or "" for options in self._agent.settings.tools.values()]
        return any(f"def {name}(" in self._agent.text(problem.path) for name in names)

    def _placed(self, tool: Tool) -> Tool:
        """A tool with its path from the opened folder. Its definition is masked: a default may well be a secret."""
        agent = self._agent
        definition = agent.masker.value(tool.definition) if agent.settings.mask_secrets else tool.definition
        return structs.replace(tool, definition=definition, path=agent.path_prefix + tool.path if tool.path else "")

    def with_sandbox(self, tool: Tool) -> Tool:
        """The tool, marked with where it runs."""
        return confinement.with_confinement(self._agent, tool, has_sandbox=not self.sandbox_obstacle)

    def _sandbox_problems(self) -> list[Problem]:
        agent = self._agent
        messages = []
        if self.sandbox_obstacle:
            messages.append(f"{self.sandbox_obstacle} Until then, each call of a sandboxed tool asks for approval.")
        if self.awaits_import_consent:
            messages.append(f"the files in tools/ are not imported. To allow that unconfined: --approve {SANDBOX_OFF}")
        messages += confinement.settings_without_effect(agent, self.tools)
        for tool in shell_tools_of(agent):
            if any(own.name == tool.name for own in self._python.tools):
                messages.append(f"the built-in {tool.name} is not offered, because tools/ has a tool of that name")
        return [Problem(agent.scan.settings or SETTINGS_FILE, 1, message) for message in messages]

    async def _load_python(self) -> None:
        """Import the tool files again if any was saved. Even an unchanged save counts, to pick up a new package."""
        agent = self._agent
        sources = {} if self.awaits_import_consent else agent.tool_files
        scan = agent.scan
        environment = for_tools(agent.environment, agent.settings.pass_env)
        if self.python.relocation:
            environment |= self.python.relocation.variables(environment)
        stamps = {path: scan.stamps[path] for path in sources}
        inputs = (stamps, scan.directories.get(f"{scan.folder}/"), environment, self.python, self._imports_confined)
        if inputs == self._python_inputs and not self.changed_modules():
            return
        new = await self._discover(sources, environment)
        self._python_problems = new.list_problems()
        new = await self._fall_back_to_last_good(new)
        await self._python.close()
        self._python = new
        self._python_inputs = inputs

    @property
    def _imports_confined(self) -> bool:
        """Whether even listing the tools happens in the sandbox, as it does when none of them may run outside."""
        return confinement.confines_every_tool(self._agent) and not self.sandbox_obstacle

    async def _fall_back_to_last_good(self, new: PythonTools) -> PythonTools:
        """Use the last good text of each file that a save broke. If that fails too, use that of every file."""
        old = self._python
        if not old.tools:
            return new
        last_good = {path: text for path, text in old.sources.items() if path not in old.broken}

        def works(candidate: PythonTools) -> bool:
            if candidate.broken and not candidate.tools:
                return False
            return candidate.broken.isdisjoint({*last_good, WHOLE_FOLDER})

        restored_files = {path: last_good[path] for path in last_good.keys() & new.broken}
        for sources in (new.sources | restored_files, old.sources):
            if works(new):
                break
            if sources != new.sources:
                await new.close()
                new = await self._discover(sources, new.environment)
        return new

    async def _discover(self, sources: dict[str, str], environment: Environment) -> PythonTools:
        python = PythonTools(self._agent, self.python, sources, environment)
        await python.discover(confined=self._imports_confined)
        return python

    async def call(self, tool: Tool, arguments: Json, context: CallContext) -> ToolOutput:
        """Run a tool and mask the secrets in its output. A read-only tool is retried after a temporary failure."""
        retries: list[str] = []
        notes: list[str] = []
        while True:
            provider = self._providers[tool.kind]
            output = await provider.call(tool, arguments, context)
            if not isinstance(provider, BuiltinTools):  # which give a skill as it is, or repeat a masked result
                output = self._masked(output)
            notes += output.state_notes
            failure = output.failure
            if failure is None:
                break
            wait = _retry_delay(tool, failure, len(retries))
            if wait is None:
                break
            retries.append(f"{failure.message} Retry {len(retries) + 1} of {tool.retries} after {wait:.1f}s.")
            context.on_retry(retries[-1])
            await asyncio.sleep(wait)
        output.retries = tuple(retries)
        output.state_notes = tuple(dict.fromkeys(notes))
        if failure and tool.needs_consent and failure.error == "unavailable":  # the network may have failed after it
            advice = "It may have taken effect. Find out whether it did before calling it again."
            output.failure = structs.replace(failure, retry=False, suggestion=advice)
        return output

    async def dry_run(self, tool: Tool, arguments: Json, context: CallContext) -> ToolOutput | None:
        """A preview of a call, or the business rule that it breaks. None where the tool has no dry run."""
        if not tool.dry_run or tool.kind != "python":
            return None
        return self._masked(await self._python.calls.call(tool, arguments, context, dry_run=True))

    async def call_function(self, path: str, name: str, argument: Json, context: CallContext) -> ToolOutput:
        """Call a function of a file in the folder, in the process that holds the run's state."""
        return self._masked(await self._python.calls.call_function(path, name, argument, context))

    def _masked(self, output: ToolOutput) -> ToolOutput:
        agent, unmasked = self._agent, output.text
        if output.failure and agent.settings.mask_secrets:
            output.failure = ToolFailure(**agent.masker.value(structs.asdict(output.failure)))
        output.content = map_text(output.content, agent.masked)
        output.output = agent.masked(output.output)
        output.traceback = agent.masked(output.traceback)
        output.literal_labels = literal_labels(unmasked, output.text)
        output.files = tuple(self._masked_file(file) for file in output.files)
        return output

    def _masked_file(self, file: SandboxFile) -> SandboxFile:
        """The session keeps the file, so it must hold no secret either."""
        file = structs.replace(file, diff=self._agent.masked(file.diff))
        with suppress(UnicodeDecodeError):
            text = base64.b64decode(file.data or "").decode()
            masked = self._agent.masked(text)
            if masked != text:
                return structs.replace(file, data=base64.b64encode(masked.encode()).decode(), masked=True)
        return file

    async def close(self) -> None:
        """Stop the servers and the idle workers. A busy worker ends when its call does."""
        await asyncio.gather(*(provider.close() for provider in self._providers.values()))


def _retry_delay(tool: Tool, failure: ToolFailure, retries_done: int) -> float | None:
    """The seconds to wait before a failed call is retried, or None if it must not be."""
    if tool.writes or retries_done >= tool.retries:
        return None
    if not failure.retry or failure.unrecoverable:
        return None
    if failure.retry_after_seconds is None:
        backoff = min(FIRST_RETRY_SECONDS * 2.0**retries_done, MAX_RETRY_SECONDS)
        return backoff * _jitter.uniform(0.75, 1)
    if failure.retry_after_seconds > MAX_RETRY_SECONDS:
        return None
    return failure.retry_after_seconds
