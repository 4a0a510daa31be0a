"""Putting one call to whatever answers it."""

import time
from collections.abc import Callable

from workbench.agent.skill_files import files_read
from workbench.loop.bench import Bench
from workbench.session.blueprint import LOAD_SKILL, Blueprint, Json, Tool
from workbench.session.steps import Result, text_of
from workbench.session.trail import Trail
from workbench.toolbox.answers import Answer
from workbench.toolbox.builtin import load_skill, read_result


async def call_tool(
    bench: Bench,
    blueprint: Blueprint,
    trail: Trail,
    tool: Tool,
    arguments: Json,
    on_retry: Callable[[str], None] | None = None,
) -> tuple[Result, Answer]:
    began = time.monotonic()
    agent, untrusted = bench.agent_named(blueprint.name), tool.untrusted
    skill_files = {}
    if tool.kind != "builtin":
        answer = await bench.toolboxes[blueprint.name].call(tool, arguments, on_retry)
        skill_files = files_read(agent, blueprint, str(arguments), text_of(answer.content))
    elif tool.name == LOAD_SKILL:
        answer = load_skill(agent, blueprint, arguments)
    else:
        answer, untrusted = read_result(trail, blueprint, arguments)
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
