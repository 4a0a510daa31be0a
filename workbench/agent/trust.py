"""What a folder may do only once the user agrees.

Answers are stored outside the folder. Otherwise a cloned one could arrive already trusted.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from workbench.agent.files import MCP_FILE
from workbench.agent.mcp_config import ServerConfig
from workbench.errors import WorkbenchError
from workbench.session.steps import StopReason
from workbench.util.state import state_folder

if TYPE_CHECKING:  # loading an agent needs this module
    from workbench.agent.folder import Agent

_originals: dict[Path, Path] = {}  # by temporary copy: the directory whose answers hold for it


SANDBOX_OFF = "sandbox:off"


class TrustRequest(Struct, frozen=True, kw_only=True):
    """One question to the user about something that a folder asks for."""

    token: str  # what `--approve` takes to agree, such as "mcp:time"
    question: str
    explanation: str  # which file asks for it, and what is at stake
    subject: str  # exactly what is agreed to, with no secret in it
    if_declined: str  # what going on without it means
    stop_reason: StopReason
    mark: Path  # the file whose existence remembers a yes

    @property
    def message(self) -> str:
        return f"{self.explanation} {self.subject}"


class TrustGate:
    """Looks up the user's earlier answers while one agent is loaded, and collects the questions that have none."""

    def __init__(self, opened_folder: Path, place: str) -> None:
        self.place = place  # see `Agent.place`
        self.requests: dict[str, TrustRequest] = {}  # by token
        self._opened_folder = opened_folder

    def allows(
        self, *, token: str, value: object, question: str, explanation: str, subject: str, if_declined: str
    ) -> bool:
        """Whether the user has agreed to this token with exactly this value. If not, the question is noted."""
        mark = state_folder() / "trusted" / _digest([str(self._opened_folder), token, value])
        if mark.exists():
            return True
        self.requests[token] = TrustRequest(
            token=token,
            question=question,
            explanation=explanation,
            subject=subject,
            if_declined=if_declined,
            stop_reason="trust",
            mark=mark,
        )
        return False


def server_request(agent: "Agent", name: str, server: ServerConfig) -> TrustRequest:
    return TrustRequest(
        token=f"mcp:{name}",
        question=f"Start the MCP server {name}?",
        explanation=f"{agent.path_prefix}{MCP_FILE} wants to start the server {name}:",
        subject=str(server),
        if_declined="Go on without it",
        stop_reason="mcp_consent",
        mark=_server_mark(agent.folder, server),
    )


@contextmanager
def trusted_as(copy: Path, original: Path) -> Iterator[None]:
    """Ask each question about a temporary copy as if it were about the original, so that it has the same answer."""
    _originals[copy] = original
    try:
        yield
    finally:
        del _originals[copy]


def unconfined_import_request(agent: "Agent", obstacle: str) -> TrustRequest:
    """For an agent whose tools should all be confined, on a machine that has no sandbox."""
    return TrustRequest(
        token=SANDBOX_OFF,
        question="Import the tools outside the sandbox?",
        explanation=f"{obstacle} Without it, listing the tools runs this code with your files and network:",
        subject=f"{agent.path_prefix}tools/",
        if_declined="Go on without those tools",
        stop_reason="trust",
        mark=unconfined_import_mark(agent),
    )


def unconfined_import_mark(agent: "Agent") -> Path:
    return state_folder() / "trusted" / _digest([str(agent.folder), SANDBOX_OFF])


def _digest(value: object) -> str:
    text = json.dumps(value)
    for copy, original in list(_originals.items()):
        text = text.replace(json.dumps(str(copy))[:-1], json.dumps(str(original))[:-1])  # where a path begins with it
    return hashlib.sha256(text.encode()).hexdigest()


def _server_mark(folder: Path, server: ServerConfig) -> Path:
    return state_folder() / "trusted" / _digest([str(folder), msgspec.to_builtins(server)])


def is_trusted(folder: Path, server: ServerConfig) -> bool:
    return _server_mark(folder, server).exists()


def trust(folder: Path, server: ServerConfig) -> None:
    """Remember that this server may start in this folder, for as long as its entry stays the same."""
    remember(_server_mark(folder, server))


def remember(mark: Path) -> None:
    """Store the user's agreement to a request, given its `mark`."""
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:
        raise WorkbenchError(f"Cannot store your answer in {mark.parent}: {error.strerror}.") from error


def _run_mark(agent: "Agent") -> Path:
    return state_folder() / "run-here" / _digest(str(agent.folder))


def _code_digest(agent: "Agent") -> str:
    from workbench.agent.interpreter import find_interpreters  # which imports this module

    code: list[object] = [each.tool_files for each in agent.walk()]
    pythons = [python for python in find_interpreters(agent).values() if python.chosen_by_folder]
    code += [[str(python.path), _change_time(python.path)] for python in pythons]
    return _digest(code + [each.name for each in agent.walk() if each.settings.sandbox])


def _change_time(path: Path) -> int:
    try:
        return path.lstat().st_ctime_ns
    except (OSError, ValueError):
        return 0


def has_run_here(agent: "Agent") -> bool:
    """Whether the user has run this folder's tool files, as they are now. Only then are they imported unasked."""
    try:
        return _run_mark(agent).read_text(encoding="ascii") == _code_digest(agent)
    except (OSError, ValueError):
        return False


def note_run(agent: "Agent") -> None:
    """Remember that the user has asked for this folder's tool files to run."""
    mark = _run_mark(agent)
    with suppress(OSError):  # without the mark, the next launch only waits to be asked again
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.write_text(_code_digest(agent), encoding="ascii")
