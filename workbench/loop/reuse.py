"""Steps that follow from what is already known: a rejection, a recorded or cached answer, a stale flag."""

from msgspec import structs

from workbench.loop.actions import Add
from workbench.loop.policy import Policy
from workbench.session.cassette import Cassette
from workbench.session.edits import reused, reused_inside
from workbench.session.history import History
from workbench.session.spec import NOTE_MARK, AgentSpec, Tool
from workbench.session.steps import Call, Notice, Outcome, Result, Setup, text_blocks
from workbench.session.tree import Session
from workbench.toolbox.checks import check_arguments, missing_prerequisite, unknown_tool
from workbench.toolbox.outputs import Failure


def failed_result(call: Call, failure: Failure, outcome: Outcome) -> Result:
    return Result(scope=call.scope, index=call.index, content=failure.text, is_error=True, outcome=outcome)


def result_without_running(call: Call, spec: AgentSpec, cassette: Cassette, policy: Policy, now: float) -> Add | None:
    """The result of a call that needs no tool to run."""
    tool = spec.tools_by_name.get(call.name)
    recorded = cassette.answer(call, spec.name)
    failure = _objection(call, tool, cassette.history) if tool else unknown_tool(call.name, spec)
    if recorded and _still_holds(recorded, tool, cassette, rejected=failure is not None):
        inside = reused_inside(cassette.session, recorded, call)
        if recorded.origin == "edited" or not tool or tool.kind != "agent" or _would_go_alike(History(inside), policy):
            return Add(_for(call, reused(recorded)), f"reuse the recorded {call.name}", tuple(inside))
    if failure:
        return Add(failed_result(call, failure, "rejected"), f"reject {call.name}")
    if tool and (cached := _cached(call, tool, spec.name, cassette.history, now)):
        return Add(structs.replace(_for(call, reused(cached)), origin="cached"), f"reuse the cached {call.name}")
    return None


def _for(call: Call, result: Result) -> Result:
    return structs.replace(result, scope=call.scope, index=call.index)


def _objection(call: Call, tool: Tool, history: History) -> Failure | None:
    if failure := check_arguments(tool, call.input):
        return failure
    by_hand = call.reply.origin == "edited" and not call.reply.source  # a tool that is tried has no calls before it
    missing = [name for name in tool.requires if name not in history.succeeded and not by_hand]
    return missing_prerequisite(call.name, missing) if missing else None


def _still_holds(recorded: Result, tool: Tool | None, cassette: Cassette, *, rejected: bool) -> bool:
    if tool is None or tool.kind in ("external", "server"):  # nothing here could give another answer
        return True
    if cassette.mode.tools == "live":
        return False
    if recorded.origin == "edited":
        return True
    if rejected or tool.kind == "builtin":
        return False
    return tool.writes or recorded.version in ("", tool.version)


def _would_go_alike(sub_agent: History, policy: Policy) -> bool:
    """A sub-agent's version covers neither its skills' other files nor what the user refused it."""
    refused = any(each.called_off for each in sub_agent.invocations)
    setups = (step for step in sub_agent.steps if isinstance(step, Setup))
    replaced = any(setup.spec.skill_files for setup in setups)  # it was sent other text than its loads hold
    return not (refused or replaced or policy.changed_skill_files(sub_agent.file_loads))


def _cached(call: Call, tool: Tool, agent: str, history: History, now: float) -> Result | None:
    """A write in between may have changed what a read would see."""
    if not tool.cache_ttl or not tool.read_only:
        return None
    for earlier in (each for each in reversed(history.by_key[call.key]) if each.spec.name == agent):
        result = earlier.result
        if result and result.origin == "live" and not result.is_error and result.version == tool.version:
            written = any(each.writes and each.result for each in history.invocations[earlier.position :])
            return None if written or now - result.at > tool.cache_ttl else result
    return None


def stale_notice(session: Session, history: History, spec: AgentSpec, scope: str, now: float) -> Notice | None:
    """A note that results are past their ttl. It is appended, so history and its cache stay as they were."""
    lifetimes = {tool.name: tool.ttl for tool in spec.tools if tool.ttl}
    if not lifetimes:
        return None
    began = history.entered.get(scope, 0)
    stale: dict[int, str] = {}
    for invocation in history.invocations:
        call, result = invocation.call, invocation.result
        if not result or result.is_error or call.scope != scope or result.id < began or call.name not in lifetimes:
            continue
        age = now - (session.steps.get(result.source, result) if result.origin == "cached" else result).at
        if age > lifetimes[call.name] and result.id not in history.flagged_stale:
            stale[result.id] = f"The result of {call.name} ({call.id}) is {age:.0f} seconds old and stale."
    if not stale:
        return None
    text = " ".join([NOTE_MARK, *stale.values(), "Call the tool again before relying on it."])
    return Notice(scope=scope, content=text_blocks(text), stale=tuple(stale))
