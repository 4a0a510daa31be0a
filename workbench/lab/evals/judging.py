"""One run of a pinned test, and what it missed."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from workbench.analysis.query import Query
from workbench.lab.evals.case import SKILL_MARK, Case, Expect
from workbench.loop.policy import Policy
from workbench.loop.runner import Runner
from workbench.loop.runtime import AgentRuntime
from workbench.session.blocks import map_text
from workbench.session.edits import fork
from workbench.session.history import ToolInvocation
from workbench.session.paths import answer_of
from workbench.session.steps import Fork, Reply, Result, Stop, User, canonical, text_blocks
from workbench.session.tree import Session
from workbench.util.text import one_line


async def run_case(case: Case, runtime: AgentRuntime, policy: Policy) -> tuple[Session, Stop | None]:
    """The case becomes a recording, and the run is a rerun of it."""
    session = _recording_of(case, runtime, policy)
    branch = fork(session, session.branch, 0, Fork(label="test", resend=True))
    expect = case.expect
    if len(expect.calls) == 1 and expect == Expect(calls=expect.calls) and expect.calls[0].startswith("skill:"):
        policy = replace(policy, breakpoints=(Query.parse(expect.calls[0]),))  # a trigger test: the load settles it
    if expect.max_steps:  # past the limit the run has failed, so it need not be paid for
        policy = replace(policy, limits=structs.replace(policy.limits, model_calls=expect.max_steps))
    return session, await Runner(session, runtime, branch, policy=policy).run()


def _recording_of(case: Case, runtime: AgentRuntime, policy: Policy) -> Session:
    tools = {name for spec in policy.specs.values() for name in spec.tools_by_name}
    answers = [answer for answer in case.recorded if answer.tool in tools]  # a tool that is gone must fail
    with_skills = partial(SKILL_MARK.sub, lambda mark: _todays_skill(mark[1], runtime, policy))
    session = Session()
    for number, message in enumerate(case.messages):
        session.add(User(origin="recorded", content=text_blocks(message)))
        for n, answer in enumerate(answers if number == 0 else ()):
            call = {"type": "tool_use", "id": f"recorded_{n + 1}", "name": answer.tool, "input": answer.arguments}
            content = map_text(answer.result, with_skills)
            session.add(Reply(origin="recorded", content=[call], stop_reason="tool_use"))
            session.add(Result(origin="recorded", content=content, is_error=answer.is_error))
    return session


def _todays_skill(name: str, runtime: AgentRuntime, policy: Policy) -> str:
    for agent in policy.specs.values():
        if name in agent.skills_by_name:
            return agent.skills_by_name[name].text
        if agent.skill_of(name):
            return runtime.skill_file(agent.name, name)
    return "There is no such skill."


def misses(expect: Expect, session: Session, stop: Stop | None) -> list[str]:
    """Each expectation that the run did not meet, in a sentence."""
    history = session.branch.history
    found = _missing_calls(expect.calls, session)
    for query in expect.never:
        if matching := Query.parse(query).calls(session, history):
            found.append(f"never: {query} matched {_brief(matching[0])}")
    cut = cut_short(session, stop)
    if stop and not cut and stop.reason != "breakpoint":
        found.append(f"the run stopped: {stop.message.partition(chr(10))[0]}")
    answer = "" if stop else answer_of(history.steps)
    for text in expect.answer:
        if text.casefold() not in answer.casefold():
            found.append(f"answer: {text!r} is missing: {cut or repr(one_line(answer, 200))}")
    if 0 < expect.max_steps < (steps := history.steps[-1].number):
        found.append(f"max_steps: it took {steps} steps, not {expect.max_steps} or fewer")
    return found


def cut_short(session: Session, stop: Stop | None) -> str | None:
    """Where a run ended at a call that it could not make."""
    if stop is None or stop.reason not in ("approval", "unimplemented"):
        return None
    invocation = session.branch.history.batches[stop.scope][stop.index or 0]
    return f"the run ended at {_brief(invocation)}, which has no recorded answer"


def _missing_calls(queries: tuple[str, ...], session: Session) -> list[str]:
    """The calls of one reply are made at once, so among them any order will do."""
    history = session.branch.history
    found = []
    used: set[int] = set()
    earliest_reply = 0
    for query in queries:
        matching = [each for each in Query.parse(query).calls(session, history) if each.position not in used]
        if invocation := next((each for each in matching if each.call.reply.id >= earliest_reply), None):
            used.add(invocation.position)
            earliest_reply = invocation.call.reply.id
        else:
            made = "; ".join(map(_brief, history.invocations[:8])) or "none"
            found.append(f"calls: {query} {'came too early' if matching else 'did not happen'} (calls made: {made})")
    return found


def _brief(invocation: ToolInvocation) -> str:
    return f"{invocation.call.name} {one_line(canonical(invocation.call.input).decode(), 80)}"
