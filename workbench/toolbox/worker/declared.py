"""A tool that is declared in a file, whichever way it was declared."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workbench.toolbox.worker import Json

CALL_ID: ContextVar[str] = ContextVar("CALL_ID")  # the model's id for the call that is running


@dataclass
class DiscoveredTool:
    """How to describe a tool, how to call it, and where it is."""

    name: str
    define: Callable[[], Json]  # builds its definition, which may be slow or fail
    invoke: Callable[[Json], Any] | None  # None for a tool that cannot be run
    function: Any = None  # the user's own function, which gives its place and its options
    path: str = ""
    line: int = 0
    options: Json = field(default_factory=dict)
    returns_blocks: bool = False  # a list of text blocks that it returns is sent as blocks
    code_path: str = ""  # the file of the function that a hand-written definition names
    from_docstring: bool = False  # its description is a whole docstring, with the notes on arguments
    prints_result: bool = False  # its library turns what it returns into text, with `str`
    lacks: str = ""  # what it needs that only its library's own loop can give

    @cached_property
    def definition(self) -> Json:
        return self.define()


def api_definition(name: Any, description: Any, schema: Any) -> Json:
    return {"name": name, "description": description or "", "input_schema": schema or {"type": "object"}}
