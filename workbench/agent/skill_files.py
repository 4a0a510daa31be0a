"""A skill's files as a model gets them, whichever tool reads them. A file is identified as "SKILL_NAME/FILE"."""

from contextlib import suppress
from pathlib import PurePosixPath

from workbench.agent.folder import Agent
from workbench.agent.skills import read_other_file
from workbench.errors import InputError
from workbench.session.spec import AgentSpec, Skill


def read_skill_file(agent: Agent, skill: Skill, name: str) -> str:
    """The masked text of a skill's main file, or of another file in its folder."""
    if name == PurePosixPath(skill.path).name:
        return agent.masked(skill.text)
    if skill.path in agent.withheld:  # a recorded session can still have the skill
        raise InputError(f"The skill {skill.name} is behind a link that has not been allowed.")
    return agent.masked(read_other_file(agent.folder, skill, name))


def current_text(agent: Agent, spec: AgentSpec, file: str) -> str:
    """Today's text of a skill's file, or a note for the model that it is gone."""
    with suppress(InputError):
        skill = spec.skill_of(file)
        if skill and skill.mode != "off":
            return read_skill_file(agent, skill, file.removeprefix(f"{skill.name}/"))
    return f"[{file} is no longer available.]"
