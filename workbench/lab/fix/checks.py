"""Trying an edit on the agent's pinned tests. No lock and no session is written meanwhile."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace

from workbench.lab.budget import CostEstimate
from workbench.lab.evals.case import check_location
from workbench.lab.evals.catalog import NamedCase, find_tests, has_tests
from workbench.lab.evals.file_locks import FileLock
from workbench.lab.evals.locks import ProjectFiles, setup_hashes
from workbench.lab.evals.recording import PinnedRecording
from workbench.lab.evals.trial import AgentVersion, CaseVariant
from workbench.lab.evals.verdicts import Verdict, VerdictTally
from workbench.lab.helper import HelperModel
from workbench.lab.scores import Score
from workbench.lab.trials import Experiment
from workbench.sources.variants import Variant
from workbench.toolbox.versions import file_hash
from workbench.util.text import counted

# A test that fails once may just be unsteady, so it is run until its passes or its failures lead by so many.
_LEAD_TO_PASS = 1
_LEAD_TO_FAIL = 3
_LEAD_WITHOUT_THE_EDIT = 2


class CannotTell(Exception):
    """Ends a fix early. Its message has the cause and the way out."""


class PinnedTests:
    """The agent's tests and files, as they are when this is made."""

    def __init__(self, experiment: Experiment, helper: HelperModel) -> None:
        self.runtime = runtime = experiment.runtime
        self.on_trial: Callable[[], None] = lambda: None
        self.all = find_tests(runtime.agent) if has_tests(runtime.agent) else []
        self.passed: list[NamedCase] = []  # with the last edit that was tried
        self.failing_anyway: list[NamedCase] = []
        self.failures: dict[NamedCase, Score] = {}  # of each test's last run that did not pass
        self.version = AgentVersion("", "", self.all)
        self.version.load(runtime)
        self._passing_without: set[NamedCase] = set()
        self._experiment = experiment
        self._helper = helper
        self._setup = setup_hashes(runtime)
        self._inputs = {path: file_hash(runtime.folder / path) for test in self.all for path in _inputs_of(test)}

    def _variants(self, tests: Sequence[NamedCase], patches: Variant) -> list[CaseVariant]:
        version = copy(self.version)
        version.policy = version.policy.with_variant(patches)
        tallies = [VerdictTally(Verdict(test.name, test.file.path), 1, 1) for test in tests]
        return [
            CaseVariant(test, version, self._helper, None, tally) for test, tally in zip(tests, tallies, strict=True)
        ]

    @property
    def estimate(self) -> CostEstimate:
        """What one run of each takes."""
        return sum((variant.estimate for variant in self._variants(self.all, ())), CostEstimate())

    @property
    def summary(self) -> list[str]:
        """How they did with the last edit, in sentences."""
        if not self.all:
            return []
        sentences = [f"Pinned tests that pass with the edit: {len(self.passed)} of {len(self.all)}."]
        if self.failing_anyway:
            names = ", ".join(test.name for test in self.failing_anyway)
            sentences.append(f"{counted(len(self.failing_anyway), 'test')} did not pass without it either: {names}.")
        return sentences

    async def broken_by(self, patches: Variant) -> dict[str, str]:
        """The tests that pass without the edit and not with it, by name, each with its failure."""
        tried = [test for test in self.all if test not in self.failing_anyway]
        self.passed = await self.passing(tried, patches)
        failures = {test: self.failures[test].cause for test in tried if test not in self.passed}
        unknown = [test for test in failures if test not in self._passing_without]
        self._passing_without.update(await self.passing(unknown, (), _LEAD_WITHOUT_THE_EDIT, _LEAD_WITHOUT_THE_EDIT))
        self.failing_anyway += [test for test in unknown if test not in self._passing_without]
        return {test.name: failure for test, failure in failures.items() if test in self._passing_without}

    async def passing(
        self, tests: Sequence[NamedCase], patches: Variant, to_pass: int = _LEAD_TO_PASS, to_fail: int = _LEAD_TO_FAIL
    ) -> list[NamedCase]:
        """Run each test until its passes lead its failures by `to_pass`, or trail them by `to_fail`."""
        leads = dict.fromkeys(tests, 0)
        while undecided := [test for test, lead in leads.items() if -to_fail < lead < to_pass]:
            for test, score in zip(undecided, await self.run_once(undecided, patches), strict=True):
                leads[test] += 1 if score.status == "hit" else -1
        return [test for test, lead in leads.items() if lead > 0]

    async def run_once(self, tests: Sequence[NamedCase], patches: Variant) -> list[Score]:
        """A hit is a pass. Raises `CannotTell` if one did not finish, or met a failure of the API."""
        variants = self._variants(tests, patches)
        results = await self._experiment.run(variants, lambda findings: findings.score, lambda _: self.on_trial())
        if len(results) < len(tests):
            raise CannotTell(self._experiment.stopped)
        for test, result in zip(tests, results, strict=True):
            if result.score.failed or result.evidence is None:
                raise CannotTell(f"The test {test.name} could not be run. {result.score.explanation}")
            if result.score.status != "hit":
                self.failures[test] = replace(
                    result.score, cause=result.score.cause or "; ".join(result.evidence.reasons)
                )
        return [result.score for result in results]

    # Locks

    def unchanged(self, tests: Sequence[NamedCase]) -> list[NamedCase]:
        """The tests whose files are still those that they were tried on. Reload the runtime first."""
        folder, files = self.runtime.folder, self.runtime.source_files
        is_same_agent = setup_hashes(self.runtime) == self._setup

        def is_unchanged(test: NamedCase) -> bool:
            if any(file_hash(folder / path) != self._inputs[path] for path in _inputs_of(test)):
                return False
            if recording := self.version.recordings.get(test):
                return all(files.read(file) == text for file, text in recording.texts.files.items())
            return is_same_agent

        return list(filter(is_unchanged, tests))

    def write_locks(self, tests: Sequence[NamedCase]) -> None:
        """Note that these tests, which passed live with the edit, pass now that it is saved and reloaded."""
        runtime = self.runtime
        setup, project = setup_hashes(runtime), ProjectFiles(runtime.folder)
        for file, used in self.version.used_files.hashes({test.file for test in tests}, project).items():
            recording = None
            if tried := self.version.recordings.get(file.tests[0]):
                recording = PinnedRecording(runtime, file.path, file.tests[0].case)
                recording.files_loaded = {name: file_hash(runtime.folder / name) for name in tried.files_loaded}
            passed = {test: True for test in tests if test.file is file}
            FileLock(runtime.folder, file, setup, recording).update(passed, used, project)


def _inputs_of(test: NamedCase) -> list[str]:
    check = [check_location(test.case.expect.check)[0]] if test.case.expect.check else []
    return [*check, *test.input_files]
