"""Asking git about an agent folder. No hook or monitor that the repository names is run."""

import os
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from workbench.errors import InputError

_QUIET_GIT = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false")


def run_git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    """Return what git prints. Raises InputError if it fails."""
    environment = os.environ | {"GIT_INDEX_FILE": str(index)} if index else None
    command = ["git", *_QUIET_GIT, *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot run git: {error}.") from None
    if done.returncode:
        raise InputError(f"git says: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


def ignored_paths(folder: Path) -> list[str]:
    """The files and whole directories under a folder that git ignores. Raises InputError outside a repository."""
    listed = run_git(folder, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
    return [path for path in listed.split("\0") if path]


def repository_root(folder: Path) -> Path:
    """The top of the working tree that holds a folder, or else the folder itself. It does not run git."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


class SharedFiles:
    """Tells which files other checkouts of a folder have too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __contains__(self, file: str) -> bool:
        """Whether a file is in the folder and not ignored, or is tracked elsewhere in its repository."""
        path = Path(os.path.normpath(self._folder / file))
        if not path.is_relative_to(self._folder):
            return path.is_relative_to(self._root) and os.path.relpath(path, self._folder) in self._tracked
        inside = PurePosixPath(path.relative_to(self._folder))
        return self._ignored.isdisjoint(map(str, (inside, *inside.parents)))

    def require_known(self) -> None:
        """Raise InputError in a repository that git will not read. No file would count as ignored there."""
        if (self._root / ".git").exists():
            run_git(self._folder, "rev-parse")

    @cached_property
    def _root(self) -> Path:
        return repository_root(self._folder)

    @cached_property
    def _ignored(self) -> set[str]:
        with suppress(InputError):
            return {path.removesuffix("/") for path in ignored_paths(self._folder)} - {"."}
        return set()

    @cached_property
    def _tracked(self) -> set[str]:
        with suppress(InputError):
            return set(run_git(self._folder, "ls-files", "-z", ":/").split("\0"))
        return set()
