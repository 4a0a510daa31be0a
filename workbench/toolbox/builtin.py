"""The tools that the workbench itself offers a model."""

from posixpath import dirname

from workbench.agent.folder import Agent
from workbench.agent.skill_files import read_skill_file
from workbench.agent.skills import other_files
from workbench.errors import InputError
from workbench.session.history import History
from workbench.session.spec import LOAD_SKILL, MAX_RESULT_CHARS, READ_RESULT, AgentSpec, Tool
from workbench.toolbox.outputs import ToolFailure, ToolOutput
from workbench.util.json_fields import Json


def definition(name: str, description: str, properties: Json, required: list[str]) -> Json:
    """A tool definition in the API's form, which allows no arguments other than `properties`."""
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return {"name": name, "description": description, "input_schema": schema}


LOAD_SKILL_TOOL = Tool(
    kind="builtin",
    read_only=True,
    max_result_chars=10 * MAX_RESULT_CHARS,
    definition=definition(
        LOAD_SKILL,
        "Load the instructions of one of the available skills, or one of the files that a loaded skill lists.",
        {
            "name": {"type": "string", "description": "The skill's name."},
            "file": {"type": "string", "description": "A file that the skill lists. Leave out for its instructions."},
        },
        ["name"],
    ),
)

READ_RESULT_TOOL = Tool(
    kind="builtin",
    read_only=True,
    max_result_chars=10 * MAX_RESULT_CHARS,
    definition=definition(
        READ_RESULT,
        "Read on in a tool result that was shortened.",
        {
            "call_id": {"type": "string", "description": "The id that the shortened result names."},
            "offset": {"type": "integer", "minimum": 0, "description": "The character to start at."},
        },
        ["call_id", "offset"],
    ),
)


def load_skill(agent: Agent, spec: AgentSpec, arguments: Json) -> ToolOutput:
    """Run the `load_skill` tool: give a skill's instructions, or one of its other files."""
    skill = spec.skills_by_name.get(arguments["name"])
    if skill is None or skill.mode == "off":
        known = ", ".join(each.name for each in spec.skills if each.mode == "on-demand")
        message = f"There is no skill named {arguments['name']}."
        return ToolOutput(
            failure=ToolFailure(error="unknown_skill", message=message, suggestion=f"Use one of: {known}.")
        )
    names = other_files(agent.folder, skill)
    files = ", ".join(names)
    if not arguments.get("file"):
        listing = f"\n\nThis skill's files, for {LOAD_SKILL}: {files}" if files else ""
        base = ""
        if agent.settings.builtin_tools or any(name.startswith("scripts/") for name in names):
            # Claude Code's words, which skills are written for. The path is from where tools run.
            base = f"Base directory for this skill: {dirname(skill.path) or '.'}\n\n"
        return ToolOutput(content=base + skill.body + listing)
    try:
        return ToolOutput(content=read_skill_file(agent, skill, arguments["file"]))
    except InputError as error:
        suggestion = f"Its files are: {files}." if files else "It has no other files."
        return ToolOutput(failure=ToolFailure(error="unknown_file", message=str(error), suggestion=suggestion))


def read_result(history: History, spec: AgentSpec, arguments: Json) -> tuple[ToolOutput, bool]:
    """Run the `read_result` tool: give a page of an earlier result, and whether that result is untrusted."""
    for invocation in reversed(history.invocations):
        if invocation.call.id == arguments["call_id"] and invocation.result:
            tool = spec.tools_by_name.get(invocation.call.name)
            text, start = invocation.result.text, int(arguments["offset"])
            end = start + (tool.max_result_chars if tool else MAX_RESULT_CHARS)
            more = f"\n[More follows from offset {end} of {len(text)}.]" if end < len(text) else "\n[The end.]"
            return ToolOutput(content=text[start:end] + more), invocation.result.untrusted
    message = f"No result has the call id {arguments['call_id']}."
    suggestion = "Use the call_id that the shortened result names."
    return ToolOutput(failure=ToolFailure(error="unknown_call", message=message, suggestion=suggestion)), False
