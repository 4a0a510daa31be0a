"""Running a branch again with today's files: once, or on every save."""

import asyncio
from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.providers.backend import FRAME_SECONDS
from workbench.session.steps import Step
from workbench.tui.actions import approvals, run
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.screen import MainScreen
from workbench.tui.theme import MUTED

if TYPE_CHECKING:
    from workbench.debugger.choices import RerunSource
    from workbench.debugger.findings import Budget

_DEFAULT_WATCH_BUDGET = "40 calls"
_FROM_SELECTION = "s"
# By key: the label, and where the results and the replies come from.
_OTHER_WAYS: "dict[str, tuple[str, RerunSource, RerunSource]]" = {
    "t": ("Tools live: they run for real", "live", "live"),
    "m": ("Model recorded: its replies are kept", "recorded", "recorded"),
    "b": ("Both: check the tools' code for free", "live", "recorded"),
}


async def rerun(
    screen: MainScreen, tools: "RerunSource" = "recorded", replies: "RerunSource" = "live", start: Step | None = None
) -> None:
    """Rerun from the first stale reply, wherever the selection is."""
    debugger, branch = screen.debugger, screen.state.branch
    if await _prepare(screen, tools):
        run.start_run(screen, lambda: debugger.rerun(branch=branch, start=start, tools=tools, replies=replies), "end")


async def rerun_another_way(screen: MainScreen) -> None:
    from workbench.tui.dialogs.base import ChoiceDialog

    selected = screen.state.selected_step
    about = paragraph("A plain rerun asks the model again, and gives its calls their recorded results.")
    options = [(key, label) for key, (label, _, _) in _OTHER_WAYS.items()]
    if selected:
        options.insert(0, (_FROM_SELECTION, f"From the selected step, {selected.number}"))
    key = await screen.ask(ChoiceDialog("Rerun another way", [[about]], options))
    if key == _FROM_SELECTION:
        await rerun(screen, start=selected)
    elif key:
        _, tools, replies = _OTHER_WAYS[key]
        await rerun(screen, tools, replies)


async def _prepare(screen: MainScreen, tools: "RerunSource" = "recorded") -> bool:
    if not screen.state.timeline.history.messages:
        raise InputError("There is nothing to rerun yet.")
    return await approvals.prepare_rerun(screen, runs_tools=tools == "live")


async def watch(screen: MainScreen) -> None:
    """Start a watch, or end the one that is on."""
    from workbench.debugger.findings import Budget
    from workbench.tui.dialogs.prompt import TextPrompt
    from workbench.tui.reports.help import BUDGET_HELP

    state = screen.state
    if state.watch:
        state.watch = None
        state.on_change()
        screen.tell("Saves start no more reruns.")
        return
    if not await _prepare(screen):
        return
    approved = ", ".join(screen.debugger.approved_tools)
    writes = f"New writes run as --approve {approved} allows." if approved else "No write runs unasked."
    about = f"It reruns now and after every save, until the budget is used up or you press R. {writes}"
    help = [[paragraph(about), BLANK, paragraph((BUDGET_HELP, MUTED))]]
    budget = await screen.ask(TextPrompt("Watch within a budget", Budget.parse, _DEFAULT_WATCH_BUDGET, help))
    if budget:
        state.watch = budget
        screen.start(lambda: _keep_watching(screen, budget), replaces="watch")


async def _keep_watching(screen: MainScreen, budget: "Budget") -> None:
    state = screen.state
    try:
        async for _ in screen.debugger.saves():
            while state.busy or not screen.is_active:  # an open dialog is about the branch that is in view now
                await asyncio.sleep(FRAME_SECONDS)
            if state.watch is not budget:
                return
            await _rerun_once(screen, budget)
            reason = budget.used_up()
            if reason:
                screen.tell(f"{reason} Saves start no more reruns.", problem=True)
                return
    finally:
        if state.watch is budget:
            state.watch = None
            state.on_change()


async def _rerun_once(screen: MainScreen, budget: "Budget") -> None:
    state, branch = screen.state, screen.state.branch
    running = state.start_task(lambda: screen.debugger.watch_round(budget, branch=branch))
    state.follow()
    finished = await running
    if finished and finished.diff:
        verdict = "differs, and d shows how" if finished.diff.differs else "behaved alike"
        screen.tell(f"The rerun {verdict}: {finished.diff.summary}")
