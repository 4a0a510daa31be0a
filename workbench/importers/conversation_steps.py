"""Writes the conversations that were found in a file as steps."""

from collections.abc import Iterable

from msgspec import structs

from workbench.importers.conversations import LoggedConversation, is_assistant_message
from workbench.importers.details import DETAILS_KEY, MessageDetails, details_of
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import tool_names_in, with_placeholder_tools
from workbench.providers.content import has_block
from workbench.session.steps import Endpoint, Reply, Setup, Stop, text_of
from workbench.session.wire import PROGRAM_PREFIX
from workbench.util.json_fields import Json, as_time


def add_conversations(root: StepWriter, conversations: Iterable[LoggedConversation]) -> None:
    """Add each conversation as a new branch. The last one becomes the session's current branch."""
    for conversation in conversations:
        _add_conversation(root, conversation)


def _add_conversation(root: StepWriter, conversation: LoggedConversation) -> None:
    started = as_time(conversation.messages[0].get("timestamp")) if conversation.messages else 0
    writer = root.for_new_branch(conversation.location, started)
    _write_conversation(writer, conversation, started)
    writer.set_up()  # the last request may have changed the spec and got no response
    root.session.problems += conversation.problems
    root.session.switch(root.session.branch_of(writer.tip))


def _write_conversation(writer: StepWriter, conversation: LoggedConversation, started: float = 0) -> None:
    messages = _move_results_after_calls(conversation.messages)
    all_blocks = [block for message in messages for block in message["content"]]
    tool_names = list(dict.fromkeys(tool_names_in(all_blocks)))
    specs = conversation.specs_by_position()

    writer.model_prefix = conversation.model_prefix
    writer.agent = with_placeholder_tools(specs.pop(0), tool_names)
    if not writer.scope:
        writer.add(Setup(spec=writer.agent, at=started, meta=conversation.meta))
        writer.in_force = writer.agent
    elif not messages or messages[0]["role"] != "user" or has_block(messages[0]["content"], "tool_result"):
        writer.user([])  # a sub-agent's steps must begin with its task
    for position, message in enumerate(messages):
        if position in specs:
            writer.agent = with_placeholder_tools(specs[position], tool_names)
        details = details_of(message) if DETAILS_KEY in message else None
        if details:
            _write_with_details(writer, message, details)
        else:
            writer.message(message)


def _write_with_details(writer: StepWriter, message: Json, details: MessageDetails) -> None:
    at = as_time(message.get("timestamp"))
    if details.is_repeat:
        writer.is_repeating = True
        writer.message(message)
        writer.is_repeating = False
    elif details.undone_turns:
        writer.rewind(details.undone_turns, at)
    elif is_assistant_message(message):
        writer.reply(message, at, details.seconds, **_wire_fields(writer, details))
    elif details.stop:
        writer.add(Stop.from_code(details.stop, message=text_of(message["content"]), failed=True, at=at))
    elif details.restarts:
        writer.notice(message["content"], at, restarts=True)
    else:
        _write_subagents(writer, details)
        for block in message["content"]:
            writer.result(block, at, details.seconds)


def _wire_fields(writer: StepWriter, details: MessageDetails) -> Json:
    """The fields of a reply whose request the log holds."""
    wire = details.wire
    if not wire or not wire.request:
        return {}
    earlier = writer.session.steps.get(writer.tip)
    while earlier and not isinstance(earlier, Reply):
        earlier = writer.session.steps.get(earlier.parent)
    request = structs.replace(wire.request, base=earlier.id if earlier else 0)
    return {
        "wire": structs.replace(wire, request=request).stored(),
        "endpoint": Endpoint(format=wire.format, server=details.server),
        "native": details.native,
        "prefix": PROGRAM_PREFIX,
    }


def _write_subagents(writer: StepWriter, details: MessageDetails) -> None:
    for subagent in details.subagents:
        call = writer.find_waiting_call(details.call_id)
        if call is None:
            writer.session.problems.append(f"A sub-agent was left out, since its call {details.call_id} is missing.")
        elif inner_writer := writer.for_subagent(call):
            _write_conversation(inner_writer, subagent)
            writer.tip = inner_writer.tip


def _move_results_after_calls(messages: list[Json]) -> list[Json]:
    """Put tool results directly after their calls, as the API requires, ahead of what was typed while tools ran."""
    ordered: list[Json] = []
    next_result_at: int | None = None  # while the last reply is one with calls
    for message in messages:
        if message["role"] == "assistant":
            ordered.append(message)
            next_result_at = len(ordered) if has_block(message["content"], "tool_use") else None
        elif next_result_at is not None and has_block(message["content"], "tool_result"):
            ordered.insert(next_result_at, message)
            next_result_at += 1
        else:
            ordered.append(message)
    return ordered
