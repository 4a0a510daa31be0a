"""What a toolbox needs from whoever answers a kind of tool."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from workbench.agent.files import Problem
from workbench.session.history import History
from workbench.session.spec import AgentSpec, Tool
from workbench.toolbox.outputs import ToolOutput
from workbench.toolbox.run_state import RunState
from workbench.util.json_fields import Json


@dataclass(frozen=True)
class CallContext:
    """The run that makes a call."""

    spec: AgentSpec
    history: History
    state: RunState
    on_retry: Callable[[str], None] = field(default=lambda _: None)
    call_id: str = ""  # the model's id for the call, which some libraries hand to their tools


class ToolProvider(Protocol):
    """Lists some of an agent's tools, and answers their calls."""

    def list_tools(self) -> list[Tool]:
        """Its tools as they were declared. Their paths are relative to the agent's own folder."""

    def list_problems(self) -> list[Problem]:
        """What went wrong while they were loaded."""

    async def call(self, tool: Tool, arguments: Json, context: CallContext) -> ToolOutput:
        """Run one of its tools. A crash or a timeout comes back as a failure."""

    async def close(self) -> None:
        """End its processes and connections."""
