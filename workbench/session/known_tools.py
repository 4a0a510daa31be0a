"""What is known about other programs' tools, which their definitions do not say."""

from typing import Any

from workbench.util.json_fields import Json, as_dict

# Claude Code's tools that change nothing outside the conversation. A sub-agent's writes are its own calls.
READS = frozenset({
    "Agent", "AskUserQuestion", "BashOutput", "CronList", "EnterPlanMode", "ExitPlanMode", "Glob", "Grep", "LS", "LSP",
    "ListAgents", "ListMcpResourcesTool", "NotebookRead", "Read", "ReadMcpResourceTool", "ReportFindings", "Skill",
    "StructuredOutput", "Task", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskUpdate", "TodoRead",
    "TodoWrite", "ToolSearch", "WebFetch", "WebSearch",
})  # fmt: skip
WRITES = frozenset({
    "Bash", "CronCreate", "CronDelete", "Edit", "EnterWorktree", "ExitWorktree", "KillBash", "KillShell", "Monitor",
    "MultiEdit", "NotebookEdit", "PowerShell", "TaskStop", "Write",
})  # fmt: skip

# A remark tells a person what a call is for, and has no effect. Elsewhere `description` may be the point of the call,
# so a remark counts as one only for these tools, and only beside the argument that does the work.
_SHELL_REMARKS = ("command", ("description", "explanation", "justification"))
_REMARKS = {
    "bash": _SHELL_REMARKS,
    "powershell": _SHELL_REMARKS,
    "shell": _SHELL_REMARKS,
    "run_shell_command": _SHELL_REMARKS,
    "run_terminal_cmd": _SHELL_REMARKS,
    "exec_command": ("cmd", ("justification",)),
    "agent": ("prompt", ("description",)),
    "task": ("subagent_type", ("description",)),
}
# Claude Code adds this default to the calls in its transcript, and an older transcript has no schemas.
_EDIT_SCHEMA = {"properties": {"replace_all": {"default": False}}}


def unknown_effect_note(tool_name: str) -> str:
    """Return what the user is told wherever a tool is counted as a write for lack of knowledge."""
    return f"It is not known whether {tool_name} writes, so it is counted as a write."


def essential_arguments(tool_name: str, arguments: Any, schema: Json) -> Any:
    """Return a call's arguments without its remarks, and without those that only repeat the schema's default."""
    if not isinstance(arguments, dict):
        return arguments
    if tool_name == "Edit" and "properties" not in schema:
        schema = _EDIT_SCHEMA
    essential = _without_defaults(arguments, schema)
    does_the_work, remarks = _REMARKS.get(tool_name.lower(), ("", ()))
    if does_the_work in arguments:
        return {name: value for name, value in essential.items() if name not in remarks}
    return essential


def _without_defaults(value: Any, schema: Json) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_without_defaults(item, as_dict(schema["items"])) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    properties = as_dict(schema["properties"])
    kept = {}
    for name, item in value.items():
        item_schema = as_dict(properties.get(name))
        if "default" not in item_schema or not _same_json(item, item_schema["default"]):
            kept[name] = _without_defaults(item, item_schema)
    return kept


def _same_json(left: Any, right: Any) -> bool:
    """As in JSON, 5 equals 5.0, but 0 does not equal false."""
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)
