"""The pieces of a model call's context, and that context with one of them taken out."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from posixpath import dirname
from typing import NamedTuple

from msgspec import structs

from workbench.lab.rerun import loads_skill
from workbench.session.api_rules.turns import sendable
from workbench.session.history import History
from workbench.session.loads import files_loaded
from workbench.session.paths import conversation
from workbench.session.spec import LOAD_SKILL, AgentSpec, Skill, Tool
from workbench.session.steps import Reply, Result, Step, text_of
from workbench.util.text import one_line

# In each of these, the empty group `start` marks where a new part of the text begins.
_HEADING = re.compile(r"^(```|~~~)(?s:.*?)^\1|^(?P<start>)#{1,6} ", re.MULTILINE)  # skips fenced code
_PARAGRAPH = re.compile(r"\n[ \t]*\n\s*(?P<start>)")
_LINE = re.compile(r"\n\s*(?P<start>)")


class RequestInputs(NamedTuple):
    """What a request is built from: the steps before it, and the agent's spec."""

    path: list[Step]
    spec: AgentSpec


class _ReplaceableText(NamedTuple):
    """A text in the context, such as the prompt or a skill, and how to put another in its place."""

    name: str
    whole: str
    replaced: Callable[[str], RequestInputs]
    file: str = ""
    first_line: int = 1
    step: int = 0


@dataclass(frozen=True)
class Piece:
    """A part of the context that `why` can remove: a section of text, a skill's description, a tool or a result."""

    title: str
    text: str
    removed: Callable[[], RequestInputs]  # gives the context without this piece
    file: str = ""  # relative to the main agent's folder
    line: int = 0  # in the file as it was when the session was recorded
    step: int = 0  # of a result, its number in the history
    parts: Callable[[], list["Piece"]] = list  # gives its paragraphs, or its lines if it is one paragraph

    @property
    def place(self) -> str:
        """Where the piece came from: "FILE:LINE", "step N", or "" if that is not known."""
        if self.file:
            return f"{self.file}:{self.line}"
        return f"step {self.step}" if self.step else ""


def pieces_of(context: RequestInputs, reply: Reply, prompt_file: str, place: str) -> list[Piece]:
    """Split the context that `reply` answered into pieces. `place` is the agent's folder, relative to the main one."""
    spec = context.spec
    sent = {step.id for step in sendable(conversation(context.path, reply.scope))}
    # The calls whose results the model saw. Those that loaded a skill or a skill's file are taken out below.
    invocations = [each for each in History(context.path).invocations if each.result and each.result.id in sent]

    def with_prompt(text: str) -> RequestInputs:
        return RequestInputs(context.path, structs.replace(spec, prompt=text))

    pieces = _sections(_ReplaceableText("prompt", text_of(spec.prompt), with_prompt, prompt_file))

    skills_asked_for = [
        call.input.get("name") for call in reply.calls if call.name == LOAD_SKILL and isinstance(call.input, dict)
    ]
    for skill in spec.skills:
        others = [each for each in invocations if not loads_skill(each, skill)]
        was_loaded = len(others) < len(invocations)
        invocations = others
        if skill.mode == "always" or was_loaded:
            pieces += _sections(_skill_text(context, skill, place))
        elif skill.mode == "on-demand":
            pieces.append(_listing_piece(context, skill, place, chosen=skill.name in skills_asked_for))

    files = {file: text for each in invocations for file, text in files_loaded(each.call, each.result).items()}
    for file, text in files.items():
        pieces += _sections(_file_text(context, file, text, place))
    invocations = [each for each in invocations if not files_loaded(each.call, each.result)]

    called = {call.name for call in reply.calls}
    pieces += [_tool_piece(context, tool, chosen=tool.name in called) for tool in spec.tools if tool.kind != "builtin"]
    pieces += [_result_piece(context, each.call.name, each.result) for each in invocations if each.result]
    return pieces


def _split(pattern: re.Pattern[str], text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Cut `text[start:end]` wherever `pattern` marks a start, and return the offsets of the parts that hold prose."""
    cuts = [found.start("start") for found in pattern.finditer(text, start, end) if found["start"] is not None]
    bounds = sorted({start, *cuts, end})
    return [(left, right) for left, right in pairwise(bounds) if _has_prose(text[left:right])]


def _has_prose(text: str) -> bool:
    """Whether a text is more than a heading and white space."""
    return bool(re.sub(r"\A\s*#{1,6} .*", "", text).strip())


def _sections(text: _ReplaceableText) -> list[Piece]:
    """A piece for each Markdown section."""
    return [_span_piece(text, start, end) for start, end in _split(_HEADING, text.whole, 0, len(text.whole))]


def _span_piece(text: _ReplaceableText, start: int, end: int) -> Piece:
    """The piece between two offsets of a text."""

    def parts() -> list[Piece]:
        for pattern in (_PARAGRAPH, _LINE):
            spans = _split(pattern, text.whole, start, end)
            if spans != [(start, end)]:
                return [_span_piece(text, *span) for span in spans]
        return []

    words = text.whole[start:end].strip()
    first_line = words.partition("\n")[0].lstrip("# ")
    return Piece(
        title=f"{text.name}: {one_line(first_line, 60)}",
        text=words,
        removed=lambda: text.replaced((text.whole[:start] + text.whole[end:]).strip()),
        file=text.file,
        line=text.first_line + text.whole.count("\n", 0, start),
        step=text.step,
        parts=parts,
    )


def _with_skill(context: RequestInputs, old: Skill, new: Skill) -> RequestInputs:
    skills = tuple(new if skill is old else skill for skill in context.spec.skills)
    return RequestInputs(context.path, structs.replace(context.spec, skills=skills))


def _skill_text(context: RequestInputs, skill: Skill, place: str) -> _ReplaceableText:
    def replaced(body: str) -> RequestInputs:
        return _with_skill(context, skill, structs.replace(skill, body=body))

    return _ReplaceableText(
        f"skill {skill.name}", skill.body, replaced, place + skill.path, skill.header.count("\n") + 1
    )


def _file_text(context: RequestInputs, file: str, as_loaded: str, place: str) -> _ReplaceableText:
    spec = context.spec

    def replaced(text: str) -> RequestInputs:
        return RequestInputs(context.path, structs.replace(spec, skill_files=spec.skill_files | {file: text}))

    skill = spec.skill_of(file)
    path = f"{place}{dirname(skill.path)}{file.removeprefix(skill.name)}" if skill else ""
    return _ReplaceableText(f"skill file {file}", spec.skill_files.get(file, as_loaded), replaced, path)


def _listing_piece(context: RequestInputs, skill: Skill, place: str, *, chosen: bool) -> Piece:
    """A skill's entry in the list of available skills.

    A skill that the reply chose loses only its description. Without the skill the model could not choose it, and that
    would explain nothing.
    """
    without = structs.replace(skill, description="") if chosen else structs.replace(skill, mode="off")
    line = skill.header.partition("description")[0].count("\n") + 1
    title = f"description of skill {skill.name}"
    return Piece(title, skill.description, lambda: _with_skill(context, skill, without), place + skill.path, line)


def _tool_piece(context: RequestInputs, tool: Tool, *, chosen: bool) -> Piece:
    """A tool as a piece. One that the reply called loses only its description, as a chosen skill does."""

    def removed() -> RequestInputs:
        if chosen:
            undescribed = structs.replace(tool, definition=tool.definition | {"description": ""})
            tools = [undescribed if each is tool else each for each in context.spec.tools]
        else:
            tools = [each for each in context.spec.tools if each is not tool]
        return RequestInputs(context.path, structs.replace(context.spec, tools=tuple(tools)))

    title = f"description of tool {tool.name}" if chosen else f"tool {tool.name}"
    return Piece(title, tool.description, removed, tool.path, tool.line or 1)


def _result_piece(context: RequestInputs, name: str, result: Result) -> Piece:
    def replaced(text: str) -> RequestInputs:
        other = structs.replace(result, content=text, is_error=result.is_error and bool(text))
        return RequestInputs([other if step is result else step for step in context.path], context.spec)

    return _span_piece(
        _ReplaceableText(f"result of {name}", result.text, replaced, step=result.number), 0, len(result.text)
    )
