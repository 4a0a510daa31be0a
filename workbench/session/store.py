"""Where an agent's sessions are kept."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.errors import InputError, StorageError, WorkbenchError
from workbench.session.file import lines_in
from workbench.session.steps import User
from workbench.session.tree import Session

_USER_RECORD_START = b'{"kind":"user"'


class SavedSession(Struct, frozen=True):
    """A session file, as a list of sessions shows it."""

    path: Path
    title: str
    modified: float
    size: int


def sessions_folder(agent_folder: Path) -> Path:
    """Return the folder that holds an agent's sessions by default."""
    return agent_folder / ".workbench" / "sessions"


def folder_of(session_file: Path) -> Path:
    """Return the agent folder that a session file lies in or, if it lies in none, the file's own folder."""
    folder = session_file.resolve().parent
    return next((agent for agent in folder.parents if sessions_folder(agent) == folder), folder)


def new_session_path(agent_folder: Path) -> Path:
    """Return an unused file name in the sessions folder, which is made private and ignored by git."""
    folder = sessions_folder(agent_folder)
    with suppress(OSError):  # the first save reports it, and can be tried again
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        gitignore = folder.parent / ".gitignore"
        if not gitignore.exists():
            gitignore.write_text("*\n")
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.jsonl"


def rescue(session: Session) -> Path | None:
    """Save any unsaved steps before exiting. Return the session's new file, if it had to be saved elsewhere.

    If it cannot be saved anywhere, the error's message holds the unsaved steps, so that printing it loses nothing.
    """
    unsaved = session.unsaved
    if not unsaved:
        return None
    with suppress(WorkbenchError):
        session.flush(sync=True)
        return None
    for folder in (Path.home(), None):  # None is the folder for temporary files, often on another disk
        with suppress(OSError, WorkbenchError):
            return _save_in(session, folder)
    lines = msgspec.json.Encoder().encode_lines(step for step in unsaved if step.numbered).decode()
    raise StorageError(
        f"The session cannot be saved anywhere else either. These steps were not saved:\n{lines}".strip()
    )


def _save_in(session: Session, folder: Path | None) -> Path:
    """Save the whole session as a new file in `folder`."""
    import tempfile  # slow to import, and seldom needed

    descriptor, name = tempfile.mkstemp(".jsonl", "workbench-rescued-", folder)
    os.close(descriptor)
    try:
        session.save_to(Path(name))
        session.flush(sync=True)
    except WorkbenchError:
        Path(name).unlink()
        raise
    return Path(name)


def saved_sessions(agent_folder: Path) -> list[SavedSession]:
    """List an agent's sessions, newest first. Each file is read only up to its first message."""
    found = []
    for path in sessions_folder(agent_folder).glob("*.jsonl"):
        with suppress(OSError):
            stat = path.stat()
            found.append(SavedSession(path, _title(path), stat.st_mtime, stat.st_size))
    return sorted(found, key=lambda saved: saved.modified, reverse=True)


def _title(path: Path) -> str:
    with path.open("rb") as file, suppress(ValueError, RecursionError, InputError):
        for line in lines_in(file):
            if line.startswith(_USER_RECORD_START):
                return msgspec.json.decode(line, type=User).headline
    return ""
