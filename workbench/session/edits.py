"""Edits of earlier steps. Every edit forks, switches to the new branch, and runs nothing."""

import secrets
from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec import structs

from workbench.errors import InputError
from workbench.session.api_rules.thinking import without_thinking_after_edit
from workbench.session.api_rules.turns import without_cut_off_calls
from workbench.session.cassette import Cassette
from workbench.session.history import ToolInvocation
from workbench.session.paths import active_scope, last_content_step, pending_calls
from workbench.session.spec import NOTE_MARK
from workbench.session.steps import (
    Call,
    Content,
    Fork,
    Notice,
    Reply,
    Result,
    Setup,
    Step,
    User,
    canonical,
    text_blocks,
)
from workbench.session.tree import Branch, Session
from workbench.session.values import storable
from workbench.util.json_fields import Json

S = TypeVar("S", bound=Step)


def fork(session: Session, branch: Branch, after: int, how: Fork, *, switch: bool = True) -> Branch:
    """Start a new branch after the step `after` of `branch`, whose recorded results it can reuse.

    `how` holds the new branch's settings. The fork moves back past any stop or started write at that point, so that
    breakpoints fire again and no consent carries over.
    """
    while after and not isinstance(session.steps[after], User | Reply | Result | Notice | Setup):
        after = session.steps[after].parent
    with session.together():
        first = session.add(structs.replace(how, left=branch.tip), after)
        forked = session.branch_of(first.id)
        if switch:
            session.switch(forked)
    return forked


def _add_edit(session: Session, branch: Branch, after: int, step: S, label: str) -> S:
    """Fork after the step `after`, and add `step` to the new branch, marked as edited."""
    step = storable(structs.replace(step, origin="edited"))  # first, so that a refused edit leaves no empty branch
    with session.together():
        forked = fork(session, branch, after, Fork(label=label))
        return session.add(step, forked.tip)


def find_call(branch: Branch, call_id: str) -> ToolInvocation:
    """Return the latest call with this id on a branch, or raise an error that lists the recent ones."""
    invocations = branch.history.invocations
    for invocation in reversed(invocations):
        if invocation.call.id == call_id:
            return invocation
    known = ", ".join(f"{each.call.id} ({each.call.name})" for each in invocations[-10:]) or "none"
    raise InputError(f"There is no call {call_id!r} on this branch. Its latest calls: {known}.")


def call_at(branch: Branch, step: Step) -> ToolInvocation:
    """Return the call that a result answers, or the only call of a reply. Raise an error if there is not just one."""
    invocations = branch.history.by_step.get(step.id, [])
    if not invocations:
        raise InputError(f"Step {step.number} has no call.")
    if len(invocations) > 1:
        ids = ", ".join(each.call.id for each in invocations)
        raise InputError(f"Step {step.number} has several calls: {ids}.")
    return invocations[0]


def edit_result(
    session: Session,
    branch: Branch,
    invocation: ToolInvocation,
    content: Content,
    *,
    is_error: bool = False,
    how: str = "edit",
) -> Result:
    """Replace a call's result or, if it has none, answer it by hand. `how` begins the new branch's label."""
    call, old = invocation.call, invocation.result
    tool = invocation.spec.tools_by_name.get(call.name)
    result = Result(
        scope=call.scope,
        index=call.index,
        content=content,
        is_error=is_error,
        source=old.id if old else 0,
        untrusted=bool((old and old.untrusted) or (tool and tool.untrusted)),
    )
    after = old.parent if old else _last_step_while_pending(branch, call)
    later_results = _later_sibling_results(branch, invocation)
    with session.together():
        result = _add_edit(session, branch, after, result, f"{how} {call.name}")
        forked = session.branch_of(result.id)
        for later in later_results:
            session.add(reused(later), forked.tip)
        if not call.scope and not pending_calls(forked.history.steps):
            for notice in Cassette(session, forked.history).notices():
                session.add(reused(notice), forked.tip)
    return result


def _later_sibling_results(branch: Branch, invocation: ToolInvocation) -> list[Result]:
    """Return the results of the same reply's other calls that came after this one's, which a fork there would lose.

    Sub-agents' results are left out, since the loop must first check whether their files have changed.
    """
    if invocation.result is None:
        return []
    sub_agents = {tool.name for tool in invocation.spec.tools if tool.kind == "agent"}
    results = []
    for sibling in branch.history.by_step[invocation.call.reply.id]:
        result = sibling.answer
        if result and result.id > invocation.result.id and sibling.call.name not in sub_agents:
            results.append(result)
    return results


def _last_step_while_pending(branch: Branch, call: Call) -> int:
    """Return the id of the last step on a branch at which an unanswered call can still get a result."""
    path = branch.path()
    for step in path[path.index(call.reply) + 1 :]:
        in_sub_agent = step.scope.startswith(f"{call.scope}/")
        if isinstance(step, User | Reply) and not in_sub_agent:
            return step.parent
    return branch.tip


def edit_message(session: Session, branch: Branch, message: User, text: str) -> User:
    """Replace the text of a user message. Its other blocks, such as images, are kept."""
    if not text.strip():
        raise InputError("A message cannot be empty.")
    content = _with_text(message.content, text)
    edited = User(scope=message.scope, source=message.id, content=content, file_names=message.file_names)
    return _add_edit(session, branch, message.parent, edited, "edit message")


def edit_reply_text(session: Session, branch: Branch, reply: Reply, text: str) -> Reply:
    """Replace the text of a reply. Its calls are kept."""
    return _edit_reply(session, branch, reply, _with_text(reply.content, text), reply.tell, "edit reply")


def edit_arguments(session: Session, branch: Branch, call: Call, arguments: Any, *, tell: bool = False) -> Reply:
    """Replace the arguments of a call.

    The model is sent the edited call as if it had made it. With `tell`, a note after the result says what changed.
    """
    if not isinstance(arguments, dict):
        raise InputError("The arguments of a call must be a JSON object.")
    content = list(call.reply.content)
    call_positions = [position for position, block in enumerate(content) if block.get("type") == "tool_use"]
    position = call_positions[call.index]
    content[position] = content[position] | {"input": arguments}
    # The note must quote the arguments as they will be stored.
    arguments = storable(structs.replace(call.reply, content=content)).content[position]["input"]
    notes = [call.reply.tell] if call.reply.tell else []
    if tell:
        notes.append(
            f"{NOTE_MARK} The user changed the arguments of {call.name} from {canonical(call.input).decode()} to "
            f"{canonical(arguments).decode()} on purpose. Do not repeat the original call."
        )
    return _edit_reply(session, branch, call.reply, content, "\n".join(notes), f"edit {call.name} arguments")


def _edit_reply(session: Session, branch: Branch, old: Reply, content: list[Json], tell: str, label: str) -> Reply:
    content = without_cut_off_calls(old, content)
    content = without_thinking_after_edit(old.content, content)
    reply = structs.replace(reused(old), content=content, tell=tell, stop_reason=_stop_reason(content))
    return _add_edit(session, branch, old.parent, reply, label)


def next_reply_scope(branch: Branch) -> str:
    """Return the scope of the agent whose model would reply next, or raise an error if none would."""
    path = branch.path()
    scope = active_scope(path)
    last = last_content_step(path, scope)
    if last is None or pending_calls(path, scope) or (isinstance(last, Reply) and last.complete):
        raise InputError("It is not the model's turn. Edit one of its replies, or first answer what is waiting.")
    return scope


def write_reply(session: Session, branch: Branch, text: str, calls: Sequence[tuple[str, Json]] = ()) -> Reply:
    """Write the model's next reply by hand. Each of `calls` is a tool's name and its arguments."""
    scope = next_reply_scope(branch)
    content = _with_text([], text) + [_call_block(name, arguments) for name, arguments in calls]
    if not content:
        raise InputError("A reply needs text or a call.")
    reply = Reply(scope=scope, content=content, stop_reason=_stop_reason(content))
    return _add_edit(session, branch, branch.tip, reply, "reply by hand")


def try_tool(session: Session, branch: Branch, name: str, arguments: Any) -> Reply:
    """Make one call on a branch of its own, where it meets the same checks, consent and audit as a model's."""
    with session.together():
        if session.steps:
            branch = fork(session, branch, 0, Fork(label=f"try {name}"))
        session.add(User(content=text_blocks(f"Try {name} by hand.")), branch.tip)
        reply = Reply(origin="edited", content=[_call_block(name, arguments)], stop_reason="tool_use")
        return session.add(reply, branch.tip)


def _call_block(name: str, arguments: Any) -> Json:
    return {"type": "tool_use", "id": f"toolu_hand_{secrets.token_hex(8)}", "name": name, "input": arguments}


def shorten_oldest_results(session: Session, branch: Branch) -> Branch:
    """Fork with the older half of the result text sent cut short. Every result stays whole in the session."""
    path = branch.path()
    shortened_up_to = max((step.shorten for step in path if isinstance(step, Fork)), default=0)
    results = [step for step in path if isinstance(step, Result) and step.number > shortened_up_to]
    remaining = sum(len(result.text) for result in results) / 2
    for result in results:
        remaining -= len(result.text)
        if remaining <= 0:
            forks = branch.history.forks  # the new fork keeps the last one's choice of recorded or live
            mode = structs.replace(forks[-1], at=0, left=0, sample=False) if forks else Fork()
            return fork(session, branch, branch.tip, structs.replace(mode, label="shorten", shorten=result.number))
    raise InputError("There are no more results to shorten. Shorten the prompt, or start a new session.")


def reused(step: S) -> S:
    """Copy a step for a new branch. The copy costs no time or tokens, and stays marked as edited or simulated."""
    changes: dict[str, Any] = {
        "at": 0,
        "source": step.id,
        "origin": step.origin if step.origin in ("edited", "simulated") else "recorded",
    }
    if isinstance(step, Reply | Result):
        changes |= {"seconds": 0, "retries": ()}
    if isinstance(step, Reply):
        changes |= {"usage": {}, "cost": 0, "wire": None}
    return structs.replace(step, **changes)


def reused_inside(session: Session, answer: Result, call: Call) -> list[Step]:
    """Copy the steps that a sub-agent took to produce `answer` into the scope of `call`, which reuses that answer."""
    old_scope = f"{answer.scope}/{answer.index}"
    copies: list[Step] = []
    step = session.steps.get(answer.parent)
    while step and not (isinstance(step, Reply) and step.scope == answer.scope):
        in_sub_agent = step.scope == old_scope or step.scope.startswith(f"{old_scope}/")
        if in_sub_agent and isinstance(step, User | Setup | Reply | Result | Notice):
            new_scope = call.inner_scope + step.scope.removeprefix(old_scope)
            copies.append(structs.replace(reused(step), scope=new_scope))
        step = session.steps.get(step.parent)
    return copies[::-1]


def _with_text(content: list[Json], text: str) -> list[Json]:
    """Replace all the text blocks of `content` with one, placed before any call. Blank text just removes them."""
    kinds = [block.get("type") for block in content]
    first = next((position for position, kind in enumerate(kinds) if kind in ("text", "tool_use")), len(content))
    new_text = text_blocks(text) if text.strip() else []
    rest = [block for block in content[first:] if block.get("type") != "text"]
    return content[:first] + new_text + rest


def _stop_reason(content: list[Json]) -> str:
    return "tool_use" if any(block.get("type") == "tool_use" for block in content) else "end_turn"
