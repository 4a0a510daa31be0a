"""Running an agent's pinned tests, live or against their locks, on one version of the agent or on several."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from workbench.agent.files import read_text
from workbench.agent.folder import load_agent
from workbench.agent.skills import parse_skill
from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab.budget import Budget, CostEstimate
from workbench.lab.evals.catalog import EvalFile, NamedCase, find_tests, unused_files
from workbench.lab.evals.checkout import Commit, find_commit, runtime_at
from workbench.lab.evals.comparison import SuiteResult, VersionChange, VersionResult
from workbench.lab.evals.file_locks import FileLock
from workbench.lab.evals.locks import ProjectFiles, setup_hashes
from workbench.lab.evals.recording import PinnedRecording
from workbench.lab.evals.results import SavedRuns, last_failures, remember_failures
from workbench.lab.evals.trial import AgentVersion, CaseVariant
from workbench.lab.evals.verdicts import TODAY, RunFindings, TriggerResult, VerdictTally
from workbench.lab.evals.verdicts import Verdict as Verdict
from workbench.lab.helper import HelperModel
from workbench.lab.trials import Experiment, TrialResult
from workbench.loop.runtime import AgentRuntime
from workbench.providers.client import missing_credentials
from workbench.util.text import counted


def _ignore(*_: object) -> None:
    """The default for a callback."""


def check_locks(runtime: AgentRuntime, names: Sequence[str] = ()) -> list[Verdict]:
    """Judge the tests by their locks alone. No model is asked, and no tool is imported."""
    tests = find_tests(runtime.agent, names)
    recordings = {test: PinnedRecording(runtime, test.file.path, test.case) for test in tests if test.case.recording}
    reasons: dict[NamedCase, list[str]] = {}
    project = ProjectFiles(runtime.folder)
    for lock in _locks_of(tests, runtime, recordings).values():
        reasons |= lock.staleness(project)
    return [
        Verdict(test.name, test.file.path, "stale" if reasons[test] else "passed", reasons=list(reasons[test]))
        for test in tests
    ]


def _locks_of(
    tests: list[NamedCase], runtime: AgentRuntime, recordings: Mapping[NamedCase, PinnedRecording]
) -> dict[EvalFile, FileLock]:
    setup = setup_hashes(runtime)
    files = dict.fromkeys(test.file for test in tests)
    return {file: FileLock(runtime.folder, file, setup, recordings.get(file.tests[0])) for file in files}


class Suite:
    """A live run of pinned tests, `samples` times each. The runtime must have been refreshed.

    `against` adds the agent of that commit, and `models` makes a version for each model. Planning changes nothing.
    However `run` ends, every test has a verdict afterwards: one that did not finish is inconclusive.
    """

    def __init__(
        self,
        runtime: AgentRuntime,
        names: Sequence[str] = (),
        *,
        samples: int = 1,
        pass_rate: float = 1,
        budget: Budget | None = None,
        against: str = "",
        models: Sequence[str] = (),
        last_failed: bool = False,
    ) -> None:
        self.samples = samples
        self.against = against
        self.models = tuple(dict.fromkeys(models))
        self.experiment = Experiment(runtime, budget)  # it makes every version's calls, so they all use today's .env
        self.tests = find_tests(runtime.agent, names)
        if last_failed:
            self.tests = _last_failed(self.tests, runtime.folder)
        self.notices = [] if names else unused_files(runtime.agent)
        self.notices += [notice for file in dict.fromkeys(test.file for test in self.tests) for notice in file.notices]
        self.runs_done = 0
        self._runtime = runtime
        self._pass_rate = pass_rate
        self._commit = find_commit(runtime.folder, against) if against else None
        self._saved = SavedRuns(runtime.folder)
        self._runs_tools = not all(test.case.recording for test in self.tests)
        if self._runs_tools:
            _refuse_broken_skills(runtime.folder)
        self._versions = self._plan_versions()
        for version in self._versions:
            version.load(runtime)

        first = self._versions[0]
        helper = HelperModel(runtime, self.experiment.ask, first.model)  # one for all, so that they are judged alike
        if any(test.case.user or test.case.expect.judge for test in self.tests):
            _require_credentials(helper.model, runtime, "The helper model cannot be asked.")
        self._variants = [self._variant(test, version, helper) for test in self.tests for version in self._versions]
        # A comparison leaves the working tree as it is, locks included.
        is_plain_run = not self.compares_versions and first.model == runtime.model
        self._locks = _locks_of(self.tests, runtime, first.recordings) if is_plain_run else {}

    def _plan_versions(self) -> list[AgentVersion]:
        """For each model, the old version if there is one, and then today's."""
        versions = []
        for model in self.models or [""]:
            named_model = model if len(self.models) > 1 else ""
            if self.against:
                suffix = f", {named_model}" if named_model else ""
                versions.append(AgentVersion(self.against + suffix, model, self.tests, is_old=True))
                versions.append(AgentVersion(TODAY + suffix, model, self.tests))
            else:
                versions.append(AgentVersion(named_model, model, self.tests))
        return versions

    def _variant(self, test: NamedCase, version: AgentVersion, helper: HelperModel) -> CaseVariant:
        verdict = Verdict(test.name, test.file.path, version=version.label)
        if test.trigger:
            verdict.trigger = TriggerResult(test.case.messages[0], test.trigger.skill, test.trigger.wanted)
        if not version.is_old:
            verdict.warnings += _warnings(test, version)
        return CaseVariant(test, version, helper, self._saved, VerdictTally(verdict, self.samples, self._pass_rate))

    @property
    def verdicts(self) -> list[Verdict]:
        """Those of today's files, for each model. An old version's are in `result`."""
        return [variant.tally.verdict for variant in self._variants if not variant.version.is_old]

    @property
    def compares_versions(self) -> bool:
        return len(self._versions) > 1

    @property
    def has_figures(self) -> bool:
        """Whether `result` says more than the verdicts do."""
        return self.compares_versions or self.samples > 1

    @property
    def runs_planned(self) -> int:
        return len(self._variants) * self.samples

    @property
    def description(self) -> str:
        amount = f"{counted(len(self.tests), 'test')}, {counted(self.samples, 'run')} of each"
        return f"{amount}, for each of {len(self._versions)} versions" if self.compares_versions else amount

    @property
    def estimate(self) -> CostEstimate:
        """What it takes if each run makes the calls that its test records or expects."""
        return sum((variant.estimate for variant in self._variants), CostEstimate()) * self.samples

    @property
    def results_folder(self) -> Path | None:
        """The folder with every run so far, which opens as a table of runs."""
        return self._saved.folder

    def result(self) -> SuiteResult:
        """Each version's figures after `run`. Today's is compared with the old one, or each model with the first."""
        results = []
        for version in self._versions:
            verdicts = [variant.tally.verdict for variant in self._variants if variant.version is version]
            results.append(VersionResult.of(version.label, version.model, verdicts, self.samples))
        if self.against:
            pairs = list(zip(results[::2], results[1::2], strict=True))
        else:
            pairs = [(results[0], other) for other in results[1:]]
        return SuiteResult(results, [VersionChange.of(old, new) for old, new in pairs])

    async def run(
        self, on_verdict: Callable[[Verdict], None] = _ignore, on_run: Callable[[], None] = _ignore
    ) -> list[Verdict]:
        """Run the tests, and then update the locks. `on_verdict` gets each of `verdicts` once it is final."""

        def keep(result: TrialResult[RunFindings]) -> None:
            variant = result.variant
            assert isinstance(variant, CaseVariant)
            assert result.evidence  # a failure of the API is among the findings
            variant.tally.add(result.evidence)
            self.runs_done += 1
            if variant.tally.is_complete and not variant.version.is_old:
                on_verdict(variant.tally.verdict)
            on_run()

        trials = (variant for variant in self._variants for _ in range(self.samples))
        try:
            async with AsyncExitStack() as stack:
                if self._commit:
                    await self._load_old_versions(self._commit, stack)
                await self.experiment.run(trials, lambda findings: findings.score, keep)
        except InputError:
            on_verdict = _ignore  # the old version cannot be loaded, and that one error says it all
            raise
        finally:
            self._finish(on_verdict)
        return self.verdicts

    async def _load_old_versions(self, commit: Commit, stack: AsyncExitStack) -> None:
        old = await stack.enter_async_context(runtime_at(commit, self._runtime, runs_tools=self._runs_tools))
        for version in self._versions:
            if version.is_old:
                version.load(old)
            if version.is_old and self._runs_tools:
                _require_credentials(version.model, self._runtime, f"The model of {commit.ref} cannot be asked.")

    def _finish(self, on_verdict: Callable[[Verdict], None]) -> None:
        outcomes: dict[EvalFile, dict[NamedCase, bool]] = {}
        unfinished = []
        for variant in self._variants:
            tally, verdict = variant.tally, variant.tally.verdict
            if not tally.is_complete:
                verdict.status = "inconclusive"
                finished = f"{tally.runs} of {counted(self.samples, 'run')} finished."
                verdict.reasons.insert(0, f"{finished} {self.experiment.stopped}".strip())
                if not variant.version.is_old:
                    unfinished.append(verdict)
            elif verdict.status != "error":
                outcomes.setdefault(variant.test.file, {})[variant.test] = verdict.status == "passed"
        if self.runs_done:
            remember_failures(self._runtime.folder, self.verdicts)
        project = ProjectFiles(self._runtime.folder)
        for file, used in self._versions[0].used_files.hashes(self._locks.keys() & outcomes.keys(), project).items():
            self._locks[file].update(outcomes[file], used, project)
        for verdict in unfinished:
            on_verdict(verdict)


async def run_tests(
    runtime: AgentRuntime, names: Sequence[str] = (), *, samples: int = 1, pass_rate: float = 1
) -> list[Verdict]:
    """Run a suite whose plan and progress are of no interest."""
    return await Suite(runtime, names, samples=samples, pass_rate=pass_rate).run()


def _last_failed(tests: list[NamedCase], folder: Path) -> list[NamedCase]:
    failed = last_failures(folder)
    picked = [test for test in tests if test.name in failed]
    if not picked:
        raise InputError("None of these tests failed when it was last run.")
    return picked


def _require_credentials(model: str, runtime: AgentRuntime, problem: str) -> None:
    if missing := missing_credentials(model, runtime.agent.environment):
        raise InputError(f"{problem} {missing}")


def _refuse_broken_skills(folder: Path) -> None:
    """A run goes on without a skill that cannot be read, but a pass would then be about another agent."""
    for agent in load_agent(folder).walk():
        for path in agent.scan.skills:
            if path not in {skill.path for skill in agent.skills}:
                parse_skill(path, read_text(agent.folder, path))  # raises BrokenFile, unless it is only a second copy


def _warnings(test: NamedCase, version: AgentVersion) -> list[str]:
    """A misspelled tool or skill matches nothing: under `never` it always passes, and under `calls` always fails."""
    if test in version.recordings:
        return version.recordings[test].warnings
    expect, specs = test.case.expect, version.policy.specs
    warnings = [
        f"{key}: {word} names nothing that the agent has"
        for key, queries in (("calls", expect.calls), ("never", expect.never))
        for query in queries
        for word in Query.parse(query).unknown_names(specs.values())
    ]
    if test.input_files and not any(tool.sandbox for tool in specs[""].tools):
        warnings.append('the agent may have no way to read its input files: set builtin_tools = ["bash", "read"]')
    return warnings
