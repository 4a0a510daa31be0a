"""An MCP server with schemas and results as real ones have them."""

import json
import sys

from tests.toolbox.harness import agent_of
from workbench.sources.agents import spans_of_agent

SERVER = r"""
import json, sys

SCHEMA = {"anyOf": [{"properties": {"filter[author]": {"type": "string", "pattern": "^\\p{L}+$"}}}], "type": "object"}
TOOL = {"name": "find", "inputSchema": SCHEMA, "outputSchema": {"type": "object", "required": ["absent"]}}
for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params") or {}
    results = {
        "initialize": {
            "protocolVersion": given.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "books", "version": "1"},
            "instructions": "Search by author first.",
        },
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": "1 book"}], "structuredContent": given.get("arguments")},
    }
    reply = {"error": {"code": -32601, "message": "Unknown."}}
    if request["method"] in results:
        reply = {"result": results[request["method"]]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""


async def test_a_plugins_server_is_called_and_all_that_it_says_reaches_the_model(tmp_path, api):
    servers = {"books": {"command": sys.executable, "args": ["tools/server.py"]}, "chat": {"type": "ws", "url": "x"}}
    async with agent_of(tmp_path, {"tools/server.py": SERVER, ".mcp.json": json.dumps(servers)}, api) as agent:
        assert agent.problems == [".mcp.json:1: the server chat: the type ws is not stdio, http or sse. It is left out"]
        (key,) = agent.tools["find"].schema["properties"]
        assert "[" not in key
        text = await agent.text("find", **{key: "Émile"})
        assert api.requests[-1]["system"] == "# Instructions of the MCP server books\n\nSearch by author first."
        assert spans_of_agent(agent.runtime.specs[""]) == []  # prompts/system.md did not say it
        assert (text.splitlines()[0], json.loads(text.splitlines()[-1])) == ("1 book", {"filter[author]": "Émile"})
