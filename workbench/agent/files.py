"""Which files make up an agent, and reading them."""

import copy
import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from msgspec import Struct

from workbench.errors import InputError

SETTINGS_FILE = "workbench.toml"
ENV_FILE = ".env"
MCP_FILE = ".mcp.json"
PROMPT_FILE = "prompts/system.md"
SKILL_FOLDERS = ("skills", ".agents/skills", ".claude/skills")  # where two skills share a name, the earlier wins
SKILL_FILE = "SKILL.md"
MAX_SKILL_DEPTH = 4  # of folders that only group skills, as in skills/billing/gift-cards
MAX_FILE_BYTES = 10_000_000
MAX_AGENT_DEPTH = 5

_UNDECODABLE = re.compile("[\udc80-\udcff]")  # bytes of a name that is not UTF-8, which no request can hold
_CLOCK_TICK_NS = 2_000_000_000  # the coarsest resolution of file times, that of FAT

# A file's inode, size, modification time and change time. While its stamp stays the same, so does its content.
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
    """One of an agent's files cannot be read or parsed."""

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


def agent_folder_of(path: Path) -> Path | None:
    """The agent folder that a path opens: itself, or the folder of a SKILL.md. None for any other file."""
    status = _status(str(path))
    if status is None:
        return None
    if S_ISDIR(status.st_mode):
        return path
    return path.parent if path.name.lower() == SKILL_FILE.lower() else None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:  # a dangling link, or an editor is halfway through a save
        return None


def _stamp_of(status: os.stat_result | None) -> Stamp | None:
    """The stamp of a file, or None for a missing one. The change time catches a copy that keeps the other three."""
    if status is None:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class FolderScan:
    """The paths of an agent's files at one moment, found without reading any of them.

    Names match in any letter case, as they do on most desktops. Paths are relative to `folder` unless noted.
    """

    def __init__(self, folder: Path, depth: int = 0) -> None:
        started = time.time_ns()
        self.folder = folder
        self.stamps: dict[str, Stamp] = {}  # of every file found, sub-agents' too
        self.links: dict[str, Path] = {}  # every symbolic link that was followed, with its final target
        self.directories: dict[str, int] = {}  # the absolute path of each one that was listed, with its inode
        self._root = f"{folder}/"
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._dependencies: dict[str, Stamp | None] = {}  # every absolute path whose change could change the result

        self.settings = self._find_file(SETTINGS_FILE)
        self.env = self._find_file(ENV_FILE)
        self.mcp = self._find_file(MCP_FILE)
        self.prompt = self._find_file(PROMPT_FILE)
        self.own_skill = self._find_file(SKILL_FILE)  # the folder is itself a skill
        self.skills = self._find_skills()
        self.tools = list(self._python_files(self._find("tools")))
        self.agents: dict[str, FolderScan] = {}
        self.too_deep: list[str] = []  # sub-agents that are nested too deeply to be loaded
        for path, entry in self._children(self._find("agents")):
            if not self._is_directory(path, entry):
                continue
            if depth >= MAX_AGENT_DEPTH:
                self.too_deep.append(path)
            else:
                self._add_agent(path, FolderScan(folder / path, depth + 1))
        # It is a skill, or a repository of skills or plugins, which are written for an agent with a shell.
        self.needs_builtin_tools = self._needs_builtin_tools()

        # A directory that changed within a clock tick of this scan can change again and keep its stamp.
        directory_stamps = filter(None, (self._dependencies[path] for path in self.directories))
        self._stamps_are_reliable = all(started - changed > _CLOCK_TICK_NS for *_, changed in directory_stamps)

    @property
    def has_agent(self) -> bool:
        return bool(self.prompt or self.skills or self.tools or self.agents or self.mcp)

    def other_files(self) -> Iterator[str]:
        """The files that lie in the directories which were searched, and are not the agent's."""
        for directory, entries in sorted(self._listings.items()):
            for name in sorted(entries):
                path = f"{directory}/{name}".removeprefix("/")
                is_directory = entries[name].is_dir(follow_symlinks=False)
                if path not in self.stamps and not is_directory and not _UNDECODABLE.search(name):
                    yield path

    def is_current(self) -> bool:
        """Whether a new scan would find the same. It lists no directory while none has changed."""
        needs_rescan = not self._stamps_are_reliable
        for path, stamp in self._dependencies.items():
            if _stamp_of(_status(path)) != stamp:
                if path.removeprefix(self._root) in self.stamps:
                    return False
                needs_rescan = True  # a directory changed, though perhaps only by a file that is not the agent's
        if not needs_rescan:
            return True
        rescan = FolderScan(self.folder)
        if (rescan.stamps, rescan.directories, rescan.links) != (self.stamps, self.directories, self.links):
            return False
        self._dependencies = rescan._dependencies
        self._stamps_are_reliable = rescan._stamps_are_reliable
        return True

    def again(self) -> "FolderScan":
        """Return a scan of the folder as it is now. If files were only written in place, no directory is listed."""
        if self.agents or self.links or not self._stamps_are_reliable:
            return FolderScan(self.folder)
        scan = copy.copy(self)
        scan.stamps, scan._dependencies = self.stamps.copy(), self._dependencies.copy()
        for path, old_stamp in self._dependencies.items():
            stamp = _stamp_of(_status(path))
            if stamp != old_stamp:
                name = path.removeprefix(self._root)
                if stamp is None or name not in self.stamps:
                    return FolderScan(self.folder)
                scan.stamps[name] = scan._dependencies[path] = stamp
        return scan

    def _add_agent(self, path: str, inner: "FolderScan") -> None:
        self._dependencies |= inner._dependencies
        self.directories |= inner.directories
        if inner.has_agent or inner.too_deep:
            self.agents[path] = inner
            self.stamps |= {f"{path}/{name}": stamp for name, stamp in inner.stamps.items()}
            self.links |= {f"{path}/{name}": target for name, target in inner.links.items()}

    def _stat(self, path: str) -> os.stat_result | None:
        """The status of a path, which is noted as a dependency, and as a link if it is one."""
        status = _status(self._root + path)
        self._dependencies[self._root + path] = _stamp_of(status)
        parent, _, name = path.rpartition("/")
        if status and name and self._listings[parent][name].is_symlink():
            self.links[path] = Path(os.path.realpath(self._root + path))
        return status

    def _list(self, path: str) -> dict[str, os.DirEntry[str]]:
        """A directory's entries by name. Empty if it cannot be listed."""
        if path not in self._listings:
            self._listings[path] = {}
            if status := self._stat(path):
                with suppress(OSError), os.scandir(self._root + path) as entries:
                    self._listings[path] = {entry.name: entry for entry in entries}
                    self.directories[self._root + path] = status.st_ino
        return self._listings[path]

    def _find(self, path: str, inside: str = "") -> str | None:
        """A path as it is spelled on disk, or None if it is not there."""
        found = inside
        for wanted in path.split("/"):
            name = _name_in_any_case(wanted, self._list(found))
            if name is None:
                return None
            found = f"{found}/{name}" if found else name
        return found

    def _find_file(self, path: str, inside: str = "") -> str | None:
        found = self._find(path, inside)
        return found if found and self._add_file(found) else None

    def _add_file(self, path: str) -> bool:
        """Count a path among the agent's files. Returns False, and does not, unless it is a regular file."""
        status = self._stat(path)
        stamp = _stamp_of(status)
        if status is None or stamp is None or not S_ISREG(status.st_mode):
            return False
        self.stamps[path] = stamp
        return True

    def _children(self, directory: str | None) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """A directory's entries with their paths, except hidden files, editors' drafts and bytecode."""
        if directory is None:
            return
        for name, entry in sorted(self._list(directory).items()):
            if not name.startswith((".", "#")) and name != "__pycache__" and not _UNDECODABLE.search(name):
                yield f"{directory}/{name}".removeprefix("/"), entry

    def _is_directory(self, path: str, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink():
            return entry.is_dir()
        status = self._stat(path)  # its target can come and go while the link stays as it is
        return bool(status and S_ISDIR(status.st_mode))

    def _find_skills(self) -> list[str]:
        """The folder's own skill, those in the skill folders, and those of its plugins or its top-level folders."""
        found = [self.own_skill] if self.own_skill else []
        for name in SKILL_FOLDERS:
            directory = self._find(name)
            for path, entry in self._children(directory):
                if self._is_directory(path, entry):
                    found += self._skills_under(path, MAX_SKILL_DEPTH)
                elif path.lower().endswith(".md") and entry.name.lower() != "readme.md" and self._add_file(path):
                    found.append(path)
        for plugin in self._directories_in(self._find("plugins")):
            for path in self._directories_in(self._find("skills", inside=plugin)):
                found += self._skills_under(path, MAX_SKILL_DEPTH)
        is_repository_of_skills = not self.prompt and all(path.startswith(".") for path in found)
        if is_repository_of_skills:
            for path in self._directories_in(""):
                if path.lower() != "skills":
                    found += self._skills_under(path, 0)
        return found

    def _skills_under(self, directory: str, depth: int) -> Iterator[str]:
        """A directory's SKILL.md, or else those of the directories in it, down to `depth` further levels."""
        if main_file := self._find_file(SKILL_FILE, inside=directory):
            yield main_file
        elif depth > 0:
            for path in self._directories_in(directory):
                yield from self._skills_under(path, depth - 1)

    def _directories_in(self, directory: str | None) -> list[str]:
        children = self._children(directory)
        return [path for path, entry in children if entry.name != "node_modules" and self._is_directory(path, entry)]

    def _needs_builtin_tools(self) -> bool:
        if self.own_skill:
            return True
        if self.prompt or self.tools or self.agents:
            return False
        # A hidden skill folder belongs to a project that is something else.
        folders = [path.rpartition("/")[0] for path in self.skills if not path.startswith(".")]
        return any(not folder.lower().startswith("skills") or self._find("scripts", folder) for folder in folders)

    def _python_files(self, directory: str | None) -> Iterator[str]:
        for path, entry in self._children(directory):
            if entry.is_dir(follow_symlinks=False) and entry.name.isidentifier() and entry.name != "node_modules":
                yield from self._python_files(path)
            elif path.endswith(".py") and self._add_file(path):
                yield path


def _name_in_any_case(wanted: str, names: Collection[str]) -> str | None:
    if wanted in names:
        return wanted
    lower_case = wanted.lower()
    return next((name for name in names if name.lower() == lower_case), None)
