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
from workbench.session.steps import Content
from workbench.util.json_fields import Json

EVALS = "evals"
SKILL_MARK = re.compile(r"\{\{skill:([^{}]+)}}")  # in a result: today's text of this skill, or of this "skill/file"


class Expect(Struct, frozen=True, omit_defaults=True):
    calls: tuple[str, ...] = ()  # queries that must match calls, in this order
    never: tuple[str, ...] = ()  # queries that no call may match
    answer: tuple[str, ...] = ()  # text that the last answer must hold, in any letter case
    max_steps: Annotated[int, Meta(ge=0)] = 0


class Recorded(Struct, frozen=True, omit_defaults=True):
    tool: str
    input: Json | str = {}  # a string is JSON, for arguments that hold a null
    result: Content = ""
    is_error: bool = False

    @property
    def arguments(self) -> Any:
        """As a model would send them: a TOML date becomes its text."""
        return json.loads(self.input if isinstance(self.input, str) else json.dumps(self.input, default=_iso))


def _iso(moment: Any) -> str:
    return str(moment.isoformat())


class Case(Struct, frozen=True, omit_defaults=True):
    messages: Annotated[tuple[Annotated[str, Meta(pattern=r"\S")], ...], Meta(min_length=1)]
    expect: Expect = Expect()
    recorded: tuple[Recorded, ...] = ()


def case_files(folder: Path, names: tuple[str, ...] = ()) -> dict[str, str]:
    """The path of each pinned test inside the agent folder, by name."""
    files = sorted(path for path in folder.glob("[eE][vV][aA][lL][sS]/[!.]*") if path.suffix.lower() == ".toml")
    found = {path.stem: path.relative_to(folder).as_posix() for path in files}
    if not found:
        raise InputError(f"There is no pinned test in {folder / EVALS}. Make one with `workbench pin SESSION NAME`.")
    wanted = [name if name in found else Path(name).stem for name in names]
    if missing := [name for name in wanted if name not in found]:
        raise InputError(f"There is no pinned test named {missing[0]}. There are: {', '.join(found)}.")
    return {name: found[name] for name in wanted} or found


def read_case(folder: Path, path: str) -> Case:
    text = read_text(folder, path)
    case = parse_toml(text, path, Case)
    if case.expect == Expect():
        raise BrokenFile(path, line_of_key(text, ("expect",)), "it expects nothing, so it could never fail")
    for query in (*case.expect.calls, *case.expect.never):
        try:
            Query.parse(query)
        except InputError as error:
            raise BrokenFile(path, line_of(text, query), str(error)) from None
    for n, recorded in enumerate(case.recorded):
        try:
            _ = recorded.arguments
        except (ValueError, RecursionError) as error:
            line = line_of_key(text, ("recorded", str(n), "input"))
            raise BrokenFile(path, line, f"input is not JSON: {error}") from None
    return case
