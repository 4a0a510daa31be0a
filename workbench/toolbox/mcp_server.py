"""One MCP server. A single task owns its connection, as the SDK requires, and a dead one is opened again."""

import asyncio
import json
import logging
import tempfile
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
from workbench.session.steps import Content, text_blocks, text_of
from workbench.toolbox.outputs import Failure, ToolOutput, timed_out
from workbench.util.json_fields import Json

T = TypeVar("T")

CONNECT_SECONDS = 60
PROBE_SECONDS = 5
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")

# With no handler, the SDK's complaints about a server would be printed over the screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _Refused(Exception):
    """The server answered, with an error or with nonsense."""


class McpServer:
    def __init__(self, name: str, config: ServerConfig, folder: Path) -> None:
        self.name = name
        self.config = config
        self.definitions: list[Json] = []
        self._folder = folder
        self._log = tempfile.TemporaryFile("a+", errors="backslashreplace")  # noqa: SIM115 (lives until `close`)
        self._log_read = 0
        self._client: Client | None = None
        self._owner: asyncio.Task[None] | None = None
        self._leave = asyncio.Event()
        self._connecting = asyncio.Lock()

    async def connect(self) -> Client:
        """Raises ConnectionError with the cause."""
        async with self._connecting:
            if self._client is None:
                await self._disconnect()
                ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
                self._leave = asyncio.Event()
                self._owner = asyncio.create_task(self._own(ready))
                await asyncio.wait([ready, self._owner], timeout=CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if self._client is None:
                cause = _cause(self._owner) or f"no answer in {CONNECT_SECONDS} seconds"
                await self._disconnect()
                raise ConnectionError(f"{cause} {self._new_output()[-300:]}".strip())
            return self._client

    async def _own(self, ready: asyncio.Future[None]) -> None:
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await self._transport(stack)))
                self.definitions = await _list_tools(client)
                self._client = client
                ready.set_result(None)
                await self._leave.wait()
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
        http.event_hooks["response"].append(self._note_refusal)
        return streamable_http_client(config.url, http_client=await stack.enter_async_context(http))

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's own error leaves the status out."""
        if response.is_error and response.request.method == "POST":
            print(f"HTTP {response.status_code} {response.reason_phrase}", file=self._log)

    async def call(self, name: str, arguments: Json, seconds: float) -> ToolOutput:
        sent = False
        try:
            await self._drop_if_dead(seconds)
            client = await self.connect()
            sent = True
            answer = _answer_of(await self._request(client, client.call_tool(name, arguments), seconds))
        except TimeoutError:
            answer = ToolOutput(failure=timed_out(name, seconds), lost=sent)
        except ConnectionError as error:
            answer = ToolOutput(failure=self._unavailable(str(error)), lost=sent)
        except _Refused as error:
            answer = ToolOutput(failure=Failure(error="mcp_error", message=str(error)))
        answer.output = self._new_output()
        return answer

    async def _drop_if_dead(self, seconds: float) -> None:
        """A server that died or hung between calls shows it only when asked. A write must not be that question."""
        if client := self._client:
            try:
                await self._request(client, client.list_tools(cache_mode="bypass"), max(seconds, PROBE_SECONDS))
            except (ConnectionError, TimeoutError, _Refused):
                self._forget(client)

    async def _request(self, client: Client, request: Coroutine[Any, Any, T], seconds: float) -> T:
        """Raises TimeoutError, ConnectionError or _Refused. A broken transport may end only the owner's task."""
        owner, asking = self._owner, asyncio.create_task(request)
        assert owner
        try:
            done, _ = await asyncio.wait([asking, owner], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if not done:
            raise TimeoutError
        if asking in done and not asking.cancelled():
            error = asking.exception()
            if error is None:
                return asking.result()
            if not isinstance(error, MCPError) or error.code != CONNECTION_CLOSED:
                raise _Refused(_cause(asking))
        self._forget(client)
        raise ConnectionError(_cause(owner) or "the connection closed")

    def _forget(self, client: Client) -> None:
        if self._client is client:
            self._client = None

    def _unavailable(self, cause: str) -> Failure:
        message = f"The MCP server {self.name} is not available: {cause}"
        suggestion = "It is started again for the next call."
        return Failure(error="server_unavailable", message=message, suggestion=suggestion)

    def _new_output(self) -> str:
        self._log.seek(self._log_read)
        text = self._log.read(100_000)
        self._log_read = self._log.seek(0, 2)
        return text

    async def _disconnect(self) -> None:
        owner, self._owner = self._owner, None
        if owner:
            self._leave.set()
            if self._client is None:
                owner.cancel()
            await asyncio.wait([owner])
            _cause(owner)

    async def close(self) -> None:
        await self._disconnect()
        self._log.close()


def _cause(task: asyncio.Task[Any] | None) -> str:
    error = task.exception() if task and task.done() and not task.cancelled() else None
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__) if error else ""


async def _list_tools(client: Client) -> list[Json]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return [{"name": t.name, "description": t.description or "", "input_schema": t.input_schema} for t in tools]


def _answer_of(result: CallToolResult) -> ToolOutput:
    blocks = [_block_of(part.model_dump(mode="json", exclude_none=True)) for part in result.content]
    if not blocks and result.structured_content is not None:
        blocks = text_blocks(json.dumps(result.structured_content, ensure_ascii=False))
    content: Content = text_of(blocks) if all(block["type"] == "text" for block in blocks) else blocks
    if result.is_error:
        with suppress(ValueError, TypeError, KeyError):
            return ToolOutput(failure=Failure.from_fields(json.loads(text_of(content))))
        return ToolOutput(failure=Failure(error="tool_error", message=text_of(content) or "The tool failed."))
    return ToolOutput(content=content)


def _block_of(part: Json) -> Json:
    """The API takes text and images. Anything else is described, without its bytes."""
    if part["type"] == "image" and part["mime_type"] in _IMAGE_TYPES:
        return {"type": "image", "source": {"type": "base64", "media_type": part["mime_type"], "data": part["data"]}}
    inner = part.get("resource", part)
    described = {key: value for key, value in inner.items() if key not in ("data", "blob")}
    return {"type": "text", "text": inner["text"] if "text" in inner else json.dumps(described, ensure_ascii=False)}
