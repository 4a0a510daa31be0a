"""Running one tool call: in the agent's toolbox, or here if the tool is built in."""

import time
from collections.abc import Callable

from workbench.agent.skill_files import files_read
from workbench.loop.runtime import AgentRuntime
from workbench.session.history import History
from workbench.session.spec import LOAD_SKILL, AgentSpec, Tool
from workbench.session.steps import Result, text_of
from workbench.toolbox.builtin import load_skill, read_result
from workbench.toolbox.outputs import ToolOutput
from workbench.util.json_fields import Json


async def call_tool(
    runtime: AgentRuntime,
    spec: AgentSpec,
    history: History,
    tool: Tool,
    arguments: Json,
    on_retry: Callable[[str], None] | None = None,
) -> tuple[Result, ToolOutput]:
    """Run a tool. Returns its result, not yet added to any session, and the output that it was made from."""
    began = time.monotonic()
    agent = runtime.agent_named(spec.name)
    untrusted = tool.untrusted
    skill_files = {}
    if tool.kind != "builtin":
        output = await runtime.toolboxes[spec.name].call(tool, arguments, on_retry)
        skill_files = files_read(agent, spec, str(arguments), text_of(output.content))
    elif tool.name == LOAD_SKILL:
        output = load_skill(agent, spec, arguments)
    else:
        output, untrusted = read_result(history, spec, arguments)
    result = Result(
        content=output.failure.text if output.failure else output.content,
        is_error=output.failure is not None,
        output=output.output,
        traceback=output.traceback,
        seconds=round(time.monotonic() - began, 4),
        retries=output.retries,
        version=tool.version,
        untrusted=untrusted,
        skill_files=skill_files,
        literal_labels=output.literal_labels,
    )
    return result, output
