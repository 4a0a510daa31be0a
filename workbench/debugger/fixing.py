"""`fix`: from a bad run to a proven edit and its test."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.debugger.core import BranchRef, StepRef
from workbench.debugger.experiments import LabOperations
from workbench.lab import DEFAULT_FIX_BUDGET as DEFAULT_FIX_BUDGET

if TYPE_CHECKING:
    from workbench.lab.fix.attempts import Fix


class FixOperations(LabOperations):
    async def fix(
        self,
        *,
        never: str = "",
        want: str = "",
        should: str = "",
        step: StepRef | None = None,
        apply: bool = False,
        budget: str | float = DEFAULT_FIX_BUDGET,
        branch: BranchRef = None,
    ) -> "Fix":
        """Find and prove a small edit after which the agent `never` matches a query, matches the one that you `want`,
        or does as the sentence `should` says. Nothing is written without `apply`.
        """
        await self.prepare_fix(branch=branch)
        fix = self.plan_fix(never=never, want=want, should=should, step=step, budget=budget, branch=branch)
        await self.run_fix(fix)
        if apply and fix.proven:
            await self.apply_fix(fix)
        return fix

    def fix_runs_tools(self, *, branch: BranchRef = None) -> bool:
        """Whether a fix needs the folder's tools: for the run itself, or for a pinned test."""
        from workbench.lab.evals.catalog import has_tests

        return not self.reruns_program(branch=branch) or (has_tests(self.agent) and self.tests_run_tools())

    async def prepare_fix(self, *, branch: BranchRef = None) -> None:
        """Load what a fix of this branch needs."""
        chosen = self.get_branch(branch)
        await self.prepare_experiment(rerun_of=None if self.fix_runs_tools(branch=chosen) else chosen)

    def plan_fix(
        self,
        *,
        never: str = "",
        want: str = "",
        should: str = "",
        step: StepRef | None = None,
        budget: str | float = DEFAULT_FIX_BUDGET,
        branch: BranchRef = None,
    ) -> "Fix":
        """Plan a fix, after `prepare_fix`. Samples begin at `step`. `budget` is model calls, or dollars."""
        from workbench.lab.budget import Budget
        from workbench.lab.fix.attempts import Fix
        from workbench.lab.fix.goal import FixGoal

        chosen = self.get_branch(branch)
        first = None if step is None else self._get_step(chosen, step)
        goal = FixGoal.of(never, want, should)
        return Fix(self.session, chosen, self._runtime, goal, first, Budget.parse(str(budget)))

    async def run_fix(self, fix: "Fix", on_change: Callable[[], None] = lambda: None) -> None:
        with self._working():
            fix.experiment.on_wait = self.observer.on_retry
            await fix.run(on_change)

    async def apply_fix(self, fix: "Fix") -> Path:
        """Write a proven edit and its test, and return the test's file. Refused if a file to edit has changed."""
        with self._working():
            return await fix.apply(self.reload)
