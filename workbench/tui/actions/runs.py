"""The table of runs: showing it, and opening a run from it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.tui.actions import background
from workbench.tui.screen import MainScreen
from workbench.tui.view_state import ViewState

if TYPE_CHECKING:
    from workbench.analysis.run_table import RunTable
    from workbench.tui.dialogs.twin import RunChoice
    from workbench.tui.runs_view import RunsView

_KEYS_FROM_TWIN = {"W": "why", "X": "fix"}  # each action's name is also its hint


def hint(state: ViewState) -> str:
    return "runs" if state.runs and not state.busy else ""


async def show_at_launch(screen: MainScreen, runs_file: Path | None) -> None:
    """Begin with the table if what was opened is many runs: a log of them, or a folder of logs that has no agent."""
    debugger, session = screen.debugger, screen.state.session
    if runs_file:
        await show_runs_in(screen, [runs_file])
    elif debugger.program:
        return
    elif debugger.file and not session.file and len(session.branches) > 1:
        from workbench.debugger.runs import has_separate_runs, table_of

        if has_separate_runs(session):
            await show_table(screen, debugger.file.name, await asyncio.to_thread(table_of, session, debugger.file))
    elif screen.state.is_new_session and not debugger.agent.scan.has_agent:
        has_logs = await asyncio.to_thread(_has_logs, debugger.folder)
        if has_logs:
            await show_runs_in(screen, [debugger.folder])


def _has_logs(folder: Path) -> bool:
    if not any(folder.glob("*.[jJeE]*")):  # such as .json, .jsonl and .eval
        return False
    from workbench.debugger.runs import holds_runs  # it imports every importer

    return holds_runs(folder)


async def show_runs(screen: MainScreen) -> None:
    """Go back to the table that this run was opened from or, if there is none, list the agent's runs."""
    if not screen.state.runs or screen.state.runs.is_of_own_sessions:
        await show_runs_in(screen, [screen.debugger.folder])
    else:
        await _show(screen, screen.state.runs)


async def _show(screen: MainScreen, view: "RunsView") -> None:
    from workbench.tui.dialogs.runs import RunsDialog

    screen.state.runs = view
    choice = await screen.ask(RunsDialog(view, _KEYS_FROM_TWIN))
    if choice:
        await _open(screen, choice)
        if choice.key:
            screen.action_do(_KEYS_FROM_TWIN[choice.key])


async def show_table(screen: MainScreen, title: str, table: "RunTable") -> None:
    """Show rows from any source, such as a suite's results."""
    from workbench.tui.runs_view import RunsView

    await _show(screen, RunsView(title, table))


async def show_runs_in(screen: MainScreen, paths: Sequence[Path]) -> None:
    """Show the runs in files or folders, while a thread is still reading them."""
    from workbench.analysis.run_table import RunTable
    from workbench.debugger.runs import fill_table
    from workbench.tui.runs_view import RunsView

    state, app = screen.state, screen.app
    view = RunsView(", ".join(path.resolve().name for path in paths), RunTable())
    view.is_of_own_sessions = list(paths) == [screen.debugger.folder] and screen.debugger.agent.scan.has_agent
    earlier = state.runs
    if earlier and earlier.is_of_own_sessions and view.is_of_own_sessions:
        view.look_as(earlier)
    state.runs = view

    def is_wanted() -> bool:
        return state.runs is view and app.is_running

    view.reading = asyncio.ensure_future(asyncio.to_thread(fill_table, view.table, paths, is_wanted))
    await _show(screen, view)


async def _open(screen: MainScreen, choice: "RunChoice") -> None:
    state, view = screen.state, screen.state.runs
    assert view
    # The run that is open already may have gained forks, which loading it again would hide.
    if choice.session or view.opened != (choice.row, state.session):
        state.open(choice.session or await screen.in_thread(f"Reading {choice.row.name}…", choice.row.load))
        view.opened = choice.row, state.session
        background.on_session_opened(screen)
    screen.go_to(screen.history)
    if choice.step:
        state.show_step(choice.step)
