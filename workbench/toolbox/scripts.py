"""The scripts in an agent's skills, and which of them a command runs."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from workbench.agent.folder import Agent
from workbench.agent.skills import has_own_folder
from workbench.toolbox.versions import file_hash

_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".r")
_TEXT_SUFFIXES = (".md", ".txt")
# Any file in these is the skill's own. Its other files may be sessions or locks, which change all the time.
_RESOURCE_FOLDERS = {"assets", "data", "examples", "reference", "references", "scripts", "templates"}
_SKIPPED_FOLDERS = (".", "__pycache__", "node_modules", "venv")


def is_script(path: str) -> bool:
    file = PurePosixPath(path)
    return file.suffix.lower() in _SCRIPT_SUFFIXES or (not file.suffix and file.parent.name == "scripts")


def skill_file_stamps(agent: Agent) -> dict[str, int]:
    """The time of the last change to each script, text and resource of its skills, by its path in the agent folder."""
    stamps = {}
    for skill in agent.skills:
        if not has_own_folder(skill.path):
            continue
        top = (agent.folder / skill.path).parent
        for directory, subdirectories, names in os.walk(top):
            subdirectories[:] = [name for name in subdirectories if not name.startswith(_SKIPPED_FOLDERS)]
            holds_resources = not _RESOURCE_FOLDERS.isdisjoint(Path(directory).relative_to(top).parts)
            for name in names:
                file = Path(directory, name)
                path = file.relative_to(agent.folder).as_posix()
                if holds_resources or is_script(path) or name.lower().endswith(_TEXT_SUFFIXES):
                    with suppress(OSError):
                        stamps[path] = file.stat().st_ctime_ns
    return stamps


def scripts_run_by(command: str, folder: Path, scripts: list[str]) -> dict[str, str]:
    """The hash of each script that a command names, and of the scripts beside it that it names in turn."""
    words = set(re.findall(r"[\w-]+", command))
    pending = {script for script in scripts if PurePosixPath(script).stem in words}
    # Several skills may have a script of that name, and the command's own path then tells which is meant.
    pending = {script for script in pending if script in command} or pending
    found: dict[str, str] = {}
    while pending:
        script = pending.pop()
        found[script] = file_hash(folder / script)
        with suppress(OSError):
            words = set(re.findall(r"[\w-]+", (folder / script).read_text(encoding="utf-8", errors="replace")))
            nearby = map(PurePosixPath, scripts)
            pending |= {
                str(other)
                for other in nearby
                if other.is_relative_to(PurePosixPath(script).parent)
                and other.stem in words
                and str(other) not in found
            }
    return found
