"""Operations that need no open debugger: making an agent folder, and listing and reading many sessions."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from workbench.agent.files import FolderScan
from workbench.errors import InputError
from workbench.importers.reading import claude_code_runs, read_session
from workbench.session.file import is_session_file
from workbench.session.store import saved_sessions, sessions_folder
from workbench.session.tree import Session

__all__ = [
    "claude_code_runs",
    "copy_example",
    "is_session_file",
    "read_session",
    "read_sessions",
    "saved_sessions",
    "session_files",
]


def copy_example(folder: Path) -> tuple[list[str], list[str]]:
    """Copy the example agent into a folder. Returns the files written, and those kept because they exist."""
    from workbench.agent import example

    return example.copy_example(folder)


def session_files(agent_folder: Path, named: Sequence[Path] = ()) -> list[Path]:
    """The named files and those in the named folders. With none named, the agent's own sessions."""
    if not named:
        return _files_in(sessions_folder(agent_folder))
    found: list[Path] = []
    for path in named:
        if sessions_folder(path).is_dir():
            found += _files_in(sessions_folder(path))
            if not FolderScan(path).has_agent:  # a folder of logs, in which an experiment has saved a session
                found += _files_in(path)
        elif path.is_dir():
            found += _files_in(path) or _files_below(path)
        else:
            found.append(path)
    return found


def _files_in(folder: Path) -> list[Path]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (there may be ten thousand)
    return [folder / name for name in sorted(names) if ".json" in name.lower() or name.endswith(".eval")]


def _files_below(folder: Path) -> list[Path]:
    """The files in the subfolders of a folder that has no file of its own. Codex keeps its logs by date in that way."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".")]
    if not all(entry.is_dir(follow_symlinks=False) for entry in shown) or FolderScan(folder).has_agent:
        return []
    found: list[Path] = []
    for subfolder in sorted(folder / entry.name for entry in shown):
        if os.access(subfolder, os.R_OK | os.X_OK):
            found += _files_in(subfolder) or _files_below(subfolder)
    return found


def read_sessions(
    files: Sequence[Path], on_problem: Callable[[str], None], required: Sequence[Path] = ()
) -> Iterator[tuple[Path, Session]]:
    """Read each file in turn. One that cannot be read is reported and passed over, unless it is `required`."""
    for path in files:
        try:
            session = read_session(path)
        except InputError as error:
            if path in required:
                raise
            on_problem(str(error))
            continue
        for problem in session.problems:
            on_problem(problem)
        yield path, session
