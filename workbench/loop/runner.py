"""The one place where anything runs: perform the next action, and append its step."""

import asyncio
import time
from dataclasses import replace
from typing import Literal, TypeVar

from msgspec import structs

from workbench.errors import InputError
from workbench.loop.actions import Action, Add, Approve, Ask, Pause, Run, Wait
from workbench.loop.calls import call_tool
from workbench.loop.decide import next_action
from workbench.loop.policy import Policy
from workbench.loop.reuse import failed_result
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import ModelError
from workbench.session.paths import active_scope, pending_calls, status_of
from workbench.session.request import Request, RequestBuilder
from workbench.session.spec import AgentSpec
from workbench.session.steps import (
    Call,
    Reply,
    Result,
    Setup,
    Start,
    Step,
    Stop,
    StopReason,
    User,
    text_blocks,
    text_of,
)
from workbench.session.tree import Branch, Session
from workbench.session.values import Unstorable
from workbench.toolbox.outputs import Failure, denied, interrupted

S = TypeVar("S", bound=Step)
StepMode = Literal["action", "turn", "end"]


class RunObserver:
    """Hears of work in progress. Finished steps come through `Session.listeners`."""

    def on_action(self, action: Action) -> None: ...

    def on_delta(self, kind: str, text: str, /) -> None: ...

    def on_retry(self, message: str) -> None: ...

    def on_reload(self, changed: list[str]) -> None: ...


class Runner:
    """Runs one branch. It holds no state of the run: the session does.

    Without a `policy` it follows the agent's files as they are saved. An experiment gives one, which then stays fixed.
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
        self._fixed_policy = policy
        self._pausing = False

    @property
    def policy(self) -> Policy:
        """The policy for the next action, with today's text of the skill files that this run has loaded."""
        policy = self._fixed_policy or self.runtime.policy()
        return self.runtime.with_skill_files(policy, self.session, self.branch.history)

    def peek(self, mode: StepMode = "action") -> Action:
        """What would happen next. Someone who steps is already pausing, so breakpoints stay out of it."""
        policy = replace(self.policy, breakpoints=()) if mode == "action" else self.policy
        return next_action(self.session, self.branch, policy, time.time())

    def next_request(self) -> tuple[Request, AgentSpec]:
        """The request as it would go now, with today's files."""
        history = self.branch.history
        scope = active_scope(history.steps)
        spec = self.current_spec(scope)
        action = self.peek()
        if isinstance(action, Ask):
            scope, spec = action.scope, action.spec
        return self.requests.build(history.steps, spec, scope), spec

    def send(self, text: str) -> User:
        """Add a user message. Calls that still wait are closed as interrupted."""
        if not text.strip():
            raise InputError("The message is empty.")
        text = self.runtime.agent.without_credentials(text)
        history = self.branch.history
        with self.session.together():
            for call in pending_calls(history.steps):
                entered = history.entered.get(call.inner_scope, 0) > call.reply.id
                started = entered or self.session.writes.may_have_run(call)
                self._add(failed_result(call, interrupted(started=started), "interrupted"))
            return self._add(User(content=text_blocks(text)))

    def waiting_call(self) -> Call:
        """The call that the branch has stopped before."""
        steps = self.branch.history.steps
        waiting = pending_calls(steps, active_scope(steps))
        if not waiting:
            raise InputError("No call is waiting.")
        stop = status_of(steps)[1]
        return next((call for call in waiting if stop and call.index == stop.index), waiting[0])

    def deny(self, call: Call, reason: str = "") -> Result:
        if self.session.writes.may_have_run(call):
            return self._add(failed_result(call, interrupted(started=True), "interrupted"))
        return self._add(failed_result(call, denied(reason), "denied"))

    def pause(self) -> None:
        """Stop once the action in progress is over. To stop at once, cancel the task that awaits `run`."""
        self._pausing = True

    async def run(self, mode: StepMode = "end") -> Stop | None:
        """Perform one action, one model call and its tools, or all that follows. Returns the stop that ended it."""
        self._pausing = False
        acted = False
        try:
            while not self._pausing:
                self.session.flush()  # nothing more may happen until what has happened is saved
                if not self._fixed_policy and (changed := await self.runtime.refresh()):
                    self.observer.on_reload(changed)
                action = self.peek(mode)
                if isinstance(action, Wait) or (mode == "turn" and acted and _begins_turn(action)):
                    break
                self.session.require_room()
                self.observer.on_action(action)
                if stop := await self._perform(action):
                    return stop
                acted = acted or not isinstance(action, Add) or isinstance(action.step, Reply | Result)
                if mode == "action":
                    break
            return None
        except asyncio.CancelledError:
            last = self.session.steps.get(self.branch.tip)
            if isinstance(last, Start) and (call := self.session.call_of(last)):
                self._stop(_may_have_run(call, "was cancelled while it ran"))
            else:
                self._stop(
                    Stop(scope=active_scope(self.branch.history.steps), reason="cancelled", message="Cancelled.")
                )
            raise
        finally:
            self.session.flush(sync=not self._fixed_policy)

    async def _perform(self, action: Ask | Run | Approve | Add | Pause) -> Stop | None:
        match action:
            case Add():
                if isinstance(reply := action.step, Reply) and reply.scope not in self.branch.history.setups:
                    self._put_in_force(self.current_spec(reply.scope), reply.scope)  # or its calls would name no tool
                with self.session.together():
                    for step in (*action.before, action.step):
                        self._add(step)
                await asyncio.sleep(0)  # or thousands of reused steps in a row would freeze the screen
                return None
            case Pause():
                return self._stop(action.stop)
            case Ask():
                return await self._ask(action)
            case Approve():
                return await self._seek_approval(action)
            case Run():
                return await self._run_calls(action)

    async def _ask(self, action: Ask) -> Stop | None:
        self._put_in_force(action.spec, action.scope)
        history, scope = self.branch.history, action.scope
        request = self.requests.build(history.steps, history.spec(scope), scope)
        try:
            reply = await self.runtime.model_client.ask(request, self.observer.on_delta, self.observer.on_retry)
            self._add(structs.replace(reply, scope=scope))
        except Unstorable as error:
            return self._add(Stop(scope=scope, reason="api_error", message=str(error), failed=True, partial=reply.text))
        except ModelError as error:
            stop = Stop(scope=scope, reason=error.reason, message=str(error), failed=True, partial=error.partial)
            if error.reason == "thinking_rejected" and not self._resting("thinking_rejected"):
                self._add(structs.replace(stop, failed=False))  # after which no earlier thinking is sent
                return await self._ask(action)
            return self._add(stop)
        return None

    async def _seek_approval(self, action: Approve) -> Stop | None:
        call = action.call
        if action.may_have_run:
            return self._stop(_may_have_run(call, "was started before, and no result came"))
        preview = await self._dry_run(call, action.spec)
        if preview is None:
            return None
        message = f"{call.name} may change things, and needs approval."
        return self._stop(Stop(scope=call.scope, reason="approval", message=message, index=call.index, partial=preview))

    async def _dry_run(self, call: Call, spec: AgentSpec) -> str | None:
        """The preview, which may be empty. None where the dry run has turned the call down."""
        answer = await self.runtime.toolboxes[spec.name].dry_run(spec.tools_by_name[call.name], call.input)
        if answer and answer.failure:
            result = failed_result(call, answer.failure, "rejected")
            self._add(structs.replace(result, output=answer.output, traceback=answer.traceback))
            return None
        return text_of(answer.content) if answer else ""

    async def _run_calls(self, action: Run) -> Stop | None:
        first = action.calls[0]
        self._put_in_force(action.spec, first.scope)
        if action.consent:
            self.policy.consent.spend(first)
            if await self._dry_run(first, action.spec) is None:
                return None
            self._add(Start(scope=first.scope, index=first.index, consent=action.consent))
            self.session.flush(sync=True)
        running = (self._run_call(call, action) for call in action.calls)
        outcomes = await asyncio.gather(*running, return_exceptions=True)  # one failure must not lose its siblings
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return next((self._add(stop) for stop in outcomes if isinstance(stop, Stop)), None)

    async def _run_call(self, call: Call, action: Run) -> Stop | None:
        tool, history = action.spec.tools_by_name[call.name], self.branch.history
        result, answer = await call_tool(self.runtime, action.spec, history, tool, call.input, self.observer.on_retry)
        failure = answer.failure
        if failure and answer.lost and action.consent:
            return structs.replace(_may_have_run(call, f"was cut off ({failure.message})"), partial=answer.output)
        try:
            self._add(structs.replace(result, scope=call.scope, index=call.index))
        except Unstorable as error:
            self._add(failed_result(call, Failure(error="bad_result", message=f"{call.name} ran. {error}"), "answered"))
        self.session.flush(sync=bool(action.consent))
        if failure and failure.unrecoverable:
            message = f"{call.name} needs a person's help: {failure.message} Going on tells the model."
            return Stop(scope=call.scope, reason="unrecoverable", message=message)
        return None

    def current_spec(self, scope: str = "") -> AgentSpec:
        history = self.branch.history
        return self.policy.spec(self.session, history, history.agent_in(scope), scope)

    def _put_in_force(self, spec: AgentSpec, scope: str) -> None:
        setup = self.branch.history.setups.get(scope)
        if not setup or setup.spec != spec or setup.folder != str(self.runtime.folder):
            self._add(Setup(scope=scope, spec=spec, folder=str(self.runtime.folder)))

    def _resting(self, reason: StopReason) -> Stop | None:
        """The stop that the branch ends in, if it has this reason."""
        last = self.session.steps.get(self.branch.tip)
        return last if isinstance(last, Stop) and last.reason == reason else None

    def _stop(self, stop: Stop) -> Stop:
        last = self._resting(stop.reason)
        if last and (last.message, last.index, last.partial) == (stop.message, stop.index, stop.partial):
            return last
        return self._add(stop)

    def _add(self, step: S) -> S:
        return self.session.add(step, self.branch.tip)


def _begins_turn(action: Action) -> bool:
    return isinstance(action, Ask) or (isinstance(action, Add) and not isinstance(action.step, Result))


def _may_have_run(call: Call, how: str) -> Stop:
    message = f"{call.name} {how}, so it may have run. Check, then give its result by hand or approve this one call."
    return Stop(scope=call.scope, reason="may_have_run", message=message, index=call.index)
