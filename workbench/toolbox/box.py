"""All of one agent's Python and MCP tools: what they are, and calling them."""

import asyncio
import hashlib
import random
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec import structs

from workbench.agent.environment import Environment, for_tools
from workbench.agent.files import MCP_FILE, Problem
from workbench.agent.folder import Agent
from workbench.agent.mcp_config import ServerConfig, line_of_server
from workbench.session.api_rules.blocks import safe_name
from workbench.session.blocks import map_text
from workbench.session.spec import Tool
from workbench.toolbox.outputs import ToolFailure, ToolOutput
from workbench.toolbox.python_tools import WHOLE_FOLDER, PythonTools
from workbench.util.json_fields import Json
from workbench.util.redaction import literal_labels

if TYPE_CHECKING:
    from workbench.toolbox.mcp_server import McpServer

FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 30
_jitter = random.Random()  # not the global generator, which a program that embeds us may have seeded


class Toolbox:
    """One agent's Python and MCP tools. It starts nothing until `load` is called."""

    def __init__(self, agent: Agent) -> None:
        self.tools: list[Tool] = []  # as declared, without the overrides of workbench.toml
        self.problems: list[Problem] = []
        self.awaiting_consent: dict[str, ServerConfig] = {}  # MCP servers that the user has not allowed yet
        self._agent = agent
        self._python = PythonTools(agent.folder, {}, {})
        self._python_inputs: object = None  # the files and environment of the last import
        self._python_problems: list[Problem] = []
        self._servers: dict[str, McpServer] = {}
        self._start_errors: dict[str, str] = {}  # by server name
        self._routes: dict[str, tuple[McpServer, str]] = {}  # our name for a tool -> its server and its name there

    @property
    def complete(self) -> bool:
        """Whether `tools` is known to hold every tool that the files declare."""
        has_broken_file = any(problem.fatal for problem in (*self.problems, *self._agent.problems))
        return not (has_broken_file or self.awaiting_consent or self._start_errors)

    @property
    def functions(self) -> frozenset[str]:
        """The names of the Python functions that a tool's `dry_run` may refer to."""
        return self._python.functions

    async def load(self, agent: Agent, may_start: Callable[[Agent, ServerConfig], bool]) -> None:
        """Import the agent's tool files and start its MCP servers. A later call restarts only what has changed."""
        previous = self._agent
        self._agent = agent
        environment = for_tools(agent.environment, agent.settings.pass_env)
        self.awaiting_consent = {name: server for name, server in agent.servers.items() if not may_start(agent, server)}
        changed = {path for path, _ in previous.scan.stamps.items() ^ agent.scan.stamps.items()}
        # A server that hangs at its start must not hold up every save of a skill.
        retry_failed = not changed or agent.scan.mcp in changed
        await asyncio.gather(self._load_python(environment), self._load_servers(environment, retry_failed=retry_failed))
        self.tools = [structs.replace(tool, path=agent.path_prefix + tool.path) for tool in self._python.tools]
        self._add_server_tools()
        if agent.settings.mask_secrets:  # a default argument may well be read from the environment
            self.tools = [structs.replace(tool, definition=agent.masker.value(tool.definition)) for tool in self.tools]
        self.problems = [
            structs.replace(problem, path=agent.path_prefix + problem.path, message=agent.masked(problem.message))
            for problem in (*self._python_problems, *self._server_problems(environment))
        ]

    async def _load_python(self, environment: dict[str, str]) -> None:
        """Import the tool files again if any was saved. Even an unchanged save counts, to pick up a new package."""
        sources, scan = self._agent.tool_files, self._agent.scan
        stamps = {path: scan.stamps[path] for path in sources}
        inputs = (stamps, scan.directories.get(f"{scan.folder}/"), environment)
        if inputs == self._python_inputs:
            return
        new = await self._discover(sources, environment)
        self._python_problems = new.problems
        new = await self._fall_back_to_last_good(new)
        self._python.retire()
        self._python = new
        self._python_inputs = inputs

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
                new.retire()
                new = await self._discover(sources, new.environment)
        return new

    async def _discover(self, sources: dict[str, str], environment: Environment) -> PythonTools:
        python = PythonTools(self._agent.folder, sources, environment)
        await python.discover()
        return python

    async def _load_servers(self, environment: dict[str, str], *, retry_failed: bool) -> None:
        """Stop the servers that were removed or changed, and start the allowed ones that are not running."""
        passed = {name: environment[name] for name in self._agent.settings.pass_env if name in environment}
        wanted = {}
        for name, server in self._agent.servers.items():
            if name not in self.awaiting_consent:
                config = server.expanded(environment)
                wanted[name] = structs.replace(config, env=passed | config.env)
        for name, running in list(self._servers.items()):
            if running.config != wanted.get(name) or (retry_failed and name in self._start_errors):
                self._start_errors.pop(name, None)
                await self._servers.pop(name).close()
        to_start = wanted.keys() - self._servers.keys()
        await asyncio.gather(*(self._start_server(name, wanted[name]) for name in to_start))

    async def _start_server(self, name: str, config: ServerConfig) -> None:
        server_class = await asyncio.to_thread(_import_server_class)
        server = server_class(name, config, self._agent.folder)
        try:
            await server.connect()
        except ConnectionError as error:
            self._start_errors[name] = str(error)
        except asyncio.CancelledError:
            await server.close()
            raise
        self._servers[name] = server

    def _server_problems(self, environment: Environment) -> Iterator[Problem]:
        for name in self._servers:
            faults = []
            for variable in self._agent.servers[name].unset_variables(environment):
                reason = "needs pass_env" if variable in self._agent.environment else "is not set"
                faults.append(f"uses {variable}, which {reason}")
            if name in self._start_errors:
                faults.append(f"did not start: {self._start_errors[name]}")
            for fault in faults:
                yield Problem(*self._location_of(name), f"the server {name} {fault}")

    def _location_of(self, server: str) -> tuple[str, int]:
        """The file and line that configure a server."""
        path = self._agent.scan.mcp or MCP_FILE
        return path, line_of_server(self._agent.text(path), server)

    def _add_server_tools(self) -> None:
        """Append the servers' tools to `tools`. One whose name is taken gets its server's name as a prefix.

        A server's own read-only hint is not trusted: only workbench.toml can mark such a tool as read-only.
        """
        self._routes = {}
        taken = {tool.name for tool in self.tools}
        for server_name, config in self._agent.servers.items():
            server = self._servers.get(server_name)
            if server is None:
                continue
            version = hashlib.sha256(str(config).encode()).hexdigest()[:12]
            path, line = self._location_of(server_name)
            for definition in server.definitions:
                name = safe_name(definition["name"])
                if name in taken:
                    name = safe_name(f"{server_name}_{name}")
                taken.add(name)
                self._routes[name] = server, definition["name"]
                renamed = definition | {"name": name}
                self.tools.append(
                    Tool(
                        definition=renamed, kind="mcp", path=self._agent.path_prefix + path, line=line, version=version
                    )
                )

    async def call(self, tool: Tool, arguments: Json, on_retry: Callable[[str], None] | None = None) -> ToolOutput:
        """Run a tool and mask the secrets in its output. A read-only tool is retried after a temporary failure."""
        retries: list[str] = []
        while True:
            output = self._masked(await self._call_once(tool, arguments))
            failure = output.failure
            if failure is None:
                break
            wait = _retry_delay(tool, failure, len(retries))
            if wait is None:
                break
            retries.append(f"{failure.message} Retry {len(retries) + 1} of {tool.retries} after {wait:.1f}s.")
            if on_retry:
                on_retry(retries[-1])
            await asyncio.sleep(wait)
        output.retries = tuple(retries)
        if failure and tool.writes and failure.error == "unavailable":  # the network may have failed after the write
            advice = "It may have taken effect. Find out whether it did before calling it again."
            output.failure = structs.replace(failure, retry=False, suggestion=advice)
        return output

    async def dry_run(self, tool: Tool, arguments: Json) -> ToolOutput | None:
        """A preview of a call, or the business rule that it breaks. None where the tool has no dry run."""
        if not tool.dry_run or tool.kind != "python":
            return None
        return self._masked(await self._python.call(tool, arguments, dry_run=True))

    async def _call_once(self, tool: Tool, arguments: Json) -> ToolOutput:
        if tool.kind == "python":
            return await self._python.call(tool, arguments)
        if tool.name not in self._routes:
            return ToolOutput(failure=ToolFailure(error="not_implemented", message=f"{tool.name} cannot be run here."))
        server, name = self._routes[tool.name]
        return await server.call(name, arguments, tool.timeout)

    def _masked(self, output: ToolOutput) -> ToolOutput:
        agent, unmasked = self._agent, output.text
        if output.failure and agent.settings.mask_secrets:
            output.failure = ToolFailure(**agent.masker.value(structs.asdict(output.failure)))
        output.content = map_text(output.content, agent.masked)
        output.output = agent.masked(output.output)
        output.traceback = agent.masked(output.traceback)
        output.literal_labels = literal_labels(unmasked, output.text)
        return output

    async def close(self) -> None:
        """Stop the servers and the idle workers. A busy worker ends when its call does."""
        self._python.retire()
        await asyncio.gather(*(server.close() for server in self._servers.values()))
        self._servers = {}


def _import_server_class() -> "type[McpServer]":
    """Import the MCP client. That takes a second, so it is done only when needed, and in a thread."""
    from workbench.toolbox.mcp_server import McpServer

    return McpServer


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
