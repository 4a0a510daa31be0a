"""Opening the debugger that a command works with."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import click

from workbench.cli.output import waiting, warn
from workbench.debugger import Debugger
from workbench.providers.backend import OFFLINE
from workbench.session.tree import Branch


def open_debugger(
    path: Path,
    folder: Path | None = None,
    *,
    model: str = "",
    save: Path | None = None,
    approve: Iterable[str] = (),
    breakpoints: Iterable[str] = (),
) -> Debugger:
    """Open a folder or a session, and note the debugger, so that its session can be rescued if a save fails."""
    with waiting(f"Reading {path.name}"):
        debugger = Debugger(path, agent=folder, model=model, save=save, approve=approve, breakpoints=breakpoints)
    click.get_current_context().meta["debugger"] = debugger
    for problem in debugger.session.problems:
        warn(problem)
    return debugger


def resume_command(debugger: Debugger, branch: Branch) -> str:
    """The command that goes on with the same agent and model."""
    given = click.get_current_context().params
    words = ["workbench", "resume", str(debugger.session.file)]
    folder = str(given.get("folder", "."))
    if folder != ".":
        words += ["--agent", folder]
    model = given.get("model")
    if not model and branch.history.spec().model == OFFLINE:
        model = OFFLINE
    if model and model != "recorded":
        words += ["--model", model]
    return shlex.join(words)
