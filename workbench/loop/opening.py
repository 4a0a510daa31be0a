"""Preparing an opened session to be continued."""

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.session.paths import setup_in_force
from workbench.session.store import new_session_path
from workbench.session.tree import Branch, Session

if TYPE_CHECKING:  # commands that only look at a session start without it
    from workbench.loop.runtime import AgentRuntime


def make_writable(session: Session, folder: Path, save: Path | None = None) -> None:
    """Make sure that new steps are saved: in `save` if given, else in the session's own file, else in a new one."""
    if session.file and (save is None or save.resolve() == session.file.resolve()):
        if session.read_only:
            session.take_over()
    else:
        session.save_to(save or new_session_path(folder))


def other_agent_warning(session: Session, branch: Branch, runtime: "AgentRuntime") -> str | None:
    """Return a warning if the session is about to continue with an agent that it was not recorded with."""
    setup = setup_in_force(branch.path())
    if setup is None or setup.folder == str(runtime.folder):
        return None
    origin = f"was recorded with the agent in {setup.folder}" if setup.folder else "comes from another program"
    recorded_model = setup.spec.model
    next_model = runtime.policy().spec(session, branch.history, name="", scope="").model
    warning = f"This session {origin}. It continues with the agent folder {runtime.folder}"
    if next_model != recorded_model:
        warning += f", and with {next_model} in place of {recorded_model}"
    return warning + "."
