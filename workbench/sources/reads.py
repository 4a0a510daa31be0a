"""Finding spans in a tool's result. Only instructions count: a file that the agent was working on stays as recorded."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from msgspec import structs

from workbench.agent.folder import Agent
from workbench.agent.skill_files import read_skill_file
from workbench.agent.skills import other_files
from workbench.errors import InputError
from workbench.session.spans import Span, holder_of
from workbench.session.spec import LOAD_SKILL, READ_RESULT, AgentSpec, Skill
from workbench.session.steps import Call, Result
from workbench.sources.files import SourceFiles
from workbench.sources.forms import header_of, lines_of, read_range, render
from workbench.sources.patch import place_lines, spellings
from workbench.sources.wrappers import named_span

_INSTRUCTION_FILE = re.compile(
    r"(^|/)(skills|prompts|\.claude/(rules|agents|commands))/|(^|/)(CLAUDE|AGENTS|SKILL)\.md$"
)
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl")
_PATH = re.compile(r"[^\s\"'`;|&<>()=]+\.\w+")
_PLAIN_WORDS = re.compile(r"[A-Za-z0-9 ,.:;!?-]{12,}")  # no layout changes these
_MAX_ARGUMENT_CHARS = 2000  # a longer argument is content
_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and len(value) <= _MAX_ARGUMENT_CHARS:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def instruction_files_named(files: SourceFiles, call: Call, known: Collection[str] = ()) -> list[str]:
    """The files among a call's arguments that are a skill's or a prompt's, or are `known` to be sources."""
    found = {}
    for argument in _strings_in(call.input):
        for path in {argument, *_PATH.findall(argument)}:
            if "." in path and "\n" not in path and "\0" not in path:
                file = files.name_of(path)
                if _INSTRUCTION_FILE.search(file) or (file in known and not file.endswith(".py")):
                    found[file] = True
    return sorted(found)


def program_result_spans(
    files: SourceFiles, call: Call, result: Result, text: str, known: Collection[str]
) -> Iterator[Span]:
    """Yield the spans of the files that a call names by their paths."""
    if call.name in _EDITING_TOOLS:
        return
    for file in instruction_files_named(files, call, known):
        lines = read_range(call)
        numbered = re.match(r"\d+\t.*(\n\d+\t.*)*", text)
        if lines and numbered:
            span = named_span(files, file, "result", "numbered", "", numbered[0], lines)
            yield structs.replace(span, holder=holder_of(text, span.text))
        elif source := files.read(file):
            unplaced = Span(file=file, place="result", text="", source=source)
            found = _located(unplaced, text, edited=files.changed_since(file, result.at))
            if found:
                yield found
            elif file.endswith(_SCRIPT_SUFFIXES):
                yield _script_output(unplaced, text)


def own_result_spans(
    main: Agent, specs: dict[str, AgentSpec], call: Call, result: Result, text: str, known: Collection[str]
) -> Iterator[Span]:
    """Yield the spans of our own agents' skills. `specs` has the agents as they were, whose skills are tried first."""
    arguments = " ".join(_strings_in(call.input))
    loads_body = call.name == LOAD_SKILL and not call.skill_file
    for agent in main.walk():
        recorded = specs.get(agent.name)
        skills = dict.fromkeys([*(recorded.skills if recorded else ()), *agent.skills])
        found: set[str] = set()
        for skill in skills:
            file = agent.path_prefix + skill.path
            is_named = skill.name in arguments or PurePosixPath(skill.path).parent.name in arguments
            is_page = call.name == READ_RESULT and file in known
            if file in found or not (is_named or is_page or _may_hold(text, skill)):
                continue
            found.add(file)
            source = skill.source if loads_body else agent.masked(skill.source)
            masked = not loads_body
            span = Span(
                file=file, place="result", text="", source=source, masked=masked, skill=(agent.name, skill.name, "")
            )
            if located := _located(span, text):
                yield located
            elif skill not in agent.skills:
                found.remove(file)  # the tool may have read a newer version
            if not loads_body and (is_named or call.name == READ_RESULT):
                yield from _other_file_spans(agent, skill, call, result, text, known)


def _other_file_spans(
    agent: Agent, skill: Skill, call: Call, result: Result, text: str, known: Collection[str]
) -> Iterator[Span]:
    arguments = " ".join(_strings_in(call.input))
    as_loaded = {call.skill_file: text} if call.skill_file else result.skill_files
    prefix = f"{skill.name}/"
    loaded_names = [file.removeprefix(prefix) for file in as_loaded if file.startswith(prefix)]
    for name in dict.fromkeys([*loaded_names, *other_files(agent.folder, skill)]):
        file = f"{agent.path_prefix}{PurePosixPath(skill.path).parent / name}"
        is_named = PurePosixPath(name).stem in arguments or (call.name == READ_RESULT and file in known)
        if not is_named or name == PurePosixPath(skill.path).name:
            continue
        with suppress(InputError):
            source = as_loaded.get(prefix + name) or read_skill_file(agent, skill, name)
            span = Span(
                file=file, place="result", text="", source=source, masked=True, skill=(agent.name, skill.name, name)
            )
            if call.skill_file == prefix + name:
                line, last_line = lines_of("file", source)
                yield structs.replace(
                    span, text=text.strip(), holder=holder_of(text, text.strip()), last_line=last_line, line=line
                )
            elif located := _located(span, text):
                yield located
            elif name.endswith(_SCRIPT_SUFFIXES) and call.name not in (LOAD_SKILL, READ_RESULT):
                yield _script_output(span, text)


@lru_cache(maxsize=4096)
def _probes(body: str) -> list[str]:
    return [words.strip() for words in _PLAIN_WORDS.findall(body)[:2]]


def _may_hold(text: str, skill: Skill) -> bool:
    """A quick test, since every result is searched for every skill."""
    probes = _probes(skill.body)
    if probes:
        return any(probe in text for probe in probes)
    return any(spelling in text for spelling in spellings(skill.body, text))


def _script_output(span: Span, text: str) -> Span:
    return structs.replace(span, form="output", text=text, holder=holder_of(text, text))


def _located(span: Span, text: str, *, edited: bool = False) -> Span | None:
    """Find the span's source in a result. With `edited`, the source may be newer than the result."""
    forms = [span, structs.replace(span, form="body")] if header_of(span.source) else [span]
    for each in forms:
        for spelling in spellings(render(each.form, each.source), text):
            if spelling and spelling in text:
                line, last_line = lines_of(each.form, each.source)
                is_in_json = text.lstrip().startswith(("{", "[")) and text[: text.index(spelling)].count('"') > 0
                arguments = ("escaped",) if is_in_json and "\n" not in spelling else ()
                return structs.replace(
                    each,
                    text=spelling,
                    holder=holder_of(text, spelling),
                    line=line,
                    last_line=last_line,
                    arguments=arguments,
                )

    placed = place_lines(text, render("file", span.source))
    if placed is None:
        return None
    first_line = lines_of("file", span.source)[0]
    line, last_line = first_line + min(placed.position_of), first_line + max(placed.position_of)
    begins_at_body = line == lines_of("body", span.source)[0] != first_line
    stretch = text[placed.start : placed.end]
    if len(placed.position_of) == 1 and len(stretch) < len(text) / 2 and not placed.cut:
        return None  # one line that the result happens to share
    span = structs.replace(span, text=stretch, holder=holder_of(text, stretch), line=line, last_line=last_line)
    explains_all = len(placed.position_of) >= len(text.strip().split("\n")) and not placed.cut
    if edited and not explains_all:
        return structs.replace(span, source="", inferred=True)
    return structs.replace(span, form="body") if begins_at_body else span
