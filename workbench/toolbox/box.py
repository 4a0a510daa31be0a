"""All of one agent's Python and MCP tools: what they are, and calling them."""

import asyncio
import hashlib
import importlib
import random
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec import structs

from workbench.agent.environment import Environment, for_tools
from workbench.agent.files import MCP_FILE, Problem
from workbench.agent.folder import Agent
from workbench.agent.mcp_config import ServerConfig, line_of_server
from workbench.session.blocks import map_text, safe_name
from workbench.session.spec import Tool
from workbench.toolbox.outputs import Failure, ToolOutput
from workbench.toolbox.python_tools import WHOLE_FOLDER, PythonTools
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    from workbench.toolbox.mcp_server import McpServer

FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 30


class Toolbox:
    def __init__(self, agent: Agent) -> None:
        self.tools: list[Tool] = []  # as declared, before workbench.toml has its say
        self.problems: list[Problem] = []
        self.awaiting_consent: dict[str, ServerConfig] = {}
        self._agent = agent
        self._python = PythonTools(agent.folder, {}, {})
        self._tried: object = None
        self._python_problems: list[Problem] = []
        self._servers: dict[str, McpServer] = {}
        self._not_started: dict[str, str] = {}  # servers, each with the cause
        self._routes: dict[str, tuple[McpServer, str]] = {}

    @property
    def complete(self) -> bool:
        """Whether `tools` is known to hold every tool that the files declare."""
        unread = any(problem.fatal for problem in (*self.problems, *self._agent.problems))
        return not (unread or self.awaiting_consent or self._not_started)

    @property
    def functions(self) -> frozenset[str]:
        return self._python.functions

    async def load(self, agent: Agent, may_start: Callable[[Agent, ServerConfig], bool]) -> None:
        """Catch up with the agent's files, restarting only what they changed."""
        before, self._agent = self._agent, agent
        environment = for_tools(agent.environment, agent.settings.pass_env)
        self.awaiting_consent = {n: server for n, server in agent.servers.items() if not may_start(agent, server)}
        changed = {path for path, _ in before.scan.stamps.items() ^ agent.scan.stamps.items()}
        # A server that hangs at its start must not hold up every save of a skill.
        try_again = not changed or agent.scan.mcp in changed
        await asyncio.gather(self._load_python(environment), self._load_servers(environment, try_again=try_again))
        self.tools = [structs.replace(tool, path=agent.place + tool.path) for tool in self._python.tools]
        self._add_server_tools()
        if agent.settings.mask_secrets:  # a default argument may well be read from the environment
            self.tools = [structs.replace(tool, definition=agent.masker.value(tool.definition)) for tool in self.tools]
        self.problems = [
            structs.replace(each, path=agent.place + each.path, message=agent.masked(each.message))
            for each in (*self._python_problems, *self._server_problems(environment))
        ]

    async def _load_python(self, environment: dict[str, str]) -> None:
        """Any save of a tool file restarts them, so it also picks up a package that was missing."""
        sources, scan = self._agent.sources, self._agent.scan
        inputs = ({path: scan.stamps[path] for path in sources}, scan.directories.get(f"{scan.folder}/"))
        if self._tried == (inputs, environment):
            return
        new = await self._discover(sources, environment)
        self._python_problems = new.problems
        new = await self._with_last_good(new)
        self._python.retire()
        self._python, self._tried = new, (inputs, environment)

    async def _with_last_good(self, new: PythonTools) -> PythonTools:
        """Put back the files that broke. If the others no longer work with them, put back everything."""
        old = self._python
        good = {path: text for path, text in old.sources.items() if path not in old.broken}
        if not old.tools:
            return new
        for sources in (new.sources | {path: good[path] for path in good.keys() & new.broken}, old.sources):
            if new.broken.isdisjoint({*good, WHOLE_FOLDER}) and (new.tools or not new.broken):
                break
            if sources != new.sources:
                new.retire()
                new = await self._discover(sources, new.environment)
        return new

    async def _discover(self, sources: dict[str, str], environment: Environment) -> PythonTools:
        python = PythonTools(self._agent.folder, sources, environment)
        await python.discover()
        return python

    async def _load_servers(self, environment: dict[str, str], *, try_again: bool) -> None:
        passed = {name: environment[name] for name in self._agent.settings.pass_env if name in environment}
        wanted = {}
        for name, server in self._agent.servers.items():
            if name not in self.awaiting_consent:
                config = server.expanded(environment)
                wanted[name] = structs.replace(config, env=passed | config.env)
        for name, running in list(self._servers.items()):
            if running.config != wanted.get(name) or (try_again and name in self._not_started):
                self._not_started.pop(name, None)
                await self._servers.pop(name).close()
        await asyncio.gather(*(self._start_server(name, wanted[name]) for name in wanted.keys() - self._servers.keys()))

    async def _start_server(self, name: str, config: ServerConfig) -> None:
        module = await asyncio.to_thread(importlib.import_module, "workbench.toolbox.mcp_server")  # takes a second
        server = module.McpServer(name, config, self._agent.folder)
        try:
            await server.connect()
        except ConnectionError as error:
            self._not_started[name] = str(error)
        except asyncio.CancelledError:
            await server.close()
            raise
        self._servers[name] = server

    def _server_problems(self, environment: Environment) -> Iterator[Problem]:
        for name in self._servers:
            faults = [
                f"uses {variable}, which {'needs pass_env' if variable in self._agent.environment else 'is not set'}"
                for variable in self._agent.servers[name].unset_variables(environment)
            ]
            faults += [f"did not start: {self._not_started[name]}"] if name in self._not_started else []
            yield from (Problem(*self._place_of(name), f"the server {name} {fault}") for fault in faults)

    def _place_of(self, server: str) -> tuple[str, int]:
        path = self._agent.scan.mcp or MCP_FILE
        return path, line_of_server(self._agent.text(path), server)

    def _add_server_tools(self) -> None:
        """A server's own word that a tool only reads is not taken: that is for workbench.toml to say."""
        self._routes = {}
        taken = {tool.name for tool in self.tools}
        for server in (self._servers[name] for name in self._agent.servers if name in self._servers):
            version = hashlib.sha256(str(self._agent.servers[server.name]).encode()).hexdigest()[:12]
            path, line = self._place_of(server.name)
            for definition in server.definitions:
                name = safe_name(definition["name"])
                name = safe_name(f"{server.name}_{name}") if name in taken else name
                taken.add(name)
                self._routes[name] = server, definition["name"]
                renamed = definition | {"name": name}
                self.tools.append(
                    Tool(definition=renamed, kind="mcp", path=self._agent.place + path, line=line, version=version)
                )

    async def call(self, tool: Tool, arguments: Json, on_retry: Callable[[str], None] | None = None) -> ToolOutput:
        """Run a tool. One that only reads is tried again while its failure looks like one that passes."""
        retries: list[str] = []
        while True:
            answer = self._masked(await self._attempt(tool, arguments))
            failure = answer.failure
            if not failure or not failure.retry or failure.unrecoverable or tool.writes or len(retries) >= tool.retries:
                break
            backoff = min(FIRST_WAIT_SECONDS * 2.0 ** len(retries), LONGEST_WAIT_SECONDS) * random.uniform(0.75, 1)
            wait = backoff if failure.retry_after_seconds is None else failure.retry_after_seconds
            if wait > LONGEST_WAIT_SECONDS:
                break
            retries.append(f"{failure.message} Retry {len(retries) + 1} of {tool.retries} after {wait:.1f}s.")
            if on_retry:
                on_retry(retries[-1])
            await asyncio.sleep(wait)
        answer.retries = tuple(retries)
        if failure and tool.writes and failure.error == "unavailable":  # perhaps only after the effect
            advice = "It may have taken effect. Find out whether it did before calling it again."
            answer.failure = structs.replace(failure, retry=False, suggestion=advice)
        return answer

    async def dry_run(self, tool: Tool, arguments: Json) -> ToolOutput | None:
        """A preview of a call, or the business rule that it breaks. None where the tool has no dry run."""
        if not tool.dry_run or tool.kind != "python":
            return None
        return self._masked(await self._python.call(tool, arguments, dry_run=True))

    async def _attempt(self, tool: Tool, arguments: Json) -> ToolOutput:
        if tool.kind == "python":
            return await self._python.call(tool, arguments)
        if tool.name not in self._routes:
            return ToolOutput(failure=Failure(error="not_implemented", message=f"{tool.name} cannot be run here."))
        server, name = self._routes[tool.name]
        return await server.call(name, arguments, tool.timeout)

    def _masked(self, answer: ToolOutput) -> ToolOutput:
        agent = self._agent
        if answer.failure and agent.settings.mask_secrets:
            answer.failure = Failure(**agent.masker.value(structs.asdict(answer.failure)))
        answer.content = map_text(answer.content, agent.masked)
        answer.output, answer.traceback = agent.masked(answer.output), agent.masked(answer.traceback)
        return answer

    async def close(self) -> None:
        self._python.retire()
        await asyncio.gather(*(server.close() for server in self._servers.values()))
        self._servers = {}
