"""Rerunning on every save, within a budget."""

from workbench.lab.budget import Budget
from workbench.lab.rerun import Source, fork_to_rerun, starting_step
from workbench.loop.runner import Runner
from workbench.session.file import Head
from workbench.session.steps import Step, Stop


async def rerun_within(
    runner: Runner, budget: Budget, *, start: Step | None = None, tools: Source = "recorded", model: Source = "live"
) -> Stop | None:
    """One rerun of the branch in view. It pauses when the budget runs out: ask `budget.used_up()` afterwards."""
    if budget.used_up():
        return None

    def count(record: Step | Head) -> None:
        if isinstance(record, Step):
            budget.spent.add(record)
        if budget.used_up():
            runner.pause()

    session = runner.session
    await runner.bench.refresh()
    fork_to_rerun(session, start or starting_step(session, runner.policy), tools=tools, model=model, label="watch")
    session.listeners.append(count)
    try:
        return await runner.run()
    finally:
        session.listeners.remove(count)
