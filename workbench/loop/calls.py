"""Putting one call to whatever answers it."""

import time
from collections.abc import Callable

from workbench.loop.bench import Bench
from workbench.session.blueprint import LOAD_SKILL, Blueprint, Json, Tool
from workbench.session.steps import Result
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
    untrusted = tool.untrusted
    if tool.kind != "builtin":
        answer = await bench.toolboxes[blueprint.name].call(tool, arguments, on_retry)
    elif tool.name == LOAD_SKILL:
        answer = load_skill(bench.agent_named(blueprint.name).folder, blueprint, arguments)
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
    )
    return result, answer
