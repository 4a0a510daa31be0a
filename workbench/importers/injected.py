"""Recognises text that Claude Code or Codex injects into a user message, as opposed to what the user typed."""

from collections.abc import Iterable

from workbench.session.wrappers import SKILL_OPENING, command_name, instruction_files, skill_name
from workbench.util.json_fields import Json, as_text

SUMMARY_OPENING = "This session is being continued from a previous conversation"

_COMMAND_TAG = "<command-name>"
_PROMPT_COMMAND_TAG = "<command-message>"  # comes first only where the command stands for a prompt, as a skill does
_COMMAND_OUTPUT_TAG = "<local-command-std"  # stdout or stderr
_CAVEAT_TAG = "<local-command-caveat>"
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
# How the user messages that Codex writes itself begin.
CODEX_PREFIXES = (
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<skill>",
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
)


def _text_in(block: Json) -> str:
    return as_text(block.get("text")).strip()


def is_injected(block: Json) -> bool:
    """Return whether the program wrote this block: a reminder, a slash command, a hook's output and so on."""
    text = _text_in(block)
    is_wrapped = text.endswith((">", "]")) and text.startswith(_INJECTED_PREFIXES + CODEX_PREFIXES)
    return is_wrapped or text.startswith(SKILL_OPENING)


def is_summary(block: Json) -> bool:
    """Return whether this block is the summary that replaces a compacted conversation."""
    return _text_in(block).startswith(SUMMARY_OPENING)


def find_unanswered_command(blocks_newest_first: Iterable[Json]) -> Json | None:
    """Return the block of the latest slash command, or None if Claude Code answered it without the model."""
    for block in blocks_newest_first:
        text = _text_in(block)
        if text.startswith(_COMMAND_TAG):
            return block
        if text.startswith(_COMMAND_OUTPUT_TAG):
            return None
    return None


def continues_command(earlier: list[Json], later: list[Json]) -> bool:
    """Return whether `later` is the next part of a local command, such as `/compact`: caveat, command, output."""
    last, following = _text_in(earlier[-1]), _text_in(later[0])
    if last.startswith(_CAVEAT_TAG):
        return following.startswith(_COMMAND_TAG)
    return last.startswith(_COMMAND_TAG) and following.startswith(_COMMAND_OUTPUT_TAG)


def typed_flags(blocks: list[Json]) -> list[bool]:
    """Return, for each block of a user message, whether it stands for something that the user typed."""
    flags = []
    follows_command = False  # the command's own file comes next, and may have no wrapper
    for block in blocks:
        flags.append(not is_injected(block) and not (follows_command and block["type"] == "text"))
        follows_command = _text_in(block).startswith(_PROMPT_COMMAND_TAG)
    if any(flags):
        return flags
    command = find_unanswered_command(reversed(blocks))
    return [block is command for block in blocks]


def split_by_name(blocks: list[Json]) -> list[list[Json]]:
    """Split injected blocks, in order, so that a skill, instruction files and a command each begin a group."""
    groups: list[list[Json]] = []
    group_is_closed = True
    for block in blocks:
        text = _text_in(block)
        stands_alone = bool(skill_name(text) or instruction_files(text))
        follows_caveat = bool(groups) and _text_in(groups[-1][-1]).startswith(_CAVEAT_TAG)
        begins_command = text.startswith(_CAVEAT_TAG) or (bool(command_name(text)) and not follows_caveat)
        if group_is_closed or stands_alone or begins_command:
            groups.append([])
        groups[-1].append(block)
        group_is_closed = stands_alone or text.startswith(_COMMAND_OUTPUT_TAG)
    return groups
