"""Noting which files the project's code opens, so that a test's lock can cover them."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from workbench.toolbox.worker.sources import is_installed

_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect", "subprocess.Popen", "os.system"})
_WORD = re.compile(r"[^\s\"'`;|&<>()=]+")
_MAX_WORDS = 200  # of one command


class FileWatch:
    """Follows Python's audit events. Of another process, only the files that its command names can be known."""

    def __init__(self) -> None:
        self._opened: dict[str, bool] = {}  # by absolute path: whether it was written
        self._is_on = False
        sys.addaudithook(self._on_event)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._is_on = True
        try:
            yield
        finally:
            self._is_on = False

    def report(self, *, forget: bool) -> dict[str, bool]:
        """The files and listed directories so far, each with whether it was written."""
        opened = dict(self._opened)
        if forget:
            self._opened.clear()
        return opened

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self._is_on:
            return
        with suppress(TypeError, ValueError, OSError):  # a descriptor, or a bad path, which the call itself reports
            if "importlib" in sys._getframe(1).f_code.co_filename:
                return
            if event == "open":
                self._note(arguments[0], is_written=bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC)))
            elif event == "subprocess.Popen":
                self._note_command(arguments[1], arguments[2] or "")
            elif event == "os.system":
                self._note_command(arguments[0], "")
            elif event == "sqlite3.connect":
                self._note(os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0])
            else:
                self._note(arguments[0] or ".")

    def _note_command(self, command: Any, directory: Any) -> None:
        parts = [os.fsdecode(part) for part in (command if isinstance(command, list | tuple) else [command])]
        for word in [*parts, *_WORD.findall(" ".join(parts))][:_MAX_WORDS]:
            path = os.path.join(os.fsdecode(directory), word)  # noqa: PTH118 (as below)
            if os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name that is too long)
                self._note(path)

    def _note(self, file: Any, *, is_written: bool = False) -> None:
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100 (a link must keep its own name)
        if not is_installed(path):
            self._opened[path] = is_written or self._opened.get(path, False)
