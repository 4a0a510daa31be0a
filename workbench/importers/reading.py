"""Opens a session file or a transcript. The importers are imported only when a file needs them."""

from pathlib import Path

from workbench.errors import InputError
from workbench.session.file import is_session_file
from workbench.session.store import SavedSession
from workbench.session.tree import Session


def read_session(path: Path, into: Session | None = None) -> Session:
    """Open a workbench session read-only, or import a transcript into memory. The file is never written to.

    A transcript goes `into` that empty session, if one is given.
    """
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a file.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device, not a file.")
        if is_session_file(path):
            return Session.read(path)

        from workbench.importers.transcripts import read_transcript

        return read_transcript(path, into)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def claude_code_runs(project_folder: Path, limit: int | None = None) -> list[SavedSession]:
    """List the transcripts that Claude Code keeps for a project, newest first."""
    from workbench.importers.claude_code.listing import list_transcripts

    return list_transcripts(project_folder, limit)
