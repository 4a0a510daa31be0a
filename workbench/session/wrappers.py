"""Reads the wrappers in which Claude Code and Codex send commands, skills and instruction files, to name them."""

import re
from pathlib import Path, PurePosixPath

from workbench.session.steps import Call, Notice, User
from workbench.util.json_fields import as_dict, as_text

SIDE_CALL_LABEL = "Claude Code side call"  # of a branch: a title, a suggestion, the request for a summary
SUB_AGENT_STARTERS = ("Agent", "Task", "Skill")  # a skill does so with `context: fork`
SKILL_OPENING = "Base directory for this skill: "
INSTRUCTIONS_HEADING = re.compile(r"^Contents of (/.+?)(?: \([^/\n]*\))?:$\n{0,2}", re.MULTILINE)
TASK_NOTIFICATION = re.compile(
    r"<task-notification>\s*<task-id>(?P<task>[^<]+)</task-id>.*?</task-notification>", re.DOTALL
)

_COMMAND_NAME = re.compile(r"<command-name>/?([^<]*)</command-name>")
_COMMAND_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
_CODEX_INSTRUCTIONS = re.compile(r"# AGENTS\.md instructions(?: for ([^\n]+))?\n")
_CODEX_SKILL = re.compile(r"<skill>\s*<name>([^<]*)</name>")
_CODEX_SHELLS = ("exec", "exec_command", "shell", "shell_command")
_CODEX_SKILL_READ = re.compile(r"\b(?:cat|sed -n \S+) \S*?([\w.-]+)/SKILL\.md")
_FINISHED_CALL = re.compile(r"<task-notification>.*?<tool-use-id>([^<]+)</tool-use-id>", re.DOTALL)
_STARTED_SUB_AGENT = re.compile(r"Async agent launched[^\n]*\nagentId: (\w+)")
_TASK_SUMMARY = re.compile(r"<task-notification>.*?<summary>(.*?)</summary>", re.DOTALL)
_REMINDER_TAG = re.compile(r"</?system-reminder>")
# What Claude Code tells the model about its surroundings: a phrase that shows each part, and our name for that.
_CONTEXT_PARTS = {
    "Primary working directory:": "environment",
    "<environment_context>": "environment",
    "deferred tools": "tool list",
    "agent types": "agent list",
    "skills are available": "skill list",
    "gitStatus": "git status",
    "Today's date is": "date",
    "Attribution for git": "attribution",
}


def command_name(text: str) -> str:
    """Return the name of the slash command that a text stands for, without the slash. Empty for any other text."""
    found = _COMMAND_NAME.search(text) if text.lstrip().startswith("<command-") else None
    return found[1] if found else ""


def as_typed(message: User) -> str:
    """Return a message as the user typed it: `/release now`, where the model got that in tags."""
    text = message.words or message.text
    return _command_line(text) or text


def headline_of(message: User) -> str:
    """Return the start of a message as it was typed, on one line, for titles."""
    return " ".join(as_typed(message)[:500].split())


def _command_line(text: str) -> str:
    name = command_name(text)
    return f"/{name} {command_arguments(text)}".strip() if name else ""


def command_arguments(text: str) -> str:
    found = _COMMAND_ARGUMENTS.search(text)
    return found[1] if found else ""


def finished_calls(text: str) -> list[str]:
    """Return the ids of the background calls whose end a text reports."""
    return _FINISHED_CALL.findall(text)


def finished_tasks(text: str) -> list[str]:
    """Return Claude Code's own ids of the background tasks whose end a text reports."""
    return TASK_NOTIFICATION.findall(text)


def started_sub_agent(text: str) -> str:
    """Return the task id in a result that says that a sub-agent works in the background. Otherwise empty."""
    found = _STARTED_SUB_AGENT.match(text)
    return found[1] if found else ""


def skill_name(text: str) -> str:
    """Return the name of the folder of the skill whose body this text is. Empty for any other text."""
    if not text.startswith(SKILL_OPENING):
        return codex_skill_name(text)
    return PurePosixPath(text.removeprefix(SKILL_OPENING).partition("\n")[0]).name


def codex_skill_name(text: str) -> str:
    """Return the name of the skill that Codex adds in this text, after `$name`. Empty for any other text."""
    found = _CODEX_SKILL.match(text)
    return found[1] if found else ""


def skill_asked_for(call: Call) -> str:
    """Return the skill that a coding agent's call loads, by its name or by reading its SKILL.md. Otherwise empty."""
    if call.name == "Skill":
        return as_text(as_dict(call.input).get("skill")).removeprefix("/")
    if call.name == "Read":
        path = PurePosixPath(as_text(as_dict(call.input).get("file_path")))
        return path.parent.name if path.name == "SKILL.md" else ""
    if call.name in _CODEX_SHELLS:
        found = _CODEX_SKILL_READ.search(str(call.input))
        return found[1] if found else ""
    return ""


def instruction_files(text: str) -> list[str]:
    """Return the paths of the instruction files, such as CLAUDE.md, that a text holds."""
    if found := _CODEX_INSTRUCTIONS.match(text):
        return [str(PurePosixPath(found[1] or "", "AGENTS.md"))]
    return INSTRUCTIONS_HEADING.findall(text) if "Contents of /" in text else []


def describe_notice(notice: Notice) -> tuple[str, str]:
    """Return what kind of text a notice is, and its name or else the text itself."""
    text = notice.text
    if notice.restarts:
        return "summary", text
    if notice.revises:
        return "context edit", text if notice.content else "an earlier message is no longer sent"
    if skill := skill_name(text):
        return "skill", skill
    if files := instruction_files(text):
        return "instructions", ", ".join(_short_path(Path(file)) for file in files)
    for block in notice.content:
        if command := _command_line(str(block.get("text"))):
            return "command", command
    if finished := _TASK_SUMMARY.findall(text):
        return "background", ", ".join(finished)
    if parts := [name for phrase, name in _CONTEXT_PARTS.items() if phrase in text]:
        return "context", ", ".join(parts)
    return "note", _REMINDER_TAG.sub("", text).strip()


def _short_path(path: Path) -> str:
    """Relative to the working directory if the file is there, and otherwise with its own folder only."""
    here, short = Path.cwd(), Path(*path.parts[-2:])
    if path.is_relative_to(here):
        return str(path.relative_to(here))
    return f"~/{short}" if path == Path.home() / short else str(short)  # a project may have a .claude/CLAUDE.md too
