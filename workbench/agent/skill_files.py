"""A skill's files as a model gets them, whichever tool reads them. Each goes by "skill/file"."""

from contextlib import suppress
from pathlib import PurePosixPath

from workbench.agent.folder import Agent
from workbench.agent.skills import other_files, read_other_file
from workbench.errors import InputError
from workbench.session.loads import holds_skill, holds_text
from workbench.session.spec import AgentSpec, Skill


def read_skill_file(agent: Agent, skill: Skill, name: str) -> str:
    is_main = name == PurePosixPath(skill.path).name
    return agent.masked(skill.text if is_main else read_other_file(agent.folder, skill, name))


def current_text(agent: Agent, spec: AgentSpec, file: str) -> str:
    with suppress(InputError):
        if (skill := spec.skill_of(file)) and skill.mode != "off":
            return read_skill_file(agent, skill, file.removeprefix(f"{skill.name}/"))
    return f"[{file} is no longer available.]"


def files_read(agent: Agent, spec: AgentSpec, arguments: str, result: str) -> dict[str, str]:
    """The files that a tool was asked for and gave back. A skill's own counts only where masking has changed it."""
    found = {}
    for skill in spec.skills:
        *_, folder, main = skill.path.split("/")
        if skill.name not in arguments and folder not in arguments:
            continue
        for name in [main] * (not holds_skill(result, skill)) + other_files(agent.folder, skill):
            with suppress(InputError):
                named = PurePosixPath(name).stem in arguments
                if named and holds_text(result, text := read_skill_file(agent, skill, name).strip()):
                    found[f"{skill.name}/{name}"] = text
    return found
