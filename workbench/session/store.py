"""Where an agent's sessions are kept."""

import os
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.errors import InputError, StorageError, WorkbenchError
from workbench.session.file import lines_in
from workbench.session.steps import User
from workbench.session.tree import Session

_TITLE_MARK = b'{"kind":"user"'


class Saved(Struct, frozen=True):
    path: Path
    title: str
    modified: float
    size: int


def sessions_folder(agent_folder: Path) -> Path:
    return agent_folder / ".workbench" / "sessions"


def folder_of(session_file: Path) -> Path:
    """The agent folder that a session belongs to, going only by where its file lies."""
    folder = session_file.resolve().parent
    return next((agent for agent in folder.parents if sessions_folder(agent) == folder), folder)


def new_session_path(agent_folder: Path) -> Path:
    """An unused name in a folder that is private and that git ignores."""
    folder = sessions_folder(agent_folder)
    with suppress(OSError):  # the first save reports it, and can be tried again
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        if not (ignore := folder.parent / ".gitignore").exists():
            ignore.write_text("*\n")
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.jsonl"


def rescue(session: Session) -> Path | None:
    """Before exiting, save what is still unsaved. Returns the session's new file, where its own would not take it.

    Where no place will, the error holds the unsaved steps themselves, so that showing it loses nothing.
    """
    if not (unsaved := session.unsaved):
        return None
    with suppress(WorkbenchError):
        session.flush(sync=True)
        return None
    for folder in (Path.home(), None):  # None is the folder for temporary files, often on another disk
        with suppress(OSError, WorkbenchError):
            return _move(session, folder)
    lines = msgspec.json.Encoder().encode_lines(step for step in unsaved if step.numbered).decode()
    raise StorageError(
        f"The session cannot be saved anywhere else either. These steps are in no file:\n{lines}".strip()
    )


def _move(session: Session, folder: Path | None) -> Path:
    descriptor, name = tempfile.mkstemp(".jsonl", "workbench-rescued-", folder)
    os.close(descriptor)
    try:
        session.save_to(Path(name))
        session.flush(sync=True)
    except WorkbenchError:
        Path(name).unlink()
        raise
    return Path(name)


def saved_sessions(agent_folder: Path) -> list[Saved]:
    """Newest first. Each file is read only up to its first message."""
    found = []
    for path in sessions_folder(agent_folder).glob("*.jsonl"):
        with suppress(OSError):
            stat = path.stat()
            found.append(Saved(path, _title(path), stat.st_mtime, stat.st_size))
    return sorted(found, key=lambda saved: saved.modified, reverse=True)


def _title(path: Path) -> str:
    with path.open("rb") as file, suppress(ValueError, RecursionError, InputError):
        for line in lines_in(file):
            if line.startswith(_TITLE_MARK):
                return msgspec.json.decode(line, type=User).headline
    return ""
