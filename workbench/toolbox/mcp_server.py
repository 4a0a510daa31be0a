"""The client of one MCP server."""

import asyncio
import json
import logging
import os
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED, CallToolResult

from workbench.agent.mcp_config import ServerConfig
from workbench.session.steps import Content, text_of
from workbench.toolbox.outputs import ToolFailure, ToolOutput, timed_out
from workbench.toolbox.process import OutputCapture
from workbench.toolbox.worker.results import MAX_RESULT_CHARS, mcp_blocks, too_large_message
from workbench.toolbox.worker.schemas import offered_definition, own_arguments
from workbench.util.json_fields import Json

T = TypeVar("T")

CONNECT_SECONDS = 60
PROBE_SECONDS = 5
_SDK_LOGGERS = ("mcp", "client")


class _McpRequestFailed(Exception):
    """The server is connected, but answered with an error or an invalid reply."""


class McpServer:
    """A connection to one MCP server, which is opened again if it dies.

    One task opens, holds and closes the connection, as the SDK requires.
    """

    def __init__(self, name: str, config: ServerConfig, folder: Path) -> None:
        self.name = name
        self.config = config
        self.definitions: list[Json] = []  # as they are offered to a model
        self.instructions = ""  # what the server wants a model to know about its tools
        self.starts = 0  # how often it has connected
        self._own_definitions: dict[str, Json] = {}
        self._folder = folder
        log_reader, log_writer = os.pipe()
        self._log = os.fdopen(log_writer, "w", buffering=1, errors="backslashreplace")
        self._logged = OutputCapture(log_reader)
        self._client: Client | None = None
        self._connection_task: asyncio.Task[None] | None = None
        self._should_disconnect = asyncio.Event()
        self._connecting = asyncio.Lock()
        # With no handler, the SDK's warnings about a server would be printed over the screen. `close` removes it.
        self._null_handler = logging.NullHandler()
        for logger in _SDK_LOGGERS:
            logging.getLogger(logger).addHandler(self._null_handler)

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    def copy(self) -> "McpServer":
        """Another client of the same server, which connects at its first call."""
        return McpServer(self.name, self.config, self._folder)

    async def connect(self) -> Client:
        """Connect and list the tools, unless already connected. Raises ConnectionError with the cause."""
        async with self._connecting:
            if self._log.closed:
                raise ConnectionError("it was stopped")
            if self._client is None:
                await self._disconnect()
                ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
                self._should_disconnect = asyncio.Event()
                self._connection_task = asyncio.create_task(self._hold_connection(ready))
                await asyncio.wait(
                    [ready, self._connection_task], timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
            if self._client is None:
                cause = _error_text(self._connection_task) or f"no answer in {CONNECT_SECONDS} seconds"
                await self._disconnect()
                raise ConnectionError(f"{cause} {self._take_log()[-300:]}".strip())
            return self._client

    async def _hold_connection(self, ready: asyncio.Future[None]) -> None:
        try:
            async with AsyncExitStack() as stack:
                # A result that breaks its output schema is still the result of a call that ran.
                client = Client(await self._transport(stack), validate_tool_results=False)
                await stack.enter_async_context(client)
                self._own_definitions = {definition["name"]: definition for definition in await _list_tools(client)}
                self.definitions = [offered_definition(each) for each in self._own_definitions.values()]
                self.instructions = (client.instructions or "").strip()
                self._client = client
                self.starts += 1
                ready.set_result(None)
                await self._should_disconnect.wait()
        finally:
            self._client = None

    async def _transport(self, stack: AsyncExitStack) -> Any:
        config = self.config
        if config.command:
            start = StdioServerParameters(command=config.command, args=[*config.args], env=config.env, cwd=self._folder)
            return stdio_client(start, errlog=self._log)
        if config.type.lower() == "sse":
            return sse_client(config.url, headers=config.headers)
        http = httpx2.AsyncClient(headers=config.headers, timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS))
        http.event_hooks["response"].append(self._log_http_error)
        return streamable_http_client(config.url, http_client=await stack.enter_async_context(http))

    async def _log_http_error(self, response: httpx2.Response) -> None:
        """Log a failed request's status, which the SDK's own error leaves out."""
        if response.is_error and response.request.method == "POST":
            print(f"HTTP {response.status_code} {response.reason_phrase}", file=self._log)

    async def call(self, name: str, arguments: Json, seconds: float) -> ToolOutput:
        """Call one of the server's tools. A timeout or a lost connection comes back as a failure."""
        sent = False
        try:
            await self._drop_if_dead(seconds)
            client = await self.connect()
            arguments = own_arguments(self._own_definitions.get(name, {}), arguments)
            sent = True
            output = _output_of(name, await self._request(client, client.call_tool(name, arguments), seconds))
        except TimeoutError:
            output = ToolOutput(failure=timed_out(name, seconds), lost=sent)
        except ConnectionError as error:
            output = ToolOutput(failure=self._unavailable(str(error)), lost=sent)
        except _McpRequestFailed as error:
            output = ToolOutput(failure=ToolFailure(error="mcp_error", message=str(error)))
        output.output = self._take_log()
        return output

    async def _drop_if_dead(self, seconds: float) -> None:
        """Probe the connection, and drop it if the server died or hung since the last call.

        If the call itself found that out, we could not tell whether a write had happened.
        """
        if client := self._client:
            try:
                await self._request(client, client.list_tools(cache_mode="bypass"), max(seconds, PROBE_SECONDS))
            except (ConnectionError, TimeoutError, _McpRequestFailed):
                self._forget(client)

    async def _request(self, client: Client, request: Coroutine[Any, Any, T], seconds: float) -> T:
        """Await a request to the server. Raises TimeoutError, ConnectionError or _McpRequestFailed.

        The connection's task is watched too, since a broken transport may end it and leave the request waiting.
        """
        connection_task = self._connection_task
        request_task = asyncio.create_task(request)
        assert connection_task
        try:
            done, _ = await asyncio.wait(
                [request_task, connection_task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            request_task.cancel()
        if not done:
            raise TimeoutError
        if request_task in done and not request_task.cancelled():
            error = request_task.exception()
            if error is None:
                return request_task.result()
            if not isinstance(error, MCPError) or error.code != CONNECTION_CLOSED:
                raise _McpRequestFailed(_error_text(request_task))
        self._forget(client)
        raise ConnectionError(_error_text(connection_task) or "the connection closed")

    def _forget(self, client: Client) -> None:
        if self._client is client:
            self._client = None

    def _unavailable(self, cause: str) -> ToolFailure:
        message = f"The MCP server {self.name} is not available: {cause}"
        suggestion = "It is started again for the next call."
        return ToolFailure(error="server_unavailable", message=message, suggestion=suggestion)

    def _take_log(self) -> str:
        """What the server has written to stderr since this was last called."""
        return "" if self._log.closed else self._logged.take()

    async def _disconnect(self) -> None:
        connection_task, self._connection_task = self._connection_task, None
        if connection_task:
            self._should_disconnect.set()
            if self._client is None:
                connection_task.cancel()
            await asyncio.wait([connection_task])
            _error_text(connection_task)  # retrieves its exception, which asyncio would otherwise log

    async def close(self) -> None:
        """Disconnect, which ends a server that we started."""
        await self._disconnect()
        if not self._log.closed:
            self._log.close()
            self._logged.close()
        for logger in _SDK_LOGGERS:
            logging.getLogger(logger).removeHandler(self._null_handler)


def _error_text(task: asyncio.Task[Any] | None) -> str:
    """The text of the exception that ended a task, or "" if none did."""
    if task is None or not task.done() or task.cancelled():
        return ""
    error = task.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if error is None:
        return ""
    return str(error) or type(error).__name__


async def _list_tools(client: Client) -> list[Json]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return [
        {"name": tool.name, "description": tool.description or "", "input_schema": tool.input_schema} for tool in tools
    ]


def _output_of(name: str, result: CallToolResult) -> ToolOutput:
    blocks = mcp_blocks(result.model_dump(mode="json", by_alias=True, exclude_none=True))
    content: Content = text_of(blocks) if all(block["type"] == "text" for block in blocks) else blocks
    if len(text_of(content)) > MAX_RESULT_CHARS:
        failure = ToolFailure(error="result_too_large", message=too_large_message(name), suggestion="Ask for less.")
        return ToolOutput(failure=failure)
    if result.is_error:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return ToolOutput(failure=ToolFailure.from_fields(json.loads(text_of(content))))
        return ToolOutput(failure=ToolFailure(error="tool_error", message=text_of(content) or "The tool failed."))
    return ToolOutput(content=content)
