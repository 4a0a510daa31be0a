"""Running again with today's files: once, or on every save."""

import asyncio

from workbench.agent.watch import saves
from workbench.errors import InputError
from workbench.lab.budget import Budget
from workbench.lab.rerun import Source, fork_to_rerun, starting_step
from workbench.lab.watching import rerun_within
from workbench.models.protocol import FRAME_SECONDS
from workbench.session.diff import diff
from workbench.tui.dialogs.prompt import Prompt
from workbench.tui.intents import going, stops
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.look import MUTED
from workbench.tui.screen import Main

_WATCH_BUDGET = "40"
BUDGET_HELP = "A budget is model calls, as in 40, or dollars, as in 0.50."


async def rerun(main: Main, tools: Source = "recorded", model: Source = "live") -> None:
    desk, picked = main.desk, main.desk.picked_step
    if not await _ready(main):
        return
    desk.require_idle()
    desk.make_writable()
    fork_to_rerun(desk.session, picked or starting_step(desk.session, desk.runner.policy), tools=tools, model=model)
    going.drive(main, "end")


async def rerun_live(main: Main) -> None:
    await rerun(main, tools="live")


async def rerun_recorded(main: Main) -> None:
    await rerun(main, model="recorded")


async def rerun_tools(main: Main) -> None:
    await rerun(main, tools="live", model="recorded")


async def _ready(main: Main) -> bool:
    if not main.desk.timeline.trail.messages:
        raise InputError("There is nothing to rerun yet.")
    return await stops.agent_accepted(main) and await stops.tools_ready(main)


async def watch(main: Main) -> None:
    desk = main.desk
    if desk.watch:
        desk.watch = None
        desk.on_change()
        main.tell("Saves start no more reruns.")
        return
    approved = ", ".join(sorted(desk.bench.consent.approved))
    writes = f"New writes run as --approve {approved} allows." if approved else "No write runs unasked."
    about = f"It reruns now and after every save, until the budget is used up or you press R. {writes}"
    help = [[paragraph(about), BLANK, paragraph((BUDGET_HELP, MUTED))]]
    question = Prompt("Watch within a budget", Budget.parse, _WATCH_BUDGET, help)
    if await _ready(main) and (budget := await main.ask(question)):
        desk.make_writable()
        desk.watch = budget
        main.start(lambda: _keep_watching(main, budget), only_one="watch")


async def _keep_watching(main: Main, budget: Budget) -> None:
    desk = main.desk
    try:
        async for _ in saves(desk.bench.folder):
            await desk.reload()
            while desk.busy or not main.is_active:  # a dialog is about the branch that is in view now
                await asyncio.sleep(FRAME_SECONDS)
            if desk.watch is not budget:
                return
            if not any(problem.fatal for problem in desk.bench.problems):
                await _rerun_once(main, budget)
            if reason := budget.used_up():
                main.tell(f"{reason} Saves start no more reruns.", problem=True)
                return
    finally:
        if desk.watch is budget:
            desk.watch = None
            desk.on_change()


async def _rerun_once(main: Main, budget: Budget) -> None:
    desk, before = main.desk, main.desk.session.branch
    running = desk.work(lambda: rerun_within(desk.runner, budget))
    desk.follow()
    await running
    found = diff(before.trail, desk.session.branch.trail)
    main.tell(f"The rerun {'differs, and d shows how' if found.differs else 'behaved alike'}: {found.summary}")
