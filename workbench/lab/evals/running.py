"""Running a pinned test once. The test is made into a recording, and its run is a rerun of that recording."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec import structs

from workbench.analysis.query import Query
from workbench.lab.budget import CostEstimate, Prices
from workbench.lab.evals.case import SKILL_PLACEHOLDER, Case, Expect, Recorded
from workbench.lab.evals.recording import PinnedRecording
from workbench.lab.trials import Experiment
from workbench.lab.variants import TrialRun
from workbench.loop.actions import Action, AddStep, Pause, RequestApproval, RunTools
from workbench.loop.policy import Policy
from workbench.loop.runner import Runner, StepMode
from workbench.loop.runtime import AgentRuntime
from workbench.session.blocks import map_text, without
from workbench.session.edits import fork
from workbench.session.known_tools import essential_arguments
from workbench.session.request import RequestBuilder
from workbench.session.spend import estimate_tokens
from workbench.session.steps import Call, Fork, Reply, Result, User, canonical, text_of
from workbench.session.tree import Session
from workbench.util.redaction import is_numbered_label, labels_in

_Answers = list[tuple[Recorded, Result]]


@dataclass(frozen=True)
class CaseRun(TrialRun):
    case: Case
    seconds: float


@dataclass(eq=False)
class CaseVariant:
    """A pinned test, with the agent in `policy`. Its `messages` are always sent as written."""

    case: Case
    policy: Policy
    prices: Prices
    recording: PinnedRecording | None = None  # for a test of another program
    estimate: CostEstimate = field(init=False)

    def __post_init__(self) -> None:
        if self.recording:
            self.policy = self.recording.policy(self.policy)
            self.estimate = self.recording.estimate(self.prices)
            return
        case, spec = self.case, self.policy.specs[""]
        sent = [spec.system, [tool.definition for tool in spec.tools], case.messages, case.recorded]
        calls = len(case.messages) + max(len(case.recorded), len(case.expect.calls))
        if _is_trigger_test(case.expect):
            calls = len(case.messages)
        self.estimate = CostEstimate.of(spec.model, estimate_tokens(len(canonical(sent))), calls, self.prices)

    async def perform(self, experiment: Experiment) -> CaseRun:
        began = time.monotonic()
        runner = _runner_for(self.case, experiment.runtime, self.policy, self.recording)
        runner.ask = experiment.ask
        stop = await runner.run()
        case = self.case
        if self.recording:
            self.recording.note_files_loaded(runner.session)
            case = self.recording.case_as_run()
        return CaseRun(runner.session, runner.branch, stop, case, time.monotonic() - began)


def _runner_for(case: Case, runtime: AgentRuntime, policy: Policy, recording: PinnedRecording | None) -> Runner:
    usable = [each for each in case.recorded if recording or _still_stands(each, policy)]
    answers = [(each, _result_of(each, runtime, policy)) for each in usable]
    session = recording.new_session() if recording else _recording_of(case.user_steps(), answers)

    expect = case.expect
    if _is_trigger_test(expect):  # it is settled once the skill is loaded
        policy = replace(policy, breakpoints=(Query.parse(expect.calls[0]),))
    if expect.max_steps:  # past the limit the run has failed, so it need not be paid for
        policy = replace(policy, limits=structs.replace(policy.limits, model_calls=expect.max_steps))
    return _CaseRunner(session, runtime, policy, answers, after=recording.start.parent if recording else 0)


def _still_stands(recorded: Recorded, policy: Policy) -> bool:
    """A call of a tool that is gone must fail, and a read whose code has changed since it was pinned must run.

    So must a write in the sandbox, unless its answer is meant to stand whatever the call.
    """
    tools = [tool for spec in policy.specs.values() for tool in spec.tools if tool.name == recorded.tool]
    if recorded.check_input and any(tool.writes and tool.sandbox for tool in tools):
        return False
    return any(tool.writes or recorded.version in ("", tool.version) for tool in tools)


class _CaseRunner(Runner):
    """Reruns a test's recording. A rerun matches calls exactly, so this adds the answers that `ignore` arguments."""

    def __init__(self, session: Session, runtime: AgentRuntime, policy: Policy, answers: _Answers, after: int) -> None:
        branch = fork(session, session.branch, after, Fork(label="test", resend=True, cache_prompt=True))
        # Another program's recording has other paths and masked values, so its thinking would be refused.
        requests = RequestBuilder(session, keep_thinking=False)
        super().__init__(session, runtime, branch, policy=policy, requests=requests)
        self._loose_answers = [(each, result) for each, result in answers if each.ignore or session.external]

    def peek(self, mode: StepMode = "action") -> Action:
        action = super().peek(mode)
        calls: tuple[Call, ...] = ()
        if isinstance(action, RunTools):
            calls = action.calls
        elif isinstance(action, RequestApproval):
            calls = (action.call,)
        elif isinstance(action, Pause) and action.stop.reason == "unimplemented":
            calls = (self.branch.history.batches[action.stop.scope][action.stop.index or 0].call,)
        for call in calls:
            if result := self._loose_answer(call):
                placed = structs.replace(result, scope=call.scope, index=call.index)
                return AddStep(placed, f"reuse the recorded {call.name}")
        return action

    def _loose_answer(self, call: Call) -> Result | None:
        """The nth matching call gets the nth matching answer, so that each is used once."""
        matching = [(recorded, result) for recorded, result in self._loose_answers if _matches(recorded, call)]
        if not matching:
            return None
        first, _ = matching[0]
        answered = [
            earlier
            for earlier in self.branch.history.invocations
            if earlier.result and earlier.result.outcome == "answered" and _matches(first, earlier.call)
        ]
        if len(answered) >= len(matching):
            return None
        _, result = matching[len(answered)]
        return result


def _matches(recorded: Recorded, call: Call) -> bool:
    def compared(arguments: Any) -> Any:
        arguments = essential_arguments(call.name, arguments, {})
        return without(arguments, *recorded.ignore) if isinstance(arguments, dict) else arguments

    return call.name == recorded.tool and bool(compared(call.input) == compared(recorded.arguments))


def _is_trigger_test(expect: Expect) -> bool:
    """Whether a test expects one skill to be loaded, and nothing else."""
    expects_only_calls = expect == Expect(calls=expect.calls)
    return expects_only_calls and len(expect.calls) == 1 and expect.calls[0].startswith("skill:")


def _recording_of(messages: list[User], answers: _Answers) -> Session:
    """Make a session of the messages. The answers all follow the first, since a rerun looks them up by their call."""
    first_message, *later_messages = messages
    session = Session()
    session.add(first_message)
    for number, (recorded, result) in enumerate(answers, start=1):
        call = {"type": "tool_use", "id": f"recorded_{number}", "name": recorded.tool, "input": recorded.arguments}
        session.add(Reply(origin="recorded", content=[call], stop_reason="tool_use"))
        session.add(result)
    for message in later_messages:
        session.add(message)
    return session


def _result_of(recorded: Recorded, runtime: AgentRuntime, policy: Policy) -> Result:
    fill_in_skills = partial(SKILL_PLACEHOLDER.sub, lambda found: _current_skill_text(found[1], runtime, policy))
    content = map_text(recorded.result, fill_in_skills)
    # Where only `pin` masked a value, the agent really sees it, and a write of it would not be refused.
    labels = labels_in(text_of(content))
    if runtime.agent.settings.mask_secrets:
        labels = [label for label in labels if is_numbered_label(label)]
    return Result(
        origin="recorded" if recorded.check_input else "edited",  # a rerun reuses an edit without checking its call
        content=content,
        is_error=recorded.is_error,
        literal_labels=tuple(dict.fromkeys(labels)),
    )


def _current_skill_text(name: str, runtime: AgentRuntime, policy: Policy) -> str:
    for agent in policy.specs.values():
        if name in agent.skills_by_name:
            return agent.skills_by_name[name].text
        if agent.skill_of(name):
            return runtime.skill_file(agent.name, name)
    return "There is no such skill."
