"""Which files make up an agent, and reading them."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from workbench.errors import InputError

SETTINGS_FILE = "workbench.toml"
ENV_FILE = ".env"
MCP_FILE = ".mcp.json"
PROMPT_FILE = "prompts/system.md"
SKILL_FOLDERS = ("skills", ".agents/skills", ".claude/skills")  # the first wins a name
MAX_FILE_BYTES = 10_000_000
MAX_AGENT_DEPTH = 5

Stamp = tuple[int, int, int]


class Problem(Struct, frozen=True, order=True):
    """Something wrong in one of an agent's files."""

    path: str
    line: int
    message: str
    fatal: bool = False  # the agent would run as something other than what its files say

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


class BrokenFile(InputError):
    def __init__(self, path: str, line: int, message: str) -> None:
        self.problem = Problem(path, line, message, fatal=True)
        super().__init__(str(self.problem))


def read_text(folder: Path, path: str) -> str:
    """A file's text, with no byte order mark and with plain line ends."""
    try:
        if (folder / path).stat().st_size > MAX_FILE_BYTES:
            raise BrokenFile(path, 1, f"larger than the limit of {MAX_FILE_BYTES // 1_000_000} MB")
        text = (folder / path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BrokenFile(path, error.object.count(b"\n", 0, error.start) + 1, "not UTF-8: save it as UTF-8") from None
    except OSError as error:
        raise BrokenFile(path, 1, f"cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise BrokenFile(path, 1, "holds NUL bytes, so it is not text: save it as UTF-8")
    return text


def line_of(text: str, needle: str) -> int:
    """The first line that holds `needle`, or else 1."""
    return text.count("\n", 0, max(text.find(needle), 0)) + 1


class Listing:
    """One look at an agent folder. Names match in any letter case, as they do on most desktops."""

    def __init__(self, folder: Path, depth: int = 0) -> None:
        self.folder = folder
        self.stamps: dict[str, Stamp] = {}  # of every file found, sub-agents' too
        self._entries: dict[str, dict[str, os.DirEntry[str]]] = {}
        self.settings = self._file(SETTINGS_FILE)
        self.env = self._file(ENV_FILE)
        self.mcp = self._file(MCP_FILE)
        self.prompt = self._file(PROMPT_FILE)
        self.skills = [path for name in SKILL_FOLDERS for path in self._skills(name)]
        self.tools = list(self._python_files(tools)) if (tools := self._find("tools")) else []
        self.agents: dict[str, Listing] = {}
        self.too_deep: list[str] = []
        for path, entry in self._children(self._find("agents")):
            if entry.is_dir() and depth >= MAX_AGENT_DEPTH:
                self.too_deep.append(path)
            elif entry.is_dir() and (inner := Listing(folder / path, depth + 1)).has_agent:
                self.agents[path] = inner
                self.stamps |= {f"{path}/{name}": stamp for name, stamp in inner.stamps.items()}

    @property
    def has_agent(self) -> bool:
        return bool(self.prompt or self.skills or self.tools or self.agents or self.mcp)

    @property
    def directories(self) -> set[Path]:
        """Every directory that was looked into."""
        return {self.folder / path for path in self._entries}.union(*(a.directories for a in self.agents.values()))

    def _list(self, path: str) -> dict[str, os.DirEntry[str]]:
        if path not in self._entries:
            try:
                with os.scandir(f"{self.folder}/{path}") as entries:
                    self._entries[path] = {entry.name.lower(): entry for entry in entries}
            except OSError:
                return {}
        return self._entries[path]

    def _find(self, path: str, inside: str = "") -> str | None:
        for name in path.split("/"):
            if not (entry := self._list(inside).get(name.lower())):
                return None
            inside = f"{inside}/{entry.name}".removeprefix("/")
        return inside

    def _file(self, path: str, inside: str = "") -> str | None:
        found = self._find(path, inside)
        return found if found and self._stamp(found) else None

    def _stamp(self, path: str) -> bool:
        parent, _, name = path.rpartition("/")
        entry = self._entries[parent][name.lower()]
        try:
            stat = entry.stat()
        except OSError:  # a dangling link, or an editor is halfway through a save
            return False
        if entry.is_file():
            self.stamps[path] = (stat.st_mtime_ns, stat.st_size, stat.st_ino)
        return entry.is_file()

    def _children(self, path: str | None) -> Iterator[tuple[str, os.DirEntry[str]]]:
        for name, entry in sorted(self._list(path).items()) if path else ():
            if not name.startswith((".", "#")) and name != "__pycache__":
                yield f"{path}/{entry.name}", entry

    def _skills(self, folder: str) -> Iterator[str]:
        for path, entry in self._children(self._find(folder)):
            if entry.is_dir():
                yield from filter(None, [self._file("SKILL.md", path)])
            elif path.lower().endswith(".md") and entry.name.lower() != "readme.md" and self._stamp(path):
                yield path

    def _python_files(self, folder: str) -> Iterator[str]:
        for path, entry in self._children(folder):
            if entry.is_dir(follow_symlinks=False) and entry.name.isidentifier() and entry.name != "node_modules":
                yield from self._python_files(path)
            elif path.endswith(".py") and self._stamp(path):
                yield path
