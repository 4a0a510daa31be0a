"""Switching between branches, and comparing them."""

from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.session.tree import Branch, Session
from workbench.tui.actions import sessions
from workbench.tui.labels import branch_ending, branch_name
from workbench.tui.screen import MainScreen
from workbench.tui.timeline import is_sample, is_side_call
from workbench.util.text import counted

if TYPE_CHECKING:
    from workbench.tui.dialogs.picker import PickerOption


def show_branch(screen: MainScreen, index: int) -> None:
    screen.debugger.switch(screen.state.session.branches[index])


def next_branch(screen: MainScreen, direction: int = 1) -> None:
    branches = screen.state.timeline.branches
    if len(branches) == 1:
        raise InputError("This session has one branch. An edit makes another.")
    index = branches.index(screen.state.branch) + direction
    screen.debugger.switch(branches[index % len(branches)])


def previous_branch(screen: MainScreen) -> None:
    next_branch(screen, -1)


def _comes_last(branch: Branch) -> bool:
    return is_sample(branch) or is_side_call(branch)


async def pick_branch(screen: MainScreen) -> None:
    await pick_among(screen, "Branches", sorted(screen.state.session.branches, key=_comes_last))


async def show_samples(screen: MainScreen, step_id: int) -> None:
    """Offer the samples that fork after a step."""
    state = screen.state
    forks = [state.session.branches[index] for index in state.timeline.fork_points[step_id]]
    await pick_among(screen, "Samples", [branch for branch in forks if is_sample(branch)])


async def pick_among(screen: MainScreen, title: str, branches: list[Branch]) -> bool:
    """Switch to the branch that the user picks. Returns whether they picked one."""
    from workbench.tui.dialogs.picker import Picker

    options = [_branch_option(screen.state.session, each) for each in branches]
    branch = await screen.ask(Picker(title, options))
    if branch:
        screen.debugger.switch(branch)
    return branch is not None


def _branch_option(session: Session, branch: Branch) -> "PickerOption[Branch]":
    from workbench.tui.dialogs.picker import PickerOption

    steps = counted(branch.steps[-1].number if branch.steps else 0, "step")
    return PickerOption(branch, f"{branch_name(session, branch)}: {branch_ending(branch)}", steps)


async def compare(screen: MainScreen) -> None:
    """Show a diff. The branch that this one left is offered first, so `d` and enter show what an edit changed.

    The older side is on the left, whichever is in view, so that what was added shows as added.
    """
    from workbench.tui.dialogs.base import PageDialog
    from workbench.tui.dialogs.picker import Picker, PickerOption
    from workbench.tui.reports.diff import diff_page

    session, branch = screen.state.session, screen.state.branch
    left = screen.debugger.branch_left(branch=branch)
    others = [each for each in session.branches if each is not branch]
    others.sort(key=lambda each: (each is not left, _comes_last(each)))

    chosen: Branch | str | None = "file"
    if others:
        options: list[PickerOption[Branch | str]] = [PickerOption(*_branch_option(session, each)) for each in others]
        chosen = await screen.ask(Picker("Diff against", [*options, PickerOption("file", "Another session…")]))
    if chosen is None:
        return
    if isinstance(chosen, Branch):
        other, other_name = chosen, branch_name(session, chosen)
    else:
        path = await sessions.pick_session(screen, "Diff against")
        if path is None:
            return
        other, other_name = (await sessions.read_file(screen, path)).branch, path.name
    sides = [(other, other_name), (branch, branch_name(session, branch))]
    (older, older_name), (newer, newer_name) = sorted(sides, key=lambda side: _began(side[0]))
    found = screen.debugger.diff(older, newer)
    await screen.ask(PageDialog(f"Diff: {older_name} → {newer_name}", *diff_page(found, older_name, newer_name)))


def _began(branch: Branch) -> tuple[float, int]:
    """When a branch began, for sorting. A log may have no times, and then the order of its steps tells."""
    return (branch.steps[0].at, branch.steps[0].id) if branch.steps else (0, 0)
