"""A terminal debugger for the tool loops of AI agents. Tool files import `tool` and `ToolError` from here."""

from workbench.authoring import ToolError, tool

__all__ = ["ToolError", "tool"]
