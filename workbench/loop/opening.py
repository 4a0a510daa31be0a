"""Getting a session that can be added to."""

from pathlib import Path

from workbench.session.paths import setup_in_force
from workbench.session.store import new_session_path
from workbench.session.tree import Session


def make_writable(session: Session, folder: Path, save: Path | None = None) -> None:
    """Go on in the session's own file. A new session or a transcript gets one, as does any session given `save`."""
    if session.file and (save is None or save.resolve() == session.file.resolve()):
        if session.read_only:
            session.take_over()
    else:
        session.save_to(save or new_session_path(folder))


def other_agent_warning(session: Session, folder: Path) -> str | None:
    """What to say before a session goes on with an agent that it was not recorded with."""
    setup = setup_in_force(session.path())
    if setup is None or setup.folder == str(folder):
        return None
    origin = f"was recorded with the agent in {setup.folder}" if setup.folder else "comes from another program"
    return f"This session {origin}. It goes on with the agent folder {folder}."
