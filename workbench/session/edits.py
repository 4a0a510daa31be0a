"""Changing the past. Every edit forks, moves to the new branch and runs nothing."""

import secrets
from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec import structs

from workbench.errors import InputError
from workbench.session.blueprint import NOTE_MARK, Json
from workbench.session.paths import active_scope, last_said, pending_calls
from workbench.session.recording import Recording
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
from workbench.session.trail import Exchange
from workbench.session.tree import Branch, Session
from workbench.session.values import storable

S = TypeVar("S", bound=Step)


def fork(session: Session, after: int, how: Fork, *, switch: bool = True) -> Branch:
    """Start a branch after a step, leaving the current one unless `how` names another.

    It begins ahead of any stop or started write there: breakpoints fire again, and no consent carries over.
    """
    while after and not isinstance(session.steps[after], User | Reply | Result | Notice | Setup):
        after = session.steps[after].parent
    with session.together():
        branch = session.branch_of(session.add(structs.replace(how, left=how.left or session.head), after).id)
        if switch:
            session.switch(branch)
    return branch


def _add_edit(session: Session, after: int, step: S, label: str) -> S:
    step = storable(structs.replace(step, origin="edited"))  # before the fork, so that a refusal leaves no branch
    with session.together():
        fork(session, after, Fork(label=label))
        return session.add(step)


def find_call(session: Session, call_id: str) -> Exchange:
    """The latest call with this id on the current branch."""
    exchanges = session.branch.trail.exchanges
    for exchange in reversed(exchanges):
        if exchange.call.id == call_id:
            return exchange
    known = ", ".join(f"{each.call.id} ({each.call.name})" for each in exchanges[-10:]) or "none"
    raise InputError(f"There is no call {call_id!r} on this branch. Its latest calls: {known}.")


def call_at(session: Session, step: Step) -> Exchange:
    """The call that a result answers, or the only one that a reply makes."""
    exchanges = session.branch.trail.by_step.get(step.id, [])
    if len(exchanges) != 1:
        ids = ", ".join(each.call.id for each in exchanges)
        raise InputError(f"Step {step.number} has {f'several calls: {ids}' if ids else 'no call'}.")
    return exchanges[0]


def edit_result(
    session: Session, exchange: Exchange, content: Content, *, is_error: bool = False, how: str = "edit"
) -> Result:
    """Replace a call's result or, where it has none, answer it by hand."""
    call, old = exchange.call, exchange.result
    tool = exchange.blueprint.tools_by_name.get(call.name)
    result = Result(
        scope=call.scope,
        index=call.index,
        content=content,
        is_error=is_error,
        source=old.id if old else 0,
        untrusted=bool((old and old.untrusted) or (tool and tool.untrusted)),
    )
    agents = {tool.name for tool in exchange.blueprint.tools if tool.kind == "agent"}  # the loop checks their files
    siblings = [each for each in session.branch.trail.by_step[call.reply.id] if each.call.name not in agents]
    with session.together():
        result = _add_edit(session, old.parent if old else _last_open_at(session, call), result, f"{how} {call.name}")
        for sibling in siblings:
            if old and (answer := sibling.result) and answer.id > old.id and answer.outcome == "answered":
                session.add(reused(answer))
        if not call.scope and not pending_calls(session.branch.trail.steps):
            for notice in Recording(session, session.branch.trail).notices():
                session.add(reused(notice))
    return result


def _last_open_at(session: Session, call: Call) -> int:
    """The last step of the current branch at which a call still waits."""
    path = session.path()
    for step in path[path.index(call.reply) + 1 :]:
        inside = step.scope.startswith(f"{call.scope}/")
        if isinstance(step, User | Reply) and not inside:
            return step.parent
    return session.head


def edit_message(session: Session, message: User, text: str) -> User:
    if not text.strip():
        raise InputError("A message cannot be empty.")
    edited = User(scope=message.scope, source=message.id, content=_with_text(message.content, text))
    return _add_edit(session, message.parent, edited, "edit message")


def edit_reply_text(session: Session, reply: Reply, text: str) -> Reply:
    return _edit_reply(session, reply, _with_text(reply.content, text), reply.tell, "edit reply")


def edit_arguments(session: Session, call: Call, arguments: Any, *, tell: bool = False) -> Reply:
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
    return _edit_reply(session, call.reply, content, notes, f"edit {call.name} arguments")


def _edit_reply(session: Session, old: Reply, content: list[Json], tell: str, label: str) -> Reply:
    if not old.complete:  # its calls were cut off, and editing must not bring them to life
        content = [block for block in content if block.get("type") != "tool_use"]
    # Thinking is bound to all that precedes it, so only what lies before the change keeps its signature.
    same = next((n for n, pair in enumerate(zip(content, old.content, strict=False)) if pair[0] != pair[1]), None)
    if same is not None:
        content = content[:same] + [b for b in content[same:] if "thinking" not in str(b.get("type"))]
    reply = structs.replace(reused(old), content=content, tell=tell, stop_reason=_stop_reason(content))
    return _add_edit(session, old.parent, reply, label)


def models_turn(session: Session) -> str:
    """The scope of the agent whose model would speak next."""
    path = session.path()
    scope = active_scope(path)
    said = last_said(path, scope)
    if said is None or pending_calls(path, scope) or (isinstance(said, Reply) and said.complete):
        raise InputError("It is not the model's turn. Edit one of its replies, or first answer what is waiting.")
    return scope


def write_reply(session: Session, text: str, calls: Sequence[tuple[str, Json]] = ()) -> Reply:
    """Take the model's next turn yourself."""
    scope = models_turn(session)
    content = _with_text([], text) + [_call_block(name, arguments) for name, arguments in calls]
    if not content:
        raise InputError("A reply needs text or a call.")
    reply = Reply(scope=scope, content=content, stop_reason=_stop_reason(content))
    return _add_edit(session, session.head, reply, "reply by hand")


def try_tool(session: Session, name: str, arguments: Any) -> Reply:
    """Make one call on a branch of its own, where it meets the same checks, consent and audit as a model's."""
    with session.together():
        if session.steps:
            fork(session, 0, Fork(label=f"try {name}"))
        session.add(User(content=text_blocks(f"Try {name} by hand.")))
        return session.add(Reply(origin="edited", content=[_call_block(name, arguments)], stop_reason="tool_use"))


def _call_block(name: str, arguments: Any) -> Json:
    return {"type": "tool_use", "id": f"toolu_hand_{secrets.token_hex(8)}", "name": name, "input": arguments}


def shorten_oldest_results(session: Session) -> Branch:
    """Fork with the older half of the result text sent cut short. Every result stays whole in the session."""
    path = session.path()
    already = max((step.shorten for step in path if isinstance(step, Fork)), default=0)
    results = [step for step in path if isinstance(step, Result) and step.number > already]
    remaining = sum(len(result.text) for result in results) / 2
    for result in results:
        remaining -= len(result.text)
        if remaining <= 0:
            forks = session.branch.trail.forks
            mode = structs.replace(forks[-1], at=0, left=0, sample=False) if forks else Fork()
            return fork(session, session.head, structs.replace(mode, label="shorten", shorten=result.number))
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
