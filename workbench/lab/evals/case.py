"""evals/NAME.toml: messages, recorded tool answers, and what is expected of the run."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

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
_CHECK = re.compile(r"(\w[\w-]*(?:[./]\w[\w-]*)*?)(?:\.py)?:([^\W\d]\w*)")


def skill_placeholder(name: str) -> str:
    return "{{skill:" + name + "}}"


class Expect(Struct, frozen=True, omit_defaults=True):
    """What a run must do to pass."""

    calls: tuple[str, ...] = ()  # queries that must match calls, in this order
    never: tuple[str, ...] = ()  # queries that the run may not match
    answer: tuple[str, ...] = ()  # text that the last answer must hold, in any letter case
    max_steps: Annotated[int, Meta(ge=0)] = 0
    one_decision: bool = False  # it is judged at the first new write after the recorded ones, and not at the end
    judge: tuple[
        Annotated[str, Meta(pattern=r"\S")], ...
    ] = ()  # statements about the run, which a model must find true
    check: str = ""  # "module:function" in evals/, which is called in the run's tool process afterwards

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


class PinnedFile(Struct, frozen=True):
    """A file that goes with one of a test's messages. The test holds all of it, so it needs no other file."""

    message: Annotated[int, Meta(ge=1)]  # which one, counted from 1
    name: str
    block: Json  # an image or a document, as the Messages API takes it


class Case(Struct, frozen=True, omit_defaults=True):
    """One pinned test. Locks hash its fields, so a new field needs a default, which is left out of the hash."""

    messages: tuple[Annotated[str, Meta(pattern=r"\S")], ...] = ()
    expect: Expect = Expect()
    recorded: tuple[Recorded, ...] = ()
    dataset: str = ""  # a file beside this one, whose rows each fill the {{column}} placeholders to make a test
    user: str = ""  # who a model plays, once the messages are sent
    max_turns: Annotated[int, Meta(ge=1)] = 10  # with `user`: the most messages, the written ones included
    recording: Annotated[str, Meta(pattern=r"^[^/]*$")] = ""  # of another program's run, in a file beside this one
    start: Annotated[int, Meta(ge=0)] = 0  # the number of the recording's first reply that the model is asked for
    files: tuple[PinnedFile, ...] = ()

    def user_steps(self) -> list[User]:
        """Its messages, each with its files."""
        steps = []
        for number, text in enumerate(self.messages, start=1):
            files = [MessageFile(each.name, each.block) for each in self.files if each.message == number]
            steps.append(User.of(text, files, "recorded"))
        return steps


class CaseFault(NamedTuple):
    """Why a test could not be run or could never fail."""

    keys: tuple[str, ...]  # of the value at fault
    message: str
    text: str = ""  # that value, if the key holds several


def check_location(check: str) -> tuple[str, str]:
    """The file and the function that a check names."""
    found = _CHECK.fullmatch(check)
    if not found:
        raise InputError(
            f'check is {check!r}, and must be like "checks:is_refunded", for a function in evals/checks.py'
        )
    return f"{EVALS}/{found[1].replace('.', '/')}.py", found[2]


def find_fault(case: Case) -> CaseFault | None:
    """Look over a test that has no placeholders left."""
    if not case.messages and not case.user.strip():
        return CaseFault(("messages",), "it needs messages, or a user for a model to play")
    if case.expect in (Expect(), Expect(one_decision=True)):
        return CaseFault(("expect",), "it expects nothing, so it could never fail")
    if case.start and not case.recording:
        return CaseFault(("start",), "start needs a recording, whose step it names")
    if case.recording and (case.dataset or case.expect.check):
        return CaseFault(
            ("recording",), "a recording has its own messages and runs no tool, so it takes no dataset or check"
        )
    for index, file in enumerate(case.files):
        if file.message > len(case.messages):
            problem = f"{file.name} goes with message {file.message}, and there is no such message"
            return CaseFault(("files", str(index), "message"), problem)
    for query in (*case.expect.calls, *case.expect.never):
        try:
            Query.parse(query)
        except InputError as error:
            return CaseFault(("expect",), str(error), query)
    if case.expect.check:
        try:
            check_location(case.expect.check)
        except InputError as error:
            return CaseFault(("expect", "check"), str(error))
    for recorded in case.recorded:
        if fault := _input_fault(recorded):
            return CaseFault(("recorded",), fault.message)
    return None


def _input_fault(recorded: Recorded) -> CaseFault | None:
    try:
        arguments = recorded.arguments
    except (ValueError, RecursionError) as error:
        return CaseFault(("input",), f"input is not JSON: {error}")
    if recorded.ignore and not isinstance(arguments, dict):
        return CaseFault(("ignore",), "ignore needs an input with named arguments")
    return None


def read_case(folder: Path, path: str) -> Case:
    """Read a pinned test. Raises `BrokenFile`, with the line, for one that could not be run or could never fail.

    What a dataset's rows fill in is looked over only once they have.
    """
    text = read_text(folder, path)
    case = parse_toml(text, path, Case)
    for index, recorded in enumerate(case.recorded):
        is_a_column = isinstance(recorded.input, str) and re.fullmatch(r"\{\{[^{}]+}}", recorded.input)
        fault = None if case.dataset and is_a_column else _input_fault(recorded)
        if fault:
            raise BrokenFile(path, line_of_key(text, ("recorded", str(index), *fault.keys)), fault.message)
    fault = None if case.dataset else find_fault(case)
    if fault:
        line = line_of(text, fault.text) if fault.text else line_of_key(text, fault.keys)
        raise BrokenFile(path, line, fault.message)
    return case
