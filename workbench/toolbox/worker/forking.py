"""Copying a worker that has imported the tools, so that each run need not import them again."""

import fcntl
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from workbench.toolbox.worker.sources import is_installed

# What these create has a name or a mapping that every copy of the process would share.
_SHARING_EVENTS = frozenset({"tempfile.mkdtemp", "tempfile.mkstemp", "mmap.__new__"})


class ImportWatch:
    """Tells whether the imports since its creation left anything that two copies of this process would share."""

    def __init__(self) -> None:
        self._descriptors = _open_descriptors()
        self._threads = threading.active_count()
        self._modules = set(sys.modules)
        self._environment = dict(os.environ)
        self._made_shared_object = False
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, _: tuple[Any, ...]) -> None:
        if event in _SHARING_EVENTS:
            self._made_shared_object = True

    def can_fork(self) -> bool:
        """False after an import opened a connection or a file, or started a thread, which a copy would lack."""
        if sys.platform != "linux":  # macOS's own libraries do not survive a fork
            return False
        if self._made_shared_object or threading.active_count() > self._threads:
            return False
        return _open_descriptors() <= self._descriptors

    def libraries(self) -> list[str]:
        """The installed modules that were imported. None if they may depend on variables that the project set."""
        if dict(os.environ) != self._environment:
            return []
        new = {name: module for name, module in list(sys.modules.items()) if name not in self._modules}
        files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in new.items()}
        return [name for name, file in files.items() if isinstance(file, str) and is_installed(file)]


def _open_descriptors() -> set[str]:
    # The descriptor that lists the directory is closed again by the time that it is looked at.
    return {entry.name for entry in list(Path("/proc/self/fd").glob("*")) if entry.exists()}


def die_with_parent(lifeline: int) -> None:
    """Kill this process group when the lifeline pipe closes, as it does however the workbench ends."""
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":  # the kernel does it, even while a tool holds the interpreter's lock
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        return

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


def keep_from_children(channel: int) -> None:
    """A forked child that kept the channel could answer in our place, or hide our death."""

    def replace_channel() -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, channel, inheritable=False)
        os.close(nothing)

    os.set_inheritable(channel, False)
    os.register_at_fork(after_in_child=replace_channel)


def serve_forks(channel: int) -> int:
    """Start a copy of this process for each set of descriptors that arrives. In the copy, return its own channel."""
    requests = socket.socket(fileno=channel)
    on_child_exit = signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no copy has to be waited for
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not descriptors:
            os._exit(0)
        if os.fork() == 0:
            requests.detach()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            new_channel = _become_worker(*descriptors)
            signal.signal(signal.SIGCHLD, on_child_exit)
            return new_channel
        for descriptor in descriptors:
            os.close(descriptor)


def _become_worker(channel: int, lifeline: int, output: int, status: int) -> int:
    """Fork once more. The workbench is not the worker's parent, so this process stays to report how it ended."""
    os.setsid()
    die_with_parent(lifeline)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    worker = os.fork()
    if worker == 0:
        os.close(status)
        return channel
    os.close(channel)
    try:
        _, wait_status = os.waitpid(worker, 0)
        os.write(status, b"%d" % os.waitstatus_to_exitcode(wait_status))
    finally:
        os.killpg(0, signal.SIGKILL)
    raise AssertionError("this process has killed itself")
