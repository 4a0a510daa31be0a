"""The one place where anything runs: perform the next action, and append its step."""

import asyncio
import time
from dataclasses import replace
from typing import Literal, TypeVar

from msgspec import structs

from workbench.agent.environment import without_credentials
from workbench.errors import InputError
from workbench.loop.actions import Action, Add, Approve, Ask, Pause, Run, Wait
from workbench.loop.bench import Bench
from workbench.loop.calls import call_tool
from workbench.loop.decide import next_action
from workbench.loop.known import failed_result
from workbench.loop.policy import Policy
from workbench.models.protocol import API_ERROR, ModelError
from workbench.session.blueprint import Blueprint
from workbench.session.paths import active_scope, pending_calls, status_of
from workbench.session.request import THINKING_REJECTED, Request, RequestBuilder
from workbench.session.steps import Call, Reply, Result, Setup, Start, Step, Stop, User, text_blocks, text_of
from workbench.session.tree import Branch, Session
from workbench.session.values import Unstorable
from workbench.toolbox.answers import Failure, denied, interrupted

S = TypeVar("S", bound=Step)
Reach = Literal["action", "turn", "end"]

APPROVAL = "approval"
MAY_HAVE_RUN = "may_have_run"
CANCELLED = "cancelled"
UNRECOVERABLE = "unrecoverable"


class Observer:
    """Hears of work in progress. Finished steps come through `Session.listeners`."""

    def on_action(self, action: Action) -> None: ...

    def on_delta(self, kind: str, text: str, /) -> None: ...

    def on_retry(self, message: str) -> None: ...

    def on_reload(self, changed: list[str]) -> None: ...


class Runner:
    """Works on `branch`, or on whichever branch is in view. It holds no state of the run: the session does."""

    def __init__(
        self,
        session: Session,
        bench: Bench,
        observer: Observer | None = None,
        *,
        branch: Branch | None = None,
        policy: Policy | None = None,
    ) -> None:
        self.session = session
        self.bench = bench
        self.observer = observer or Observer()
        self.requests = RequestBuilder(session)
        self._own_branch = branch
        self._own_policy = policy  # an experiment's agent stays as it is, whatever is saved meanwhile
        self._running_on: Branch | None = None
        self._pausing = False

    @property
    def branch(self) -> Branch:
        return self._running_on or self._own_branch or self.session.branch

    @property
    def policy(self) -> Policy:
        return self._own_policy or self.bench.policy()

    def peek(self, reach: Reach = "action") -> Action:
        """What would happen next. Someone who steps is already pausing, so breakpoints stay out of it."""
        policy = replace(self.policy, breakpoints=()) if reach == "action" else self.policy
        return next_action(self.session, policy, time.time(), self.branch)

    def next_request(self) -> tuple[Request, Blueprint]:
        """The request as it would go now, with today's files."""
        trail = self.branch.trail
        scope = active_scope(trail.steps)
        blueprint = self.todays_agent(scope)
        action = self.peek()
        if isinstance(action, Ask):
            scope, blueprint = action.scope, action.blueprint
        return self.requests.build(trail.steps, blueprint, scope), blueprint

    def send(self, text: str) -> User:
        """Add a user message. Calls that still wait are closed as interrupted."""
        if not text.strip():
            raise InputError("The message is empty.")
        text = without_credentials(text, self.bench.agent.environment)
        trail = self.branch.trail
        with self.session.together():
            for call in pending_calls(trail.steps):
                entered = trail.entered.get(call.inner_scope, 0) > call.reply.id
                started = entered or self.session.writes.may_have_run(call)
                self._add(failed_result(call, interrupted(started=started), "interrupted"))
            return self._add(User(content=text_blocks(text)))

    def waiting_call(self) -> Call:
        """The call that the branch has stopped before."""
        steps = self.branch.trail.steps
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

    async def run(self, reach: Reach = "end") -> Stop | None:
        """Perform one action, one model call and its tools, or all that follows. Returns the stop that ended it."""
        self._running_on, self._pausing = self.branch, False
        acted = False
        try:
            while not self._pausing:
                self.session.flush()  # nothing more may happen until what has happened is saved
                if not self._own_policy and (changed := await self.bench.refresh()):
                    self.observer.on_reload(changed)
                action = self.peek(reach)
                if isinstance(action, Wait) or (reach == "turn" and acted and _begins_turn(action)):
                    break
                self.session.require_room()
                self.observer.on_action(action)
                if stop := await self._perform(action):
                    return stop
                acted = acted or not isinstance(action, Add) or isinstance(action.step, Reply | Result)
                if reach == "action":
                    break
            return None
        except asyncio.CancelledError:
            last = self.session.steps.get(self.branch.tip)
            if isinstance(last, Start) and (call := self.session.call_of(last)):
                self._stop(_may_have_run(call, "was cancelled while it ran"))
            else:
                self._stop(Stop(scope=active_scope(self.branch.trail.steps), reason=CANCELLED, message="Cancelled."))
            raise
        finally:
            self._running_on = None
            self.session.flush(sync=not self._own_branch)

    async def _perform(self, action: Ask | Run | Approve | Add | Pause) -> Stop | None:
        match action:
            case Add():
                if isinstance(reply := action.step, Reply) and reply.scope not in self.branch.trail.setups:
                    self._put_in_force(self.todays_agent(reply.scope), reply.scope)  # or its calls would name no tool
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
        self._put_in_force(action.blueprint, action.scope)
        trail, scope = self.branch.trail, action.scope
        request = self.requests.build(trail.steps, trail.blueprint(scope), scope)
        try:
            reply = await self.bench.gateway.ask(request, self.observer.on_delta, self.observer.on_retry)
            self._add(structs.replace(reply, scope=scope))
        except Unstorable as error:
            return self._add(Stop(scope=scope, reason=API_ERROR, message=str(error), failed=True, partial=reply.text))
        except ModelError as error:
            stop = Stop(scope=scope, reason=error.reason, message=str(error), failed=True, partial=error.partial)
            if error.reason == THINKING_REJECTED and not self._resting(THINKING_REJECTED):
                self._add(structs.replace(stop, failed=False))  # after which no earlier thinking is sent
                return await self._ask(action)
            return self._add(stop)
        return None

    async def _seek_approval(self, action: Approve) -> Stop | None:
        call = action.call
        if action.may_have_run:
            return self._stop(_may_have_run(call, "was started before, and no result came"))
        preview = await self._dry_run(call, action.blueprint)
        if preview is None:
            return None
        message = f"{call.name} may change things, and needs approval."
        return self._stop(Stop(scope=call.scope, reason=APPROVAL, message=message, index=call.index, partial=preview))

    async def _dry_run(self, call: Call, blueprint: Blueprint) -> str | None:
        """The preview, which may be empty. None where the dry run has turned the call down."""
        answer = await self.bench.toolboxes[blueprint.name].dry_run(blueprint.tools_by_name[call.name], call.input)
        if answer and answer.failure:
            result = failed_result(call, answer.failure, "rejected")
            self._add(structs.replace(result, output=answer.output, traceback=answer.traceback))
            return None
        return text_of(answer.content) if answer else ""

    async def _run_calls(self, action: Run) -> Stop | None:
        first = action.calls[0]
        self._put_in_force(action.blueprint, first.scope)
        if action.consent:
            self.policy.consent.spend(first)
            if await self._dry_run(first, action.blueprint) is None:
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
        tool, trail = action.blueprint.tools_by_name[call.name], self.branch.trail
        result, answer = await call_tool(self.bench, action.blueprint, trail, tool, call.input, self.observer.on_retry)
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
            return Stop(scope=call.scope, reason=UNRECOVERABLE, message=message)
        return None

    def todays_agent(self, scope: str = "") -> Blueprint:
        trail = self.branch.trail
        return self.policy.blueprint(self.session, trail, trail.agent_in(scope), scope)

    def _put_in_force(self, blueprint: Blueprint, scope: str) -> None:
        setup = self.branch.trail.setups.get(scope)
        if not setup or setup.blueprint != blueprint or setup.folder != str(self.bench.folder):
            self._add(Setup(scope=scope, blueprint=blueprint, folder=str(self.bench.folder)))

    def _resting(self, reason: str) -> Stop | None:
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
    return Stop(scope=call.scope, reason=MAY_HAVE_RUN, message=message, index=call.index)
