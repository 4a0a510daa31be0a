"""A terminal debugger for the tool loops of AI agents.

Tool files import `tool` and `ToolError` from here. Notebooks and tests import `Debugger`.
"""

from typing import TYPE_CHECKING, Any

from workbench.authoring import ToolError, tool
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.debugger import Debugger

__all__ = ["Debugger", "ToolError", "WorkbenchError", "tool"]


def __getattr__(name: str) -> Any:
    """Import `Debugger` on first use, so that a tool file pays only for `tool`."""
    if name != "Debugger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from workbench.debugger import Debugger

    return Debugger
