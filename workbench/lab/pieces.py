"""The pieces of a model call's context, and that context with one of them taken out."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from posixpath import dirname
from typing import NamedTuple

from msgspec import structs

from workbench.lab.rerun import is_load
from workbench.session.history import History
from workbench.session.loads import files_loaded
from workbench.session.messages import sendable
from workbench.session.paths import conversation
from workbench.session.spec import LOAD_SKILL, AgentSpec, Skill, Tool
from workbench.session.steps import Reply, Result, Step, text_of
from workbench.util.text import one_line

_HEADING = re.compile(r"^(```|~~~)(?s:.*?)^\1|^(?P<start>)#{1,6} ", re.MULTILINE)  # a comment in code is no heading
_PARAGRAPH = re.compile(r"\n[ \t]*\n\s*(?P<start>)")
_LINE = re.compile(r"\n\s*(?P<start>)")


class Context(NamedTuple):
    path: list[Step]
    spec: AgentSpec


class _Text(NamedTuple):
    """A stretch of prose in the context, and how to put other text in its place."""

    name: str
    whole: str
    replaced: Callable[[str], Context]
    file: str = ""
    first_line: int = 1
    step: int = 0


@dataclass(frozen=True)
class Piece:
    title: str
    text: str
    removed: Callable[[], Context]
    file: str = ""  # from the agent's folder
    line: int = 0  # as the file was then
    step: int = 0  # of a result, its number in the history
    parts: Callable[[], list["Piece"]] = list  # its paragraphs

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"step {self.step}" if self.step else ""


def pieces_of(context: Context, reply: Reply, prompt_file: str, place: str) -> list[Piece]:
    """`place` is the agent's folder as seen from the main agent's."""
    spec = context.spec
    heard = {step.id for step in sendable(conversation(context.path, reply.scope))}
    answered = [each for each in History(context.path).invocations if each.result and each.result.id in heard]

    def with_prompt(text: str) -> Context:
        return Context(context.path, structs.replace(spec, prompt=text))

    pieces = list(_sections(_Text("prompt", text_of(spec.prompt), with_prompt, prompt_file)))
    asked_for = [
        call.input.get("name") for call in reply.calls if call.name == LOAD_SKILL and isinstance(call.input, dict)
    ]
    for skill in spec.skills:
        loads = [each for each in answered if is_load(each, skill)]
        answered = [each for each in answered if not any(each is load for load in loads)]
        if skill.mode == "always" or loads:
            pieces += _sections(_skill_text(context, skill, place))
        elif skill.mode == "on-demand":
            pieces.append(_listing(context, skill, place, chosen=skill.name in asked_for))
    files = {file: text for each in answered for file, text in files_loaded(each.call, each.result).items()}
    for file, text in files.items():
        pieces += _sections(_file_text(context, file, text, place))
    answered = [each for each in answered if not files_loaded(each.call, each.result)]
    called = {call.name for call in reply.calls}
    pieces += [_tool(context, tool, chosen=tool.name in called) for tool in spec.tools if tool.kind != "builtin"]
    return pieces + [_result(context, each.call.name, each.result) for each in answered if each.result]


def _starts(pattern: re.Pattern[str], text: str, start: int, end: int) -> list[tuple[int, int]]:
    cuts = [found.start("start") for found in pattern.finditer(text, start, end) if found["start"] is not None]
    return [span for span in pairwise(sorted({start, *cuts, end})) if _has_prose(text[slice(*span)])]


def _has_prose(text: str) -> bool:
    return bool(re.sub(r"\A\s*#{1,6} .*", "", text).strip())


def _sections(text: _Text) -> Iterator[Piece]:
    spans = _starts(_HEADING, text.whole, 0, len(text.whole))
    return (_span(text, start, end) for start, end in spans)


def _span(text: _Text, start: int, end: int) -> Piece:
    def parts() -> list[Piece]:
        found = (_starts(pattern, text.whole, start, end) for pattern in (_PARAGRAPH, _LINE))
        spans = next((spans for spans in found if spans != [(start, end)]), [])
        return [_span(text, *span) for span in spans]

    words = text.whole[start:end].strip()
    return Piece(
        title=f"{text.name}: {one_line(words.partition(chr(10))[0].lstrip('# '), 60)}",
        text=words,
        removed=lambda: text.replaced((text.whole[:start] + text.whole[end:]).strip()),
        file=text.file,
        line=text.first_line + text.whole.count("\n", 0, start),
        step=text.step,
        parts=parts,
    )


def _with_skill(context: Context, old: Skill, new: Skill) -> Context:
    skills = tuple(new if skill is old else skill for skill in context.spec.skills)
    return Context(context.path, structs.replace(context.spec, skills=skills))


def _skill_text(context: Context, skill: Skill, place: str) -> _Text:
    def replaced(body: str) -> Context:
        return _with_skill(context, skill, structs.replace(skill, body=body))

    return _Text(f"skill {skill.name}", skill.body, replaced, place + skill.path, skill.header.count("\n") + 1)


def _file_text(context: Context, file: str, as_loaded: str, place: str) -> _Text:
    spec = context.spec

    def replaced(text: str) -> Context:
        return Context(context.path, structs.replace(spec, skill_files=spec.skill_files | {file: text}))

    skill = spec.skill_of(file)
    path = f"{place}{dirname(skill.path)}{file.removeprefix(skill.name)}" if skill else ""
    return _Text(f"skill file {file}", spec.skill_files.get(file, as_loaded), replaced, path)


def _listing(context: Context, skill: Skill, place: str, *, chosen: bool) -> Piece:
    """What the model chose stays on offer, or taking it out would explain everything. Only its description goes."""
    without = structs.replace(skill, description="") if chosen else structs.replace(skill, mode="off")
    line = skill.header.partition("description")[0].count("\n") + 1
    title = f"description of skill {skill.name}"
    return Piece(title, skill.description, lambda: _with_skill(context, skill, without), place + skill.path, line)


def _tool(context: Context, tool: Tool, *, chosen: bool) -> Piece:
    def removed() -> Context:
        bare = structs.replace(tool, definition=tool.definition | {"description": ""})
        tools = (bare if each is tool else each for each in context.spec.tools if chosen or each is not tool)
        return Context(context.path, structs.replace(context.spec, tools=tuple(tools)))

    title = f"description of tool {tool.name}" if chosen else f"tool {tool.name}"
    return Piece(title, tool.description, removed, tool.path, tool.line or 1)


def _result(context: Context, name: str, result: Result) -> Piece:
    def replaced(text: str) -> Context:
        other = structs.replace(result, content=text, is_error=result.is_error and bool(text))
        return Context([other if step is result else step for step in context.path], context.spec)

    return _span(_Text(f"result of {name}", result.text, replaced, step=result.number), 0, len(result.text))
