"""The tools that `builtin_tools` offers. `worker/shell.py` runs them."""

from workbench.agent.folder import Agent
from workbench.session.spec import Tool
from workbench.toolbox.attached_files import ATTACHMENTS_FOLDER
from workbench.toolbox.builtin import definition
from workbench.util.json_fields import Json

_PATH = {"type": "string", "description": "The file's path, absolute or relative to the working directory."}


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_BASH = definition(
    "bash",
    "Run a bash command in the agent's folder, and return what it prints. Use it to run scripts and to list or search "
    "files. There is no network. Files last from call to call, but the shell's directory and variables do not. "
    f"Any files that the user attached are in {ATTACHMENTS_FOLDER}/.",
    {"command": _text("The command to run.")},
    ["command"],
)
_READ = definition(
    "read",
    "Return the text of a file, or an image. Use it to look at a file before you change it or answer from it.",
    {
        "path": _PATH,
        "offset": {"type": "integer", "minimum": 1, "description": "The line to start at. The default is 1."},
        "limit": {"type": "integer", "minimum": 1, "description": "How many lines to return. The default is 2000."},
    },
    ["path"],
)
_WRITE = definition(
    "write",
    "Create a text file, or replace the whole of one, and return a confirmation. Use it for new files.",
    {"path": _PATH, "content": _text("The whole text of the file.")},
    ["path", "content"],
)
_EDIT = definition(
    "edit",
    "Replace one piece of text in a file, and return a confirmation. Use it for a small change to an existing file.",
    {
        "path": _PATH,
        "old": _text("The text to replace. It must occur in the file exactly once.") | {"minLength": 1},
        "new": _text("The text to put in its place."),
    },
    ["path", "old", "new"],
)
_VERSION = "builtin-1"
SHELL_TOOLS = {
    "bash": Tool(definition=_BASH, version=_VERSION, timeout=120),
    "read": Tool(definition=_READ, version=_VERSION, read_only=True),
    "write": Tool(definition=_WRITE, version=_VERSION),
    "edit": Tool(definition=_EDIT, version=_VERSION),
}


def is_shell_tool(tool: Tool) -> bool:
    """Whether it is one of these, and not a tool of the project's with the same name."""
    return tool.name in SHELL_TOOLS and tool.kind == "python" and not tool.path


def shell_tools_of(agent: Agent) -> list[Tool]:
    """Those that the settings name."""
    return [SHELL_TOOLS[name] for name in dict.fromkeys(agent.settings.builtin_tools)]
