"""Putting one call to whatever answers it."""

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
    began = time.monotonic()
    agent, untrusted = runtime.agent_named(spec.name), tool.untrusted
    skill_files = {}
    if tool.kind != "builtin":
        answer = await runtime.toolboxes[spec.name].call(tool, arguments, on_retry)
        skill_files = files_read(agent, spec, str(arguments), text_of(answer.content))
    elif tool.name == LOAD_SKILL:
        answer = load_skill(agent, spec, arguments)
    else:
        answer, untrusted = read_result(history, spec, arguments)
    result = Result(
        content=answer.failure.text if answer.failure else answer.content,
        is_error=answer.failure is not None,
        output=answer.output,
        traceback=answer.traceback,
        seconds=round(time.monotonic() - began, 4),
        retries=answer.retries,
        version=tool.version,
        untrusted=untrusted,
        skill_files=skill_files,
    )
    return result, answer
