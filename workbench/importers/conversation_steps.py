"""Writes the conversations that were found in a file as steps."""

from collections.abc import Iterable
from itertools import groupby

from workbench.importers.conversations import LoggedConversation, is_assistant_message
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import tool_names_in, with_placeholder_tools
from workbench.util.json_fields import Json, as_time


def add_conversations(root: StepWriter, conversations: Iterable[LoggedConversation]) -> None:
    """Add each conversation as a new branch. The last one becomes the session's current branch."""
    for conversation in conversations:
        _add_conversation(root, conversation)


def _add_conversation(root: StepWriter, conversation: LoggedConversation) -> None:
    messages = _move_results_after_calls(conversation.messages)
    all_blocks = (block for message in messages for block in message["content"])
    tool_names = list(dict.fromkeys(tool_names_in(all_blocks)))
    started = as_time(messages[0].get("timestamp")) if messages else 0
    specs = conversation.specs_by_position()

    writer = root.for_new_branch(conversation.location, started)
    writer.agent = with_placeholder_tools(specs.pop(0), tool_names)
    writer.set_up(at=started)
    for position, message in enumerate(messages):
        if position in specs:
            writer.agent = with_placeholder_tools(specs[position], tool_names)
        writer.message(message)
    writer.set_up()  # the last request may have changed the spec and got no response

    root.session.problems += conversation.problems
    root.session.switch(root.session.branch_of(writer.tip))


def _move_results_after_calls(messages: list[Json]) -> list[Json]:
    """Put tool results directly after their calls, as the API requires, ahead of what was typed while tools ran."""
    ordered: list[Json] = []
    follows_calls = False
    for from_model, group in groupby(messages, is_assistant_message):
        turn = list(group)
        if follows_calls:
            turn.sort(key=lambda message: not _has_block(message, "tool_result"))
        ordered += turn
        follows_calls = from_model and _has_block(turn[-1], "tool_use")
    return ordered


def _has_block(message: Json, block_type: str) -> bool:
    return any(block["type"] == block_type for block in message["content"])
