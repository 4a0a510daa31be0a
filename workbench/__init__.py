"""A terminal debugger for the tool loops of AI agents.

Tool files import `tool` and `ToolError` from here. Notebooks and tests import `Debugger` and `read_runs`.
"""

from typing import TYPE_CHECKING, Any

from workbench.authoring import ToolError, tool
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.debugger import Debugger
    from workbench.debugger.runs import read_runs

__all__ = ["Debugger", "ToolError", "WorkbenchError", "read_runs", "tool"]


def __getattr__(name: str) -> Any:
    """Import the debugger on first use, so that a tool file pays only for `tool`."""
    if name == "read_runs":
        from workbench.debugger.runs import read_runs

        return read_runs
    if name != "Debugger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from workbench.debugger import Debugger

    return Debugger
