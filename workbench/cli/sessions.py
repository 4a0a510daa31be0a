"""Opening the session that a command was given."""

import shlex
from pathlib import Path

import click

from workbench.cli.output import say, waiting
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.loop.opening import make_writable
from workbench.providers.backend import OFFLINE
from workbench.session.paths import setup_in_force
from workbench.session.tree import Branch, Session


def open_session(path: Path, branch: int | None = None) -> Session:
    with waiting(f"Reading {path.name}"):
        session = read_session(path)
    warn_of_damage(session)
    choose_branch(session, branch)
    return session


def warn_of_damage(session: Session) -> None:
    for problem in session.problems:
        say(f"Warning: {problem}", fg="yellow")


def go_on_in(session: Session, folder: Path, save: Path | None) -> None:
    """Make a session writable, and note it, so that it can be rescued if a save fails."""
    click.get_current_context().meta["session"] = session
    make_writable(session, folder, save)


def open_to_fork(path: Path, folder: Path, save: Path | None, branch: int | None) -> Session:
    session = open_session(path)
    go_on_in(session, folder, save)
    session.branch = _branch(session, branch)  # unsaved, so a change that fails leaves the file as it was
    return session


def resume_command(session: Session) -> str:
    """The command that goes on with the same agent and model."""
    given = click.get_current_context().params
    setup = setup_in_force(session.path())
    stand_in = OFFLINE if setup and setup.spec.model == OFFLINE else ""
    again = {"--agent": str(given.get("folder", ".")), "--model": given.get("model") or stand_in}
    kept = [word for flag, value in again.items() if value not in ("", ".", "recorded") for word in (flag, value)]
    return shlex.join(["workbench", "resume", str(session.file), *kept])


def choose_branch(session: Session, number: int | None) -> None:
    if number is not None:
        session.switch(_branch(session, number))


def _branch(session: Session, number: int | None) -> Branch:
    if number and number > len(session.branches):
        raise InputError(f"There is no branch {number}: this session has {len(session.branches)}.")
    return session.branches[number - 1] if number else session.branch
