"""The tools of one agent's MCP servers."""

import asyncio
import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import structs

from workbench.agent.environment import for_tools
from workbench.agent.files import MCP_FILE, Problem
from workbench.agent.folder import Agent
from workbench.agent.interpreter import Relocation
from workbench.agent.mcp_config import ServerConfig, line_of_server
from workbench.session.api_rules.blocks import safe_name
from workbench.session.effects import answered_calls
from workbench.session.spec import Tool
from workbench.toolbox.mcp_runs import McpConnections
from workbench.toolbox.outputs import ToolOutput, not_implemented
from workbench.toolbox.provider import CallContext
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    from workbench.toolbox.mcp_server import McpServer


class McpTools:
    """Lists the tools of the allowed servers, and routes each call to its server."""

    def __init__(self, agent: Agent) -> None:
        self.awaiting_consent: dict[str, ServerConfig] = {}  # the servers that the user has not allowed yet
        self.taken_names: set[str] = set()  # those of the agent's other tools
        self._agent = agent
        self._servers: dict[str, McpConnections] = {}
        self._start_errors: dict[str, str] = {}  # by server name
        self._routes: dict[str, tuple[McpConnections, str]] = {}  # by our name for a tool: its server, its own name

    @property
    def complete(self) -> bool:
        """Whether every server has listed its tools."""
        return not (self.awaiting_consent or self._start_errors)

    async def load(
        self, agent: Agent, may_start: Callable[[Agent, ServerConfig], bool], relocation: Relocation | None
    ) -> None:
        """Stop the servers that were removed or changed, and start the allowed ones that are not running."""
        changed = {path for path, _ in self._agent.scan.stamps.items() ^ agent.scan.stamps.items()}
        # A server that hangs at its start must not hold up every save of a skill.
        retry_failed = not changed or agent.scan.mcp in changed
        self._agent = agent
        self.awaiting_consent = {name: server for name, server in agent.servers.items() if not may_start(agent, server)}
        environment = for_tools(agent.environment, agent.settings.pass_env)
        passed = {name: environment[name] for name in self._agent.settings.pass_env if name in environment}
        wanted = {}
        for name, server in self._agent.servers.items():
            if name not in self.awaiting_consent:
                config = server.expanded(environment)
                wanted[name] = structs.replace(config, env=passed | config.env)
                if relocation and config.command:
                    wanted[name] = relocation.server(wanted[name])
        for name, running in list(self._servers.items()):
            if running.listed.config != wanted.get(name) or (retry_failed and name in self._start_errors):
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
        self._servers[name] = McpConnections(server)

    def list_problems(self) -> list[Problem]:
        environment = for_tools(self._agent.environment, self._agent.settings.pass_env)
        problems = []
        for name in self._servers:
            faults = []
            for variable in self._agent.servers[name].unset_variables(environment):
                reason = "needs pass_env" if variable in self._agent.environment else "is not set"
                faults.append(f"uses {variable}, which {reason}")
            if name in self._start_errors:
                faults.append(f"did not start: {self._start_errors[name]}")
            problems += [Problem(*self._location_of(name), f"the server {name} {fault}") for fault in faults]
        return problems

    def _location_of(self, server: str) -> tuple[str, int]:
        """The file and line that configure a server."""
        path = self._agent.scan.mcp or MCP_FILE
        return path, line_of_server(self._agent.text(path), server)

    def list_tools(self) -> list[Tool]:
        """The servers' tools. One whose name is taken gets its server's name as a prefix.

        A server's own read-only hint is not trusted: only workbench.toml can mark such a tool as read-only.
        """
        self._routes = {}
        tools = []
        for server_name, config in self._agent.servers.items():
            server = self._servers.get(server_name)
            if server is None:
                continue
            version = hashlib.sha256(str(config).encode()).hexdigest()[:12]
            path, line = self._location_of(server_name)
            instructions = self._agent.masked(server.listed.instructions)
            if instructions:
                instructions = f"# Instructions of the MCP server {server_name}\n\n{instructions}"
            for definition in server.listed.definitions:
                name = safe_name(definition["name"])
                if name in self.taken_names or name in self._routes:
                    name = safe_name(f"{server_name}_{name}")
                self._routes[name] = server, definition["name"]
                renamed = definition | {"name": name}
                tools.append(
                    Tool(
                        definition=renamed,
                        kind="mcp",
                        path=path,
                        line=line,
                        version=version,
                        server_instructions=instructions,
                    )
                )
        return tools

    async def call(self, tool: Tool, arguments: Json, context: CallContext) -> ToolOutput:
        if tool.name not in self._routes:
            return ToolOutput(failure=not_implemented(tool.name), never_ran=True)
        server, name = self._routes[tool.name]
        of_server = {each for each, (other, _) in self._routes.items() if other is server}
        writing = [each.name for each in context.spec.tools if each.writes and each.name in of_server]
        writes = [each.call for each in answered_calls(context.history, context.spec.name, writing)]
        return await server.call(context.state, tool, name, arguments, writes)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))
        self._servers = {}


def _import_server_class() -> "type[McpServer]":
    """Import the MCP client. That takes a second, so it is done only when needed, and in a thread."""
    from workbench.toolbox.mcp_server import McpServer

    return McpServer
