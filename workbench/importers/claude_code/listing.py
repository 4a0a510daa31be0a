"""Lists the transcripts that Claude Code has saved for a project."""

import os
import re
from contextlib import suppress
from itertools import compress
from pathlib import Path

from workbench.errors import InputError
from workbench.importers.claude_code.rows import RowParser
from workbench.importers.injected import typed_flags
from workbench.importers.records import read_records
from workbench.session.steps import User, text_blocks
from workbench.session.store import SavedSession
from workbench.session.wrappers import as_typed

_MAX_FOLDER_NAME = 200  # Claude Code cuts a longer name and adds a hash


def list_transcripts(project_folder: Path, limit: int | None = None) -> list[SavedSession]:
    """List a project's transcripts, newest first, leaving out sub-agents' files and those without a prompt."""
    projects = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "projects"
    folder_pattern = re.sub(r"[^a-zA-Z0-9]", "-", str(project_folder.resolve()))
    if len(folder_pattern) > _MAX_FOLDER_NAME:
        folder_pattern = f"{folder_pattern[:_MAX_FOLDER_NAME]}-*"

    files = []
    for path in projects.glob(f"{folder_pattern}/*.jsonl"):
        with suppress(OSError):
            if not path.name.startswith("agent-") and path.is_file():
                files.append((path, path.stat()))
    files.sort(key=lambda pair: pair[1].st_mtime, reverse=True)

    transcripts: list[SavedSession] = []
    for path, stat in files:
        if len(transcripts) == limit:
            break
        with suppress(OSError, InputError):
            if title := _read_title(path):
                transcripts.append(SavedSession(path, title, stat.st_mtime, stat.st_size))
    return transcripts


def _read_title(path: Path) -> str:
    """Return the first prompt or slash command on one line. The rest of the file is not read."""
    prompt = RowParser(read_records(path, problems=[]), problems=[], stop_at_first_prompt=True).first_prompt
    if prompt is None:
        return ""
    typed = User(content=list(compress(prompt.content, typed_flags(prompt.content))))
    title = User(content=text_blocks(as_typed(typed))).headline
    return title.encode(errors="backslashreplace").decode()  # a lone surrogate could not be printed
