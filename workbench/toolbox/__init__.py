"""Who answers a call: Python tools in worker processes, and MCP servers."""
