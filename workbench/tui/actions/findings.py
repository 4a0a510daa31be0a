"""Showing what an experiment or a check finds, while it runs and afterwards."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.tui.screen import MainScreen

if TYPE_CHECKING:
    from workbench.tui.dialogs.findings import FindingsReport, FollowUp

T = TypeVar("T")


async def show_findings(
    screen: MainScreen,
    title: str,
    report: Callable[[], "FindingsReport[T]"],
    enter_hint: str,
    open_row: Callable[[T], Awaitable[None]],
    *,
    follow_up: "FollowUp | None" = None,
) -> None:
    """Keep a report on the screen as it changes. `enter_hint` says what `open_row` does."""
    from workbench.tui.dialogs.findings import Findings, FollowUp

    dialog = Findings(title, screen.state, report, enter_hint, follow_up)
    screen.repaint_dialog = dialog.update
    try:
        chosen = await screen.ask(dialog)
    finally:
        screen.repaint_dialog = lambda: None
    if isinstance(chosen, FollowUp):
        await chosen.run()
    elif chosen:
        await open_row(chosen)


async def run_and_show(
    screen: MainScreen, experiment: Callable[[], Coroutine[Any, Any, object]], show: Callable[[], Awaitable[None]]
) -> None:
    """Start an experiment, and show its findings now and whenever F is pressed."""
    running = screen.state.start_task(experiment)
    screen.start(lambda: running)  # so that an error is shown
    screen.state.last_findings = show
    await show()
