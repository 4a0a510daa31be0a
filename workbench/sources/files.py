"""The files that a session's spans may lead to. A session can name any path, so every read is checked here."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.agent.files import BrokenFile, read_text
from workbench.util.redaction import mask_api_keys

_KEY_VARIABLES = (b"ANTHROPIC_API_KEY", b"ANTHROPIC_AUTH_TOKEN", b"OPENAI_API_KEY")
_SECRET_FILE = re.compile(r"(^|/)(\.env(\.[^/]*)?|[^/]*\.env|\.git/.*)$", re.IGNORECASE)


def user_skill_folders() -> list[Path]:
    """The folders in which Claude Code and Codex keep the user's own skills."""
    home = Path.home()
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    return [claude / "skills", codex / "skills", home / ".agents/skills"]


def is_in_project(name: str) -> bool:
    """Whether a name that `SourceFiles` gave is of a file under the opened folder."""
    return bool(name) and not name.startswith("/")


class SourceFiles:
    """Reads files under the opened folder and the user's skill folders, each again only once it has changed.

    A file's name is relative to the opened folder, or absolute where it lies outside.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.skill_folders = user_skill_folders()
        self._keys = tuple(os.environb.get(name, b"") for name in _KEY_VARIABLES)
        self._texts: dict[str, tuple[object, str | None]] = {}

    def name_of(self, path: str) -> str:
        """The name of the file at a path that a program or a model wrote."""
        whole = Path(os.path.normpath(self.folder / path))
        if not whole.is_relative_to(self.folder):
            whole_by_links = Path(os.path.realpath(whole.parent)) / whole.name
            if not whole_by_links.is_relative_to(self.folder):
                return str(whole)
            whole = whole_by_links
        return whole.relative_to(self.folder).as_posix()

    def allows(self, name: str) -> bool:
        """Whether a file may be read. A link in the opened folder must not lead out of the allowed folders."""
        if "\0" in name:
            return False
        path = Path(os.path.normpath(self.folder / name))
        target = Path(os.path.realpath(path))
        if _SECRET_FILE.search(name) or _SECRET_FILE.search(str(target)):
            return False
        if target.is_relative_to(self.folder):
            return True
        # The user's own skills are often links, and those the user made.
        return any(path.is_relative_to(each) or target.is_relative_to(each) for each in self.skill_folders)

    def is_users_own(self, name: str) -> bool:
        """Whether a file is in Claude Code's or Codex's own folder, as the user's instructions and memory are."""
        return any(Path(name).is_relative_to(skills.parent) for skills in self.skill_folders)

    def stamp(self, name: str) -> tuple[int, int, int, int] | None:
        """A value that changes whenever the file does. None if there is no such file."""
        try:
            status = os.stat(os.path.join(self.folder, name))  # noqa: PTH116, PTH118 (a Path costs more than the call)
        except (OSError, ValueError):
            return None
        return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size

    def changed_since(self, name: str, time: float) -> bool:
        """Whether a file was saved after a Unix time."""
        stamp = self.stamp(name)
        return stamp is None or stamp[0] > time * 1e9

    def touched_since(self, name: str, time: float) -> bool:
        """Like `changed_since`, but also for a file that was moved or copied here with its old date."""
        stamp = self.stamp(name)
        return stamp is None or stamp[1] > time * 1e9

    def read(self, name: str) -> str | None:
        """A file's text, with plain line ends. None if it is missing, is not text, or may not be read."""
        stamp = self.stamp(name)
        if stamp is None:
            return None
        if name not in self._texts or self._texts[name][0] != stamp:
            self._texts[name] = stamp, self._read(name)
        return self._texts[name][1]

    def _read(self, name: str) -> str | None:
        if not self.allows(name) or not (self.folder / name).is_file():
            return None
        try:
            return mask_api_keys(read_text(self.folder, name).encode(), self._keys).decode()  # as in a recorded request
        except BrokenFile:
            return None

    def skill_named(self, name: str) -> str | None:
        """The file of the skill or command that Claude Code knows by this name. The user's own come first."""
        if not re.fullmatch(r"\w[\w.:-]*", name):
            return None
        paths = [
            f"{self.skill_folders[0]}/{name}/SKILL.md",
            f".claude/skills/{name}/SKILL.md",
            f".claude/commands/{name.replace(':', '/')}.md",
        ]
        return next((self.name_of(path) for path in paths if self.read(path) is not None), None)

    def matching(self, pattern: str) -> Iterator[str]:
        """The names of the files under the opened folder that match a glob, sorted."""
        for path in sorted(self.folder.glob(pattern)):
            yield path.relative_to(self.folder).as_posix()

    def sub_agent_files(self) -> Iterator[str]:
        return self.matching(".claude/agents/**/*.md")
