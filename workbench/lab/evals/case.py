"""evals/NAME.toml: messages, recorded tool answers, and what is expected of the run."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from workbench.agent.files import BrokenFile, line_of, read_text
from workbench.agent.toml import line_of_key, parse_toml
from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.session.steps import Content, MessageFile, User
from workbench.util.json_fields import Json

EVALS = "evals"
# In a recorded result, this stands for the current text of a skill or of a "skill/file".
SKILL_PLACEHOLDER = re.compile(r"\{\{skill:([^{}]+)}}")


def skill_placeholder(name: str) -> str:
    return "{{skill:" + name + "}}"


class Expect(Struct, frozen=True, omit_defaults=True):
    """What a run must do to pass."""

    calls: tuple[str, ...] = ()  # queries that must match calls, in this order
    never: tuple[str, ...] = ()  # queries that the run may not match
    answer: tuple[str, ...] = ()  # text that the last answer must hold, in any letter case
    max_steps: Annotated[int, Meta(ge=0)] = 0
    one_decision: bool = False  # it is judged at the first new write after the recorded ones, and not at the end

    @property
    def is_about_one_decision(self) -> bool:
        """Version 0.1.0 had no `one_decision`. It pinned such a run with these last two `never`s and no `max_steps`."""
        has_pinned_ending = re.fullmatch(r"is:error repeat:>\d+", " ".join(self.never[-2:])) is not None
        return self.one_decision or (has_pinned_ending and bool(self.calls) and not self.answer and not self.max_steps)


class Recorded(Struct, frozen=True, omit_defaults=True):
    """The answer to one call, which the test gives instead of running the tool."""

    tool: str
    input: Json | str = {}  # a string is JSON, for arguments that hold a null
    result: Content = ""
    is_error: bool = False
    ignore: tuple[str, ...] = ()  # arguments that may have any value
    check_input: bool = True  # False gives the answer even if `input` does not fit the tool's schema
    version: str = ""  # of a read's code when it gave this answer. Once that has changed, the read runs again

    @property
    def arguments(self) -> Any:
        """The input as a model would send it. A TOML date becomes its text."""
        if isinstance(self.input, str):
            return json.loads(self.input)
        return json.loads(json.dumps(self.input, default=_iso))


def _iso(moment: Any) -> str:
    return str(moment.isoformat())


class CaseFile(Struct, frozen=True):
    """A file that goes with one of a test's messages. The test holds all of it, so it needs no other file."""

    message: Annotated[int, Meta(ge=1)]  # which one, counted from 1
    name: str
    block: Json  # an image or a document, as the Messages API takes it


class Case(Struct, frozen=True, omit_defaults=True):
    """One pinned test. Locks hash its fields, so a new field needs a default, which is left out of the hash."""

    messages: Annotated[tuple[Annotated[str, Meta(pattern=r"\S")], ...], Meta(min_length=1)]
    expect: Expect = Expect()
    recorded: tuple[Recorded, ...] = ()
    recording: Annotated[str, Meta(pattern=r"^[^/]*$")] = ""  # of another program's run, in a file beside this one
    start: Annotated[int, Meta(ge=0)] = 0  # the number of the recording's first reply that the model is asked for
    files: tuple[CaseFile, ...] = ()

    def user_steps(self) -> list[User]:
        """Its messages, each with its files."""
        steps = []
        for number, text in enumerate(self.messages, start=1):
            files = [MessageFile(each.name, each.block) for each in self.files if each.message == number]
            steps.append(User.of(text, files, "recorded"))
        return steps


def case_files(folder: Path, names: tuple[str, ...] = ()) -> dict[str, str]:
    """Return each pinned test's path inside the agent folder, by name. `names` picks some, by name or by path."""
    found = {}
    for file in sorted(folder.glob("[eE][vV][aA][lL][sS]/**/*.[tT][oO][mM][lL]")):
        path = file.relative_to(folder)
        if not any(part.startswith(".") for part in path.parts):
            found[Path(*path.parts[1:]).with_suffix("").as_posix()] = path.as_posix()
    if not found:
        raise InputError(f"There is no pinned test in {folder / EVALS}. Make one with `workbench pin SESSION NAME`.")
    by_file = {(folder / path).resolve(): name for name, path in found.items()}
    wanted = [name if name in found else by_file.get((folder / name).resolve(), Path(name).stem) for name in names]
    if missing := [name for name in wanted if name not in found]:
        raise InputError(f"There is no pinned test named {missing[0]}. There are: {', '.join(found)}.")
    return {name: found[name] for name in wanted} or found


def read_case(folder: Path, path: str) -> Case:
    """Read a pinned test. Raises `BrokenFile`, with the line, for one that could not be run or could never fail."""
    text = read_text(folder, path)
    case = parse_toml(text, path, Case)
    if case.expect in (Expect(), Expect(one_decision=True)):
        raise BrokenFile(path, line_of_key(text, ("expect",)), "it expects nothing, so it could never fail")
    if case.start and not case.recording:
        raise BrokenFile(path, line_of_key(text, ("start",)), "start needs a recording, whose step it names")
    for query in (*case.expect.calls, *case.expect.never):
        try:
            Query.parse(query)
        except InputError as error:
            raise BrokenFile(path, line_of(text, query), str(error)) from None
    for index, file in enumerate(case.files):
        if file.message > len(case.messages):
            line = line_of_key(text, ("files", str(index), "message"))
            raise BrokenFile(path, line, f"{file.name} goes with message {file.message}, and there is no such message")
    for index, recorded in enumerate(case.recorded):
        try:
            arguments = recorded.arguments
        except (ValueError, RecursionError) as error:
            line = line_of_key(text, ("recorded", str(index), "input"))
            raise BrokenFile(path, line, f"input is not JSON: {error}") from None
        if recorded.ignore and not isinstance(arguments, dict):
            line = line_of_key(text, ("recorded", str(index), "ignore"))
            raise BrokenFile(path, line, "ignore needs an input with named arguments")
    return case
