"""Finding an agent's tests: one for each TOML file, row of a dataset, and entry in skill-creator's files."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agent.eval_folders import EVALS_GLOB
from workbench.agent.example import example_folder, is_example_source
from workbench.agent.files import BrokenFile, line_of, read_text
from workbench.agent.folder import Agent
from workbench.agent.skills import has_own_folder
from workbench.errors import InputError
from workbench.lab.evals.case import EVALS, Case, check_location, find_fault, read_case
from workbench.lab.evals.datasets import DATASET_SUFFIXES, DatasetRow, read_dataset, row_ids
from workbench.lab.evals.filling import columns_of, fill_case
from workbench.lab.evals.skill_creator import Trigger, is_skill_creator_file, read_skill_cases
from workbench.util.json_fields import Json

_NAMES_LISTED = 20


@dataclass(eq=False)
class EvalFile:
    """A file of tests, which share one lock."""

    name: str
    path: str
    template: Case | None = None  # of a TOML file: the test as it is written
    rows_path: str = ""  # the file that its rows are in, if it has any
    tests: list["NamedCase"] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # a sentence for each of its rows that is no test


@dataclass(frozen=True, eq=False)
class NamedCase:
    """One test, ready to run."""

    name: str
    file: EvalFile
    case: Case
    row: Json = field(default_factory=dict)
    trigger: Trigger | None = None
    background: str = ""  # what a judge is told about the task
    input_files: tuple[str, ...] = ()


def find_tests(agent: Agent, names: Sequence[str] = ()) -> list[NamedCase]:
    """Read the tests that `names` picks, or all. A name is a test's or a file's, may hold *, or is a file's path."""
    files = _case_files(agent)
    if not files:
        advice = "Make one with `workbench pin SESSION NAME`."
        if is_example_source(agent.folder):
            advice += " `workbench init FOLDER` copies the example agent with its tests."
        raise InputError(
            " ".join([f"There is no pinned test in {agent.folder / EVALS}.", *unused_files(agent), advice])
        )
    picked: dict[str, NamedCase] = {}
    for name in names or ["*"]:
        tests = _matching(agent, files, name) or _matching(agent, files, _name_of_path(agent, files, name))
        if not tests:
            known = [file.name for file in files]
            listed = ", ".join(known[:_NAMES_LISTED]) + (", …" if len(known) > _NAMES_LISTED else "")
            raise InputError(f"There is no pinned test named {name}. There are: {listed}.")
        for test in tests:
            first = picked.setdefault(test.name, test)
            if first is not test:
                raise InputError(f"{first.file.path} and {test.file.path} both have a test named {test.name}.")
    return list(picked.values())


def needs_tools(agent: Agent, names: Sequence[str] = ()) -> bool:
    """Whether any of these tests, or of all, is of the folder's own agent. Of all, it reads only as many as it must."""
    files = [] if names else _case_files(agent)
    tests = (test for file in files for test in _tests_of(agent, file)) if files else find_tests(agent, names)
    return not all(test.case.recording for test in tests)


def has_tests(agent: Agent) -> bool:
    return bool(_case_files(agent))


def unused_files(agent: Agent) -> list[str]:
    """A sentence for each file in evals/ that looks like tests, and gives none."""
    folder = agent.folder
    paths = list(_files_in_evals(folder, ""))
    data = [path for path in paths if path.count("/") == 1 and path.lower().endswith((".json", *DATASET_SUFFIXES))]
    if not data:
        return []
    written = [folder / path for path in paths if path.lower().endswith((".toml", ".py", ".json"))]
    mentions = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in written if file.is_file())
    notes = []
    for path in data:
        name = posixpath.basename(path)
        if name in mentions:
            continue
        if not name.lower().endswith(".json"):
            notes.append(f'{path} is not used. To run its rows, write a test with dataset = "{name}".')
        elif not is_skill_creator_file(folder, path):
            notes.append(f'{path} is not used: it has neither "evals" nor a list with "should_trigger".')
    return notes


def _files_in_evals(folder: Path, inside: str) -> Iterator[str]:
    """The paths that are not hidden, in order. They are handled as text, since there may be thousands."""
    top = folder / inside
    found = (str(file)[len(os.fspath(top)) :].lstrip("/") for file in top.glob(f"{EVALS_GLOB}/**/*.*"))
    for path in sorted(found, key=lambda path: path.split("/")):
        if "/." not in path:
            yield posixpath.join(inside, path)


def _case_files(agent: Agent) -> list[EvalFile]:
    """The files, still unread. Those in a skill's own evals/ have the skill's name before theirs."""
    places = {"": ""}
    for skill in agent.skills:
        if has_own_folder(skill.path):
            places.setdefault(posixpath.dirname(skill.path), f"{skill.name}/")
    files = []
    for inside, prefix in places.items():
        for path in _files_in_evals(agent.folder, inside):
            name, suffix = posixpath.splitext(path.removeprefix(inside).lstrip("/").partition("/")[2])
            is_ours = suffix.lower() == ".toml" and not inside
            may_be_skill_creators = suffix.lower() == ".json" and not name.startswith("files/")
            if is_ours or (may_be_skill_creators and is_skill_creator_file(agent.folder, path)):
                files.append(EvalFile(prefix + name, path))
    return files


def _name_of_path(agent: Agent, files: list[EvalFile], path: str) -> str:
    wanted = os.path.realpath(agent.folder / path)
    return next((file.name for file in files if os.path.realpath(agent.folder / file.path) == wanted), Path(path).stem)


def _matching(agent: Agent, files: list[EvalFile], name: str) -> list[NamedCase]:
    """Only the files that could match are read, so a broken one does not keep the others from running."""
    pattern = re.compile(".*".join(map(re.escape, name.split("*"))))
    start, star, _ = name.partition("*")
    found = []
    for file in files:
        rows_prefix = f"{file.name}/"
        if pattern.fullmatch(file.name):
            found += _tests_of(agent, file)
        elif start.startswith(rows_prefix) or (star and rows_prefix.startswith(start)):
            found += [test for test in _tests_of(agent, file) if pattern.fullmatch(test.name)]
    return found


def _tests_of(agent: Agent, file: EvalFile) -> list[NamedCase]:
    if not file.tests:
        is_json = file.path.lower().endswith(".json")
        file.tests = _read_json(agent, file) if is_json else _read_toml(agent.folder, file)
    return file.tests


def _read_json(agent: Agent, file: EvalFile) -> list[NamedCase]:
    file.rows_path = file.path
    entries = read_skill_cases(agent.folder, file.path, agent.skills)
    ids = row_ids([entry.row for entry in entries])
    return [
        NamedCase(f"{file.name}/{row_id}", file, entry.case, {}, entry.trigger, entry.background, entry.files)
        for row_id, entry in zip(ids, entries, strict=True)
    ]


def _read_toml(folder: Path, file: EvalFile) -> list[NamedCase]:
    template = file.template = read_case(folder, file.path)
    tests = [NamedCase(file.name, file, template)]
    if template.dataset:
        file.rows_path = _dataset_path(folder, file.path, template.dataset)
        rows, file.notices = read_dataset(folder, file.rows_path, columns_of(template))
        tests = [
            NamedCase(f"{file.name}/{row_id}", file, _case_of_row(file, template, row), row.values)
            for row_id, row in zip(row_ids(rows), rows, strict=True)
        ]
    for check in {test.case.expect.check for test in tests if test.case.expect.check}:
        _require_check(folder, file.path, check)
    return tests


def _case_of_row(file: EvalFile, template: Case, row: DatasetRow) -> Case:
    try:
        case = fill_case(template, row)
        if fault := find_fault(case):
            raise InputError(fault.message)
    except InputError as error:
        raise BrokenFile(file.rows_path, row.line, f"row {row.number}, in {file.path}: {error}") from None
    return case


def _dataset_path(folder: Path, case_path: str, dataset: str) -> str:
    path = posixpath.normpath(posixpath.join(posixpath.dirname(case_path), dataset))
    real = Path(os.path.realpath(folder / path))
    if not path.lower().endswith(DATASET_SUFFIXES):
        problem = f"the dataset {dataset} must be a .jsonl or a .csv file"
    elif not real.is_relative_to(folder) and not real.is_relative_to((folder / case_path).parent.resolve()):
        problem = f"the dataset {dataset} is outside the agent folder. Copy it into {EVALS}/"
    elif not real.is_file():
        problem = f"there is no dataset {path}"
    else:
        return path
    raise BrokenFile(case_path, line_of(read_text(folder, case_path), re.compile(r"(?m)^\s*dataset")), problem)


def _require_check(folder: Path, case_path: str, check: str) -> None:
    """Catch a misspelled check before any model is paid. Nothing is imported."""
    path, function = check_location(check)
    if not (folder / path).is_file():
        problem = f"check: there is no {path}"
    elif not re.search(rf"\b{function}\b|import \*", read_text(folder, path)):
        problem = f"check: {path} has no function {function}"
    else:
        return
    raise BrokenFile(case_path, line_of(read_text(folder, case_path), re.compile(r"\bcheck\s*=")), problem)


def questions_in_tests(agent: Agent, limit: int) -> list[str]:
    """The first messages of tests that stand by themselves. A broken file gives none: running the tests names it."""
    if is_example_source(agent.folder) and not has_tests(agent):
        paths = _files_in_evals(example_folder(), "")
        return [read_case(example_folder(), path).messages[0] for path in paths if path.endswith(".toml")][:limit]
    questions: list[str] = []
    for file in _case_files(agent):
        with suppress(BrokenFile, InputError):
            for test in _tests_of(agent, file)[:limit]:
                if not (test.case.files or test.input_files or test.case.recording):
                    questions += [each for each in test.case.messages[:1] if each not in questions]
        if len(questions) >= limit:
            break
    return questions[:limit]
