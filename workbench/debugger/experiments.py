"""Operations that ask the model many times: samples, why, and pinned tests.

An experiment is planned first, so that its cost can be shown. Its findings gather on the plan as it runs, so
cancelling keeps what has finished.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.analysis.query import Query
from workbench.debugger.core import BranchRef, StepRef
from workbench.debugger.running import RunOperations, require_user
from workbench.errors import InputError
from workbench.lab import DEFAULT_WHY_BUDGET
from workbench.session.steps import Result

if TYPE_CHECKING:
    from workbench.lab.budget import Budget
    from workbench.lab.conversation import UserSource
    from workbench.lab.evals.case import Case
    from workbench.lab.evals.comparison import SuiteResult
    from workbench.lab.evals.program_pinning import ProgramTest
    from workbench.lab.evals.suite import Suite, Verdict
    from workbench.lab.samples import Sampling
    from workbench.lab.why.experiment import Why


def _nothing(*_: object) -> None:
    """The default for a callback."""


def _require_samples(count: int) -> None:
    if not isinstance(count, int) or count < 1:
        raise InputError(f"The number of samples must be a whole number from 1 up, not {count!r}.")


def _budget(limit: str | float | None) -> "Budget | None":
    from workbench.lab.budget import Budget

    return None if limit is None else Budget.parse(str(limit))


class LabOperations(RunOperations):
    async def prepare_experiment(self, *, rerun_of: BranchRef = None) -> None:
        """Load today's files and tools. An experiment is about those, so it refuses a broken one.

        No tool is loaded if it only reruns the branch `rerun_of`, and that is another program's.
        """
        if rerun_of is not None and self.reruns_program(branch=rerun_of):
            await self.prepare(runs_tools=False)
            return
        await self.prepare()
        self._refuse_broken_files()

    async def preload_prices(self) -> None:
        """Load the models' prices in a thread. A plan needs them for its estimate, and they are slow to load."""
        import asyncio

        from workbench.providers.prices import has_price

        await asyncio.to_thread(has_price, self.model)

    # Samples

    async def sample(
        self,
        count: int | None = None,
        *,
        query: str = "",
        model: str = "",
        start: StepRef | None = None,
        budget: str | float | None = None,
        user: "UserSource" = "model",
        branch: BranchRef = None,
    ) -> "Sampling":
        """Run the old and the new setup `count` times each, and count how often `query` matches.

        With no count, it stops as soon as it can tell whether they differ. `budget` is model calls, or dollars.
        """
        await self.prepare_experiment(rerun_of=self.get_branch(branch))
        sampling = self.plan_samples(
            count, query=query, model=model, start=start, budget=budget, user=user, branch=branch
        )
        await self.run_samples(sampling)
        return sampling

    def plan_samples(
        self,
        count: int | None = None,
        *,
        query: str = "",
        model: str = "",
        start: StepRef | None = None,
        budget: str | float | None = None,
        user: "UserSource" = "model",
        branch: BranchRef = None,
    ) -> "Sampling":
        """Plan samples, after `prepare_experiment`. `model` is for the new side alone."""
        from workbench.lab.samples import Sampling

        if count is not None:
            _require_samples(count)
        require_user(user)
        chosen = self.get_branch(branch)
        first = None if start is None else self._get_step(chosen, start)
        counted = Query.parse(query) if query else None
        self.check_credentials(model)
        try:
            if model:
                self._runtime.use_model(model)
            return Sampling(
                self.session, chosen, self._runtime, first, count, counted, budget=_budget(budget), user=user
            )
        finally:
            self._apply_model(self._runtime)

    async def run_samples(self, sampling: "Sampling", on_sample: Callable[[], None] = _nothing) -> None:
        with self._working():
            self.make_writable()
            sampling.experiment.on_wait = self.observer.on_retry
            try:
                await sampling.run(lambda _: on_sample())
            finally:
                self.save()

    # Why

    async def why(
        self,
        step: StepRef | None = None,
        *,
        query: str = "",
        budget: str | int = DEFAULT_WHY_BUDGET,
        vendor_prompt: bool = False,
        branch: BranchRef = None,
    ) -> "Why":
        """Find the lines that made the model do what it did. No tool is imported or run."""
        search = self.plan_why(step, query=query, budget=budget, vendor_prompt=vendor_prompt, branch=branch)
        await self.run_why(search)
        return search

    def plan_why(
        self,
        step: StepRef | None = None,
        *,
        query: str = "",
        budget: str | int = DEFAULT_WHY_BUDGET,
        vendor_prompt: bool = False,
        branch: BranchRef = None,
    ) -> "Why":
        """Plan a search. A result stands for the reply that made its call. `budget` is model calls, or dollars."""
        from workbench.lab.budget import Budget
        from workbench.lab.why.behaviour import reply_to_explain
        from workbench.lab.why.experiment import Why

        chosen = self.get_branch(branch)
        counted = Query.parse(query) if query else None
        picked = (
            reply_to_explain(self.session, chosen.history, counted) if step is None else self._get_step(chosen, step)
        )
        call = self.session.call_of(picked) if isinstance(picked, Result) else None
        reply = call.reply if call else picked
        return Why(self.session, self._runtime, reply, Budget.parse(str(budget)), counted, vendor_prompt=vendor_prompt)

    async def run_why(self, search: "Why", on_reply: Callable[[], None] = _nothing) -> None:
        self._require_trust()
        with self._working():
            search.experiment.on_wait = self.observer.on_retry
            await search.run(on_reply)

    # Pinned tests

    def plan_pin(self, *, branch: BranchRef = None) -> "Case":
        """The test that `pin` would write."""
        from workbench.lab.evals.pinning import case_of

        if self.reruns_program(branch=branch):
            return self._program_test(branch, None).case
        return case_of(self.get_branch(branch).history, self.agent, self.session.spans)

    def pin(
        self,
        name: str,
        *,
        replace: bool = False,
        start: StepRef | None = None,
        share_private: bool = False,
        on_note: Callable[[str], None] = _nothing,
        branch: BranchRef = None,
    ) -> Path:
        """Keep a branch as the test evals/NAME.toml, and return that file.

        Another program's run gets a recording beside it, and its test asks the model from the step `start` on.
        A test leaves out the user's private files, unless `share_private`. `on_note` is told which.
        """
        from workbench.lab.evals.pinning import pin, private_reads
        from workbench.lab.evals.private_files import listed
        from workbench.lab.evals.program_pinning import pin_program

        if self.reruns_program(branch=branch):
            test = self._program_test(branch, start, share_private=share_private)
            path = pin_program(test, self.folder, name, replace=replace)
            if test.recording.note:
                on_note(test.recording.note)
            return path
        if start is not None:
            raise InputError("Only a test of another program's run can start at a later step.")
        chosen = self.get_branch(branch)
        path = pin(chosen, self.folder, name, replace=replace, spans=self.session.spans, share_private=share_private)
        if not share_private and (reads := private_reads(chosen.history, self.folder)):
            names = listed(set().union(*reads.values()))
            on_note(f"The test leaves out your private files, and reads them again when it runs: {names}.")
        return path

    def _program_test(self, branch: BranchRef, start: StepRef | None, *, share_private: bool = False) -> "ProgramTest":
        from workbench.lab.evals.program_pinning import program_test

        chosen = self.get_branch(branch)
        self._runtime.span_finder(self.session).catch_up()
        first = None if start is None else self._get_step(chosen, start)
        return program_test(self.session, chosen, self.agent, first, share_private=share_private)

    def tests_run_tools(self, *names: str) -> bool:
        """Whether any of these tests, or of all, is of the folder's own agent. The others import no tool."""
        from workbench.lab.evals.catalog import needs_tools

        return needs_tools(self.agent, names)

    async def prepare_tests(self, *names: str) -> None:
        """Load what these tests, or all, need."""
        if self.tests_run_tools(*names):
            await self.prepare_experiment()
        else:  # each test asks its recording's model, and needs no key for the folder's
            await self.prepare(asks_model=False, runs_tools=False)

    def find_tests(self, names: Iterable[str] = ()) -> list[str]:
        """The names of these pinned tests, or of all. Raises an `InputError` if one is missing or cannot be read."""
        from workbench.lab.evals.catalog import find_tests

        return [test.name for test in find_tests(self.agent, tuple(names))]

    async def test(
        self,
        *names: str,
        samples: int = 1,
        pass_rate: float = 1,
        budget: str | float | None = None,
        last_failed: bool = False,
        on_verdict: Callable[["Verdict"], None] = _nothing,
    ) -> list["Verdict"]:
        """Run these pinned tests, or all, against today's files. No real write runs, and a pass renews the lock."""
        with self._working():
            await self.prepare_tests(*names)
        suite = self.plan_tests(*names, samples=samples, pass_rate=pass_rate, budget=budget, last_failed=last_failed)
        return await self.run_tests(suite, on_verdict)

    async def compare_tests(
        self,
        *names: str,
        against: str = "",
        models: Iterable[str] = (),
        samples: int = 1,
        pass_rate: float = 1,
        budget: str | float | None = None,
    ) -> "SuiteResult":
        """Run the tests on today's files and on the commit `against`, or with each of `models`, and compare."""
        with self._working():
            await self.prepare_tests(*names)
        suite = self.plan_tests(
            *names, samples=samples, pass_rate=pass_rate, budget=budget, against=against, models=models
        )
        await self.run_tests(suite)
        return suite.result()

    def plan_tests(
        self,
        *names: str,
        samples: int = 1,
        pass_rate: float = 1,
        budget: str | float | None = None,
        against: str = "",
        models: Iterable[str] = (),
        last_failed: bool = False,
    ) -> "Suite":
        """Plan a live run of pinned tests, after `prepare_tests`."""
        from workbench.lab.evals.suite import Suite

        _require_samples(samples)
        if not 0 < pass_rate <= 1:
            raise InputError(f"The pass rate must be above 0 and at most 1, not {pass_rate!r}.")
        compared = [models] if isinstance(models, str) else list(models)
        for model in compared:
            self.check_credentials(model)
        return Suite(
            self._runtime,
            names,
            samples=samples,
            pass_rate=pass_rate,
            budget=_budget(budget),
            against=against,
            models=compared,
            last_failed=last_failed,
        )

    async def run_tests(
        self, suite: "Suite", on_verdict: Callable[["Verdict"], None] = _nothing, on_run: Callable[[], None] = _nothing
    ) -> list["Verdict"]:
        with self._working():
            suite.experiment.on_wait = self.observer.on_retry
            return await suite.run(on_verdict, on_run)

    def test_offline(self, *names: str) -> list["Verdict"]:
        """Pass the tests whose files are unchanged since they last passed live. It asks no model and runs no code."""
        from workbench.lab.evals.suite import check_locks
        from workbench.loop.runtime import AgentRuntime
        from workbench.providers.backend import OFFLINE

        self._require_trust(links_only=True)  # a file that is left out could be the one that changed
        # A runtime of its own has the files as they are now, and no stand-in in place of the model.
        runtime = AgentRuntime(self.folder, self._chosen_model)
        fatal = runtime.fatal_problems
        if fatal and self.tests_run_tools(*names):
            raise InputError("\n".join(fatal))
        verdicts = check_locks(runtime, names)
        if self.model == OFFLINE and runtime.model != OFFLINE:  # it fills in for want of a key, and ran the tests
            on_stand_in = check_locks(AgentRuntime(self.folder, OFFLINE), names)
            for index, verdict in enumerate(on_stand_in):
                if verdict.status == "passed":
                    verdict.warnings.append(f"It passed on the offline stand-in, and not yet on {runtime.model}.")
                    verdicts[index] = verdict
        return verdicts
