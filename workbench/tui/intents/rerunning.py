"""Running again with today's files: once, or on every save."""

import asyncio

from workbench.agent.watch import saves
from workbench.analysis.diff import diff
from workbench.errors import InputError
from workbench.lab.budget import Budget
from workbench.lab.rerun import AnswerSource, fork_to_rerun, starting_step
from workbench.lab.watch import run_within
from workbench.providers.backend import FRAME_SECONDS
from workbench.tui.dialogs.prompt import TextPrompt
from workbench.tui.intents import going, stops
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.screen import Main
from workbench.tui.theme import MUTED

_WATCH_BUDGET = "40"
BUDGET_HELP = "A budget is model calls, as in 40, or dollars, as in 0.50."


async def rerun(main: Main, tools: AnswerSource = "recorded", model: AnswerSource = "live") -> None:
    state, picked = main.state, main.state.picked_step
    if not await _ready(main):
        return
    state.require_idle()
    state.make_writable()
    fork_to_rerun(
        state.session,
        state.session.branch,
        picked or starting_step(state.session, state.session.branch, state.runner.policy),
        tools=tools,
        model=model,
    )
    going.drive(main, "end")


async def rerun_live(main: Main) -> None:
    await rerun(main, tools="live")


async def rerun_recorded(main: Main) -> None:
    await rerun(main, model="recorded")


async def rerun_tools(main: Main) -> None:
    await rerun(main, tools="live", model="recorded")


async def _ready(main: Main) -> bool:
    if not main.state.timeline.history.messages:
        raise InputError("There is nothing to rerun yet.")
    return await stops.agent_accepted(main) and await stops.tools_ready(main)


async def watch(main: Main) -> None:
    state = main.state
    if state.watch:
        state.watch = None
        state.on_change()
        main.tell("Saves start no more reruns.")
        return
    approved = ", ".join(sorted(state.runtime.consent.approved))
    writes = f"New writes run as --approve {approved} allows." if approved else "No write runs unasked."
    about = f"It reruns now and after every save, until the budget is used up or you press R. {writes}"
    help = [[paragraph(about), BLANK, paragraph((BUDGET_HELP, MUTED))]]
    question = TextPrompt("Watch within a budget", Budget.parse, _WATCH_BUDGET, help)
    if await _ready(main) and (budget := await main.ask(question)):
        state.make_writable()
        state.watch = budget
        main.start(lambda: _keep_watching(main, budget), only_one="watch")


async def _keep_watching(main: Main, budget: Budget) -> None:
    state = main.state
    try:
        async for _ in saves(state.runtime.folder):
            await state.reload()
            while state.busy or not main.is_active:  # a dialog is about the branch that is in view now
                await asyncio.sleep(FRAME_SECONDS)
            if state.watch is not budget:
                return
            if not any(problem.fatal for problem in state.runtime.problems):
                await _rerun_once(main, budget)
            if reason := budget.used_up():
                main.tell(f"{reason} Saves start no more reruns.", problem=True)
                return
    finally:
        if state.watch is budget:
            state.watch = None
            state.on_change()


async def _rerun_once(main: Main, budget: Budget) -> None:
    state, before = main.state, main.state.session.branch
    fork_to_rerun(state.session, before, starting_step(state.session, before, state.runner.policy), label="watch")
    running = state.work(lambda: run_within(state.runner, budget))
    state.follow()
    await running
    found = diff(before.history, state.session.branch.history)
    main.tell(f"The rerun {'differs, and d shows how' if found.differs else 'behaved alike'}: {found.summary}")
