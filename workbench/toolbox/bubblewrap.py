"""The command that confines a worker. bubblewrap and the kernel enforce it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from workbench.toolbox.process import LAUNCH_SCRIPT

MAX_WRITTEN_BYTES = 1_000_000_000  # in each of the sandbox's writable directories, which are held in memory
# All that a sandboxed process gets. bubblewrap itself runs with it too, so .env cannot preload a library into that.
ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
}

_PROGRAM_DIRECTORIES = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
_SYSTEM_PATHS = (
    *(f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in _PROGRAM_DIRECTORIES),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache", "localtime", "mime.types", "ssl/certs")),
)
_MAX_LINKS = 10


def sandbox_obstacle() -> str:
    """Why there can be no sandbox on this machine, and what to do about it. Empty if there can be one."""
    if sys.platform != "linux":
        return "The sandbox needs Linux with bubblewrap. Run the workbench in a Linux container or virtual machine."
    program = shutil.which("bwrap")
    if program is None:
        return "The sandbox needs bubblewrap: install it with `apt install bubblewrap` or `dnf install bubblewrap`."
    return _try_out(program)


@cache
def _try_out(program: str) -> str:
    try:
        command = [program, *_confinement(), "true"]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot be started: {error}."
    if done.returncode == 0:
        return ""
    return (
        f"bubblewrap cannot make a sandbox here ({done.stderr.strip()}). "
        "Install version 0.7 or newer, and allow it unprivileged user namespaces."
    )


def confined(python: Path, folder: Path, info: int) -> list[str]:
    """The command that runs `python` with no network, and with an empty directory in the place of `folder`.

    It writes JSON to the descriptor `info`, in which "child-pid" is the sandbox's first process.
    """
    command = [shutil.which("bwrap") or "/usr/bin/bwrap", "--info-fd", str(info), *_confinement()]
    needed = sorted({LAUNCH_SCRIPT.parents[2], *_files_of(python)})
    needed = [path for path in needed if not any(path.is_relative_to(system) for system in _SYSTEM_PATHS)]
    inside = [path for path in needed if path.is_relative_to(folder) and path != folder]
    # The folder is mounted over whatever holds it, so that no other mount can show its real files.
    for path in needed:
        if path not in inside:
            command += _read_only(path)
    command += _in_memory(folder)
    for path in inside:
        command += _read_only(path)
    return [*command, "--remount-ro", "/", "--chdir", str(folder), "--", str(python)]


def mounted_in(folder: Path, python: Path) -> set[Path]:
    """The paths that the sandbox gets as they are, so that the copy of the folder must leave them out."""
    return {path for path in (LAUNCH_SCRIPT.parents[2], *_files_of(python)) if path.is_relative_to(folder)}


def _confinement() -> list[str]:
    options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    for path in _SYSTEM_PATHS:
        options += _read_only(path)
    options += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", *_in_memory("/dev/shm")]
    return [*options, "--remount-ro", "/dev", *_in_memory("/tmp")]


def _read_only(path: Path | str) -> list[str]:
    return ["--ro-bind-try", str(path), str(path)]


def _in_memory(path: Path | str) -> list[str]:
    return ["--size", str(MAX_WRITTEN_BYTES), "--tmpfs", str(path)]


def _files_of(python: Path) -> Iterator[Path]:
    """The directories of a Python's environment, and of the installations that its links lead to.

    They are recognised by their layout. Asking the Python itself would run the folder's code unconfined, and would let
    that code choose what the sandbox sees.
    """
    for _ in range(_MAX_LINKS):
        prefix = python.parent.parent
        if (prefix / "pyvenv.cfg").is_file() or any(prefix.glob("lib*/python3*/os.py")):
            for name in ("bin", "lib", "lib64", "pyvenv.cfg"):
                if _stays_inside(prefix / name, prefix):
                    yield prefix / name
            yield from _added_package_directories(prefix)
        elif python.is_symlink() and any(python.resolve().parent.parent.glob("lib*/python3*/os.py")):
            yield python  # a lone link to a Python, such as one in ~/.local/bin
        if not python.is_symlink():
            return
        python = Path(os.path.normpath(python.parent / python.readlink()))


def _stays_inside(path: Path, prefix: Path) -> bool:
    """False for a link that a folder's environment could use to bring any directory into the sandbox."""
    return path.exists() and path.resolve().is_relative_to(prefix.resolve())


def _added_package_directories(prefix: Path) -> Iterator[Path]:
    """The package directories that .pth files add, as in a layered environment. Other directories are the user's."""
    for file in prefix.glob("lib/python3*/site-packages/*.pth"):
        lines = file.read_text(encoding="utf-8", errors="replace").splitlines() if file.is_file() else []
        for line in lines:
            if line.startswith("/") and Path(line).resolve().name in ("site-packages", "dist-packages"):
                yield Path(line)
