"""An MCP server: on stdio, or over HTTP on the listening socket whose descriptor is its argument."""

import os
import sys

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("demo")


@server.tool(name="demo.echo")
def echo(text: str) -> str:
    """Say it back."""
    print("echoing", file=sys.stderr, flush=True)
    return text


@server.tool()
def variables(names: list[str]) -> str:
    return " ".join(os.environ.get(name, "-") for name in names)


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def picture() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("Not today.")


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        import socket

        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        print("A banner, which is not JSON.", flush=True)
        server.run()
