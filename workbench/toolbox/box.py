"""All of one agent's Python and MCP tools: what they are, and calling them."""

import asyncio
import hashlib
import importlib
import random
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from workbench.agent.environment import for_tools
from workbench.agent.files import MCP_FILE, Problem
from workbench.agent.folder import Agent
from workbench.agent.mcp_config import Server
from workbench.agent.settings import ToolSettings
from workbench.session.blocks import map_text, safe_name
from workbench.session.blueprint import Json, Tool, ToolKind
from workbench.session.secrets import Masker
from workbench.toolbox.answers import Answer, Failure
from workbench.toolbox.python_tools import Declared, PythonTools

if TYPE_CHECKING:
    from workbench.toolbox.mcp_server import McpServer

FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 30


class Toolbox:
    def __init__(self, agent: Agent) -> None:
        self.tools: list[Tool] = []  # as declared, before workbench.toml has its say
        self.problems: list[Problem] = []
        self.awaiting_consent: dict[str, Server] = {}
        self._agent = agent
        self._python = PythonTools(agent.folder, {}, {})
        self._tried: object = None
        self._python_problems: list[Problem] = []
        self._servers: dict[str, McpServer] = {}
        self._server_problems: dict[str, Problem] = {}
        self._routes: dict[str, tuple[McpServer, str]] = {}
        self._masker = Masker({})

    async def load(self, agent: Agent, may_start: Callable[[Agent, Server], bool]) -> None:
        """Catch up with the agent's files, restarting only what they changed."""
        self._agent = agent
        self._masker = Masker(agent.environment)
        environment = for_tools(agent.environment, agent.settings.pass_env)
        self.awaiting_consent = {n: server for n, server in agent.servers.items() if not may_start(agent, server)}
        await asyncio.gather(self._load_python(environment), self._load_servers(environment))
        problems = [*self._python_problems, *self._server_problems.values()]
        self.tools = [tool for each in self._python.declared if (tool := self._python_tool(each, problems))]
        self._add_server_tools()
        self.problems = [
            structs.replace(each, path=agent.place + each.path, message=self._mask(each.message)) for each in problems
        ]

    async def _load_python(self, environment: dict[str, str]) -> None:
        sources = self._agent.sources
        if self._tried == (sources, environment):
            return
        old, new = self._python, await self._discover(sources, environment)
        self._python_problems = new.problems
        broken = {problem.path for problem in new.problems if problem.fatal}
        last_good = {path: text for path, text in old.sources.items() if path in broken or "tools" in broken}
        if sources | last_good != sources:
            new.retire()
            new = await self._discover(last_good if "tools" in broken else sources | last_good, environment)
        old.retire()
        self._python, self._tried = new, (sources, environment)

    async def _discover(self, sources: dict[str, str], environment: dict[str, str]) -> PythonTools:
        python = PythonTools(self._agent.folder, sources, environment)
        await python.discover()
        return python

    def _python_tool(self, declared: Declared, problems: list[Problem]) -> Tool | None:
        try:
            options = msgspec.convert(declared.options, ToolSettings).given
        except msgspec.ValidationError as error:
            problems.append(Problem(declared.path, declared.line, f"@tool: {error}".replace("`$.", "`"), fatal=True))
            return None
        kind: ToolKind = "python"
        if not declared.runs:
            kind = "external" if declared.definition.get("type", "custom") == "custom" else "server"
        path, version = self._agent.place + declared.path, self._python.version(declared)
        return Tool(
            definition=declared.definition, kind=kind, path=path, line=declared.line, version=version, **options
        )

    async def _load_servers(self, environment: dict[str, str]) -> None:
        allowed = {n: server for n, server in self._agent.servers.items() if n not in self.awaiting_consent}
        for name, server in list(self._servers.items()):
            if name not in allowed or server.config != allowed[name].expanded(environment) or not server.definitions:
                await self._servers.pop(name).close()
        self._server_problems = {
            name: Problem(MCP_FILE, 1, f"the server {name} uses {', '.join(unset)}, which is not set")
            for name, server in allowed.items()
            if (unset := server.unset_variables(environment))
        }
        starting = (name for name in allowed if name not in self._servers)
        await asyncio.gather(*(self._start_server(name, allowed[name].expanded(environment)) for name in starting))

    async def _start_server(self, name: str, config: Server) -> None:
        module = await asyncio.to_thread(importlib.import_module, "workbench.toolbox.mcp_server")  # takes a second
        self._servers[name] = module.McpServer(name, config, self._agent.folder)
        try:
            await self._servers[name].connect()
        except ConnectionError as error:
            self._server_problems[name] = Problem(MCP_FILE, 1, f"the server {name} did not start: {error}")

    def _add_server_tools(self) -> None:
        """A server's own word that a tool only reads is not taken: that is for workbench.toml to say."""
        self._routes = {}
        taken = {tool.name for tool in self.tools}
        for server in (self._servers[name] for name in self._agent.servers if name in self._servers):
            version = hashlib.sha256(str(self._agent.servers[server.name]).encode()).hexdigest()[:12]
            for definition in server.definitions:
                name = safe_name(definition["name"])
                name = safe_name(f"{server.name}_{name}") if name in taken else name
                taken.add(name)
                self._routes[name] = server, definition["name"]
                path = self._agent.place + MCP_FILE
                self.tools.append(Tool(definition=definition | {"name": name}, kind="mcp", path=path, version=version))

    async def call(self, tool: Tool, arguments: Json, on_retry: Callable[[str], None] | None = None) -> Answer:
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
        return answer

    async def dry_run(self, tool: Tool, arguments: Json) -> Answer | None:
        """A preview of a call, or the business rule that it breaks. None where the tool has no dry run."""
        if not tool.dry_run or tool.kind != "python":
            return None
        return self._masked(await self._python.call(tool, arguments, dry_run=True))

    async def _attempt(self, tool: Tool, arguments: Json) -> Answer:
        if tool.kind == "python":
            return await self._python.call(tool, arguments)
        if tool.name not in self._routes:
            return Answer(failure=Failure(error="not_implemented", message=f"{tool.name} cannot be run here."))
        server, name = self._routes[tool.name]
        return await server.call(name, arguments, tool.timeout)

    def _mask(self, text: str) -> str:
        return self._masker.text(text) if self._agent.settings.mask_secrets else text

    def _masked(self, answer: Answer) -> Answer:
        if answer.failure and self._agent.settings.mask_secrets:
            answer.failure = Failure(**self._masker.value(structs.asdict(answer.failure)))
        answer.content = map_text(answer.content, self._mask)
        answer.output, answer.traceback = self._mask(answer.output), self._mask(answer.traceback)
        return answer

    async def close(self) -> None:
        self._python.retire()
        await asyncio.gather(*(server.close() for server in self._servers.values()))
        self._servers = {}
