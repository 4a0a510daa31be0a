"""The tools of an MCP server object in a tool file, reached through its library's own client, in memory."""

import asyncio
from functools import partial
from importlib import import_module
from typing import Any

from workbench.authoring import ToolError
from workbench.toolbox.worker import Json
from workbench.toolbox.worker.declared import DiscoveredTool
from workbench.toolbox.worker.results import class_names, mcp_blocks
from workbench.toolbox.worker.written import anthropic_form


class _InMemoryClient:
    """Connects at the first call and stays connected, so that what the server sets up at its start lasts."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self._is_fastmcp = "fastmcp.FastMCP" in class_names(type(server))
        self._client: Any = None
        self._connection: asyncio.Task[None] | None = None

    def _connect(self) -> Any:
        if self._is_fastmcp:
            return import_module("fastmcp").Client(self._server)
        if hasattr(import_module("mcp"), "Client"):
            return import_module("mcp").Client(self._server)
        low_level = getattr(self._server, "_mcp_server", self._server)  # mcp 1
        return import_module("mcp.shared.memory").create_connected_server_and_client_session(low_level)

    async def definitions(self) -> list[Json]:
        async with self._connect() as client:
            listed = await client.list_tools()
        return [anthropic_form(_as_sent(tool)) for tool in getattr(listed, "tools", listed)]

    async def _hold_connection(self, ready: "asyncio.Future[Any]") -> None:
        """One task opens and holds the connection, as the SDK requires."""
        async with self._connect() as client:
            ready.set_result(client)
            await asyncio.Event().wait()

    async def call(self, name: str, arguments: Json) -> Any:
        if self._connection is None or self._connection.done():
            ready = asyncio.get_running_loop().create_future()
            self._connection = asyncio.create_task(self._hold_connection(ready))
            await asyncio.wait([ready, self._connection], return_when=asyncio.FIRST_COMPLETED)
            self._client = ready.result() if ready.done() else self._connection.result()
        call = self._client.call_tool_mcp if self._is_fastmcp else self._client.call_tool
        result = _as_sent(await call(name, arguments))
        blocks = mcp_blocks(result)
        text = "\n".join(block.get("text", "") for block in blocks)
        if result.get("isError"):
            raise ToolError(text or "The tool failed.")
        return text if all(block["type"] == "text" for block in blocks) else blocks


def _as_sent(message: Any) -> Json:
    fields: Json = message.model_dump(mode="json", by_alias=True, exclude_none=True)
    return fields


def server_tools(server: Any) -> list[DiscoveredTool]:
    """List a server's tools. No connection stays open."""
    client = _InMemoryClient(server)
    return [
        DiscoveredTool(
            definition["name"], partial(dict, definition), partial(client.call, definition["name"]), prints_result=True
        )
        for definition in asyncio.run(client.definitions())
    ]
