"""Which Python runs an agent's tools. Finding out runs nothing, since a folder's Python is the folder's code."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from msgspec import Struct, structs

from workbench.agent.environment import Environment
from workbench.agent.folder import Agent
from workbench.agent.mcp_config import ServerConfig

_MISSING_MODULE = re.compile(r"No module named '(\w+)")
# The well-known packages that are installed under another name than they are imported by.
_PACKAGE_NAMES = {
    "PIL": "pillow",
    "agents": "openai-agents",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "jwt": "pyjwt",
    "pptx": "python-pptx",
    "sklearn": "scikit-learn",
    "strands": "strands-agents",
    "yaml": "pyyaml",
}


class Relocation(Struct, frozen=True):
    """Has the processes of a project's copy run the copy's code, where they would find the project's own."""

    real: Path
    copy: Path
    import_path: tuple[str, ...] = ()  # in the copy: where the packages are that are installed as editable

    def path(self, text: str) -> str:
        """The copy's path for an absolute one of the project. What the copy lacks, and other text, stays as it is."""
        if not text.startswith("/") or not Path(text).is_relative_to(self.real):
            return text
        moved = self.copy / Path(text).relative_to(self.real)
        return str(moved) if os.path.lexists(moved) else text

    def variables(self, environment: Environment) -> dict[str, str]:
        """The variables to set on top of these. `uv run` would otherwise install the copy in the user's environment."""
        own = [self.path(entry) for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
        return {"PYTHONPATH": os.pathsep.join([*own, *self.import_path]), "UV_NO_SYNC": "1"}

    def server(self, config: ServerConfig) -> ServerConfig:
        """A server's entry, with the copy's files."""
        return structs.replace(
            config,
            command=self.path(config.command),
            args=tuple(map(self.path, config.args)),
            env=config.env | self.variables(config.env),
        )


class Interpreter(Struct, frozen=True):
    """A Python, and why it is the one."""

    path: Path  # with its links unresolved, since a virtual environment is known by where the link lies
    origin: str
    is_default_venv: bool = False
    chosen_by_folder: bool = False
    relocation: Relocation | None = None  # if it runs an old version of the project

    def __str__(self) -> str:
        return f"{self.path} ({self.origin})"

    def install_advice(self, error: str, folder: Path) -> str:
        """How to install the package that an error's text says is missing. Empty for any other error."""
        missing = _MISSING_MODULE.search(error)
        if missing is None:
            return ""
        package = _PACKAGE_NAMES.get(missing[1], missing[1].replace("_", "-"))
        python = shlex.quote(str(self.path))
        has_pip = any(self.path.parent.glob("pip*"))  # uv makes environments without it
        command = f"{python} -m pip install" if has_pip else f"uv pip install --python {python}"
        advice = f"Tools run on {self}. If it is the package {package}, install it there: `{command} {package}`."
        requirements = folder / "requirements.txt"
        if requirements.is_file():
            advice += f" For all that the folder lists: `{command} -r {shlex.quote(str(requirements))}`."
        if self.is_default_venv:
            advice += f' To use the workbench\'s own Python instead, set python = "{sys.executable}" in workbench.toml.'
        return advice


def find_interpreter(agent: Agent, callers: Interpreter | None = None) -> Interpreter:
    """The `python` setting, else the folder's .venv, else the calling agent's, else $VIRTUAL_ENV, else our own."""
    if setting := agent.settings.python:
        return Interpreter(_configured_path(agent.folder, setting), "python in workbench.toml", chosen_by_folder=True)
    in_folder = agent.folder / ".venv/bin/python"
    if os.path.lexists(in_folder):  # a broken one is reported, and not passed over
        return Interpreter(in_folder, "the folder's .venv", is_default_venv=True, chosen_by_folder=True)
    if callers:
        return callers
    if active := os.environ.get("VIRTUAL_ENV"):
        return Interpreter(Path(active, "bin/python").absolute(), "$VIRTUAL_ENV", is_default_venv=True)
    return Interpreter(Path(sys.executable), "the workbench's own")


def find_interpreters(agent: Agent, callers: Interpreter | None = None) -> dict[str, Interpreter]:
    """The Python of an agent and of each agent below it, by `Agent.name`."""
    own = find_interpreter(agent, callers)
    found = {agent.name: own}
    for inner in agent.agents:
        found |= find_interpreters(inner, own)
    return found


def _configured_path(folder: Path, setting: str) -> Path:
    """The setting may be a path to a Python, a path to an environment, or a command such as python3.12."""
    path = Path(os.path.normpath(folder / os.path.expanduser(setting)))  # noqa: PTH111 (Path's raises for ~nobody)
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises for a name that is too long)
        return path / "bin/python"
    command = None if "/" in setting else shutil.which(setting)
    return Path(command) if command else path
