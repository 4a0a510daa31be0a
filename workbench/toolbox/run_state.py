"""The tool processes of one run: a session, a sample or a test."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeVar, cast


class RunProcesses(Protocol):
    def retire(self) -> None:
        """End each process as soon as it is idle."""


P = TypeVar("P", bound=RunProcesses)


class RunState:
    """Holds what each provider has started for one run, so that no other run gets it and it ends with the run."""

    def __init__(self) -> None:
        self._processes: dict[object, RunProcesses] = {}
        self.opened: dict[str, bool] = {}  # the files that its Python tools opened, each with whether they wrote it

    def note_opened(self, opened: dict[str, bool]) -> None:
        for path, is_written in opened.items():
            self.opened[path] = is_written or self.opened.get(path, False)

    def processes(self, owner: object, create: Callable[[], P]) -> P:
        """This run's processes of `owner`, which `create` makes at their first use."""
        if owner not in self._processes:
            self._processes[owner] = create()
        return cast(P, self._processes[owner])

    def close(self) -> None:
        """End the processes. A later call starts new ones."""
        while self._processes:
            self._processes.popitem()[1].retire()

    def close_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """`close` for a finalizer, which may run in any thread. Once the loop is closed, the toolbox has ended them."""
        if not loop.is_closed():
            loop.call_soon_threadsafe(self.close)
