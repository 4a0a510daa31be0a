"""The agent loop: ask `next_action` what happens next, do it, and append the outcome to the session as a step.

`Runner.run` is the loop, and `Runner._perform` has a method for each kind of action.
"""

import asyncio
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from msgspec import structs

from workbench.errors import InputError
from workbench.loop.actions import Action, AddStep, AskModel, Pause, RequestApproval, RunTools, Wait
from workbench.loop.calls import call_tool
from workbench.loop.decide import next_action
from workbench.loop.guards import stop_before_costly_call
from workbench.loop.observer import RunObserver
from workbench.loop.policy import Policy
from workbench.loop.reuse import failed_result
from workbench.loop.runtime import AgentRuntime
from workbench.loop.state import notes_on_other_writes
from workbench.providers.backend import ModelError
from workbench.session.cassette import Cassette
from workbench.session.paths import active_scope, pending_calls, status_of
from workbench.session.request import Request, RequestBuilder
from workbench.session.spec import AgentSpec
from workbench.session.steps import (
    Call,
    MessageFile,
    Reply,
    Result,
    Setup,
    Start,
    Step,
    Stop,
    StopReason,
    User,
    text_of,
)
from workbench.session.tree import Branch, Session
from workbench.session.values import Unstorable
from workbench.toolbox.outputs import ToolFailure, ToolOutput, denied, interrupted
from workbench.toolbox.provider import CallContext
from workbench.toolbox.run_state import RunState
from workbench.util.json_fields import Json

S = TypeVar("S", bound=Step)
# How far `Runner.run` goes: one action, one model call with its tool calls, or until the agent answers.
StepMode = Literal["action", "turn", "end"]


class Runner:
    """Runs one branch. All the state of the run is in the session, so a new runner can take over at any step.

    By default it follows the agent's files as they are saved. An experiment passes a `policy`, which stays fixed,
    and gets tool processes of its own, which last as long as the runner does.
    """

    def __init__(
        self,
        session: Session,
        runtime: AgentRuntime,
        branch: Branch,
        observer: RunObserver | None = None,
        *,
        policy: Policy | None = None,
        requests: RequestBuilder | None = None,
    ) -> None:
        self.session = session
        self.runtime = runtime
        self.branch = branch
        self.observer = observer or RunObserver()
        self.requests = requests or RequestBuilder(session)
        self.ask: Callable[..., Awaitable[Reply]] | None = None  # an experiment's stand-in for `ModelClient.ask`
        self.may_send: Callable[[Request], bool] = lambda _: True  # after a no, the run pauses
        self._fixed_policy = policy
        self._pause_requested = False
        self._own_state: RunState | None = None

    # Looking ahead. None of these changes anything.

    @property
    def policy(self) -> Policy:
        """The policy for the next action, with the current text of the files that this run's text came from."""
        policy = self._fixed_policy or self.runtime.policy()
        return self.runtime.with_sources(policy, self.session, self.branch.history)

    def peek(self, mode: StepMode = "action") -> Action:
        """Return what would happen next. A single action ignores breakpoints, since the run pauses after it anyway."""
        policy = replace(self.policy, breakpoints=()) if mode == "action" else self.policy
        return next_action(self.session, self.branch, policy, time.time())

    def current_spec(self, scope: str = "") -> AgentSpec:
        """Return the agent that works in `scope`, as the next request would have it."""
        history = self.branch.history
        return self.policy.spec(self.session, history, history.agent_in(scope), scope)

    def next_request(self) -> tuple[Request, AgentSpec]:
        """Build the request that the model would be sent now, and return it with the agent that it is for."""
        steps = self.branch.history.steps
        action = self.peek()
        if isinstance(action, AskModel):
            scope, spec = action.scope, action.spec
        else:
            scope = active_scope(steps)
            spec = self.current_spec(scope)
        return self.requests.build(steps, spec, scope), spec

    def waiting_call(self) -> Call:
        """Return the call that the branch has stopped before."""
        steps = self.branch.history.steps
        waiting = pending_calls(steps, active_scope(steps))
        if not waiting:
            raise InputError("No call is waiting.")
        _, stop = status_of(steps)
        for call in waiting:
            if stop and call.index == stop.index:
                return call
        return waiting[0]

    # What the user can do.

    def send(self, text: str, files: Sequence[MessageFile] = ()) -> User:
        """Add a user message. Calls that still wait for a result are closed as interrupted."""
        if not text.strip():
            raise InputError("The message is empty.")
        text = self.runtime.agent.without_credentials(text)
        history = self.branch.history
        with self.session.together():
            for call in pending_calls(history.steps):
                sub_agent_started = history.entered.get(call.inner_scope, 0) > call.reply.id
                started = sub_agent_started or self.session.writes.may_have_run(call)
                self._add(failed_result(call, interrupted(started=started), "interrupted"))
            return self._add(self.message_from(text, files))

    def message_from(self, text: str, files: Sequence[MessageFile]) -> User:
        """Make the step for a message that the user has typed."""
        return User.of(text, files)

    def deny(self, call: Call, reason: str = "") -> Result:
        """Tell the model that a call was denied or, if it was started earlier, that it may have taken effect."""
        if self.session.writes.may_have_run(call):
            return self._add(failed_result(call, interrupted(started=True), "interrupted"))
        return self._add(failed_result(call, denied(reason), "denied"))

    def pause(self) -> None:
        """Stop once the action in progress is over. To stop at once, cancel the task that awaits `run`."""
        self._pause_requested = True

    async def run(self, mode: StepMode = "end") -> Stop | None:
        """Run as far as `mode` says. Returns the stop that ended the run early, if one did."""
        self._pause_requested = False
        try:
            return await self._loop(mode)
        except asyncio.CancelledError:
            self._record_cancellation()
            raise
        finally:
            self.session.flush(sync=self._fixed_policy is None)  # an experiment's many runs do not wait for the disk

    async def call_function(self, path: str, name: str, argument: Json) -> ToolOutput:
        """Call a function of a file in the agent folder, in this run's own tool process.

        It gets one object, with the keys of `argument` as attributes. A failed `assert` is the failure "assertion".
        """
        spec = self.current_spec()
        return await self.runtime.toolbox_of(spec).call_function(path, name, argument, self._context(spec))

    # The loop.

    async def _loop(self, mode: StepMode) -> Stop | None:
        turn_has_begun = False
        while not self._pause_requested:
            self.session.flush()  # nothing more may happen until what has happened is saved
            await self._reload_changed_files()

            action = self.peek(mode)
            if isinstance(action, Wait):
                break
            if mode == "turn" and turn_has_begun and _belongs_to_next_turn(action):
                break

            self.session.require_room()
            self.observer.on_action(action)
            if stop := await self._perform(action):
                return stop

            if mode == "action":
                break
            if not _only_adds_input(action):
                turn_has_begun = True
        return None

    async def _reload_changed_files(self) -> None:
        if self._fixed_policy:
            return
        if changed := await self.runtime.refresh():
            self.observer.on_reload(changed)

    async def _perform(self, action: AskModel | RunTools | RequestApproval | AddStep | Pause) -> Stop | None:
        match action:
            case AskModel():
                return await self._ask_model(action)
            case RunTools():
                return await self._run_calls(action)
            case RequestApproval():
                return await self._request_approval(action)
            case AddStep():
                await self._add_known_steps(action)
                return None
            case Pause():
                return self._add_stop(action.stop)

    async def _ask_model(self, action: AskModel) -> Stop | None:
        history, scope = self.branch.history, action.scope
        self._record_setup(action.spec, scope)
        request = self.requests.build(history.steps, history.spec(scope), scope)
        if too_costly := stop_before_costly_call(history, scope, request, self.runtime.agent.settings):
            return self._add(too_costly)
        if not self.may_send(request):
            self.pause()
            return None
        try:
            ask = self.ask or self.runtime.model_client.ask
            reply = await ask(request, self.observer.on_delta, self.observer.on_retry)
            self._add(structs.replace(reply, scope=scope))
        except Unstorable as error:
            return self._add(Stop(scope=scope, reason="api_error", message=str(error), failed=True, partial=reply.text))
        except ModelError as error:
            stop = Stop(scope=scope, reason=error.reason, message=str(error), failed=True, partial=error.partial)
            if error.reason in ("thinking_rejected", "container_expired") and not self._stop_at_tip(error.reason):
                # Requests after such a stop leave out what was refused, so one more try is likely to work.
                self._add(structs.replace(stop, failed=False))
                return await self._ask_model(action)
            return self._add(stop)
        return None

    async def _run_calls(self, action: RunTools) -> Stop | None:
        """Run several reads at once, or one write."""
        first = action.calls[0]
        self._record_setup(action.spec, first.scope)
        if action.consent:
            self.policy.consent.spend(first)
        if action.spec.tools_by_name[first.name].writes:
            dry_run = await self._dry_run(first, action.spec)
            if dry_run.failure:
                return None
        if action.consent:  # it is a write to the real world
            # On disk before the tool runs, so that after a crash we know that it may have.
            self._add(Start(scope=first.scope, index=first.index, consent=action.consent))
            self.session.flush(sync=True)

        if len(action.calls) == 1:  # which needs no task
            stop = await self._run_call(first, action)
            return self._add(stop) if stop else None
        running = (self._run_call(call, action) for call in action.calls)
        outcomes = await asyncio.gather(*running, return_exceptions=True)  # one failure must not lose the other results
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        stops = [outcome for outcome in outcomes if isinstance(outcome, Stop)]
        return self._add(stops[0]) if stops else None

    async def _run_call(self, call: Call, action: RunTools) -> Stop | None:
        """Run one call and add its result. A stop is only returned, to be added once the other calls are done."""
        is_write = bool(action.consent)
        tool = action.spec.tools_by_name[call.name]
        result, output = await call_tool(self.runtime, tool, call.input, self._context(action.spec, call.id))
        failure = output.failure
        if is_write and failure and output.lost:
            stop = _may_have_run_stop(call, f"was cut off ({failure.message})")
            return structs.replace(stop, message=" ".join([stop.message, *output.state_notes]), partial=output.output)

        if tool.kind != "builtin":
            others = notes_on_other_writes(Cassette(self.session, self.branch.history), self.runtime.specs)
            result = structs.replace(result, state_notes=others + result.state_notes)
        try:
            self._add(structs.replace(result, scope=call.scope, index=call.index))
        except Unstorable as error:
            self._add(
                failed_result(call, ToolFailure(error="bad_result", message=f"{call.name} ran. {error}"), "answered")
            )
        self.session.flush(sync=is_write)

        if failure and failure.unrecoverable:
            message = f"{call.name} needs a person's help: {failure.message} Continue to send this error to the model."
            return Stop(scope=call.scope, reason="unrecoverable", message=message)
        return None

    def _context(self, spec: AgentSpec, call_id: str = "") -> CallContext:
        if not self._fixed_policy:
            state = self.runtime.state_of(self.session)
        else:
            if self._own_state is None:
                self._own_state = RunState()
                weakref.finalize(self, self._own_state.close_soon, asyncio.get_running_loop())
            state = self._own_state
        return CallContext(spec, self.branch.history, state, self.observer.on_retry, call_id)

    async def _request_approval(self, action: RequestApproval) -> Stop | None:
        """Stop before a write, with the preview from its dry run."""
        call = action.call
        if action.may_have_run:
            return self._add_stop(_may_have_run_stop(call, "was started before, and no result came"))
        dry_run = await self._dry_run(call, action.spec)
        if dry_run.failure:
            return None
        message = f"{call.name} may change things, and needs approval."
        if action.spec.tools_by_name[call.name].lacks_sandbox:
            obstacle = self.runtime.toolbox_of(action.spec).sandbox_obstacle
            message = f"{call.name} would run outside the sandbox, and needs approval by name. {obstacle}"
        preview = text_of(dry_run.content)
        stop = Stop(scope=call.scope, reason="approval", message=message, index=call.index, partial=preview)
        return self._add_stop(stop)

    async def _dry_run(self, call: Call, spec: AgentSpec) -> ToolOutput:
        """Do a write's dry run, and reject the call if that fails. A tool without one gives an empty output."""
        output = await self.runtime.toolbox_of(spec).dry_run(
            spec.tools_by_name[call.name], call.input, self._context(spec)
        )
        if output is None:
            return ToolOutput()
        if output.failure:
            result = failed_result(call, output.failure, "rejected")
            self._add(structs.replace(result, output=output.output, traceback=output.traceback))
        return output

    async def _add_known_steps(self, action: AddStep) -> None:
        scope = action.step.scope
        if isinstance(action.step, Reply) and scope not in self.branch.history.setups:
            self._record_setup(self.current_spec(scope), scope)  # its calls look up their tools in the setup
        with self.session.together():
            for step in (*action.before, action.step):
                self._add(step)
        await asyncio.sleep(0)  # thousands of reused steps in a row must not freeze the screen

    # Adding steps.

    def _record_setup(self, spec: AgentSpec, scope: str) -> None:
        """Add a `Setup` step if the agent has changed since the last one."""
        setup, folder = self.branch.history.setups.get(scope), str(self.runtime.folder)
        if setup is None or setup.spec != spec or setup.folder != folder:
            self._add(Setup(scope=scope, spec=spec, folder=folder, spliced=True))

    def _record_cancellation(self) -> None:
        last = self.session.steps.get(self.branch.tip)
        running_write = self.session.call_of(last) if isinstance(last, Start) else None
        if running_write:
            self._add_stop(_may_have_run_stop(running_write, "was cancelled while it ran"))
        else:
            scope = active_scope(self.branch.history.steps)
            self._add_stop(Stop(scope=scope, reason="cancelled", message="Cancelled."))

    def _add_stop(self, stop: Stop) -> Stop:
        """Add a stop, unless the branch already ends in the same one."""
        last = self._stop_at_tip(stop.reason)
        if last and (last.message, last.index, last.partial) == (stop.message, stop.index, stop.partial):
            return last
        return self._add(stop)

    def _stop_at_tip(self, reason: StopReason) -> Stop | None:
        """Return the stop that the branch ends in, if it has this reason."""
        last = self.session.steps.get(self.branch.tip)
        return last if isinstance(last, Stop) and last.reason == reason else None

    def _add(self, step: S) -> S:
        return self.session.add(step, self.branch.tip)


def _only_adds_input(action: Action) -> bool:
    """Whether an action only adds a message or a notice, for the model's next reply to answer."""
    return isinstance(action, AddStep) and not isinstance(action.step, Reply | Result)


def _belongs_to_next_turn(action: Action) -> bool:
    """Whether an action gets a new reply or leads up to one, rather than answering the last reply's calls."""
    return isinstance(action, AskModel) or (isinstance(action, AddStep) and not isinstance(action.step, Result))


def _may_have_run_stop(call: Call, what_happened: str) -> Stop:
    message = (
        f"{call.name} {what_happened}, so it may have run. "
        "Check whether it did. Then give its result by hand, or approve this one call to run it again."
    )
    return Stop(scope=call.scope, reason="may_have_run", message=message, index=call.index)
