"""A session: a tree of steps, the branch in view, and the file that keeps them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from workbench.errors import InputError, StorageError
from workbench.session.file import HeadRecord, SessionFile, refuse_existing
from workbench.session.history import History, HistoryCache
from workbench.session.spec import AgentSpec
from workbench.session.steps import LATEST_TIME, Call, Fork, Reply, Result, Setup, Start, Step, User
from workbench.session.values import storable
from workbench.session.writes import Writes

S = TypeVar("S", bound=Step)


@dataclass(eq=False)
class Branch:
    """A chain of steps that only grows. Every branch but the trunk begins with a `Fork`."""

    histories: HistoryCache  # shared by all the branches of a session
    parent: "Branch | None" = None
    shared: int = 0  # how many of the parent's own steps come before it
    steps: list[Step] = field(default_factory=list)
    _history: History | None = None

    @property
    def history(self) -> History:
        """Its whole path, indexed. Built on first use and kept up as the branch grows."""
        if self._history is None:
            self._history = self.histories.of(self.path())
        return self._history

    def append(self, step: Step) -> None:
        self.steps.append(step)
        if self._history:
            self._history.add(step)

    @property
    def fork(self) -> Fork | None:
        return self.steps[0] if self.steps and isinstance(self.steps[0], Fork) else None

    @property
    def tip(self) -> int:
        return self.steps[-1].id if self.steps else 0

    def path(self, length: int | None = None) -> list[Step]:
        """The steps from the root to its tip, or through the first `length` of its own."""
        pieces = [self.steps[:length]]
        branch = self
        while branch.parent:
            pieces.append(branch.parent.steps[: branch.shared])
            branch = branch.parent
        path = pieces.pop()
        while pieces:
            path += pieces.pop()
        return path

    def numbered(self, number: int) -> Step:
        """The step that the history shows with this number."""
        path = self.path()
        for step in path:
            if step.numbered and step.number == number:
                return step
        raise InputError(f"There is no step {number}: this branch has {path[-1].number if path else 0}.")


class Session:
    def __init__(self) -> None:
        """An empty session in memory. `save_to` gives it a file."""
        self.steps: dict[int, Step] = {}
        self.branches = [Branch(HistoryCache())]
        self.branch = self.branches[0]  # the one in view
        self.setups: list[Setup] = []
        self.writes = Writes()
        self.problems: list[str] = []  # damage found while reading
        self.listeners: list[Callable[[Step | HeadRecord], None]] = []  # told of each record after it is written
        self.read_only = ""  # why nothing can be added
        self._file: SessionFile | None = None
        self._places: dict[int, tuple[Branch, int]] = {0: (self.branch, 0)}
        self._last_id = 0
        self._batching = False
        self._untold: list[Step | HeadRecord] = []
        self._looked_around = False  # the view was switched while read-only, so the file does not know

    # The file

    @classmethod
    def read(cls, path: Path) -> "Session":
        """Open a session to look at. `take_over` makes it writable."""
        session = cls()
        session._file = SessionFile(path)
        session.read_only = f"{path} was opened read-only."
        session.refresh(growing=False)
        return session

    @property
    def file(self) -> Path | None:
        return self._file.path if self._file else None

    def refresh(self, *, growing: bool = True) -> None:
        """Take in what another process has appended."""
        assert self._file
        told = set(self.problems)
        for record in self._file.read(growing=growing):
            if isinstance(record, Step):
                self._take_in(record)
            elif record.at in self._places:
                self._apply(record)
        self.problems += [problem for problem in self._file.problems if problem not in told]
        self._file.problems.clear()
        self._tell_listeners()

    def take_over(self) -> None:
        """Become the file's one writer, or raise and stay a reader."""
        assert self._file
        try:
            self._file.lock()
        except (InputError, StorageError) as error:
            self.read_only = str(error)
            raise
        self.refresh(growing=False)
        self.read_only = ""
        if self._looked_around:
            self._file.queue(HeadRecord(self.head))
            self.flush()

    def save_to(self, path: Path) -> None:
        """Keep the session in a new file from now on. The file appears with the first step after this."""
        refuse_existing(path)
        self.close()
        self._file = SessionFile(path)
        self.read_only = ""
        for step in self.steps.values():
            self._file.queue(step)
        if len(self.branches) > 1:
            self._file.queue(HeadRecord(self.head))

    @property
    def unsaved(self) -> list[Step]:
        """The steps that wait in memory because the file would not take them."""
        return self._file.unsaved_steps if self._file else []

    def require_room(self) -> None:
        if self._file:
            self._file.require_room()

    def flush(self, *, sync: bool = False) -> None:
        if self._batching:
            return
        try:
            if self._file:
                self._file.flush(sync=sync)
        finally:
            self._tell_listeners()

    def _tell_listeners(self) -> None:
        records, self._untold = self._untold, []
        for record in records:
            for listener in self.listeners:
                listener(record)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Save the steps added inside with one write."""
        outer, self._batching = self._batching, True
        try:
            yield
        finally:
            self._batching = outer
            self.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()

    # Looking

    @property
    def head(self) -> int:
        return self.branch.tip

    @property
    def title(self) -> str:
        return next((step.headline for step in self.steps.values() if isinstance(step, User)), "")

    @property
    def external(self) -> AgentSpec | None:
        """The agent of the other program that this session began in, if it did."""
        first = self.setups[0].spec if self.setups else None
        return first if first and first.external else None

    def snapshot(self, branch: Branch) -> "Session":
        """A copy in memory with `branch` as its current one, for a thread to read while this one grows."""
        twin = Session()
        for step in self.steps.values():
            twin._place(step)
        twin.branch = twin.branch_of(branch.tip)
        return twin

    def branch_of(self, step_id: int) -> Branch:
        return self._places[step_id][0]

    def path(self, tip: int | None = None) -> list[Step]:
        """The steps from the root to `tip`, by default to the head."""
        branch, length = self._places[self.head if tip is None else tip]
        return branch.path(length)

    def call_of(self, step: Result | Start) -> Call | None:
        """The call that a step answers. Only a damaged file has a result without one."""
        earlier = self.steps.get(step.parent)
        while earlier and not (isinstance(earlier, Reply) and earlier.scope == step.scope):
            earlier = self.steps.get(earlier.parent)
        calls = earlier.calls if isinstance(earlier, Reply) else []
        return calls[step.index] if 0 <= step.index < len(calls) else None

    # Growing

    def add(self, step: S, parent: int | None = None) -> S:
        """Save a step after `parent`, by default after the head. Where a step already follows, this forks."""
        parent = self.head if parent is None else parent
        with self.together():
            if not isinstance(step, Fork) and parent != self.branch_of(parent).tip:
                parent = self.add(Fork(), parent).id
            number = (self.steps[parent].number if parent else 0) + step.numbered
            at = step.at if 0 < step.at <= LATEST_TIME else time.time()
            step = storable(structs.replace(step, id=self._last_id + 1, parent=parent, number=number, at=at))
            self._record(step)
        return step

    def switch(self, branch: Branch) -> None:
        if self.read_only:
            self._looked_around = True
            self._apply(HeadRecord(branch.tip))
            self._tell_listeners()
        elif branch is not self.branch:
            self._record(HeadRecord(branch.tip))
            self.flush()

    def _record(self, record: Step | HeadRecord) -> None:
        if self.read_only:
            raise InputError(self.read_only)
        if self._file:
            self._file.queue(record)
        self._apply(record)

    def _take_in(self, step: Step) -> None:
        """Apply a step from the file, joining up the tree where lines were lost."""
        if step.id in self._places:
            self.problems.append(f"Step id {step.id} is used twice; the second was skipped.")
            return
        if step.parent not in self._places:
            self.problems.append(f"The step before step {step.number} is missing.")
            step = structs.replace(step, parent=self._last_id)
        self._apply(step)

    def _apply(self, record: Step | HeadRecord) -> None:
        if isinstance(record, HeadRecord):
            self.branch = self.branch_of(record.at)
        else:
            self._place(record)
        self._untold.append(record)

    def _place(self, step: Step) -> None:
        branch, length = self._places[step.parent]
        if isinstance(step, Fork) or length < len(branch.steps):
            branch = Branch(branch.histories, branch, length)
            self.branches.append(branch)
        branch.append(step)
        self.steps[step.id] = step
        self._places[step.id] = (branch, len(branch.steps))
        self._last_id = max(self._last_id, step.id)
        if isinstance(step, Setup):
            self.setups.append(step)
        elif isinstance(step, Start) and (call := self.call_of(step)):
            self.writes.start(call, branch)
        elif isinstance(step, Result) and self.writes.in_doubt and (call := self.call_of(step)):
            self.writes.settle(call, step, branch)
