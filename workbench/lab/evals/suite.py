"""Running an agent's pinned tests, live or against their locks."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from workbench.agent.files import read_text
from workbench.agent.folder import load_agent
from workbench.agent.skills import parse_skill
from workbench.analysis.query import Query
from workbench.lab.budget import Budget, CostEstimate
from workbench.lab.evals.case import Case, case_files, read_case
from workbench.lab.evals.judging import Judgement
from workbench.lab.evals.locks import (
    module_hashes,
    recording_hashes,
    revoke_lock,
    setup_hashes,
    staleness,
    with_case,
    write_lock,
)
from workbench.lab.evals.recording import PinnedRecording
from workbench.lab.evals.running import CaseRun, CaseVariant
from workbench.lab.rates import Rate
from workbench.lab.scores import ScoreTally
from workbench.lab.trials import Experiment, TrialResult
from workbench.lab.unattended import current_policy
from workbench.loop.policy import Policy
from workbench.loop.runtime import AgentRuntime
from workbench.session.effects import state_notes
from workbench.session.store import new_session_path
from workbench.session.tree import Session
from workbench.util.text import counted


class Verdict(Struct):
    """The outcome of one pinned test, over all its runs. "stale" means that its lock does not cover the files."""

    name: str
    path: str
    status: Literal["passed", "failed", "error", "stale", "inconclusive"] = "failed"
    rate: Rate = field(default_factory=Rate)  # of the runs that were judged
    reasons: list[str] = []  # why it did not pass
    warnings: list[str] = []  # why a pass may say less than it seems to
    errors: list[str] = []  # API failures, which are never a miss
    sessions: list[str] = []  # the saved file of each run that did not pass
    seconds: float = 0
    unjudged: int = 0  # runs that were cut before they could be judged


def check_locks(runtime: AgentRuntime, names: tuple[str, ...] = ()) -> list[Verdict]:
    """Judge the tests by their locks alone. No model is asked, and no tool is imported."""
    setup = setup_hashes(runtime)
    verdicts = []
    for name, path in case_files(runtime.folder, names).items():
        case = read_case(runtime.folder, path)
        covered = recording_hashes(PinnedRecording(runtime, path, case), runtime.folder) if case.recording else setup
        reasons = staleness(runtime.folder, path, with_case(covered, path, case))
        verdicts.append(Verdict(name, path, "stale" if reasons else "passed", reasons=reasons))
    return verdicts


class Suite:
    """A live run of pinned tests, `samples` times each. The runtime must have been refreshed.

    However `run` ends, every test has a verdict afterwards: one that did not finish is inconclusive.
    """

    def __init__(
        self,
        runtime: AgentRuntime,
        names: tuple[str, ...] = (),
        *,
        samples: int = 1,
        pass_rate: float = 1,
        budget: Budget | None = None,
    ) -> None:
        self.samples = samples
        self.experiment = Experiment(runtime, budget)
        self.verdicts = [Verdict(name, path) for name, path in case_files(runtime.folder, names).items()]
        self._runtime = runtime
        self._folder = runtime.folder
        self._pass_rate = pass_rate
        policy = current_policy(runtime)
        self._setup = setup_hashes(runtime)
        self._tests: dict[object, tuple[CaseVariant, Verdict, ScoreTally]] = {}  # by variant
        for verdict in self.verdicts:
            case = read_case(runtime.folder, verdict.path)
            recording = PinnedRecording(runtime, verdict.path, case) if case.recording else None
            variant = CaseVariant(case, policy, runtime.agent.settings.prices, recording)
            verdict.warnings += recording.warnings if recording else _unknown_name_warnings(case, policy)
            self._tests[variant] = variant, verdict, ScoreTally()
        if not all(variant.recording for variant, _, _ in self._tests.values()):
            _refuse_broken_skills(runtime.folder)

    @property
    def estimate(self) -> CostEstimate:
        """What it takes if each run makes the calls that its test records or expects, with no help from the cache."""
        return sum((variant.estimate for variant, _, _ in self._tests.values()), CostEstimate()) * self.samples

    async def run(self, on_verdict: Callable[[Verdict], None] = lambda _: None) -> list[Verdict]:
        """Run the tests, and update each one's lock as it finishes."""

        def keep(result: TrialResult[CaseRun]) -> None:
            variant, verdict, tally = self._tests[result.variant]
            self._count(result, verdict, tally)
            if len(tally.scores) == self.samples:
                self._conclude(verdict, tally, variant)
                on_verdict(verdict)

        variants = (variant for variant, _, _ in self._tests.values() for _ in range(self.samples))
        try:
            await self.experiment.run(variants, lambda run: Judgement(run.case, run).score, keep)
        finally:
            for _, verdict, tally in self._tests.values():
                if len(tally.scores) < self.samples:
                    verdict.status = "inconclusive"
                    finished = f"{len(tally.scores)} of {counted(self.samples, 'run')} finished."
                    verdict.reasons.insert(0, f"{finished} {self.experiment.stopped}".strip())
                    on_verdict(verdict)
        return self.verdicts

    def _count(self, result: TrialResult[CaseRun], verdict: Verdict, tally: ScoreTally) -> None:
        """Add one run to its test's verdict."""
        run, score = result.evidence, result.score
        assert run  # a runner records a failure as a stop
        tally.scores.append(score)
        verdict.rate = tally.rate
        verdict.seconds += run.seconds
        _add_new(verdict.warnings, state_notes(run.branch.history.steps))
        if score.status != "hit":
            verdict.sessions.append(_save(run.session, self._folder))
        if score.failed:
            verdict.errors.append(score.cause)
            return
        judgement = Judgement(run.case, run)
        _add_new(verdict.reasons, judgement.missed)
        if score.status == "unjudged":
            verdict.unjudged += 1
        elif judgement.cut and not run.case.expect.one_decision:
            _add_new(verdict.warnings, [judgement.cut_note])

    def _conclude(self, verdict: Verdict, tally: ScoreTally, variant: CaseVariant) -> None:
        """Set a test's status once all its runs are in, and write or revoke its lock."""
        rate = tally.rate
        cuts = [score.explanation for score in tally.unjudged if not score.failed]
        # It has failed for certain if it would have even with every cut run a pass.
        at_best = Rate(rate.hits + len(cuts), rate.total + len(cuts))
        if len(verdict.errors) > at_best.total:  # too few runs finished to judge by
            verdict.status = "error"
        elif at_best.share < self._pass_rate:
            verdict.status = "failed"
        elif tally.inconclusive or rate.share < self._pass_rate:
            verdict.status = "inconclusive"
        else:
            verdict.status = "passed"
        _add_new(verdict.reasons if verdict.status == "inconclusive" else verdict.warnings, cuts)
        recording = variant.recording
        covered = recording_hashes(recording, self._folder) if recording else self._setup
        hashes = with_case(covered, verdict.path, variant.case)
        if verdict.status == "passed":
            modules = recording.files_loaded if recording else module_hashes(self._runtime)
            write_lock(self._folder, verdict.path, hashes, modules)
        elif verdict.status != "error":
            revoke_lock(self._folder, verdict.path, hashes)


async def run_tests(
    runtime: AgentRuntime, names: tuple[str, ...] = (), *, samples: int = 1, pass_rate: float = 1
) -> list[Verdict]:
    """Run a suite whose plan and progress are of no interest."""
    return await Suite(runtime, names, samples=samples, pass_rate=pass_rate).run()


def _add_new(lines: list[str], more: list[str]) -> None:
    lines += [line for line in dict.fromkeys(more) if line not in lines]


def _refuse_broken_skills(folder: Path) -> None:
    """A run goes on without a skill that cannot be read, but a pass would then be about another agent."""
    for agent in load_agent(folder).walk():
        for path in agent.scan.skills:
            if path not in {skill.path for skill in agent.skills}:
                parse_skill(path, read_text(agent.folder, path))  # raises BrokenFile, unless it is only a second copy


def _unknown_name_warnings(case: Case, policy: Policy) -> list[str]:
    """A misspelled tool or skill matches nothing: under `never` it always passes, and under `calls` always fails."""
    return [
        f"{key}: {word} names nothing that the agent has"
        for key, queries in (("calls", case.expect.calls), ("never", case.expect.never))
        for query in queries
        for word in Query.parse(query).unknown_names(policy.specs.values())
    ]


def _save(session: Session, folder: Path) -> str:
    session.save_to(new_session_path(folder))
    session.flush()
    session.close()
    return str(session.file)
