"""Running a pinned test once. The test is made into a recording, and its run is a rerun of that recording."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from msgspec import structs

from workbench.analysis.query import Query
from workbench.lab.evals.case import SKILL_PLACEHOLDER, Case, Expect, Recorded
from workbench.lab.evals.catalog import NamedCase
from workbench.lab.evals.recording import PinnedRecording
from workbench.lab.helper import HelperModel, dialogue
from workbench.lab.variants import TrialRun
from workbench.loop.actions import Action, AddStep, Pause, RequestApproval, RunTools, Wait
from workbench.loop.policy import Policy
from workbench.loop.runner import Runner, StepMode
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE, ModelError
from workbench.session.blocks import map_text, without
from workbench.session.edits import fork
from workbench.session.history import History
from workbench.session.known_tools import essential_arguments
from workbench.session.loads import skills_loaded
from workbench.session.request import RequestBuilder
from workbench.session.steps import Call, Fork, Reply, Result, Stop, User, text_blocks, text_of
from workbench.session.tree import Session
from workbench.sources.agents import folder_of
from workbench.sources.variants import varied
from workbench.util.redaction import is_numbered_label, labels_in

TRIGGER_REPLIES = 3  # a skill that is loaded later than this did not take the prompt

_Answers = list[tuple[Recorded, Result]]


@dataclass(frozen=True)
class CaseRun(TrialRun):
    runner: Runner  # it holds the run's tool processes
    user_problem: str = ""  # why the simulated user could not go on
    ran_out_of_turns: bool = False


async def run_case(test: NamedCase, runner: Runner, helper: HelperModel) -> CaseRun:
    """Run a test to its end. Its `messages` are always sent as written."""
    if test.trigger:
        return CaseRun(runner.session, runner.branch, await _run_until_a_skill_loads(runner), runner)
    stop = await runner.run()
    if test.case.user and not stop:
        return await _converse(runner, test.case, helper)
    return CaseRun(runner.session, runner.branch, stop, runner)


async def _run_until_a_skill_loads(runner: Runner) -> Stop | None:
    """A trigger query is about how the agent begins, so the rest of the task is not paid for."""
    history = runner.branch.history
    while not first_skills(history) and not isinstance(runner.peek(), Wait):
        if history.spend.model_calls >= TRIGGER_REPLIES:
            break
        if stop := await runner.run("action"):
            return stop
        history = runner.branch.history
    return None


def first_skills(history: History) -> list[str]:
    """The skills that the first reply to load any has loaded."""
    for step in history.steps:
        invocations = history.by_step.get(step.id, ()) if isinstance(step, Reply) else ()
        names = [name for each in invocations for name in skills_loaded(each.call, each.result, each.spec)]
        if names:
            return list(dict.fromkeys(names))
    return []


async def _converse(runner: Runner, case: Case, helper: HelperModel) -> CaseRun:
    """Have the helper play the user, until it ends the conversation or has used its turns.

    The offline stand-in cannot write, so it sends the user's description, once.
    """
    session, branch = runner.session, runner.branch
    ended = partial(CaseRun, session, branch, runner=runner)
    if helper.model == OFFLINE:
        if len(branch.history.messages) < case.max_turns:
            session.add(User(origin="simulated", content=text_blocks(case.user)), branch.tip)
        return ended(await runner.run())
    while len(branch.history.messages) < case.max_turns:
        try:
            text = await helper.play_user(case.user, {"conversation_so_far": dialogue(branch.history.steps)})
        except ModelError as error:
            stop = Stop(reason="api_error", message=f"The helper model failed. {error}", failed=True)
            return ended(session.add(stop, branch.tip))
        if text is None and branch.history.messages:
            return ended(None)
        if not text:
            return ended(None, user_problem="The helper model wrote no message for the user.")
        session.add(User(origin="simulated", content=text_blocks(text)), branch.tip)
        if stopped := await runner.run():
            return ended(stopped)
    return ended(None, ran_out_of_turns=True)


def runner_for(
    test: NamedCase, runtime: AgentRuntime, policy: Policy, recording: PinnedRecording | None
) -> "CaseRunner":
    """Set up one run, of the agent in `policy` or of another program's `recording`."""
    if recording:
        policy = recording.policy(policy)
    case = test.case
    usable = [each for each in case.recorded if recording or _still_stands(each, policy)]
    answers = [(each, _result_of(each, runtime, policy)) for each in usable]
    session = recording.new_session() if recording else _recording_of(case.user_steps(), answers)

    expect = case.expect
    if is_trigger_test(expect) and not test.trigger:  # it is settled once the skill is loaded
        policy = replace(policy, breakpoints=(Query.parse(expect.calls[0]),))
    if expect.max_steps:  # past the limit the run has failed, so it need not be paid for
        policy = replace(policy, limits=structs.replace(policy.limits, model_calls=expect.max_steps))
    return CaseRunner(session, runtime, policy, answers, after=recording.start.parent if recording else 0)


def _still_stands(recorded: Recorded, policy: Policy) -> bool:
    """A call of a tool that is gone must fail, and a read whose code has changed since it was pinned must run.

    So must a write in the sandbox, unless its answer is meant to stand whatever the call.
    """
    tools = [tool for spec in policy.specs.values() for tool in spec.tools if tool.name == recorded.tool]
    if recorded.check_input and any(tool.writes and tool.sandbox for tool in tools):
        return False
    return any(tool.writes or recorded.version in ("", tool.version) for tool in tools)


class CaseRunner(Runner):
    """Reruns a test's recording. A rerun matches calls exactly, so this adds the answers that `ignore` arguments."""

    def __init__(self, session: Session, runtime: AgentRuntime, policy: Policy, answers: _Answers, after: int) -> None:
        branch = fork(session, session.branch, after, Fork(label="test", resend=True, cache_prompt=True))
        # Another program's recording has other paths and masked values, so its thinking would be refused.
        requests = RequestBuilder(session, keep_thinking=False)
        super().__init__(session, runtime, branch, policy=policy, requests=requests)
        self._loose_answers = [(each, result) for each, result in answers if each.ignore or session.external]

    @property
    def opened_files(self) -> dict[str, bool]:
        """The files that the run's Python tools have opened, each with whether they wrote it."""
        return self._own_state.opened if self._own_state else {}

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


def is_trigger_test(expect: Expect) -> bool:
    """Whether a test expects one skill to be loaded, and nothing else."""
    expects_only_calls = expect == Expect(calls=expect.calls)
    return expects_only_calls and len(expect.calls) == 1 and expect.calls[0].startswith("skill:")


def _recording_of(messages: list[User], answers: _Answers) -> Session:
    """Make a session of the messages. The answers all follow the first, since a rerun looks them up by their call."""
    session = Session()
    if messages:  # a simulated user may speak first
        session.add(messages[0])
    for number, (recorded, result) in enumerate(answers, start=1):
        call = {"type": "tool_use", "id": f"recorded_{number}", "name": recorded.tool, "input": recorded.arguments}
        session.add(Reply(origin="recorded", content=[call], stop_reason="tool_use"))
        session.add(result)
    for message in messages[1:]:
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
    variant = policy.sources.variant
    for agent in policy.specs.values():
        if skill := agent.skills_by_name.get(name):
            return varied(variant, folder_of(agent) + skill.path, skill.text)
        if skill := agent.skill_of(name):
            file = PurePosixPath(skill.path).parent / name.removeprefix(f"{skill.name}/")
            return varied(variant, f"{folder_of(agent)}{file}", runtime.skill_file(agent.name, name))
    return "There is no such skill."
