"""The version of a tool's code: a hash of its file, and of the project's modules that it uses."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

_IMPORT = re.compile(r"^[ \t]*(?:from|import) (?:.*\([^)]*\)|.*)", re.MULTILINE)


def file_hash(path: Path) -> str:
    """A hash of a file, whatever its line ends. Empty if it cannot be read."""
    try:
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12] if path.is_file() else ""
    except (OSError, ValueError):
        return ""


def is_inside_folder(path: str) -> bool:
    """Whether a relative path stays in its folder. A session or a lock may name any path."""
    return not path.startswith("/") and ".." not in path.split("/")


def _change_time(path: Path) -> int | None:
    try:
        return path.stat().st_ctime_ns
    except (OSError, ValueError):
        return None


class ProjectModules:
    """The project's modules outside tools/ that one version of the tools has imported, by their relative paths."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._change_times: dict[str, int | None] = {}
        self._late: dict[str, str] = {}  # the hashes of those that only a call has imported
        self._last_reported: list[str] = []

    @property
    def paths(self) -> list[str]:
        return list(self._change_times)

    def add(self, files: Iterable[str]) -> list[str]:
        """Note the files that a worker has imported, and return the paths of those that are new."""
        paths = {os.path.relpath(self._folder / file, self._folder) for file in files}
        new = sorted(paths - self._change_times.keys())
        self._change_times |= {path: _change_time(self._folder / path) for path in new}
        return new

    def add_late(self, files: list[str]) -> dict[str, str]:
        """The same, after a call. Returns the hashes of the folder's modules that no version covers."""
        if files == self._last_reported:  # as after nearly every call
            return dict(self._late)
        self._last_reported = files
        for path in self.add(files):
            if is_inside_folder(path):
                self._late[path] = file_hash(self._folder / path)
        return dict(self._late)

    def changed(self) -> list[str]:
        """The paths of those that were saved since they were imported."""
        return [path for path, time in self._change_times.items() if _change_time(self._folder / path) != time]


def tool_versions(paths: set[str], folder: Path, sources: dict[str, str], modules: list[str]) -> dict[str, str]:
    """For each of `paths`, a hash of that file and of the files that it imports, however indirectly.

    `modules` are those outside tools/ that were really imported. Import statements are matched to files by name alone,
    so a hash may cover more than it needs to. A module that no statement names counts for every tool.
    """
    texts = dict(sources)
    files_by_name: defaultdict[str, set[str]] = defaultdict(set)  # a file's own name and its packages' names
    for path in sources:
        for name in Path(path).with_suffix("").parts[1:]:
            files_by_name[name].add(path)
    used_by_all = set(files_by_name["__init__"])
    for path in modules:
        file = folder / path
        texts[path] = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
        for name in Path(path).with_suffix("").parts:
            files_by_name[name].add(path)

    imports: dict[str, set[str]] = {}
    for path, text in texts.items():
        names = re.findall(r"\w+", " ".join(_IMPORT.findall(text)))
        imports[path] = {file for name in names for file in files_by_name[name]}

    def reached_from(start: Iterable[str]) -> set[str]:
        used: set[str] = set()
        pending = set(start)
        while pending:
            used |= pending
            pending = {imported for file in pending for imported in imports.get(file, ())} - used
        return used & texts.keys()

    used_by_all |= set(modules) - reached_from(sources)
    digests = {path: hashlib.sha256(text.encode()).digest() for path, text in texts.items()}
    versions = {}
    for path in paths:
        used = sorted(reached_from({path, *used_by_all}))
        versions[path] = hashlib.sha256(b"".join(digests[file] for file in used)).hexdigest()[:12]
    return versions
