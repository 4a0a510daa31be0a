"""Opening the session that a command was given."""

from pathlib import Path

from workbench.cli.output import say, waiting
from workbench.errors import InputError
from workbench.formats.reading import read_session
from workbench.loop.opening import make_writable
from workbench.session.tree import Session


def open_session(path: Path, branch: int | None = None) -> Session:
    with waiting(f"Reading {path.name}"):
        session = read_session(path)
    warn_of_damage(session)
    choose_branch(session, branch)
    return session


def warn_of_damage(session: Session) -> None:
    for problem in session.problems:
        say(f"Warning: {problem}", fg="yellow")


def open_to_change(path: Path, folder: Path, save: Path | None, branch: int | None) -> Session:
    session = open_session(path)
    make_writable(session, folder, save)
    choose_branch(session, branch)
    return session


def choose_branch(session: Session, number: int | None) -> None:
    if number is None:
        return
    if number > len(session.branches):
        raise InputError(f"There is no branch {number}: this session has {len(session.branches)}.")
    session.switch(session.branches[number - 1])
