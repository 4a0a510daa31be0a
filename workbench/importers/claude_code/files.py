"""Where Claude Code keeps a project's runs, and a run's sub-agents."""

import os
import re
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from workbench.errors import InputError
from workbench.importers.claude_code.rows import Rows
from workbench.importers.records import read_records
from workbench.importers.writer import is_injected
from workbench.session.steps import User, text_blocks, text_of
from workbench.session.store import Saved
from workbench.session.values import parse_json
from workbench.util.json_fields import as_dict, as_text

_LONGEST_NAME = 200  # past this, Claude Code cuts a project's folder name and adds a hash
_COMMAND_PART = re.compile("<command-(?:name|args)>([^<]*)")


def runs_of(project_folder: Path) -> list[Saved]:
    """Newest first. Each file is read only up to its first prompt, and one without any is left out."""
    projects = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "projects"
    name = re.sub(r"[^a-zA-Z0-9]", "-", str(project_folder.resolve()))
    pattern = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-*"
    found = []
    for path in projects.glob(f"{pattern}/*.jsonl"):
        with suppress(OSError, InputError):
            if not path.name.startswith("agent-") and path.is_file() and (title := _title(path)):
                stat = path.stat()
                found.append(Saved(path, title, stat.st_mtime, stat.st_size))
    return sorted(found, key=lambda saved: saved.modified, reverse=True)


def _title(path: Path) -> str:
    prompt = Rows(read_records(path, problems=[]), problems=[], only_opening=True).first_prompt
    if prompt is None:
        return ""
    command = " ".join(_COMMAND_PART.findall(text_of(prompt.content)))
    typed = list(filterfalse(is_injected, prompt.content))
    shown = text_blocks(command) if command and (not typed or text_of(typed).startswith("<command-")) else typed
    return User(content=shown).headline.encode(errors="backslashreplace").decode()


class SubagentFiles:
    """The files beside a transcript. Nothing in the transcript can point anywhere else."""

    def __init__(self, transcript: Path) -> None:
        self._transcript = transcript
        nested = transcript.parent.name == "subagents"
        self._folder = transcript.parent if nested else transcript.parent / transcript.stem / "subagents"
        self._taken = {transcript}
        self._by_call: dict[str, str] = {}
        for meta in self._folder.glob("agent-*.meta.json"):
            with suppress(OSError, ValueError):
                call_id = as_text(as_dict(parse_json(meta.read_bytes()) if meta.is_file() else None).get("toolUseId"))
                self._by_call[call_id] = meta.name.removeprefix("agent-").removesuffix(".meta.json")

    def take(self, call_id: str, agent_id: str) -> Path | None:
        """The file of the sub-agent that answered a call. One that was resumed later goes with its first call."""
        agent_id = self._by_call.get(call_id, agent_id)
        if re.fullmatch(r"[\w-]{1,100}", agent_id, re.ASCII):
            for folder in (self._folder, self._transcript.parent):
                path = folder / f"agent-{agent_id}.jsonl"
                if path not in self._taken and path.is_file():
                    self._taken.add(path)
                    return path
        return None
