"""Running one tool call in its agent's toolbox, and making a result of the output."""

import time

from msgspec import structs

from workbench.loop.runtime import AgentRuntime
from workbench.session.spec import Tool
from workbench.session.steps import Result
from workbench.toolbox.outputs import ToolOutput
from workbench.toolbox.provider import CallContext
from workbench.util.json_fields import Json


async def call_tool(
    runtime: AgentRuntime, tool: Tool, arguments: Json, context: CallContext
) -> tuple[Result, ToolOutput]:
    """Run a tool. Returns its result, not yet added to any session, and the output that it was made from."""
    began = time.monotonic()
    spec = context.spec
    output = await runtime.toolbox_of(spec).call(tool, arguments, context)
    if tool.sandbox and output.failure and output.lost and tool.writes:
        output.failure = structs.replace(output.failure, message=f"{output.failure.message} Its changes were undone.")
    # A sandbox is rebuilt from the answered writes, so one that left no trace must not count as answered.
    left_no_trace = tool.sandbox and tool.writes and (output.lost or output.never_ran)
    result = Result(
        content=output.failure.text if output.failure else output.content,
        is_error=output.failure is not None,
        output=output.output,
        traceback=output.traceback,
        seconds=round(time.monotonic() - began, 4),
        retries=output.retries,
        version=tool.version,
        outcome="interrupted" if left_no_trace else "answered",
        untrusted=tool.untrusted or output.untrusted,
        literal_labels=output.literal_labels,
        state_notes=output.state_notes,
        files=output.files,
        ran_files=output.ran_files,
    )
    return result, output
