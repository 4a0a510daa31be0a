"""Answer the workbench's requests, one at a time, until it goes away. `launch.py` starts this."""

import contextlib
import faulthandler
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workbench.toolbox.worker import sources
from workbench.toolbox.worker.calling import call
from workbench.toolbox.worker.discovery import ToolRegistry
from workbench.toolbox.worker.file_watch import FileWatch
from workbench.toolbox.worker.forking import ImportWatch, die_with_parent, keep_from_children, serve_forks

if TYPE_CHECKING:
    from workbench.toolbox.worker.workspace import Workspace

Message = dict[str, Any]


class Worker:
    """What one process has imported. Each public method answers one kind of request."""

    def __init__(self) -> None:
        self._watch = ImportWatch()
        self._files = FileWatch()
        self._registry = ToolRegistry({})
        self._workspace: Workspace | None = None

    def unpack(self, archive: int) -> Message:
        """In a sandbox, fill the working directory with the copy of the agent folder."""
        from workbench.toolbox.worker.workspace import Workspace

        self._workspace = Workspace(archive)
        return {}

    def settle(self) -> Message:
        """In a sandbox, after `load`: say whether forks of this process can serve one run after another."""
        assert self._workspace
        return {"can_fork": self._workspace.is_untouched() and self._watch.can_fork()}

    def add_files(self, archive: str) -> Message:
        """In a sandbox, add files to the working directory. The archive is in base64."""
        assert self._workspace
        self._workspace.add_files(archive)
        return {}

    def reset(self) -> Message:
        """In such a fork, put the sandbox back as it began."""
        assert self._workspace
        self._workspace.reset()
        return {}

    def preload(self, libraries: list[str]) -> Message:
        """Import installed packages, and none of the project's own code."""
        for name in libraries:
            with contextlib.suppress(Exception):  # a tool file that needs it will report the error
                importlib.import_module(name)
        return {"can_fork": self._watch.can_fork()}

    def load(self, files: dict[str, str]) -> Message:
        """Import the tool files, given as their text by path."""
        sources.install(files)
        with self._files.watching():
            self._registry = ToolRegistry(files)
        return {}

    def describe(self) -> Message:
        """List the tools, and what importing them did."""
        return self._registry.describe() | {
            "python_version": sys.version.split()[0],
            "modules": sources.project_modules,
            "can_fork": self._watch.can_fork(),
            "libraries": self._watch.libraries(),
            "opened": self._opened(forget=False),
        }

    def call(self, **request: Any) -> Message:
        """Run one of the project's tools."""
        return self._with_effects(lambda: call(self._registry, **request))

    def builtin(self, name: str, arguments: Message) -> Message:
        """Run bash, read, write or edit."""
        from workbench.toolbox.worker.shell import run_builtin

        return self._with_effects(lambda: run_builtin(name, arguments))

    def function(self, path: str, name: str, argument: Message) -> Message:
        """Call a function of one of the project's files, which need not be a tool file."""
        from workbench.toolbox.worker.functions import call_function

        return self._with_effects(lambda: call_function(path, name, argument))

    def _with_effects(self, work: Callable[[], Message]) -> Message:
        with self._files.watching():
            reply = work()
        files = self._workspace.changes() if self._workspace else []
        return reply | {"files": files, "modules": sources.project_modules, "opened": self._opened(forget=True)}

    def _opened(self, *, forget: bool) -> dict[str, bool]:
        """A write in a sandbox leaves the real file as it was."""
        opened = self._files.report(forget=forget)
        return dict.fromkeys(opened, False) if self._workspace else opened


def _serve(worker: Worker, channel: int) -> bool:
    """Answer requests. Returns True if one asks this process to become a template, and False when they end."""
    keep_from_children(channel)
    handlers: dict[str, Any] = {
        method.__name__: method
        for method in (
            worker.unpack,
            worker.settle,
            worker.add_files,
            worker.reset,
            worker.preload,
            worker.load,
            worker.describe,
            worker.call,
            worker.builtin,
            worker.function,
        )
    }
    with os.fdopen(channel, "rb", closefd=False) as requests, os.fdopen(channel, "wb", closefd=False) as replies:
        for line in requests:
            kind, fields = json.loads(line)
            reply = handlers[kind](**fields) if kind in handlers else {}
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):  # a tool may have closed or replaced it
                    stream.flush()
            data = json.dumps(reply).encode()
            replies.write(len(data).to_bytes(8, "big") + data)
            replies.flush()
            if kind == "become_template":
                return True
    return False


def main() -> None:
    channel, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]
    faulthandler.enable()
    die_with_parent(lifeline)
    worker = Worker()
    while _serve(worker, channel):
        channel = serve_forks(channel)  # which returns only in a new process
