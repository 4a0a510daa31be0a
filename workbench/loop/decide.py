"""What happens next: a pure function of a branch, a policy and the time."""

from workbench.loop.actions import Action, Add, Approve, Ask, Pause, Run, Wait
from workbench.loop.guards import tripped_guard
from workbench.loop.policy import Policy
from workbench.loop.reuse import result_without_running, stale_notice
from workbench.session.cassette import Cassette
from workbench.session.edits import reused
from workbench.session.history import ToolInvocation
from workbench.session.paths import answer_of, is_answer, last_said
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, Reply, Result, Stop, User, text_blocks
from workbench.session.tree import Branch, Session

_CUT_SHORT = {
    "max_tokens": "The reply hit max_tokens and was cut off, so none of its calls ran. Going on asks with more room.",
    "refusal": "The model refused, and its partial reply is left out. Going on asks again.",
    "model_context_window_exceeded": "The reply was cut off: the context window is full.",
    "schema_enforcement_failed": "The reply did not fit the required schema, so none of its calls ran.",
}


def next_action(session: Session, branch: Branch, policy: Policy, now: float) -> Action:
    decision = _Decision(session, branch, policy, now)
    if action := decision.for_agent("", ""):
        return action
    if message := decision.cassette.message():
        before = tuple(map(reused, decision.cassette.notices_before(message)))
        return Add(reused(message), "send the next recorded message", before)
    return Wait()


class _Decision:
    def __init__(self, session: Session, branch: Branch, policy: Policy, now: float) -> None:
        self.session = session
        self.history = branch.history
        self.policy = policy
        self.now = now
        self.cassette = Cassette(session, self.history)

    def for_agent(self, name: str, scope: str) -> Action | None:
        """The next action of the agent that works in `scope`, or None once it has answered."""
        said = last_said(self.history.steps, scope)
        if (said is None or is_answer(said)) and (scope or not self._goes_on()):
            return None
        spec = self.policy.spec(self.session, self.history, name, scope)
        batch = self.history.batches.get(scope, [])
        if pause := self._break_after(batch):
            return pause
        if pending := [invocation for invocation in batch if invocation.result is None]:
            return self._for_calls(pending, spec)
        return self._for_model(said, spec, scope)

    def _goes_on(self) -> bool:
        """With nothing to answer, a model is asked only where it was also told something."""
        told = self.cassette.notices() or self.history.point in self.history.notices
        return bool(told or self.cassette.mode.model == "recorded") and self.cassette.goes_on()

    def _for_model(self, said: User | Reply | Result | None, spec: AgentSpec, scope: str) -> Action:
        if isinstance(said, Reply) and not said.complete and not self._stopped_after(said.id, said.stop_reason):
            why = _CUT_SHORT.get(said.stop_reason, f"The reply ended for an unknown reason: {said.stop_reason}.")
            details = f" Details: {said.stop_details}" if said.stop_details else ""
            return Pause(Stop.from_code(said.stop_reason, scope=scope, message=why + details))
        if not scope and (notices := self.cassette.notices()):
            return Add(reused(notices[0]), "send the recorded notice")
        if self.cassette.mode.model == "recorded":
            if reply := self.cassette.reply(scope):
                return Add(reused(reply), "reuse the recorded reply")
            if not self._stopped_after(self.cassette.mode.id, "recording_ended"):
                message = "The recording has no more replies. Going on asks the model."
                return Pause(Stop(scope=scope, reason="recording_ended", message=message))
        if stop := self.policy.blocker or tripped_guard(self.history, scope, self.policy.limits):
            return Pause(stop)
        if notice := stale_notice(self.session, self.history, spec, scope, self.now):
            return Add(notice, "flag stale results")
        return Ask(scope, spec)

    def _for_calls(self, pending: list[ToolInvocation], spec: AgentSpec) -> Action:
        tools = spec.tools_by_name
        for invocation in pending:
            if last_said(self.history.steps, invocation.call.inner_scope):
                return self._for_sub_agent(invocation.call, spec)
        waiting = {invocation.call.name for invocation in pending}
        ready = [
            invocation
            for invocation in pending
            if not (tool := tools.get(invocation.call.name)) or waiting.isdisjoint(set(tool.requires) - {tool.name})
        ] or pending

        if pause := self._break_before(ready[0]):
            return pause
        call = ready[0].call
        if known := self._known(call, spec):
            return known
        tool = tools[call.name]
        if tool.kind == "agent":
            return Add(User(scope=call.inner_scope, content=text_blocks(call.input["task"])), f"enter {call.name}")
        if tool.kind in ("external", "server"):
            message = f"{call.name} has no implementation here and no recorded answer. Give its result by hand."
            return Pause(Stop(scope=call.scope, reason="unimplemented", message=message, index=call.index))
        if tool.writes:
            may_have_run = self.session.writes.may_have_run(call)
            consent = self.policy.consent.giver(call, self.cassette, may_have_run=may_have_run)
            return Run((call,), spec, consent) if consent else Approve(call, spec, may_have_run)
        return Run((call, *(other.call for other in ready[1:] if self._reads_now(other, spec))), spec)

    def _reads_now(self, invocation: ToolInvocation, spec: AgentSpec) -> bool:
        tool = spec.tools_by_name.get(invocation.call.name)
        if not tool or not tool.read_only or tool.kind not in ("python", "mcp", "builtin"):
            return False
        return not self._break_before(invocation) and not self._known(invocation.call, spec)

    def _known(self, call: Call, spec: AgentSpec) -> Add | None:
        return result_without_running(call, spec, self.cassette, self.policy, self.now)

    def _for_sub_agent(self, call: Call, caller: AgentSpec) -> Action:
        name = f"{caller.name}/{call.name}".removeprefix("/")
        if action := self.for_agent(name, call.inner_scope):
            return action
        tool = caller.tools_by_name.get(call.name)
        saw_untrusted = self.history.untrusted is not None and self.history.untrusted.id > call.reply.id
        result = Result(
            scope=call.scope,
            index=call.index,
            content=answer_of(self.history.steps, call.inner_scope),
            version=tool.version if tool else "",
            untrusted=saw_untrusted or bool(tool and tool.untrusted),
        )
        return Add(result, f"return from {call.name}")

    def _break_before(self, invocation: ToolInvocation) -> Pause | None:
        call = invocation.call
        for query in self.policy.breakpoints:
            if query.stops_before(invocation, self.cassette) and not self._stopped_before(call):
                message = f"Breakpoint {query.text}: before {call.name}."
                return Pause(Stop(scope=call.scope, reason="breakpoint", message=message, index=call.index))
        return None

    def _break_after(self, batch: list[ToolInvocation]) -> Pause | None:
        for query in self.policy.breakpoints:
            for invocation in batch:
                result = invocation.result
                if not result or self._stopped_after(result.id, "breakpoint"):
                    continue
                if query.stops_after(invocation, self.cassette):
                    message = f"Breakpoint {query.text}: after {invocation.call.name}."
                    return Pause(Stop(scope=result.scope, reason="breakpoint", message=message))
        return None

    def _stopped_before(self, call: Call) -> bool:
        here = ("breakpoint", call.scope, call.index)
        return any(s.id > call.reply.id and (s.reason, s.scope, s.index) == here for s in self.history.stops)

    def _stopped_after(self, step_id: int, reason: str) -> bool:
        return any(stop.id > step_id and stop.code == reason for stop in self.history.stops)
