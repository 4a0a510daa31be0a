"""The sources of our own agent's prompt, which is built from its files and so needs no finding."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from workbench.agent.files import PROMPT_FILE, BrokenFile
from workbench.agent.skills import parse_skill
from workbench.session.api_rules.turns import sendable
from workbench.session.paths import Steps, conversation, setup_in_force
from workbench.session.spans import Span, SpanForm
from workbench.session.spec import AgentSpec, Skill, Tool
from workbench.session.steps import Step
from workbench.session.tree import Session
from workbench.sources.forms import lines_of, render
from workbench.sources.variants import Variant, varied


class RequestSource(NamedTuple):
    """A span of a request, with the step that holds it and the version of its file that the request had."""

    step: Step  # a setup for the prompt and the tools
    span: Span
    text: str  # as it was sent. It differs from `span.text` where a splice was in force
    source: str  # likewise for `span.source`


def folder_of(spec: AgentSpec) -> str:
    """The prefix that makes an agent's paths relative to the opened folder."""
    return "".join(f"agents/{name}/" for name in spec.name.split("/") if name)


def spans_of_agent(spec: AgentSpec) -> list[Span]:
    """The spans of the prompt file and of the skills in one of our agents' system prompts."""
    parts: list[tuple[str, SpanForm, str, str]] = []
    if spec.prompt and isinstance(spec.prompt, str):
        parts.append((PROMPT_FILE, "file", "\n" * spec.prompt_blank_lines + spec.prompt, spec.prompt))
    for skill in spec.skills:
        if skill.mode == "always":
            parts.append((skill.path, "body", skill.source, render("body", skill.text)))
        elif skill.mode == "on-demand":
            parts.append((skill.path, "description", skill.source, " ".join(skill.description.split())))
    spans = []
    for path, form, source, text in parts:
        line, last_line = lines_of(form, source)
        file = folder_of(spec) + path
        spans.append(
            Span(file=file, place="prompt", form=form, source=source, text=text, line=line, last_line=last_line)
        )
    return spans


def sources_of_step(session: Session, step: Step) -> list[Span]:
    """The spans that one step holds."""
    spec = getattr(step, "spec", None)
    found = [span for span in session.spans.get(step.id, ()) if not span.omitted]
    if isinstance(spec, AgentSpec) and not spec.external:
        borrows_prompt = session.external is not None and spec.prompt == session.external.prompt
        found += spans_of_agent(structs.replace(spec, prompt="") if borrows_prompt else spec)
    return found


def sources_of_request(session: Session, path: Steps, scope: str = "") -> list[RequestSource]:
    """The sources of the request that follows `path`, in order. Their spans must have been found."""
    setup = setup_in_force(path, scope)
    steps = [*([setup] if setup else []), *sendable(conversation(path, scope))]
    in_force = {splice.key: splice for splice in setup.spec.splices if not splice.problem} if setup else {}
    found = []
    for step in steps:
        for span in sources_of_step(session, step):
            splice = in_force.get(span.key)
            if span.added and splice is None:
                continue
            text, source = (splice.new, splice.source) if splice else (span.text, span.source)
            found.append(RequestSource(step, span, text, source))
    return found


def varied_agent(spec: AgentSpec, variant: Variant) -> AgentSpec:
    """One of our agents with a variant's patches in its prompt, its skills and its tools' descriptions."""
    folder = folder_of(spec)
    prompt = spec.prompt
    if isinstance(prompt, str):
        prompt = varied(variant, folder + PROMPT_FILE, "\n" * spec.prompt_blank_lines + f"{prompt}\n").strip()
    skills = tuple(
        _varied_skill(skill, varied(variant, folder + skill.path, f"{skill.source}\n")) for skill in spec.skills
    )
    return structs.replace(
        spec, prompt=prompt, skills=skills, tools=tuple(_varied_tool(tool, variant, folder) for tool in spec.tools)
    )


def _varied_skill(skill: Skill, text: str) -> Skill:
    if text.strip() != skill.text:
        with suppress(BrokenFile):  # as on disk, the last good version stands in
            return structs.replace(parse_skill(skill.path, text, skill.name), mode=skill.mode)
    return skill


def _varied_tool(tool: Tool, variant: Variant, folder: str) -> Tool:
    if tool.kind == "agent" and any(patch.file.startswith(f"{folder}agents/{tool.name}/") for patch in variant):
        tool = structs.replace(tool, version=f"{tool.version}+varied")  # so that its recorded answer is not reused
    description = varied(variant, tool.path, tool.description)
    if description == tool.description:
        return tool
    return structs.replace(tool, definition=tool.definition | {"description": description})
