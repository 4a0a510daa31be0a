"""Which files make up an agent, and reading them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from msgspec import Struct

from workbench.errors import InputError

SETTINGS_FILE = "workbench.toml"
ENV_FILE = ".env"
MCP_FILE = ".mcp.json"
PROMPT_FILE = "prompts/system.md"
SKILL_FOLDERS = ("skills", ".agents/skills", ".claude/skills")  # the first wins a name
MAX_FILE_BYTES = 10_000_000
MAX_AGENT_DEPTH = 5

_UNDECODABLE = re.compile("[\udc80-\udcff]")  # bytes of a name that is not UTF-8, which no request can hold
_CLOCK_TICK_NS = 2_000_000_000  # the coarsest that a file system keeps time in

Stamp = tuple[int, int, int, int]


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


def line_of(text: str, needle: str | re.Pattern[str]) -> int:
    """The first line that holds `needle`, or else 1."""
    found = re.search(re.escape(needle) if isinstance(needle, str) else needle, text)
    return text.count("\n", 0, found.start() if found else 0) + 1


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:  # a dangling link, or an editor is halfway through a save
        return None


def _stamp_of(status: os.stat_result | None) -> Stamp | None:
    """The change time catches a copy that keeps the old size and modification time."""
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class FolderScan:
    """One look at an agent folder. Names match in any letter case, as they do on most desktops."""

    def __init__(self, folder: Path, depth: int = 0) -> None:
        self.folder = folder
        self.stamps: dict[str, Stamp] = {}  # of every file found, sub-agents' too
        self._root = f"{folder}/"
        self._entries: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._seen: dict[str, Stamp | None] = {}  # every file and directory that the result depends on
        began = time.time_ns()
        self.directories: dict[str, int] = {}  # each one that was looked into, with its inode
        self.settings = self._file(SETTINGS_FILE)
        self.env = self._file(ENV_FILE)
        self.mcp = self._file(MCP_FILE)
        self.prompt = self._file(PROMPT_FILE)
        self.skills = [path for name in SKILL_FOLDERS for path in self._skills(name)]
        self.tools = list(self._python_files(tools)) if (tools := self._find("tools")) else []
        self.agents: dict[str, FolderScan] = {}
        self.too_deep: list[str] = []
        for path, entry in self._children(self._find("agents")):
            if not self._is_directory(path, entry):
                continue
            if depth >= MAX_AGENT_DEPTH:
                self.too_deep.append(path)
            else:
                self._add_agent(path, FolderScan(folder / path, depth + 1))
        # A directory that changed within a tick of this look can change again and keep its stamp.
        stamps = (self._seen[path] for path in self.directories)
        self._settled = all(began - stamp[3] > _CLOCK_TICK_NS for stamp in stamps if stamp)

    @property
    def has_agent(self) -> bool:
        return bool(self.prompt or self.skills or self.tools or self.agents or self.mcp)

    def is_current(self) -> bool:
        """Whether a new look would find the same. It lists no directory while none has changed."""
        certain = self._settled
        for path, stamp in self._seen.items():
            if _stamp_of(_status(path)) != stamp:
                if path.removeprefix(self._root) in self.stamps:
                    return False
                certain = False
        if certain:
            return True
        now = FolderScan(self.folder)
        if (now.stamps, now.directories) != (self.stamps, self.directories):
            return False
        self._seen, self._settled = now._seen, now._settled
        return True

    def _add_agent(self, path: str, inner: "FolderScan") -> None:
        self._seen |= inner._seen
        self.directories |= inner.directories
        if inner.has_agent or inner.too_deep:
            self.agents[path] = inner
            self.stamps |= {f"{path}/{name}": stamp for name, stamp in inner.stamps.items()}

    def _look(self, path: str) -> os.stat_result | None:
        status = _status(self._root + path)
        self._seen[self._root + path] = _stamp_of(status)
        return status

    def _list(self, path: str) -> dict[str, os.DirEntry[str]]:
        if path not in self._entries:
            self._entries[path] = {}
            if status := self._look(path):
                with suppress(OSError), os.scandir(self._root + path) as entries:
                    self._entries[path] = {entry.name: entry for entry in entries}
                    self.directories[self._root + path] = status.st_ino
        return self._entries[path]

    def _find(self, path: str, inside: str = "") -> str | None:
        for name in path.split("/"):
            if name not in (entries := self._list(inside)):
                wanted = name.lower()
                if not (name := next((each for each in entries if each.lower() == wanted), "")):
                    return None
            inside = f"{inside}/{name}" if inside else name
        return inside

    def _file(self, path: str, inside: str = "") -> str | None:
        found = self._find(path, inside)
        return found if found and self._stamp(found) else None

    def _stamp(self, path: str) -> bool:
        status = self._look(path)
        if (stamp := _stamp_of(status)) and status and S_ISREG(status.st_mode):
            self.stamps[path] = stamp
        return path in self.stamps

    def _children(self, path: str | None) -> Iterator[tuple[str, os.DirEntry[str]]]:
        for name, entry in sorted(self._list(path).items()) if path else ():
            if not name.startswith((".", "#")) and name != "__pycache__" and not _UNDECODABLE.search(name):
                yield f"{path}/{name}", entry

    def _is_directory(self, path: str, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink():
            return entry.is_dir()
        status = self._look(path)  # its target can come and go while the link stays as it is
        return bool(status and S_ISDIR(status.st_mode))

    def _skills(self, folder: str) -> Iterator[str]:
        for path, entry in self._children(self._find(folder)):
            if self._is_directory(path, entry):
                yield from filter(None, [self._file("SKILL.md", path)])
            elif path.lower().endswith(".md") and entry.name.lower() != "readme.md" and self._stamp(path):
                yield path

    def _python_files(self, folder: str) -> Iterator[str]:
        for path, entry in self._children(folder):
            if entry.is_dir(follow_symlinks=False) and entry.name.isidentifier() and entry.name != "node_modules":
                yield from self._python_files(path)
            elif path.endswith(".py") and self._stamp(path):
                yield path
