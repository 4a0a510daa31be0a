"""Telling one person's own files from the project's, among those that a run was given."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.agent.files import BrokenFile, read_text
from workbench.errors import InputError
from workbench.lab.evals.git import SharedFiles
from workbench.session.known_tools import essential_arguments
from workbench.session.steps import Call
from workbench.sources.files import SourceFiles, user_skill_folders
from workbench.sources.forms import body_of, header_of

WRITTEN_FIELDS = ("content", "old_string", "new_string", "new_source", "edits")  # of a call: text, and no path
_WORD = re.compile(r"[^\s\"'`;|&<>()=,*]+")
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME})(?=/|$)")
_INSTALLED = re.compile(r"^/(usr|bin|sbin|lib|lib64|opt|dev|proc|sys|nix)/|/(site-packages|node_modules|\.?venv)/")
_LONGEST_PATH = 1000
_FILES_NAMED = 5


def listed(files: Iterable[str]) -> str:
    """Name the first few files, for a message."""
    names = sorted(file.replace(f"{Path.home()}/", "~/", 1) for file in files)
    more = f" and {len(names) - _FILES_NAMED} more" if len(names) > _FILES_NAMED else ""
    return ", ".join(names[:_FILES_NAMED]) + more


def argument_texts(call: Call) -> Iterator[str]:
    """The strings of a call's input, at any depth, but for its remarks and what it writes."""
    pending = [essential_arguments(call.name, call.input, {})]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += [item for name, item in value.items() if name not in WRITTEN_FIELDS]
        elif isinstance(value, list):
            pending += value


class PersonalDefinition(NamedTuple):
    """A sub-agent, a command or instructions of the user's own, which a program sends without naming the file."""

    file: str
    name: str
    body: str


def personal_definitions() -> Iterator[PersonalDefinition]:
    claude, codex, _ = (folder.parent for folder in user_skill_folders())
    paths = [path for kind in ("agents", "commands", "output-styles") for path in claude.glob(f"{kind}/**/*.md")]
    for path in sorted([*paths, *codex.glob("AGENTS*.md")]):
        with suppress(BrokenFile):
            text = read_text(path.parent, path.name)
            named = re.search(r"^name:[ \"']*([^\"'\n]+)", header_of(text), re.MULTILINE)
            yield PersonalDefinition(str(path), named[1].strip() if named else path.stem, body_of(text).strip())


def require_known_privacy(folder: Path) -> None:
    """Raise InputError where it cannot be told which files are private."""
    try:
        SharedFiles(folder).require_known()
    except InputError as error:
        raise InputError(f"Only git can tell which files are private, and must stay out of a test. {error}") from None


class PrivateFiles:
    """A file is private if other checkouts lack it: it is outside the project, ignored by git, or a `*.local.md`."""

    def __init__(self, folder: Path) -> None:
        self._files = SourceFiles(folder)
        self._shared = SharedFiles(self._files.folder)
        require_known_privacy(self._files.folder)

    def name_of(self, path: str) -> str:
        return self._files.name_of(path)

    def is_private(self, path: str) -> bool:
        return path.endswith(".local.md") or self.name_of(path) not in self._shared

    def named_by(self, call: Call) -> set[str]:
        """The private files and folders among a call's arguments, or among the words of its command."""
        words = {word for text in argument_texts(call) for word in (text, *_WORD.findall(text))}
        paths = (_HOME.sub(lambda _: str(Path.home()), word) for word in words if len(word) < _LONGEST_PATH)
        return {self.name_of(path) for path in paths if path.isprintable() and self._holds_private_text(path)}

    def _holds_private_text(self, word: str) -> bool:
        """Whether a word is the path of private data, and not that of a program, or no path at all."""
        folder = self._files.folder
        path = Path(os.path.normpath(folder / word))
        if not word.strip("/") or _INSTALLED.search(f"{path}/".removeprefix(str(folder))) or not self.is_private(word):
            return False
        if self._files.stamp(word) is None:  # it may have been deleted since
            return word.startswith((f"{Path.home()}/", f"{folder}/"))
        return True
