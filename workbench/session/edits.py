"""Changing the past. Every edit forks, moves to the new branch and runs nothing."""

import secrets
from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec import structs

from workbench.errors import InputError
from workbench.session.cassette import Cassette
from workbench.session.history import ToolInvocation
from workbench.session.paths import active_scope, last_said, pending_calls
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
    """Start a new branch after one of the steps of `branch`, whose answers it will reuse.

    It begins ahead of any stop or started write there: breakpoints fire again, and no consent carries over.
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
    step = storable(structs.replace(step, origin="edited"))  # before the fork, so that a refusal leaves no branch
    with session.together():
        forked = fork(session, branch, after, Fork(label=label))
        return session.add(step, forked.tip)


def find_call(branch: Branch, call_id: str) -> ToolInvocation:
    """The latest call with this id on a branch."""
    invocations = branch.history.invocations
    for invocation in reversed(invocations):
        if invocation.call.id == call_id:
            return invocation
    known = ", ".join(f"{each.call.id} ({each.call.name})" for each in invocations[-10:]) or "none"
    raise InputError(f"There is no call {call_id!r} on this branch. Its latest calls: {known}.")


def call_at(branch: Branch, step: Step) -> ToolInvocation:
    """The call that a result answers, or the only one that a reply makes."""
    invocations = branch.history.by_step.get(step.id, [])
    if len(invocations) != 1:
        ids = ", ".join(each.call.id for each in invocations)
        raise InputError(f"Step {step.number} has {f'several calls: {ids}' if ids else 'no call'}.")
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
    """Replace a call's result or, where it has none, answer it by hand."""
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
    agents = {tool.name for tool in invocation.spec.tools if tool.kind == "agent"}  # the loop checks their files
    siblings = [each for each in branch.history.by_step[call.reply.id] if each.call.name not in agents]
    with session.together():
        result = _add_edit(
            session, branch, old.parent if old else _last_open_at(branch, call), result, f"{how} {call.name}"
        )
        forked = session.branch_of(result.id)
        for sibling in siblings:
            if old and (answer := sibling.result) and answer.id > old.id and answer.outcome == "answered":
                session.add(reused(answer), forked.tip)
        if not call.scope and not pending_calls(forked.history.steps):
            for notice in Cassette(session, forked.history).notices():
                session.add(reused(notice), forked.tip)
    return result


def _last_open_at(branch: Branch, call: Call) -> int:
    """The last step of a branch at which a call still waits."""
    path = branch.path()
    for step in path[path.index(call.reply) + 1 :]:
        inside = step.scope.startswith(f"{call.scope}/")
        if isinstance(step, User | Reply) and not inside:
            return step.parent
    return branch.tip


def edit_message(session: Session, branch: Branch, message: User, text: str) -> User:
    if not text.strip():
        raise InputError("A message cannot be empty.")
    edited = User(scope=message.scope, source=message.id, content=_with_text(message.content, text))
    return _add_edit(session, branch, message.parent, edited, "edit message")


def edit_reply_text(session: Session, branch: Branch, reply: Reply, text: str) -> Reply:
    return _edit_reply(session, branch, reply, _with_text(reply.content, text), reply.tell, "edit reply")


def edit_arguments(session: Session, branch: Branch, call: Call, arguments: Any, *, tell: bool = False) -> Reply:
    """The model is sent the edited call as its own. With `tell`, a note after the result says what was changed."""
    if not isinstance(arguments, dict):
        raise InputError("The arguments of a call must be a JSON object.")
    content = list(call.reply.content)
    position = [n for n, block in enumerate(content) if block.get("type") == "tool_use"][call.index]
    content[position] = content[position] | {"input": arguments}
    arguments = storable(structs.replace(call.reply, content=content)).content[position]["input"]
    note = (
        f"{NOTE_MARK} The user changed the arguments of {call.name} from {canonical(call.input).decode()} to "
        f"{canonical(arguments).decode()} on purpose. Do not repeat the original call."
    )
    notes = "\n".join(filter(None, [call.reply.tell, note * tell]))
    return _edit_reply(session, branch, call.reply, content, notes, f"edit {call.name} arguments")


def _edit_reply(session: Session, branch: Branch, old: Reply, content: list[Json], tell: str, label: str) -> Reply:
    if not old.complete:  # its calls were cut off, and editing must not bring them to life
        content = [block for block in content if block.get("type") != "tool_use"]
    # Thinking is bound to all that precedes it, so only what lies before the change keeps its signature.
    same = next((n for n, pair in enumerate(zip(content, old.content, strict=False)) if pair[0] != pair[1]), None)
    if same is not None:
        content = content[:same] + [b for b in content[same:] if "thinking" not in str(b.get("type"))]
    reply = structs.replace(reused(old), content=content, tell=tell, stop_reason=_stop_reason(content))
    return _add_edit(session, branch, old.parent, reply, label)


def models_turn(branch: Branch) -> str:
    """The scope of the agent whose model would speak next."""
    path = branch.path()
    scope = active_scope(path)
    said = last_said(path, scope)
    if said is None or pending_calls(path, scope) or (isinstance(said, Reply) and said.complete):
        raise InputError("It is not the model's turn. Edit one of its replies, or first answer what is waiting.")
    return scope


def write_reply(session: Session, branch: Branch, text: str, calls: Sequence[tuple[str, Json]] = ()) -> Reply:
    """Take the model's next turn yourself."""
    scope = models_turn(branch)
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
    already = max((step.shorten for step in path if isinstance(step, Fork)), default=0)
    results = [step for step in path if isinstance(step, Result) and step.number > already]
    remaining = sum(len(result.text) for result in results) / 2
    for result in results:
        remaining -= len(result.text)
        if remaining <= 0:
            forks = branch.history.forks
            mode = structs.replace(forks[-1], at=0, left=0, sample=False) if forks else Fork()
            return fork(session, branch, branch.tip, structs.replace(mode, label="shorten", shorten=result.number))
    raise InputError("There are no more results to shorten. Shorten the prompt, or start a new session.")


def reused(step: S) -> S:
    """A step again for a new branch: free of charge, and still marked if it was an edit."""
    changes: dict[str, Any] = {
        "at": 0,
        "source": step.id,
        "origin": "edited" if step.origin == "edited" else "recorded",
    }
    if isinstance(step, Reply | Result):
        changes |= {"seconds": 0, "retries": ()}
    if isinstance(step, Reply):
        changes |= {"usage": {}, "cost": 0, "wire": None}
    return structs.replace(step, **changes)


def reused_inside(session: Session, answer: Result, call: Call) -> list[Step]:
    """What a sub-agent did to give `answer`, again for `call`, so that the new branch holds its calls too."""
    scope = f"{answer.scope}/{answer.index}"
    steps: list[Step] = []
    step = session.steps.get(answer.parent)
    while step and not (isinstance(step, Reply) and step.scope == answer.scope):
        if f"{step.scope}/".startswith(f"{scope}/") and isinstance(step, User | Setup | Reply | Result | Notice):
            steps.append(structs.replace(reused(step), scope=call.inner_scope + step.scope.removeprefix(scope)))
        step = session.steps.get(step.parent)
    return steps[::-1]


def _with_text(content: list[Json], text: str) -> list[Json]:
    """`content` with one text block in place of all that it had."""
    kinds = [block.get("type") for block in content]
    first = next((n for n, kind in enumerate(kinds) if kind in ("text", "tool_use")), len(content))
    rest = [block for block in content[first:] if block.get("type") != "text"]
    return content[:first] + (text_blocks(text) if text.strip() else []) + rest


def _stop_reason(content: list[Json]) -> str:
    return "tool_use" if any(block.get("type") == "tool_use" for block in content) else "end_turn"
