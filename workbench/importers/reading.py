"""Opening whatever the user names. The importers load only once a file turns out to need them."""

from pathlib import Path

from workbench.errors import InputError
from workbench.session.file import is_session_file
from workbench.session.store import Saved
from workbench.session.tree import Session


def read_session(path: Path) -> Session:
    """A workbench session, read-only, or any transcript as a session in memory. Neither file is written to."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a file.")
        if is_session_file(path):
            return Session.read(path)
        from workbench.importers.transcripts import read_transcript

        return read_transcript(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def claude_code_runs(project_folder: Path) -> list[Saved]:
    """The transcripts that Claude Code keeps for a project, newest first."""
    from workbench.importers.claude_code.files import runs_of

    return runs_of(project_folder)
