"""The tools that the workbench itself offers a model."""

from workbench.agent.folder import Agent
from workbench.agent.skill_files import read_skill_file
from workbench.agent.skills import other_files
from workbench.errors import InputError
from workbench.session.blueprint import LOAD_SKILL, MAX_RESULT_CHARS, READ_RESULT, Blueprint, Json, Tool
from workbench.session.trail import Trail
from workbench.toolbox.answers import Answer, Failure


def definition(name: str, description: str, properties: Json, required: list[str]) -> Json:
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


def load_skill(agent: Agent, blueprint: Blueprint, arguments: Json) -> Answer:
    skill = blueprint.skills_by_name.get(arguments["name"])
    if skill is None or skill.mode == "off":
        names = ", ".join(each.name for each in blueprint.skills if each.mode == "on-demand")
        message = f"There is no skill named {arguments['name']}."
        return Answer(failure=Failure(error="unknown_skill", message=message, suggestion=f"Use one of: {names}."))
    files = ", ".join(other_files(agent.folder, skill))
    if not arguments.get("file"):
        return Answer(content=skill.body + (f"\n\nThis skill's files, for {LOAD_SKILL}: {files}" if files else ""))
    try:
        return Answer(content=read_skill_file(agent, skill, arguments["file"]))
    except InputError as error:
        suggestion = f"Its files are: {files}." if files else "It has no other files."
        return Answer(failure=Failure(error="unknown_file", message=str(error), suggestion=suggestion))


def read_result(trail: Trail, blueprint: Blueprint, arguments: Json) -> tuple[Answer, bool]:
    """The next page of an earlier result, and whether it is untrusted."""
    for exchange in reversed(trail.exchanges):
        if exchange.call.id == arguments["call_id"] and exchange.result:
            tool = blueprint.tools_by_name.get(exchange.call.name)
            text, start = exchange.result.text, int(arguments["offset"])
            end = start + (tool.max_result_chars if tool else MAX_RESULT_CHARS)
            more = f"\n[More follows from offset {end} of {len(text)}.]" if end < len(text) else "\n[The end.]"
            return Answer(content=text[start:end] + more), exchange.result.untrusted
    message = f"No result has the call id {arguments['call_id']}."
    suggestion = "Use the call_id that the shortened result names."
    return Answer(failure=Failure(error="unknown_call", message=message, suggestion=suggestion)), False
