"""Reading the source files that a run needs, so that deciding its next action reads none."""

from contextlib import suppress
from dataclasses import replace

from workbench.agent.folder import Agent
from workbench.agent.skill_files import read_skill_file
from workbench.errors import InputError
from workbench.session.history import History
from workbench.session.spans import Span
from workbench.session.spec import AgentSpec
from workbench.session.tree import Session
from workbench.sources.files import SourceFiles
from workbench.sources.forms import read_range
from workbench.sources.layout import read_layout
from workbench.sources.reads import instruction_files_named
from workbench.sources.shell_reads import shell_read
from workbench.sources.splicing import SourceTexts
from workbench.util.json_fields import as_dict, as_text


def read_sources(
    known: SourceTexts,
    files: SourceFiles,
    agent: Agent,
    specs: dict[str, AgentSpec],
    session: Session,
    history: History,
) -> SourceTexts:
    """Add to `known` the files of the session's spans, and those that a waiting call of another program asks for.

    What `known` has already is kept, so an experiment sees one version from start to end.
    """
    if session.external and not known.folder and not known.is_recorded:  # this is their first reading
        layout = read_layout(session, files)
        known = replace(known, slots=layout.slots, followed=frozenset(layout.followed))
    texts, masked, skills = dict(known.files), dict(known.masked), dict(known.skills)
    for file, span in session.source_files.items():
        if file in texts:
            continue
        if span.skill:
            owner = next((each for each in agent.walk() if each.name == span.skill[0]), agent)
            text = _own_skill_text(owner, specs, span, session)
            texts[file], masked[file] = text, owner.masked(text)
        elif (today := files.read(file)) is not None or files.allows(file):
            texts[file] = today

    waiting = [each for batch in history.batches.values() for each in batch if not each.result and each.spec.external]
    for invocation in waiting:
        call = invocation.call
        wanted = instruction_files_named(files, call, texts) if read_range(call) or shell_read(call) else []
        name = as_text(as_dict(call.input).get("skill")).removeprefix("/")
        skill_file = files.skill_named(name) if call.name == "Skill" else None
        if skill_file:
            skills[name] = skill_file
            wanted.append(skill_file)
        for file in wanted:
            if files.allows(file):
                texts.setdefault(file, files.read(file))
    return replace(known, folder=str(files.folder), files=texts, masked=masked, skills=skills)


def _own_skill_text(agent: Agent, specs: dict[str, AgentSpec], span: Span, session: Session) -> str:
    """The text of one of our agent's skills or of its files, or a note for the model that it is gone."""
    assert span.skill
    agent_name, name, other_file = span.skill
    available = specs[agent_name].skills if agent_name in specs else agent.skills
    by_path = [skill for skill in available if agent.path_prefix + skill.path == span.file]
    skill = next((skill for skill in available if skill.name == name), by_path[0] if by_path else None)
    if skill and skill.mode == "off":
        earlier = (setup.spec.skills_by_name.get(name) for setup in session.setups if setup.spec.name == agent_name)
        if any(version and version.mode != "off" for version in earlier):
            skill = None
    if not other_file:
        return skill.source if skill else f"[The skill {name} is no longer available.]"
    with suppress(InputError):
        if skill:
            return read_skill_file(agent, skill, other_file)
    return f"[{name}/{other_file} is no longer available.]"
