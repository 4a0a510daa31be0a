"""Files and tools that a prompt or a skill names, and that do not exist."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from workbench.agent.files import Problem
from workbench.agent.folder import Agent
from workbench.agent.skills import has_own_folder
from workbench.lab.lint.wording import did_you_mean
from workbench.session.spec import LOAD_SKILL, AgentSpec

_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_FILE_EXTENSION = r"\.(?:md|txt|py|sh|js|json|csv|toml|ya?ml)(?![A-Za-z0-9])"
_LINK = re.compile(rf"\]\(([\w.][\w./%-]{{0,200}}{_FILE_EXTENSION})[#)]")
_PATH = re.compile(rf"(?<![\w./~$}}>-])(?:\./)?([a-z]+/[\w./-]{{1,200}}?{_FILE_EXTENSION})")
_NAME = re.compile(r"(?<![\w./$-])[a-z][a-z0-9]*+(?:_[a-z0-9]++)++(?![\w/=-]|\.\w)", re.ASCII)
_CALLED = re.compile(r"\b(?:call|invoke|tool)(?: the)? `?$", re.IGNORECASE)
_USED = re.compile(r"\b(?:use|using|with|via|from) `$", re.IGNORECASE)
_AS_TOOL = re.compile(r"`? (?:tool\b|도구)")  # 도구 is Korean for "tool"
_VERB = re.compile("(get|list|search|find|fetch|lookup|check|read|send|create|update|delete|cancel|issue|count)_")
_AGENT_PARTS = ("prompts", "skills", "tools", "agents")


class _MentionedName(NamedTuple):
    """A snake_case name in a prompt or a skill, which may be meant as a tool's."""

    line: int
    text: str
    called: bool  # as in "call x" or "the x tool"
    used: bool  # as in "with `x`"


def _texts(agent: Agent) -> Iterator[tuple[str, str]]:
    """The path and text of the prompt, and of each skill that is not off."""
    paths = [agent.scan.prompt, *(skill.path for skill in agent.skills if skill.mode != "off")]
    return ((path, agent.text(path)) for path in paths if path)


def _prose(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without the blocks of code, whose names belong to some other program."""
    return enumerate(_FENCE.sub(lambda block: "\n" * block[0].count("\n"), text).split("\n"), 1)


@lru_cache(maxsize=4096)
def _files_in(text: str) -> list[tuple[int, str, bool]]:
    """The files that a text mentions, each as its line, its name, and whether it is a Markdown link."""
    found = []
    for number, line in _prose(text):
        if "/" in line or "](" in line:
            links = [unquote(link) for link in _LINK.findall(re.sub(r"`[^`]*`", "", line))]
            paths = _PATH.findall(re.sub(r"\[[^\[\]]*\]\([^()]*\)", "", line))
            found += [(number, name, name in links) for name in links + paths]
    return found


@lru_cache(maxsize=4096)
def _names_in(text: str) -> list[_MentionedName]:
    found = []
    for number, line in _prose(text):
        if "_" not in line:  # much faster than the pattern
            continue
        for name in _NAME.finditer(line):
            before = line[max(name.start() - 20, 0) : name.start()]
            called = _CALLED.search(before) or _AS_TOOL.match(line, name.end())
            found.append(_MentionedName(number, name[0], bool(called), bool(_USED.search(before))))
    return found


def missing_files(agent: Agent) -> Iterator[Problem]:
    """Find mentions of files that do not exist.

    A path may belong to the user's own project, so it counts only if it is a link or is in one of the agent's
    folders.
    """
    for path, text in _texts(agent):
        for line, name, is_link in _files_in(text):
            text_folder = (agent.folder / path).parent
            top = name.partition("/")[0]
            in_agent_folder = top in _AGENT_PARTS and _exists(agent.folder / top)
            in_skill_folder = has_own_folder(path) and (top == "references" or _exists(text_folder / top))
            if not (is_link or in_agent_folder or in_skill_folder):
                continue
            if not _exists(text_folder / name) and not _exists(agent.folder / name):
                yield Problem(path, line, f"there is no file {name}")


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # the name is too long, or its folder is closed to us
        return False


def missing_tools(agent: Agent, spec: AgentSpec, all_specs: Iterable[AgentSpec]) -> Iterator[Problem]:
    """Find mentions of tools that the agent does not have.

    A skill about programming is full of names that look like tools. So in a skill that has its own folder and
    mentions no real tool, fewer names count.
    """
    tools = tuple(spec.tools_by_name)
    known = {LOAD_SKILL, *spec.skills_by_name}  # the names of tools, skills and arguments
    described: set[str] = set()  # names in the tools' descriptions, such as the fields of a result
    for other in all_specs:
        for tool in other.tools:
            known.add(tool.name)
            described.update(_NAME.findall(tool.description))
            fields = tool.schema.get("properties") if isinstance(tool.schema, dict) else None
            if isinstance(fields, dict):
                known.update(fields)
    for path, text in _texts(agent):
        names = _names_in(text)
        about_tools = not has_own_folder(path) or any(name.text in spec.tools_by_name for name in names)
        for name in names:
            if name.text in known:
                continue
            starts_with_verb = bool(_VERB.match(name.text))
            called_as_tool = name.called and (about_tools or starts_with_verb)
            used_as_tool = name.used and about_tools and starts_with_verb and name.text not in described
            if called_as_tool or used_as_tool or _is_misspelling(name.text, tools):
                yield Problem(path, name.line, f"there is no tool {name.text}{did_you_mean(name.text, tools)}")


@lru_cache(maxsize=16384)
def _is_misspelling(name: str, tools: tuple[str, ...]) -> bool:
    return bool(get_close_matches(name, [tool for tool in tools if tool[:2] == name[:2]], n=1, cutoff=0.92))
