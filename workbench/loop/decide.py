"""What happens next on a branch.

`next_action` is a pure function of the session, a policy and the time. It reads no file, runs nothing and changes
nothing, so the screen can call it to preview a step. `Runner` performs what it returns.

An agent is always in one of three states:

1. It has answered. The user is next or, in a rerun, the next recorded message.
2. Calls in its last reply still need results: `_next_for_calls`.
3. The model is next: `_next_for_model`.
"""

from msgspec import structs

from workbench.loop.actions import Action, AddStep, AskModel, Pause, RequestApproval, RunTools, Wait
from workbench.loop.background import notices_due, recorded_launch, resent, was_just_notified
from workbench.loop.breakpoints import stop_after_results, stop_before_call
from workbench.loop.expiry import expiry_notice
from workbench.loop.guards import tripped_guard
from workbench.loop.policy import Policy
from workbench.loop.reuse import result_without_running
from workbench.session.cassette import Cassette
from workbench.session.edits import reused
from workbench.session.history import ToolInvocation
from workbench.session.paths import answer_of, is_answer, last_content_step
from workbench.session.spec import OPENAI_PREFIXES, AgentSpec, Tool
from workbench.session.steps import MISSING_CALL, Call, Notice, Reply, Result, Stop, User, text_blocks
from workbench.session.tree import Branch, Session
from workbench.session.wrappers import finished_tasks

_MAIN = ""  # the main agent's name, and its scope

_INCOMPLETE_REPLY_MESSAGES = {
    "max_tokens": (
        "The reply hit max_tokens and was cut off, so none of its calls ran. "
        "Continue to ask the model again with a higher max_tokens."
    ),
    "refusal": "The model refused, and its partial reply is left out. Continue to ask it again.",
    MISSING_CALL: "The model stopped to call a tool, but no call came. Continue to ask it again.",
    "model_context_window_exceeded": "The reply was cut off: the context window is full.",
    "schema_enforcement_failed": "The reply did not fit the required schema, so none of its calls ran.",
}


def next_action(session: Session, branch: Branch, policy: Policy, now: float) -> Action:
    """Decide what happens next on `branch`. `now` is the Unix time, by which results expire."""
    decider = _Decider(session, branch, policy, now)
    return decider.next_for_agent(name=_MAIN, scope=_MAIN) or decider.next_recorded_message() or Wait()


class _Decider:
    """The inputs of one decision. A `scope` says whose steps are meant: the main agent's, or one sub-agent call's."""

    def __init__(self, session: Session, branch: Branch, policy: Policy, now: float) -> None:
        self.session = session
        self.history = branch.history
        self.policy = policy
        self.now = now
        self.cassette = Cassette(session, self.history)  # on a fork, what the old branch recorded

    def next_for_agent(self, name: str, scope: str) -> Action | None:
        """Return an agent's next action, or None once it has answered."""
        last_step = last_content_step(self.history.steps, scope)
        has_answered = last_step is None or is_answer(last_step)
        if has_answered and not self._recording_continues_after_answer(scope):
            return None

        spec = self.policy.spec(self.session, self.history, name, scope)
        batch = self.history.batches.get(scope, [])  # the calls of its last reply
        if stop := stop_after_results(self.policy.breakpoints, batch, self.cassette):
            return Pause(stop)
        if pending := [invocation for invocation in batch if invocation.result is None]:
            return self._next_for_calls(pending, spec)
        if isinstance(last_step, Reply) and self._is_newly_incomplete(last_step):
            return Pause(_incomplete_reply_stop(last_step, spec))
        return self._next_for_model(spec, scope)

    def next_recorded_message(self) -> AddStep | None:
        """In a rerun, send the user's next message from the old branch."""
        message = self.cassette.message()
        if message is None:
            return None
        notices = tuple(resent(each, self.session, self.history) for each in self.cassette.notices_before(message))
        return AddStep(resent(message, self.session, self.history), "send the next recorded message", before=notices)

    def _next_for_model(self, spec: AgentSpec, scope: str) -> Action:
        """Ask the model, unless the recording answers for it or something has to come first."""
        if recorded := self._next_from_recording(scope):
            return recorded
        if stop := self.policy.blocker or tripped_guard(self.history, scope, self.policy.limits):
            return Pause(stop)
        if stop := self.policy.obstacle(self.session, self.history, spec, scope):
            return Pause(stop)
        if notice := expiry_notice(self.session, self.history, spec, scope, self.now):
            return AddStep(notice, "flag expired results")
        return AskModel(scope, spec)

    def _next_from_recording(self, scope: str) -> AddStep | Pause | None:
        """Repeat the old branch's notices and, if the fork replays the model too, its replies."""
        notices = self._notices_due() if scope == _MAIN else []
        if notices:
            return AddStep(resent(notices[0], self.session, self.history), "send the recorded notice")

        fork = self.cassette.mode
        if fork.model != "recorded":
            return None
        if reply := self.cassette.reply(scope):
            return AddStep(reused(reply), "reuse the recorded reply")
        if self._has_stopped_since(fork.id, "recording_ended"):  # and the user chose to continue
            return None
        message = "The recording has no more replies. Continue to ask the model."
        return Pause(Stop(scope=scope, reason="recording_ended", message=message))

    def _notices_due(self) -> list[Notice]:
        if not self.cassette.left:
            return []
        return notices_due(self.cassette, has_answered=is_answer(last_content_step(self.history.steps)))

    def _next_for_calls(self, pending: list[ToolInvocation], spec: AgentSpec) -> Action:
        """Get the first call that is ready its result, in the cheapest and safest way."""
        for invocation in pending:
            sub_agent_has_started = last_content_step(self.history.steps, invocation.call.inner_scope) is not None
            if sub_agent_has_started:
                return self._next_for_sub_agent(invocation.call, spec)

        first, *others = _ready_calls(pending, spec)
        call = first.call
        if stop := stop_before_call(self.policy.breakpoints, first, self.cassette):
            return Pause(stop)
        if known_result := self._known_result(call, spec):
            return known_result

        tool = spec.tools_by_name[call.name]  # a call of an unknown tool was rejected just above
        if tool.kind == "agent":
            task = User(scope=call.inner_scope, content=text_blocks(call.input["task"]))
            return AddStep(task, f"enter {call.name}")
        if tool.kind in ("external", "server"):
            message = self._why_unanswered(call, spec)
            return Pause(Stop(scope=call.scope, reason="unimplemented", message=message, index=call.index))
        if tool.needs_consent:
            return self._next_for_write(call, spec)
        if tool.writes:  # in the sandbox
            return RunTools((call,), spec)
        parallel_reads = [
            other.call for other in _before_any_write(others, spec) if self._is_read_to_run_now(other, spec)
        ]
        return RunTools((call, *parallel_reads), spec)

    def _why_unanswered(self, call: Call, spec: AgentSpec) -> str:
        """Explain why a call of another program's tool gets no result."""
        recorded = self.cassette.answer(call, spec.name)
        problem = self.policy.source_problem(self.session, recorded.id) if recorded else ""
        if problem:
            return f"{problem} The recorded result of {call.name} holds its old text. Give the new result by hand."
        return f"{call.name} has no implementation here and no recorded answer. Give its result by hand."

    def _next_for_write(self, call: Call, spec: AgentSpec) -> RunTools | RequestApproval:
        """A write runs alone, and only with consent."""
        may_have_run = self.session.writes.may_have_run(call)
        tool = spec.tools_by_name[call.name]
        if granted_by := self.policy.consent.granted_by(call, tool, self.cassette, may_have_run=may_have_run):
            return RunTools((call,), spec, consent=granted_by)
        return RequestApproval(call, spec, may_have_run)

    def _next_for_sub_agent(self, call: Call, caller: AgentSpec) -> Action:
        """Let the sub-agent work. Once it has answered, its answer becomes the call's result."""
        name = f"{caller.name}/{call.name}".removeprefix("/")
        if action := self.next_for_agent(name, call.inner_scope):
            return action
        if launch := recorded_launch(call, caller.name, self.cassette):  # its answer comes in a notification
            result = structs.replace(reused(launch), scope=call.scope, index=call.index)
            return AddStep(result, f"return from {call.name}")

        tool = caller.tools_by_name.get(call.name)
        last_untrusted = self.history.untrusted
        saw_untrusted = last_untrusted is not None and last_untrusted.id > call.reply.id
        result = Result(
            scope=call.scope,
            index=call.index,
            content=answer_of(self.history.steps, call.inner_scope),
            version=tool.version if tool else "",
            untrusted=saw_untrusted or bool(tool and tool.untrusted),
        )
        return AddStep(result, f"return from {call.name}")

    def _known_result(self, call: Call, spec: AgentSpec) -> AddStep | None:
        return result_without_running(call, spec, self.cassette, self.policy, self.now)

    def _is_read_to_run_now(self, invocation: ToolInvocation, spec: AgentSpec) -> bool:
        tool = spec.tools_by_name.get(invocation.call.name)
        if tool is None or not tool.read_only or tool.kind not in ("python", "mcp", "builtin"):
            return False
        if stop_before_call(self.policy.breakpoints, invocation, self.cassette):
            return False
        return self._known_result(invocation.call, spec) is None

    def _recording_continues_after_answer(self, scope: str) -> bool:
        """Whether the old branch asked the model again after this answer, as another program may.

        A live model is asked again only if a notice gives it something to reply to.
        """
        if scope != _MAIN:
            return False
        due = self._notices_due()
        if was_just_notified(self.cassette) or any(finished_tasks(notice.text) for notice in due):
            return True
        has_notice = bool(due) or self.history.point in self.history.notices
        return (has_notice or self.cassette.mode.model == "recorded") and self.cassette.has_next_reply()

    def _is_newly_incomplete(self, reply: Reply) -> bool:
        """Whether a reply was cut short, and the run has not yet paused to say so."""
        return not reply.complete and not self._has_stopped_since(reply.id, reply.stop_reason)

    def _has_stopped_since(self, step_id: int, code: str) -> bool:
        return any(stop.id > step_id and stop.code == code for stop in self.history.stops)


def _ready_calls(pending: list[ToolInvocation], spec: AgentSpec) -> list[ToolInvocation]:
    """Leave out the calls whose tool `requires` another pending one. If they all wait for each other, keep all."""
    pending_names = {invocation.call.name for invocation in pending}

    def must_wait(tool: Tool | None) -> bool:
        return tool is not None and any(name in pending_names for name in tool.requires if name != tool.name)

    ready = [invocation for invocation in pending if not must_wait(spec.tools_by_name.get(invocation.call.name))]
    return ready or pending


def _before_any_write(calls: list[ToolInvocation], spec: AgentSpec) -> list[ToolInvocation]:
    """The calls up to the first write. A read that the model put after a write must see that write."""
    for position, invocation in enumerate(calls):
        tool = spec.tools_by_name.get(invocation.call.name)
        if tool and tool.writes:
            return calls[:position]
    return calls


def _incomplete_reply_stop(reply: Reply, spec: AgentSpec) -> Stop:
    unknown = f"The reply ended for an unknown reason: {reply.stop_reason}."
    message = _INCOMPLETE_REPLY_MESSAGES.get(reply.stop_reason, unknown)
    if (
        reply.stop_reason == "max_tokens"
        and spec.model.startswith(OPENAI_PREFIXES)
        and "max_tokens" not in spec.options
    ):
        message = "The server's own limit cut the reply off, so none of its calls ran. Set max_tokens to ask for more."
    if reply.stop_details:
        message += f" Details: {reply.stop_details}"
    return Stop.from_code(reply.stop_reason, scope=reply.scope, message=message)
