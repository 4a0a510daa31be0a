"""The workbench's own loop as a target."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from workbench.debugger.observer import DebuggerObserver
from workbench.debugger.target import Capabilities, Effect, NextRequest, TargetState, TargetStatus
from workbench.loop.actions import Action, AddStep, AskModel, RequestApproval, RunTools, Wait, describe
from workbench.loop.observer import RunObserver
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE
from workbench.session.history import History
from workbench.session.steps import Reply, Step, Stop
from workbench.session.tree import Branch, Session

if TYPE_CHECKING:  # a new session starts without them
    from workbench.lab.budget import Budget
    from workbench.lab.conversation import ConversationRunner, UserSource
    from workbench.loop.policy import Policy
    from workbench.loop.runner import Runner, StepMode
    from workbench.session.request import RequestBuilder


def effect_of(action: Action) -> Effect:
    """Whether an action costs money or runs a real tool."""
    match action:
        case AskModel():
            return "free" if action.spec.model == OFFLINE else "costs_money"
        case RunTools():
            return "runs_write" if action.consent else "runs_read"
        case RequestApproval():
            return "asks_approval"
        case AddStep():
            return "free"
    return "nothing"


class LoopTarget(RunObserver):
    """Runs the branches of one session, one at a time, and passes on what the runner reports."""

    capabilities = Capabilities(takes_messages=True, runs_tools=True, uses_agent_folder=True)

    def __init__(
        self,
        session: Session,
        runtime: AgentRuntime,
        requests: Callable[[], "RequestBuilder"],
        observer: Callable[[], DebuggerObserver],
        on_reload: Callable[[list[str]], None],
    ) -> None:
        self._session = session
        self._runtime = runtime
        self._requests = requests
        self._observer = observer
        self._on_reload = on_reload
        self._running: Runner | None = None
        self._stale: dict[History, tuple[object, list[Reply]]] = {}  # each with all that it was worked out from

    def runner(self, branch: Branch) -> "Runner":
        from workbench.loop.runner import Runner

        return Runner(self._session, self._runtime, branch, self, requests=self._requests())

    def conversation(self, branch: Branch, policy: "Policy | None" = None) -> "ConversationRunner":
        """A runner for sending and running, which also minds the user's side of a rerun."""
        from workbench.lab.conversation import ConversationRunner

        return ConversationRunner(self._session, self._runtime, branch, self, policy=policy, requests=self._requests())

    def preview(self, branch: Branch) -> "Runner":
        """A runner that is only asked what would happen. Until today's tools are loaded, the recorded ones stand in."""
        from workbench.loop.runner import Runner

        if self._tools_loaded:
            return self.runner(branch)
        policy = self._runtime.policy()
        recorded = {setup.spec.name: setup.spec.tools for setup in branch.history.setups.values()}
        specs = {
            name: structs.replace(spec, tools=recorded.get(name, spec.tools)) for name, spec in policy.specs.items()
        }
        return Runner(self._session, self._runtime, branch, policy=replace(policy, specs=specs, finds_spans=False))

    @property
    def _tools_loaded(self) -> bool:
        return bool(self._runtime.toolboxes)

    def status(self, branch: Branch) -> TargetStatus:
        # An empty branch can only wait for a message, so a new session is shown before the loop is imported.
        action = self.preview(branch).peek() if branch.history.steps else Wait()
        last = self._session.steps.get(branch.tip)
        state: TargetState = "paused"
        if isinstance(action, Wait):
            state = "ready"
        elif isinstance(last, Stop) and last.failed:
            state = "failed"
        elif branch.history.is_end_of_log:
            state = "ended"
        return TargetStatus(
            state=state, next=describe(action), effect=effect_of(action), can_advance=state != "ready", action=action
        )

    async def advance(
        self, branch: Branch, mode: "StepMode", budget: "Budget | None" = None, user: "UserSource" = "ask"
    ) -> None:
        # A runner with a policy of its own reloads no tool. It still reads the source files before each action.
        policy = self._runtime.policy() if self.runs_nothing_of_ours(branch) else None
        runner = self.conversation(branch, policy)
        runner.user = user
        runner.helper_spend = budget.spent if budget else None
        self._running = runner
        try:
            if budget:
                from workbench.lab.watch import run_within_budget

                await run_within_budget(self._running, budget)
            else:
                await self._running.run(mode)
        finally:
            self._running = None
            self._session.flush(sync=policy is not None)

    def runs_nothing_of_ours(self, branch: Branch) -> bool:
        """Whether a branch is a rerun of another program's run, with recorded results."""
        from workbench.loop.policy import program_in

        history = branch.history
        is_rerun = any(fork.resend for fork in history.forks) and history.forks[-1].tools == "recorded"
        return is_rerun and program_in(self._session, history) is not None

    def pause(self) -> None:
        if self._running:
            self._running.pause()

    def next_request(self, branch: Branch) -> NextRequest:
        from workbench.providers.formats import as_sent

        runner = self.preview(branch)
        request, spec = runner.next_request()
        request = as_sent(request, runner.runtime.model_client.endpoint(request.model))
        caveat = ""
        if not self._tools_loaded and not spec.as_sent:
            caveat = "Today's tools are not loaded yet, so it has the recorded ones, if any."
        return NextRequest(request, spec, caveat)

    def edit_note(self, step: Step) -> str:
        return "This forks the run. The branch that it leaves stays as it is."

    def stale_replies(self, branch: Branch) -> list[Reply]:
        """Finding them reads the whole branch, so that is done again only if the answer can have changed."""
        from workbench.lab.rerun import stale_replies
        from workbench.sources.splicing import splice_for

        history, policy = branch.history, self.preview(branch).policy
        outdated = any(setup.spec != policy.specs.get(setup.spec.name) for setup in history.setups.values())
        outdated = outdated or any(splice_for(span, policy.sources) for span in self._session.steps_by_span)
        length = len(history.steps) if outdated or policy.file_hashes else 0
        basis = policy.specs, policy.sources, policy.file_hashes, policy.chosen_model, length, len(self._session.spans)
        known_basis, stale = self._stale.get(history, (None, []))
        reloading = self._tools_loaded and not self._runtime.ready
        if basis != known_basis and not reloading:
            stale = stale_replies(self._session, history, policy)
            self._stale[history] = basis, stale
        return stale

    # What the runner reports

    def on_action(self, action: Action) -> None:
        self._observer().on_action(action)

    def on_delta(self, kind: str, text: str, /) -> None:
        self._observer().on_delta(kind, text)

    def on_retry(self, message: str) -> None:
        self._observer().on_retry(message)

    def on_reload(self, changed: list[str]) -> None:
        self._on_reload(changed)
