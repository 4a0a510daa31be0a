"""Getting a session that can be added to."""

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.session.paths import setup_in_force
from workbench.session.store import new_session_path
from workbench.session.tree import Branch, Session

if TYPE_CHECKING:  # commands that only look at a session start without it
    from workbench.loop.runtime import AgentRuntime


def make_writable(session: Session, folder: Path, save: Path | None = None) -> None:
    """Go on in the session's own file. A new session or a transcript gets one, as does any session given `save`."""
    if session.file and (save is None or save.resolve() == session.file.resolve()):
        if session.read_only:
            session.take_over()
    else:
        session.save_to(save or new_session_path(folder))


def other_agent_warning(session: Session, branch: Branch, runtime: "AgentRuntime") -> str | None:
    """What to say before a session goes on with an agent that it was not recorded with."""
    setup = setup_in_force(branch.path())
    if setup is None or setup.folder == str(runtime.folder):
        return None
    origin = f"was recorded with the agent in {setup.folder}" if setup.folder else "comes from another program"
    was, now = setup.spec.model, runtime.policy().spec(session, branch.history, "", "").model
    model = f", and with {now} in place of {was}" * (now != was)
    return f"This session {origin}. It goes on with the agent folder {runtime.folder}{model}."
