"""Where an agent's sessions are kept."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.session.steps import User

_TITLE_MARK = b'{"kind":"user"'


class Saved(Struct, frozen=True):
    path: Path
    title: str
    modified: float
    size: int


def sessions_folder(agent_folder: Path) -> Path:
    return agent_folder / ".workbench" / "sessions"


def new_session_path(agent_folder: Path) -> Path:
    """An unused name in a folder that is private and that git ignores."""
    folder = sessions_folder(agent_folder)
    with suppress(OSError):  # the first save reports it, and can be tried again
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        if not (ignore := folder.parent / ".gitignore").exists():
            ignore.write_text("*\n")
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.jsonl"


def saved_sessions(agent_folder: Path) -> list[Saved]:
    """Newest first. Each file is read only up to its first message."""
    found = []
    for path in sessions_folder(agent_folder).glob("*.jsonl"):
        with suppress(OSError):
            stat = path.stat()
            found.append(Saved(path, _title(path), stat.st_mtime, stat.st_size))
    return sorted(found, key=lambda saved: saved.modified, reverse=True)


def _title(path: Path) -> str:
    with path.open("rb") as file, suppress(ValueError):
        for line in file:
            if line.startswith(_TITLE_MARK):
                return msgspec.json.decode(line, type=User).headline
    return ""
