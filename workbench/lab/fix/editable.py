"""The texts that a fix may change: the user's own prompts, skills and tool descriptions."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from workbench.agent.files import PROMPT_FILE, BrokenFile, read_text
from workbench.loop.policy import Policy, program_in
from workbench.loop.runtime import AgentRuntime
from workbench.session.history import History
from workbench.session.tree import Session
from workbench.sources.agents import folder_of
from workbench.sources.templates import CannotPatch

_ON_DEMAND = "only its description is seen until it is loaded"
_ROLES = {"prompt": "in the system prompt", "tool": "a tool's description"}


class EditableText(NamedTuple):
    """A text of the user's that the agent's model gets, or can ask for."""

    file: str
    text: str  # as the helper model is shown it, with secrets masked
    role: str  # what it is to the agent, in words
    kind: Literal["file", "constant", "description"] = "file"  # the last two are one string of a Python file
    patched_as: str = ""  # the file's name in a variant, where that is not `file`


def editable_texts(runtime: AgentRuntime, session: Session, history: History, policy: Policy) -> list[EditableText]:
    """Those of the folder's agent, unless the run is another program's, and those that the run's spans lead to."""
    own = [] if program_in(session, history) else list(_own_texts(runtime, policy))
    own_files = {each.file for each in own}
    traced = [each for each in _traced_texts(session, history, policy) if each.file not in own_files]
    unique: dict[tuple[str, str], EditableText] = {}
    for each in own + traced:
        unique.setdefault((each.file, each.text), each)
    return [each for each in unique.values() if each.text.strip()]


def texts_on_disk(runtime: AgentRuntime, texts: list[EditableText]) -> dict[str, str]:
    """Each file as it is now. One that cannot be read is left out."""
    found = {}
    for file in dict.fromkeys(each.file for each in texts):
        with suppress(BrokenFile):
            found[file] = read_text(runtime.folder, file)
    return found


def _own_texts(runtime: AgentRuntime, policy: Policy) -> Iterator[EditableText]:
    for name, spec in policy.specs.items():
        agent, folder = runtime.agent_named(name), folder_of(spec)
        owner = f" of the sub-agent {name}" if name else ""
        if agent.scan.prompt:
            file = agent.path_prefix + agent.scan.prompt
            yield EditableText(
                file, agent.masked(agent.prompt), f"the system prompt{owner}", patched_as=folder + PROMPT_FILE
            )
        for skill in spec.skills:
            if skill.mode == "off":
                continue
            use = "always in the prompt" if skill.mode == "always" else _ON_DEMAND
            role = f"the skill {skill.name}{owner}: {use}"
            yield EditableText(
                agent.path_prefix + skill.path, agent.masked(skill.text), role, patched_as=folder + skill.path
            )
        for tool in spec.tools:
            if tool.kind == "python" and tool.path:
                yield EditableText(
                    tool.path, tool.description, f"the description of the tool {tool.name}", "description"
                )


def _traced_texts(session: Session, history: History, policy: Policy) -> Iterator[EditableText]:
    sources = policy.sources
    for step in history.steps:
        for span in session.spans.get(step.id, ()):
            text = sources.masked.get(span.file) if span.masked else sources.files.get(span.file)
            if text is None or span.form == "output":  # it may not be read, or it is a script that was run
                continue
            role = _ROLES.get(span.place, "instructions that the agent was given")
            if span.form in ("listing", "description"):
                role = f"a skill or sub-agent: {_ON_DEMAND}"
            if span.form == "constant":
                with suppress(CannotPatch):
                    yield EditableText(span.file, sources.source_for(span).lstrip("\n"), role, "constant")
            elif not span.file.lower().endswith(".py"):
                yield EditableText(span.file, text, role)
