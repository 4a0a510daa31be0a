"""One trial of a test on one version of the agent: run it, judge it, and save it."""

import math
import time
from dataclasses import dataclass
from functools import cached_property

from workbench.lab.budget import CostEstimate
from workbench.lab.evals.assessing import ask_judge, run_check
from workbench.lab.evals.catalog import NamedCase
from workbench.lab.evals.judging import Judgement
from workbench.lab.evals.recording import PinnedRecording
from workbench.lab.evals.results import SavedRuns
from workbench.lab.evals.running import CaseRun, first_skills, is_trigger_test, run_case, runner_for
from workbench.lab.evals.skill_creator import Trigger
from workbench.lab.evals.used_files import UsedFiles
from workbench.lab.evals.verdicts import Expectation, RunFindings, VerdictTally
from workbench.lab.helper import HelperModel
from workbench.lab.scorers import cut_call
from workbench.lab.scores import Score
from workbench.lab.trials import Experiment
from workbench.lab.unattended import current_policy
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE, ModelError
from workbench.providers.forecast import TYPICAL_OUTPUT_TOKENS
from workbench.session.effects import state_notes
from workbench.session.spend import estimate_tokens
from workbench.session.steps import canonical

_TYPICAL_TURNS = 4  # of a simulated user
_HELPER_PROMPT_TOKENS = 500
_TOKEN_STEP = 100  # estimates are rounded up to this, so that similar rows share one look-up of the price


class AgentVersion:
    """The agent that some of a suite's runs are of. An old one has today's files until it is loaded again."""

    def __init__(self, label: str, chosen_model: str, tests: list[NamedCase], *, is_old: bool = False) -> None:
        self.label = label  # empty if it is the only one
        self.is_old = is_old
        self._chosen_model = chosen_model
        self._recorded_tests = [test for test in tests if test.case.recording]
        self._call_estimates: dict[tuple[str, int, int], CostEstimate] = {}

    def load(self, runtime: AgentRuntime) -> None:
        """Take the agent as it is now, with this version's model. The runtime keeps its own."""
        self.runtime = runtime
        self.used_files = UsedFiles(runtime)
        own_model = runtime.policy().chosen_model
        try:
            runtime.use_model(self._chosen_model or own_model)
            self.policy = current_policy(runtime)
            self.recordings = {
                test: PinnedRecording(runtime, test.file.path, test.case) for test in self._recorded_tests
            }
            prices = runtime.agent.settings.prices
            self.recording_estimates = {test: each.estimate(prices) for test, each in self.recordings.items()}
        finally:
            runtime.use_model(own_model)
        spec = self.policy.specs[""]
        self.model = spec.model
        self.prompt_tokens = estimate_tokens(len(canonical([spec.system, [tool.definition for tool in spec.tools]])))

    def estimate(self, model: str, tokens: int, calls: int, shared_tokens: int = 0) -> CostEstimate:
        if not calls:
            return CostEstimate()
        settings = self.runtime.agent.settings
        tokens = math.ceil(tokens / _TOKEN_STEP) * _TOKEN_STEP
        if not settings.prompt_cache:
            shared_tokens = 0
        key = model, tokens, shared_tokens
        if key not in self._call_estimates:
            self._call_estimates[key] = CostEstimate.of(model, tokens, settings.prices, shared_tokens=shared_tokens)
        return self._call_estimates[key] * calls


@dataclass(eq=False)
class CaseVariant:
    """A test on one version of the agent, with the tally of its runs."""

    test: NamedCase
    version: AgentVersion
    helper: HelperModel
    saved: SavedRuns | None  # None keeps no run
    tally: VerdictTally

    @cached_property
    def estimate(self) -> CostEstimate:
        """What a run takes if it makes the calls that its test records or expects."""
        case, version = self.test.case, self.version
        played = max(0, min(case.max_turns - len(case.messages), _TYPICAL_TURNS)) if case.user else 0
        calls = len(case.messages) + played
        if not is_trigger_test(case.expect):
            calls += max(len(case.recorded), len(case.expect.calls))
        own_tokens = estimate_tokens(len(canonical([case.messages, case.recorded, case.user])))
        of_agent = version.estimate(version.model, version.prompt_tokens + own_tokens, calls, version.prompt_tokens)

        helper_tokens = _HELPER_PROMPT_TOKENS + own_tokens + calls * TYPICAL_OUTPUT_TOKENS
        of_helper = version.estimate(self.helper.model, helper_tokens, len(case.expect.judge) + played)
        return version.recording_estimates.get(self.test, of_agent) + of_helper

    async def perform(self, experiment: Experiment) -> RunFindings:
        began = time.monotonic()
        number = self.saved.next_number() if self.saved else 0
        recording = self.version.recordings.get(self.test)
        runner = runner_for(self.test, self.version.runtime, self.version.policy, recording)
        runner.ask = experiment.ask
        run = await run_case(self.test, runner, self.helper)
        if recording:
            recording.note_files_loaded(run.session)

        history = run.branch.history
        findings = RunFindings(time.monotonic() - began, history.spend, warnings=list(state_notes(history.steps)))
        if run.stop and run.stop.failed:
            findings.score = Score.of_failure(run.stop)
        elif run.user_problem:
            findings.score = Score("unjudged", run.user_problem)
        elif self.test.trigger:
            _judge_trigger(self.test.trigger, run, findings)
        else:
            await self._judge(Judgement(recording.case_as_run() if recording else self.test.case, run), run, findings)
        self.version.used_files.note(self.test.file, runner.opened_files, history)
        if self.saved:
            findings.session = self.saved.save(number, run, self.test, self.version.label, findings.score)
        return findings

    async def _judge(self, judgement: Judgement, run: CaseRun, findings: RunFindings) -> None:
        case = self.test.case
        findings.score = judgement.score
        findings.reasons += judgement.missed
        findings.expectations += judgement.expectations
        if judgement.cut and not case.expect.one_decision and findings.score.status != "unjudged":
            findings.warnings.append(judgement.cut_note)
        if case.user and self.helper.model == OFFLINE:
            findings.warnings.append("the offline stand-in played the user by sending `user` once, as written")
        if run.ran_out_of_turns:
            findings.warnings.append(f"the simulated user was stopped by max_turns = {case.max_turns}")

        if case.expect.check and not run.stop:
            checked, notes = await run_check(run.runner, case.expect.check, self.test.row)
            findings.warnings += notes
            if not checked.met:
                _add(checked, findings)
        if not judgement.can_ask_judge:
            return
        try:
            for statement in case.expect.judge:
                _add(await ask_judge(self.helper, statement, self.test.background, run.branch.history), findings)
        except ModelError as error:
            if findings.score.status != "miss":
                findings.score = Score.api_error(f"The judge failed. {error}")


def _add(finding: Expectation, findings: RunFindings) -> None:
    """Count a check's or a judge's finding. One that is not known leaves the run unjudged, unless it has failed."""
    findings.expectations.append(finding)
    title = f"{finding.kind}: {finding.expected.rstrip('.')}"
    if finding.met is False:
        findings.score = Score.of(False)
        findings.reasons.append(f"{title}. Failed: {finding.got}")
    elif finding.met is None and findings.score.status == "hit":
        findings.score = Score("unjudged", f"This is not known: {title}.", finding.got)


def _judge_trigger(trigger: Trigger, run: CaseRun, findings: RunFindings) -> None:
    """A run that goes on to act without a skill has decided, even if it is cut there."""
    findings.skills = first_skills(run.branch.history)
    if run.stop and not findings.skills and not cut_call(run):
        findings.score = Score("unjudged", f"The run stopped before it had decided: {run.stop.message}")
        return
    findings.score = Score.of((trigger.skill in findings.skills) == trigger.wanted)
    if findings.score.status == "miss":
        expected = f"{trigger.skill} {'takes' if trigger.wanted else 'does not take'} the prompt"
        got = f"{', '.join(findings.skills) or 'no skill'} took it"
        findings.reasons.append(f"expected that {expected}, and {got}")
        findings.expectations.append(Expectation("trigger", expected, got, met=False))
