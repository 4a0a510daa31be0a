"""Giving each run a connection of its own to an MCP server. For a command, that is a process of its own."""

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from workbench.session.effects import notes_on
from workbench.session.spec import Tool
from workbench.session.steps import Call, call_key
from workbench.toolbox.outputs import NOT_DONE_HERE, STATE_LOST, ToolOutput
from workbench.toolbox.run_state import RunState
from workbench.util.json_fields import Json

if TYPE_CHECKING:
    from workbench.toolbox.mcp_server import McpServer


class _RemoteWrite(NamedTuple):
    connection: "_RunConnection"
    name: str
    input: Json


class McpConnections:
    """The connections to one server. The first run gets the one that listed the tools, and later runs open theirs."""

    def __init__(self, listed: "McpServer") -> None:
        self.listed = listed  # its definitions and instructions outlast its connection
        self._listed_is_taken = False
        self._open = {listed}
        self._closing: set[asyncio.Task[None]] = set()
        self._starting = asyncio.Semaphore(os.cpu_count() or 1)  # more at once would only time out
        self._remote_writes: list[_RemoteWrite] = []

    async def call(self, state: RunState, tool: Tool, name: str, arguments: Json, writes: list[Call]) -> ToolOutput:
        """Call `tool`, which the server knows as `name`. `writes` are those to this server on the run's path."""
        connection = state.processes(self, self._connect)
        if self.listed.config.command:
            return await self._call_own_process(connection, tool, name, arguments, writes)

        if tool.writes:
            self._remote_writes.append(_RemoteWrite(connection, tool.name, arguments))
        output = await connection.call(tool, name, arguments)
        own = {call.key for call in writes}
        others = [
            each
            for each in self._remote_writes
            if each.connection is not connection and call_key(each.name, each.input) not in own
        ]
        sentence = "{} was sent to the same server by another run, so a result may show its effect."
        output.state_notes = notes_on(others, sentence)
        return output

    async def _call_own_process(
        self, connection: "_RunConnection", tool: Tool, name: str, arguments: Json, writes: list[Call]
    ) -> ToolOutput:
        if not connection.server.starts:
            await self._start(connection.server)
        output = await connection.call(tool, name, arguments)
        done = connection.writes_of_process
        output.state_notes = notes_on([call for call in writes if call.key not in done], NOT_DONE_HERE)
        if output.lost and not connection.server.is_connected:
            output.state_notes += notes_on([call for call in writes if call.key in done], STATE_LOST)
        return output

    async def _start(self, server: "McpServer") -> None:
        async with self._starting:
            if self._closing:  # a process that is ending may still hold a port or a lock
                await asyncio.wait(self._closing)
            with suppress(ConnectionError):  # the call tries again, and reports it
                await server.connect()

    def _connect(self) -> "_RunConnection":
        server = self.listed.copy() if self._listed_is_taken else self.listed
        self._listed_is_taken = True
        self._open.add(server)
        return _RunConnection(server, self)

    def close_soon(self, server: "McpServer") -> None:
        if server in self._open:
            self._open.remove(server)
            task = asyncio.create_task(server.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for server in list(self._open):
            self.close_soon(server)
        await asyncio.gather(*self._closing)


class _RunConnection:
    """One run's connection, which ends with the run."""

    def __init__(self, server: "McpServer", owner: McpConnections) -> None:
        self.server = server
        self._owner = owner
        self._writes: list[tuple[int, bytes]] = []  # each write's `Call.key`, after the number of the start that did it
        self._running_calls = 0
        self._retired = False

    @property
    def writes_of_process(self) -> set[bytes]:
        """The keys of the writes since the server was last started."""
        return {key for start, key in self._writes if start == self.server.starts}

    async def call(self, tool: Tool, name: str, arguments: Json) -> ToolOutput:
        self._running_calls += 1
        try:
            output = await self.server.call(name, arguments, tool.timeout)
        finally:
            self._running_calls -= 1
            self._close_if_done()
        if tool.writes:
            self._writes.append((self.server.starts, call_key(tool.name, arguments)))
        return output

    def retire(self) -> None:
        self._retired = True
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self._retired and not self._running_calls:
            self._owner.close_soon(self.server)
