"""Running within a budget, as `--watch` does for each of its reruns."""

from workbench.lab.budget import Budget
from workbench.loop.runner import Runner
from workbench.session.file import HeadRecord
from workbench.session.steps import Reply, Step, Stop


async def run_within_budget(runner: Runner, budget: Budget) -> Stop | None:
    """Run to the end, or pause once the budget is used up. `budget.used_up()` then says so."""

    def count(record: Step | HeadRecord) -> None:
        if isinstance(record, Reply):
            budget.count(record)
        if budget.used_up():
            runner.pause()

    runner.may_send = lambda request: budget.allows(request, runner.runtime.agent.settings.prices)
    runner.session.listeners.append(count)
    try:
        return await runner.run()
    finally:
        runner.session.listeners.remove(count)
