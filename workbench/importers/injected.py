"""Recognises text that Claude Code injects into a user message, as opposed to what the user typed."""

from collections.abc import Iterable

from workbench.util.json_fields import Json, as_text

_COMMAND_TAG = "<command-name>"
_COMMAND_OUTPUT_TAG = "<local-command-std"  # stdout or stderr
_INJECTED_PREFIXES = (
    "<system-reminder>",
    "<local-command-",
    _COMMAND_TAG,
    "<bash-",
    "<ide_",
    "<task-notification>",
    "<user-prompt-submit-hook>",
    "[Request interrupted by user",
)


def is_injected(block: Json) -> bool:
    """Return whether Claude Code wrote this block: a reminder, a slash command, a hook's output and so on."""
    text = as_text(block.get("text")).strip()
    return text.startswith(_INJECTED_PREFIXES) and text.endswith((">", "]"))


def find_unanswered_command(blocks_newest_first: Iterable[Json]) -> Json | None:
    """Return the block of the latest slash command, or None if Claude Code answered it without the model."""
    for block in blocks_newest_first:
        text = as_text(block.get("text")).lstrip()
        if text.startswith(_COMMAND_TAG):
            return block
        if text.startswith(_COMMAND_OUTPUT_TAG):
            return None
    return None
