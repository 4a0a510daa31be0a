"""The pieces of a model call's context, and that context with one of them taken out."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from workbench.session.api_rules.turns import sendable
from workbench.session.history import History
from workbench.session.paths import conversation
from workbench.session.spans import Span
from workbench.session.spec import LOAD_SKILL, AgentSpec, Skill, Tool
from workbench.session.steps import Reply, Result, Step, text_of
from workbench.session.tree import Session
from workbench.sources.agents import RequestSource, sources_of_request
from workbench.sources.forms import lines_of
from workbench.sources.splicing import SourceTexts, as_recorded, splices_for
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


def pieces_of(session: Session, context: RequestInputs, reply: Reply, prompt_file: str, place: str) -> list[Piece]:
    """Split the context that `reply` answered into pieces. `place` is the agent's folder, relative to the main one."""
    spec = context.spec
    sent = {step.id for step in sendable(conversation(context.path, reply.scope))}
    sources = [each for each in sources_of_request(session, context.path, reply.scope) if each.step.id in session.spans]
    sources = [each for each in sources if each.span.form != "output" and each.span in session.steps_by_span]
    # The calls whose results the model saw, apart from those that hold a source.
    holding = {source.step.id for source in sources}
    invocations = [
        each for each in History(context.path).invocations if each.result and each.result.id in sent - holding
    ]

    def with_prompt(text: str) -> RequestInputs:
        return RequestInputs(context.path, structs.replace(spec, prompt=text))

    pieces = []
    if not any(source.span.place == "prompt" for source in sources) and not (spec.external and sources):
        file = "" if spec.external else prompt_file
        pieces = _sections(_ReplaceableText("prompt", text_of(spec.prompt), with_prompt, file))

    pieces += [_instructions_piece(context, text) for text in spec.server_instructions]

    skills_asked_for = [
        call.input.get("name") for call in reply.calls if call.name == LOAD_SKILL and isinstance(call.input, dict)
    ]
    by_file = {source.span.file: source for source in sources}
    for skill in spec.skills:
        if place + skill.path in by_file or skill.mode == "always":
            pieces += _sections(_skill_text(context, sources, skill, place))
            by_file.pop(place + skill.path, None)
        elif skill.mode == "on-demand":
            pieces.append(_listing_piece(context, skill, place, chosen=skill.name in skills_asked_for))

    by_part = {(each.span.file, each.span.line): each for each in sources if each.span.file in by_file}
    for source in by_part.values():
        pieces += _sections(_source_text(context, sources, source))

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


def _with_source(context: RequestInputs, sources: list[RequestSource], changed: dict[Span, str]) -> RequestInputs:
    """The context with other versions of some spans' files, and the rest as they were sent."""
    spans = [source.span for source in sources]
    recorded = as_recorded(spans, context.spec.splices) | {span.key: text for span, text in changed.items()}
    splices = splices_for(spans, SourceTexts(recorded=recorded))
    return RequestInputs(context.path, structs.replace(context.spec, splices=splices))


def _skill_text(context: RequestInputs, sources: list[RequestSource], skill: Skill, place: str) -> _ReplaceableText:
    def replaced(body: str) -> RequestInputs:
        loads = {each.span: skill.header + body for each in sources if each.span.file == place + skill.path}
        return _with_source(_with_skill(context, skill, structs.replace(skill, body=body)), sources, loads)

    return _ReplaceableText(
        f"skill {skill.name}", skill.body, replaced, place + skill.path, skill.header.count("\n") + 1
    )


def _source_text(context: RequestInputs, sources: list[RequestSource], source: RequestSource) -> _ReplaceableText:
    """The lines of a file that a span holds."""
    span = source.span
    first, last = lines_of(span.form, source.source)
    lines = source.source.split("\n")
    same = [each.span for each in sources if (each.span.file, each.span.line) == (span.file, span.line)]

    def replaced(text: str) -> RequestInputs:
        if span.form in ("listing", "description") and not text:
            text = 'description: "-"'  # with none, the skill's first line would be listed
        changed = "\n".join([*lines[: first - 1], text, *lines[last:]])
        return _with_source(context, sources, dict.fromkeys(same, changed))

    return _ReplaceableText(span.file, "\n".join(lines[first - 1 : last]), replaced, span.file, first)


def _listing_piece(context: RequestInputs, skill: Skill, place: str, *, chosen: bool) -> Piece:
    """A skill's entry in the list of available skills.

    A skill that the reply chose loses only its description. Without the skill the model could not choose it, and that
    would explain nothing.
    """
    without = structs.replace(skill, description="") if chosen else structs.replace(skill, mode="off")
    line = skill.header.partition("description")[0].count("\n") + 1
    title = f"description of skill {skill.name}"
    return Piece(title, skill.description, lambda: _with_skill(context, skill, without), place + skill.path, line)


def _instructions_piece(context: RequestInputs, text: str) -> Piece:
    """An MCP server's instructions, which are in no file."""

    def removed() -> RequestInputs:
        tools = tuple(
            structs.replace(tool, server_instructions="") if tool.server_instructions == text else tool
            for tool in context.spec.tools
        )
        return RequestInputs(context.path, structs.replace(context.spec, tools=tools))

    return Piece(text.partition("\n")[0].removeprefix("# "), text, removed)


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
