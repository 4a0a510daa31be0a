"""What happens next: a pure function of a branch, a policy and the time."""

from workbench.loop.actions import UNIMPLEMENTED, Action, Add, Approve, Ask, Pause, Run, Wait
from workbench.loop.guards import tripped_guard
from workbench.loop.known import known_result, stale_notice
from workbench.loop.policy import Policy
from workbench.session.blueprint import Blueprint
from workbench.session.edits import reused
from workbench.session.paths import answer_of, is_answer, last_said
from workbench.session.recording import Recording
from workbench.session.steps import Call, Reply, Result, Stop, User, text_blocks
from workbench.session.trail import Exchange
from workbench.session.tree import Branch, Session

BREAKPOINT = "breakpoint"
RECORDING_ENDED = "recording_ended"

_CUT_SHORT = {
    "max_tokens": "The reply hit max_tokens and was cut off, so none of its calls ran. Going on asks with more room.",
    "refusal": "The model refused, and its partial reply is left out. Going on asks again.",
    "model_context_window_exceeded": "The reply was cut off: the context window is full.",
    "schema_enforcement_failed": "The reply did not fit the required schema, so none of its calls ran.",
}


def next_action(session: Session, policy: Policy, now: float, branch: Branch | None = None) -> Action:
    decision = _Decision(session, branch or session.branch, policy, now)
    if action := decision.for_agent("", ""):
        return action
    if message := decision.recording.message():
        before = tuple(map(reused, decision.recording.notices_before(message)))
        return Add(reused(message), "send the next recorded message", before)
    return Wait()


class _Decision:
    def __init__(self, session: Session, branch: Branch, policy: Policy, now: float) -> None:
        self.session = session
        self.trail = branch.trail
        self.policy = policy
        self.now = now
        self.recording = Recording(session, self.trail)

    def for_agent(self, name: str, scope: str) -> Action | None:
        """The next action of the agent that works in `scope`, or None once it has answered."""
        said = last_said(self.trail.steps, scope)
        if (said is None or is_answer(said)) and (scope or not self._goes_on()):
            return None
        blueprint = self.policy.blueprint(self.session, self.trail, name, scope)
        batch = self.trail.batches.get(scope, [])
        if pause := self._break_after(batch):
            return pause
        if pending := [exchange for exchange in batch if exchange.result is None]:
            return self._for_calls(pending, blueprint)
        return self._for_model(said, blueprint, scope)

    def _goes_on(self) -> bool:
        """With nothing to answer, a model is asked only where it was also told something."""
        told = self.recording.notices() or self.trail.point in self.trail.notices
        return bool(told or self.recording.mode.model == "recorded") and self.recording.goes_on()

    def _for_model(self, said: User | Reply | Result | None, blueprint: Blueprint, scope: str) -> Action:
        if isinstance(said, Reply) and not said.complete and not self._stopped_after(said.id, said.stop_reason):
            why = _CUT_SHORT.get(said.stop_reason, f"The reply ended for an unknown reason: {said.stop_reason}.")
            details = f" Details: {said.stop_details}" if said.stop_details else ""
            return Pause(Stop(scope=scope, reason=said.stop_reason, message=why + details))
        if not scope and (notices := self.recording.notices()):
            return Add(reused(notices[0]), "send the recorded notice")
        if self.recording.mode.model == "recorded":
            if reply := self.recording.reply(scope):
                return Add(reused(reply), "reuse the recorded reply")
            if not self._stopped_after(self.recording.mode.id, RECORDING_ENDED):
                message = "The recording has no more replies. Going on asks the model."
                return Pause(Stop(scope=scope, reason=RECORDING_ENDED, message=message))
        if stop := self.policy.blocker or tripped_guard(self.trail, scope, self.policy.limits):
            return Pause(stop)
        if notice := stale_notice(self.session, self.trail, blueprint, scope, self.now):
            return Add(notice, "flag stale results")
        return Ask(scope, blueprint)

    def _for_calls(self, pending: list[Exchange], blueprint: Blueprint) -> Action:
        tools = blueprint.tools_by_name
        for exchange in pending:
            if last_said(self.trail.steps, exchange.call.inner_scope):
                return self._for_sub_agent(exchange.call, blueprint)
        waiting = {exchange.call.name for exchange in pending}
        ready = [
            exchange
            for exchange in pending
            if not (tool := tools.get(exchange.call.name)) or waiting.isdisjoint(set(tool.requires) - {tool.name})
        ] or pending

        if pause := self._break_before(ready[0]):
            return pause
        call = ready[0].call
        if known := self._known(call, blueprint):
            return known
        tool = tools[call.name]
        if tool.kind == "agent":
            return Add(User(scope=call.inner_scope, content=text_blocks(call.input["task"])), f"enter {call.name}")
        if tool.kind in ("external", "server"):
            message = f"{call.name} has no implementation here and no recorded answer. Give its result by hand."
            return Pause(Stop(scope=call.scope, reason=UNIMPLEMENTED, message=message, index=call.index))
        if tool.writes:
            may_have_run = self.session.writes.may_have_run(call)
            consent = self.policy.consent.giver(call, self.recording, may_have_run=may_have_run)
            return Run((call,), blueprint, consent) if consent else Approve(call, blueprint, may_have_run)
        return Run((call, *(other.call for other in ready[1:] if self._reads_now(other, blueprint))), blueprint)

    def _reads_now(self, exchange: Exchange, blueprint: Blueprint) -> bool:
        tool = blueprint.tools_by_name.get(exchange.call.name)
        if not tool or not tool.read_only or tool.kind not in ("python", "mcp", "builtin"):
            return False
        return not self._break_before(exchange) and not self._known(exchange.call, blueprint)

    def _known(self, call: Call, blueprint: Blueprint) -> Add | None:
        return known_result(call, blueprint, self.recording, self.policy, self.now)

    def _for_sub_agent(self, call: Call, caller: Blueprint) -> Action:
        name = f"{caller.name}/{call.name}".removeprefix("/")
        if action := self.for_agent(name, call.inner_scope):
            return action
        tool = caller.tools_by_name.get(call.name)
        saw_untrusted = self.trail.untrusted is not None and self.trail.untrusted.id > call.reply.id
        result = Result(
            scope=call.scope,
            index=call.index,
            content=answer_of(self.trail.steps, call.inner_scope),
            version=tool.version if tool else "",
            untrusted=saw_untrusted or bool(tool and tool.untrusted),
        )
        return Add(result, f"return from {call.name}")

    def _break_before(self, exchange: Exchange) -> Pause | None:
        call = exchange.call
        for query in self.policy.breakpoints:
            if query.stops_before(exchange, self.recording) and not self._stopped_before(call):
                message = f"Breakpoint {query.text}: before {call.name}."
                return Pause(Stop(scope=call.scope, reason=BREAKPOINT, message=message, index=call.index))
        return None

    def _break_after(self, batch: list[Exchange]) -> Pause | None:
        for query in self.policy.breakpoints:
            for exchange in batch:
                result = exchange.result
                if not result or self._stopped_after(result.id, BREAKPOINT):
                    continue
                if query.stops_after(exchange, self.recording):
                    message = f"Breakpoint {query.text}: after {exchange.call.name}."
                    return Pause(Stop(scope=result.scope, reason=BREAKPOINT, message=message))
        return None

    def _stopped_before(self, call: Call) -> bool:
        here = (BREAKPOINT, call.scope, call.index)
        return any(s.id > call.reply.id and (s.reason, s.scope, s.index) == here for s in self.trail.stops)

    def _stopped_after(self, step_id: int, reason: str) -> bool:
        return any(stop.id > step_id and stop.reason == reason for stop in self.trail.stops)
