"""Running an agent's tools: Python tools in worker processes, MCP servers and the built-in tools."""
