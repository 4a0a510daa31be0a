"""The provider of `load_skill` and `read_result`, which need no process."""

from workbench.agent.files import Problem
from workbench.agent.folder import Agent
from workbench.session.spec import LOAD_SKILL, Tool
from workbench.toolbox.builtin import LOAD_SKILL_TOOL, READ_RESULT_TOOL, load_skill, read_result
from workbench.toolbox.outputs import ToolOutput
from workbench.toolbox.provider import CallContext
from workbench.util.json_fields import Json


class BuiltinTools:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def list_tools(self) -> list[Tool]:
        tools = []
        if any(skill.mode == "on-demand" for skill in self._agent.skills):
            tools.append(LOAD_SKILL_TOOL)
        if self._agent.settings.read_result:
            tools.append(READ_RESULT_TOOL)
        return tools

    def list_problems(self) -> list[Problem]:
        return []

    async def call(self, tool: Tool, arguments: Json, context: CallContext) -> ToolOutput:
        if tool.name == LOAD_SKILL:
            return load_skill(self._agent, context.spec, arguments)
        output, untrusted = read_result(context.history, context.spec, arguments)
        output.untrusted = untrusted
        return output

    async def close(self) -> None:
        """There is nothing to end."""
