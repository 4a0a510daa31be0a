"""Results for which no tool has to run: a recorded answer, a rejection, or a cached answer."""

from msgspec import structs

from workbench.loop.actions import AddStep
from workbench.loop.background import addresses_rerun_sub_agent
from workbench.loop.masked_writes import masked_write_failure
from workbench.loop.policy import Policy
from workbench.loop.program_calls import answer_from_files, enter_changed_sub_agent, loads_hidden_skill
from workbench.loop.state import notes_on_dropped_writes, outlives_writes
from workbench.session.cassette import Cassette
from workbench.session.edits import reused, reused_inside
from workbench.session.history import History
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import Call, Outcome, Result, Setup
from workbench.toolbox.checks import check_arguments, missing_prerequisite, unknown_tool
from workbench.toolbox.outputs import ToolFailure


def result_without_running(
    call: Call, spec: AgentSpec, cassette: Cassette, policy: Policy, now: float
) -> AddStep | None:
    """Return the action that gives a call its result, or None if its tool has to run."""
    history = cassette.history
    tool = spec.tools_by_name.get(call.name)
    failure = _check_call(call, tool, history) if tool else unknown_tool(call.name, spec)

    recorded = _answer_for_this_state(call, tool, spec.name, cassette, policy)
    if recorded and policy.cannot_update(cassette.session, recorded.id):
        recorded = None
    if recorded and spec.as_sent and addresses_rerun_sub_agent(call, cassette.session, history):
        recorded = None
    if spec.as_sent and loads_hidden_skill(call, policy.sources) and not (recorded and recorded.is_error):
        return None
    from_files = answer_from_files(call, recorded, cassette, policy.sources) if spec.as_sent else None
    if from_files:
        return from_files
    if recorded and _is_reusable(recorded, tool, cassette, call_is_invalid=failure is not None):
        inner_steps = reused_inside(cassette.session, recorded, call)
        entry = enter_changed_sub_agent(call, recorded, inner_steps, cassette, policy.sources) if spec.as_sent else None
        if entry:
            return entry
        is_sub_agents_answer = tool is not None and tool.kind == "agent" and recorded.origin != "edited"
        if not is_sub_agents_answer or _sub_agent_is_unchanged(History(inner_steps), cassette, policy):
            return AddStep(_reused_for(call, recorded), f"reuse the recorded {call.name}", before=tuple(inner_steps))

    if tool and not failure:  # checked only now, because a recorded answer writes nothing
        failure = masked_write_failure(call, tool, history)
    if failure:
        return AddStep(failed_result(call, failure, "rejected"), f"reject {call.name}")

    cached = _cached_result(call, tool, spec.name, history, now) if tool else None
    if cached:
        return AddStep(structs.replace(_reused_for(call, cached), origin="cached"), f"reuse the cached {call.name}")
    return None


def _answer_for_this_state(
    call: Call, tool: Tool | None, agent: str, cassette: Cassette, policy: Policy
) -> Result | None:
    """The recorded answer to a call, unless a new write or a saved script may have changed what the tool would say."""
    recorded = cassette.answer(call, agent)
    if recorded is None or recorded.origin == "edited" or tool is None:
        return recorded
    if tool.needs_consent or tool.kind not in ("python", "mcp", "agent"):  # it cannot simply be asked again
        return recorded
    if recorded.lacked_package:  # it may have been installed since
        return None
    if policy.ran_old_code(agent, recorded) or not outlives_writes(recorded, tool, cassette, policy.specs):
        return None
    dropped = notes_on_dropped_writes(recorded, cassette, policy.specs) if tool.read_only else ()
    return structs.replace(recorded, state_notes=tuple(dict.fromkeys(recorded.state_notes + dropped)))


def failed_result(call: Call, failure: ToolFailure, outcome: Outcome) -> Result:
    return Result(scope=call.scope, index=call.index, content=failure.text, is_error=True, outcome=outcome)


def _reused_for(call: Call, result: Result) -> Result:
    return structs.replace(reused(result), scope=call.scope, index=call.index)


def _check_call(call: Call, tool: Tool, history: History) -> ToolFailure | None:
    """Check the arguments against the tool's schema, and that the tools which it `requires` have succeeded."""
    if failure := check_arguments(tool, call.input):
        return failure
    tried_by_hand = call.reply.origin == "edited" and not call.reply.source
    if tried_by_hand:  # so no call can have come before it
        return None
    missing = [name for name in tool.requires if name not in history.succeeded]
    return missing_prerequisite(call.name, missing) if missing else None


def _is_reusable(recorded: Result, tool: Tool | None, cassette: Cassette, *, call_is_invalid: bool) -> bool:
    """Whether a recorded answer still stands for the tool as it is now."""
    if tool is None or tool.kind in ("external", "server"):  # nothing here could give another answer
        return True
    if cassette.mode.tools == "live":
        return False
    if recorded.origin == "edited":
        return True
    if call_is_invalid or tool.kind == "builtin":
        return False
    if tool.needs_consent:  # it is not repeated, even if its code has changed
        return True
    if tool.writes:  # it is free to repeat in the sandbox, as a test always does
        return recorded.version == tool.version
    return recorded.version in ("", tool.version)


def _sub_agent_is_unchanged(sub_agent: History, cassette: Cassette, policy: Policy) -> bool:
    """Check what a sub-agent's version does not cover: its skills' other files, and calls that the user stopped."""
    if any(invocation.denied_or_interrupted for invocation in sub_agent.invocations):
        return False
    # Such a setup means that the model was sent newer text than the recorded loads hold.
    if any(isinstance(step, Setup) and (step.spec.splices or step.spec.skill_files) for step in sub_agent.steps):
        return False
    return not any(policy.holds_old_text(cassette.session, step.source) for step in sub_agent.steps)


def _cached_result(call: Call, tool: Tool, agent: str, history: History, now: float) -> Result | None:
    """Find the last result of the same read, if it is within the tool's `cache_ttl` and nothing was written since."""
    if not tool.cache_ttl or not tool.read_only:
        return None
    for earlier in reversed(history.by_key[call.key]):
        result = earlier.result
        if earlier.spec.name != agent or result is None:
            continue
        if result.origin == "live" and not result.is_error and result.version == tool.version:
            written_since = any(later.writes and later.result for later in history.invocations[earlier.position :])
            too_old = now - result.at > tool.cache_ttl
            return None if written_since or too_old else result
    return None
