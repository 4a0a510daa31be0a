"""A session: a tree of steps, the branch in view, and the file that keeps them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from workbench.errors import InputError, StorageError
from workbench.session.file import HeadRecord, SessionFile, SpansRecord, refuse_existing
from workbench.session.history import History, HistoryCache
from workbench.session.inferred_errors import is_inferred_error
from workbench.session.spans import Span
from workbench.session.spec import AgentSpec
from workbench.session.steps import LATEST_TIME, Call, Fork, Reply, Result, Setup, Start, Step, User
from workbench.session.values import storable
from workbench.session.wrappers import headline_of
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
        """The index of its whole path. It is built on first use, and updated as the branch grows."""
        if self._history is None:
            self._history = self.histories.of(self.path())
        return self._history

    def append(self, step: Step) -> None:
        """Extend the branch in memory only. To save a step, use `Session.add`."""
        self.steps.append(step)
        if self._history:
            self._history.add(step)

    @property
    def fork(self) -> Fork | None:
        """The step that begins it, or None for the trunk."""
        return self.steps[0] if self.steps and isinstance(self.steps[0], Fork) else None

    @property
    def tip(self) -> int:
        """The id of its last step, or 0 if it has none."""
        return self.steps[-1].id if self.steps else 0

    def path(self, length: int | None = None) -> list[Step]:
        """Return the steps from the root to its tip, or only through the first `length` of its own steps."""
        segments = [self.steps[:length]]
        branch = self
        while branch.parent:
            segments.append(branch.parent.steps[: branch.shared])
            branch = branch.parent
        path = segments.pop()
        while segments:
            path += segments.pop()
        return path

    def numbered(self, number: int) -> Step:
        """Return the step that the history shows with this number, or raise an error."""
        path = self.path()
        for step in path:
            if step.numbered and step.number == number:
                return step
        count = path[-1].number if path else 0
        raise InputError(f"There is no step {number}: this branch has {count}.")


class Session:
    """A tree of steps that only grows, and the branch in view. With a file, each step is saved as it is added."""

    def __init__(self) -> None:
        """Make an empty session in memory. `save_to` gives it a file."""
        self.steps: dict[int, Step] = {}
        self.branches = [Branch(HistoryCache())]
        self.branch = self.branches[0]  # the one in view
        self.setups: list[Setup] = []
        self.spans: dict[int, tuple[Span, ...]] = {}  # by step id. `sources.finder` finds them
        self.steps_by_span: dict[Span, list[int]] = {}
        self.source_files: dict[str, Span] = {}  # every file that has a span, with its latest one
        self.has_recorded_requests = False  # whether a reply has the request that another program sent for it
        self.writes = Writes()
        self.problems: list[str] = []  # damage found while reading
        self.listeners: list[Callable[[Step | HeadRecord], None]] = []  # called with each record once it is written
        self.read_only = ""  # why nothing can be added; empty if the session is writable
        self._file: SessionFile | None = None
        # By step id: its branch, and how many of that branch's own steps lead up to and include it.
        self._positions: dict[int, tuple[Branch, int]] = {0: (self.branch, 0)}
        self._last_id = 0
        self._unsaved_spans: list[SpansRecord] = []  # found while there was no file to write to
        self._batching = False
        self._unannounced: list[Step | HeadRecord] = []
        self._switched_while_read_only = False  # so the file does not record which branch is in view

    @classmethod
    def of(cls, steps: Iterable[Step], spans: Mapping[int, tuple[Span, ...]], head: int) -> "Session":
        """Make a session in memory of steps that have their ids, parents first, with the branch of `head` in view."""
        session = cls()
        for step in steps:
            session._attach(step)
        for step_id, spans_of_step in spans.items():
            session._index_spans(SpansRecord(step_id, spans_of_step))
        session.branch = session.branch_of(head)
        return session

    # The file

    @classmethod
    def read(cls, path: Path) -> "Session":
        """Open a session file read-only. `take_over` makes it writable."""
        session = cls()
        session._file = SessionFile(path)
        session.read_only = f"{path} was opened read-only."
        session.refresh(growing=False)
        return session

    @property
    def file(self) -> Path | None:
        """The path of its file, or None if it is only in memory."""
        return self._file.path if self._file else None

    def refresh(self, *, growing: bool = True) -> None:
        """Read what another process has appended. `growing` says that the last line may be only half written."""
        assert self._file
        known_problems = set(self.problems)
        for record in self._file.read(growing=growing):
            if isinstance(record, Step):
                self._apply_stored(record)
            elif isinstance(record, SpansRecord):
                self._index_spans(record)
            elif record.at in self._positions:
                self._apply(record)
        self.problems += [problem for problem in self._file.problems if problem not in known_problems]
        self._file.problems.clear()
        self._notify_listeners()

    def take_over(self) -> None:
        """Become the file's only writer. If that is not possible, raise an error and stay read-only."""
        assert self._file
        try:
            self._file.lock()
        except (InputError, StorageError) as error:
            self.read_only = str(error)
            raise
        self.refresh(growing=False)
        self.read_only = ""
        for spans in self._unsaved_spans:  # in order, since a step's later record replaces its earlier one
            self._file.queue(spans)
        self._unsaved_spans = []
        if self._switched_while_read_only:
            self._file.queue(HeadRecord(self.head))
            self.flush()

    def save_to(self, path: Path) -> None:
        """Keep the session in a new file from now on. The file is created by the next step or `flush`."""
        refuse_existing(path)
        self.close()
        self._file = SessionFile(path)
        self.read_only = ""
        for step in self.steps.values():
            self._file.queue(step)
        self._unsaved_spans = []
        for step_id, spans in self.spans.items():
            self._file.queue(SpansRecord(step_id, spans))
        if len(self.branches) > 1:
            self._file.queue(HeadRecord(self.head))

    @property
    def unsaved(self) -> list[Step]:
        """The steps that wait in memory because they could not be written."""
        return self._file.unsaved_steps if self._file else []

    def require_room(self) -> None:
        """Raise an error if the file is too large for the run to go on."""
        if self._file:
            self._file.require_room()

    def flush(self, *, sync: bool = False) -> None:
        """Write what is unsaved, then notify the listeners. Inside `together`, this waits for the block's end."""
        if self._batching:
            return
        try:
            if self._file:
                self._file.flush(sync=sync)
        finally:
            self._notify_listeners()

    def _notify_listeners(self) -> None:
        records, self._unannounced = self._unannounced, []
        for record in records:
            for listener in self.listeners:
                listener(record)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Save all the steps that are added inside the `with` block in one write."""
        was_batching, self._batching = self._batching, True
        try:
            yield
        finally:
            self._batching = was_batching
            self.flush()

    def close(self) -> None:
        """Release the file's lock."""
        if self._file:
            self._file.close()

    # Lookups

    @property
    def head(self) -> int:
        """The id of the last step of the branch in view."""
        return self.branch.tip

    @property
    def title(self) -> str:
        """The start of the first message."""
        return next((headline_of(step) for step in self.steps.values() if isinstance(step, User)), "")

    @property
    def trunk_label(self) -> str:
        """What to call the first branch. Among the separate runs of a log, it is not the original of the others."""
        second = self.branches[1].fork if len(self.branches) > 1 else None
        is_log_of_runs = second is not None and not second.parent and not self.file and self.external
        return "first run" if is_log_of_runs else "original"

    @property
    def external(self) -> AgentSpec | None:
        """The external program's agent, if the session began as an import or under attach."""
        # A side call may have come before the first request of the conversation, which is the trunk.
        on_trunk = (setup for setup in self.setups if self.branch_of(setup.id) is self.branches[0])
        first = next(on_trunk, self.setups[0]).spec if self.setups else None
        return first if first and first.external else None

    def snapshot(self, branch: Branch) -> "Session":
        """Return a copy in memory with `branch` in view, which a thread can read while this session grows."""
        return Session.of(self.steps.values(), {}, branch.tip)

    def branch_of(self, step_id: int) -> Branch:
        """Return the branch that a step was added to. Later forks of that branch have the step on their path too."""
        return self._positions[step_id][0]

    def path(self, tip: int | None = None) -> list[Step]:
        """Return the steps from the root to `tip`, by default to the head."""
        branch, length = self._positions[self.head if tip is None else tip]
        return branch.path(length)

    def call_of(self, step: Result | Start) -> Call | None:
        """Return the call that a result or a start belongs to. Only in a damaged file is there none."""
        earlier = self.steps.get(step.parent)
        while earlier and not (isinstance(earlier, Reply) and earlier.scope == step.scope):
            earlier = self.steps.get(earlier.parent)
        calls = earlier.calls if isinstance(earlier, Reply) else []
        return calls[step.index] if 0 <= step.index < len(calls) else None

    def caller_of(self, step: Step) -> Call | None:
        """Return the main agent's call within which a sub-agent took this step."""
        earlier: Step | None = step
        while earlier and not (isinstance(earlier, Reply) and not earlier.scope):
            earlier = self.steps.get(earlier.parent)
        calls = earlier.calls if isinstance(earlier, Reply) else []
        return next((call for call in calls if f"{step.scope}/".startswith(f"{call.inner_scope}/")), None)

    def has_inferred_error(self, result: Result) -> bool:
        """Whether a result reads as an error, although it is not flagged as one."""
        invocations = self.branch_of(result.id).history.by_step.get(result.id, [])
        return any(is_inferred_error(result, invocation.spec) for invocation in invocations)

    # Changes

    def add(self, step: S, parent: int | None = None) -> S:
        """Save a step after `parent`, by default after the head, and return it with its id and number.

        If another step already follows `parent`, this forks.
        """
        parent = self.head if parent is None else parent
        with self.together():
            if not isinstance(step, Fork) and parent != self.branch_of(parent).tip:
                parent = self.add(Fork(), parent).id
            number = self.steps[parent].number if parent else 0
            if step.numbered:
                number += 1
            at = step.at if 0 < step.at <= LATEST_TIME else time.time()
            step = storable(structs.replace(step, id=self._last_id + 1, parent=parent, number=number, at=at))
            self._record(step)
        return step

    def add_spans(self, step_id: int, spans: tuple[Span, ...]) -> None:
        """Keep where a step's text came from. That is saved with the next write."""
        record = storable(SpansRecord(step_id, spans))
        self._index_spans(record)
        if self._file and not self.read_only:
            self._file.queue(record)
        else:
            self._unsaved_spans.append(record)

    def _index_spans(self, record: SpansRecord) -> None:
        if record.step not in self.steps:
            return
        self.spans[record.step] = record.spans
        for span in record.spans:
            if span.omitted:  # nothing of it is ever sent
                continue
            self.steps_by_span.setdefault(span, []).append(record.step)
            self.source_files[span.file] = span

    def switch(self, branch: Branch) -> None:
        """Bring a branch into view. A writable session records that, so it reopens on the same branch."""
        if self.read_only:
            self._switched_while_read_only = True
            self._apply(HeadRecord(branch.tip))
            self._notify_listeners()
        elif branch is not self.branch:
            self._record(HeadRecord(branch.tip))
            self.flush()

    def _record(self, record: Step | HeadRecord) -> None:
        """Queue a new record for the file, and apply it in memory."""
        if self.read_only:
            raise InputError(self.read_only)
        if self._file:
            self._file.queue(record)
        self._apply(record)

    def _apply_stored(self, step: Step) -> None:
        """Apply a step from the file. If its parent was on a damaged line, it follows the latest step instead."""
        if step.id in self._positions:
            self.problems.append(f"Step id {step.id} is used twice; the second was skipped.")
            return
        if step.parent not in self._positions:
            self.problems.append(f"The step before step {step.number} is missing.")
            step = structs.replace(step, parent=self._last_id)
        self._apply(step)

    def _apply(self, record: Step | HeadRecord) -> None:
        if isinstance(record, HeadRecord):
            self.branch = self.branch_of(record.at)
        else:
            self._attach(record)
        self._unannounced.append(record)

    def _attach(self, step: Step) -> None:
        """Put a step into the tree, on a new branch if it is a fork or its parent already has a child."""
        branch, length = self._positions[step.parent]
        if type(step) is Fork or length < len(branch.steps):
            branch = Branch(branch.histories, branch, length)
            self.branches.append(branch)
        branch.append(step)
        self.steps[step.id] = step
        self._positions[step.id] = (branch, len(branch.steps))
        if step.id > self._last_id:
            self._last_id = step.id
        # Every step of every file passes here, and `isinstance` is slow to say no for these classes.
        if type(step) is Setup:
            self.setups.append(step)
        elif type(step) is Reply and step.wire:
            self.has_recorded_requests = True
        elif type(step) is Start:
            if call := self.call_of(step):
                self.writes.start(call, branch)
        elif type(step) is Result and self.writes.in_doubt:
            call = self.call_of(step)
            if call:
                self.writes.settle(call, step, branch)
