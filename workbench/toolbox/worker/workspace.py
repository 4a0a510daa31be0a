"""The sandbox's copy of the agent folder, and what each call changes in it.

The files are read here, inside the sandbox, so a link that a tool makes can lead to nothing of the user's.
"""

import base64
import io
import os
import signal
import stat
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.util.line_diff import line_diff

MAX_KEPT_BYTES = 20_000_000  # of one call's files
MAX_DIFFED_BYTES = 1_000_000
_SCRATCH_DIRECTORIES = (Path("/tmp"), Path("/dev/shm"))
_NOT_REPORTED = ("__pycache__", ".git")


class Workspace:
    """Unpacks the copy into the working directory, and then follows its files."""

    def __init__(self, archive: int) -> None:
        os.set_inheritable(archive, False)
        self._root = Path.cwd()
        self._archive = tarfile.TarFile(fileobj=os.fdopen(archive, "rb", buffering=0))
        self._archive.extraction_filter = lambda member, _: member  # the workbench wrote it
        self._first_process = os.getpid()
        self._unpack()
        self._scratch = _scratch_files()

    def _unpack(self) -> None:
        self._archive.extractall(self._root)
        self._stamps = self._scan()
        self._texts: dict[str, str | None] = {}  # of the files that no longer are as in the archive

    def add_files(self, encoded_archive: str) -> None:
        """Unpack more files, which do not count as a change."""
        with tarfile.TarFile(fileobj=io.BytesIO(base64.b64decode(encoded_archive))) as archive:
            archive.extraction_filter = self._archive.extraction_filter
            archive.extractall(self._root)
        self._stamps = self._scan()

    def is_untouched(self) -> bool:
        """Whether no file has changed since the copy was unpacked."""
        return not self.changes() and _scratch_files() == self._scratch

    def reset(self) -> None:
        """In a fork of the first process: remove the processes and files that an earlier run has left."""
        if self._first_process != 2:  # as it is in a process namespace of its own, after bubblewrap's init
            raise RuntimeError("This is not a sandbox, so its processes and files are not ours to remove.")
        ours = {1, self._first_process, os.getppid(), os.getpid()}
        while others := {int(entry.name) for entry in Path("/proc").glob("[0-9]*")} - ours:
            for pid in others:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)
        for directory in (self._root, *_SCRATCH_DIRECTORIES):
            _empty(directory)
        self._unpack()

    def changes(self) -> list[dict[str, Any]]:
        """The files that have changed since this was last called, each with the fields of a `SandboxFile`."""
        before, self._stamps = self._stamps, self._scan()
        room = MAX_KEPT_BYTES
        changes: list[dict[str, Any]] = []
        for path in sorted({path for path, _ in before.items() ^ self._stamps.items()}):
            old_text = self._last_text(path) if path in before else ""
            if path not in self._stamps:
                changes.append({"path": path, "change": "deleted", "diff": _diff(old_text, "")})
                continue
            size = self._stamps[path][0]
            change = {"path": path, "change": "changed" if path in before else "created", "size": size}
            self._texts[path] = None
            if size <= room:
                with suppress(OSError):  # a tool has made it unreadable
                    data = (self._root / path).read_bytes()
                    self._texts[path] = _as_text(data)
                    change |= {"data": base64.b64encode(data).decode(), "diff": _diff(old_text, self._texts[path])}
                    room -= size
            only_touched = path in before and old_text is not None and old_text == self._texts[path]
            if not only_touched:
                changes.append(change)
        return changes

    def _last_text(self, path: str) -> str | None:
        if path in self._texts:
            return self._texts[path]
        with suppress(KeyError):
            original = self._archive.extractfile(path)
            if original:
                return _as_text(original.read(MAX_DIFFED_BYTES + 1))
        return None

    def _scan(self) -> dict[str, tuple[int, int]]:
        """The size and change time of each regular file."""
        stamps = {}
        for directory, subdirectories, names in os.walk(self._root):
            if "pyvenv.cfg" in names:
                subdirectories.clear()
            subdirectories[:] = [name for name in subdirectories if name not in _NOT_REPORTED]
            for name in names:
                file = f"{directory}/{name}"
                with suppress(OSError):
                    status = os.lstat(file)
                    if stat.S_ISREG(status.st_mode):
                        stamps[file.removeprefix(f"{self._root}/")] = status.st_size, status.st_ctime_ns
        return stamps


def _scratch_files() -> set[Path]:
    return {path for directory in _SCRATCH_DIRECTORIES for path in directory.iterdir()}


def _empty(directory: Path) -> None:
    """Delete what a directory holds, but for what is mounted in it."""
    directory.chmod(0o755)
    for path in directory.iterdir():
        if path.is_symlink() or not path.is_dir():
            with suppress(OSError):  # a mounted file
                path.unlink()
        elif path.stat().st_dev == directory.stat().st_dev:
            _empty(path)
            with suppress(OSError):  # it leads to a mount
                path.rmdir()


def _as_text(data: bytes) -> str | None:
    if len(data) > MAX_DIFFED_BYTES or b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _diff(old: str | None, new: str | None) -> str:
    if old is None or new is None:
        return ""
    return "\n".join(line_diff(old.splitlines(), new.splitlines()))
