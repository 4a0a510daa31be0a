"""The two forms of JSON that Anthropic's skill-creator writes: a skill's evals, and a set of trigger queries."""

import json
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from workbench.agent.eval_folders import find_input
from workbench.agent.files import BrokenFile, line_of, read_text
from workbench.analysis.query import word_for
from workbench.lab.evals.case import Case, Expect
from workbench.lab.evals.datasets import DatasetRow
from workbench.session.spec import Skill
from workbench.session.values import parse_json
from workbench.util.json_fields import Json

_LOOKS_LIKE_EVALS = re.compile(r'"(should_trigger|evals)"\s*:')


class _Eval(Struct):
    prompt: str
    expected_output: str = ""
    files: tuple[str, ...] = ()
    expectations: tuple[str | Json, ...] = ()
    assertions: tuple[str | Json, ...] = ()  # what parts of skill-creator call the same list


class _TriggerQuery(Struct):
    query: str
    should_trigger: bool


class Trigger(NamedTuple):
    """What a trigger query is about."""

    skill: str
    wanted: bool


class SkillCase(NamedTuple):
    row: DatasetRow
    case: Case
    trigger: Trigger | None = None
    background: str = ""  # what a judge is told about the task
    files: tuple[str, ...] = ()  # its input files, by their path in the agent folder


def is_skill_creator_file(folder: Path, path: str) -> bool:
    """Whether a JSON file is meant as one of the two forms, even if it is damaged."""
    try:
        return _LOOKS_LIKE_EVALS.search(read_text(folder, path)) is not None
    except BrokenFile:
        return False


def read_skill_cases(folder: Path, path: str, skills: Sequence[Skill]) -> list[SkillCase]:
    """Read a file of either form. Raises `BrokenFile`."""
    text = read_text(folder, path)
    try:
        document = parse_json(text.encode())
    except ValueError as error:
        raise BrokenFile(path, getattr(error, "lineno", 1), f"not JSON: {getattr(error, 'msg', error)}") from None
    entries = document.get("evals") if isinstance(document, dict) else document
    if not isinstance(entries, list) or not entries:
        raise BrokenFile(path, 1, 'it must hold a list of {"query", "should_trigger"}, or one of tasks under "evals"')

    cases = []
    for number, entry in enumerate(entries, start=1):
        row = DatasetRow(number, 1, entry)
        try:
            if isinstance(entry, dict) and "prompt" not in entry and "query" in entry:
                cases.append(_trigger_case(row, _skill_under_test(path, skills)))
            else:
                cases.append(_task_case(row, folder, path))
        except ValueError as error:
            raise BrokenFile(path, _line_of_entry(text, entry), f"entry {number}: {error}") from None
    return cases


def _line_of_entry(text: str, entry: Any) -> int:
    words = entry.get("prompt", entry.get("query")) if isinstance(entry, dict) else entry
    return line_of(text, json.dumps(words, ensure_ascii=False))


def _trigger_case(row: DatasetRow, skill: str) -> SkillCase:
    entry = msgspec.convert(row.values, _TriggerQuery)
    if not entry.query.strip():
        raise ValueError("its query is empty")
    loads = (word_for("skill", skill),)
    expect = Expect(calls=loads) if entry.should_trigger else Expect(never=loads)
    return SkillCase(row, Case(messages=(entry.query,), expect=expect), Trigger(skill, entry.should_trigger))


def _task_case(row: DatasetRow, folder: Path, path: str) -> SkillCase:
    entry = msgspec.convert(row.values, _Eval)
    if not entry.prompt.strip():
        raise ValueError("its prompt is empty")
    statements = tuple(map(_statement, entry.expectations + entry.assertions))
    expected = entry.expected_output.strip()
    if not statements and not expected:
        raise ValueError("it has no expectations and no expected_output, so it could never fail")

    files = tuple(_input_file(name, folder, path) for name in entry.files)
    message = f"{entry.prompt}\n\nInput files: {', '.join(files)}" if files else entry.prompt
    if not statements:
        return SkillCase(row, Case((message,), Expect(judge=(f"The result is this: {expected}",))), files=files)
    background = f"The task's author describes a good result like this: {expected}" if expected else ""
    return SkillCase(row, Case((message,), Expect(judge=statements)), background=background, files=files)


def _statement(expectation: str | Json) -> str:
    text: object = expectation
    if isinstance(expectation, dict):
        text = expectation.get("text") or expectation.get("description") or expectation.get("name")
    if not isinstance(text, str) or not text.strip():
        raise ValueError("one of its expectations has no text")
    return text


def _input_file(name: str, folder: Path, path: str) -> str:
    """An input's path in the agent folder."""
    found = find_input(name, folder / _skill_folder(path), folder / path)
    if found.is_relative_to(folder) and found.exists():
        return found.relative_to(folder).as_posix()
    raise ValueError(f"its input file {name} is not in the skill's folder")


def _skill_folder(path: str) -> str:
    """The folder that holds the evals/ in which a file lies. Empty for the agent folder itself."""
    return re.split(r"(?:^|/)evals/", path, maxsplit=1, flags=re.IGNORECASE)[0]


def _skill_under_test(path: str, skills: Sequence[Skill]) -> str:
    """A trigger set does not name its skill. It is the one in whose folder it lies, the only one, or its namesake."""
    owners = [skill for skill in skills if posixpath.dirname(skill.path) == _skill_folder(path)]
    if owners or len(skills) == 1:
        return (owners or skills)[0].name
    words = _as_words(path.partition("/")[2].rpartition(".")[0])
    namesakes = [skill.name for skill in skills if _as_words(skill.name) in words]
    longest = max(namesakes, key=len, default="")
    if longest and all(_as_words(name) in _as_words(longest) for name in namesakes):
        return longest
    if not skills:
        raise BrokenFile(path, 1, "it is a trigger set, and the agent has no skill")
    names = ", ".join(skill.name for skill in skills)
    advice = f"Put the skill's name into the file's, as in {skills[0].name}-triggers.json. The skills are: {names}"
    raise BrokenFile(path, 1, f"it is not clear which skill this trigger set is for. {advice}")


def _as_words(name: str) -> str:
    return " " + re.sub(r"[\W_]+", " ", name.casefold()) + " "
