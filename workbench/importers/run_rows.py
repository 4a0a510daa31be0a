"""Reads a file as rows for a table of runs.

A file whose records are each a whole run is read one record at a time, so its first rows come at once and no session
stays in memory. Any other file is imported whole. Both ways give the same rows.
"""

import os
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from workbench.analysis.runs import RunRow, has_separate_runs, row_of, runs_in
from workbench.errors import InputError
from workbench.importers.conversations import MAX_INTERLEAVED
from workbench.importers.dialects import convert_message
from workbench.importers.inspect_logs import split_json_log
from workbench.importers.reading import read_session
from workbench.importers.records import left_out_messages, require_readable_size
from workbench.importers.run_records import placed_records
from workbench.importers.transcripts import add_plain_records, file_time, has_own_format
from workbench.importers.writer import StepWriter
from workbench.session.file import is_session_file
from workbench.session.steps import Fork, Step, User
from workbench.session.tree import Branch, Session
from workbench.session.values import parse_json

S = TypeVar("S", bound=Step)

_SMALL_FILE_BYTES = 100_000  # looking for separate records in one of these would cost more than it could save
_ANY_TIME = 1  # at which a run without timestamps begins. A row shows only durations


class NotSeparateRuns(Exception):
    """A file's records cannot be read one at a time: some belong together, or one is damaged or holds several runs."""


class _UncheckedSession(Session):
    """A session that is only summarised. It skips the slow check that each step could be saved.

    A step without a time takes that of the step before it, so its writer needs no `default_time`.
    """

    def add(self, step: S, parent: int | None = None) -> S:
        parent = self.head if parent is None else parent
        number, at = 0, step.at or _ANY_TIME
        if parent:
            previous = self.steps[parent]
            number, at = previous.number, step.at or previous.at
        if parent != self._last_id or at <= 0:  # only a step that follows the latest one is sure not to fork
            return super().add(structs.replace(step, at=at), parent)
        if step.numbered:
            number += 1
        step = structs.replace(step, id=parent + 1, parent=parent, number=number, at=at)
        self._attach(step)
        return step


def begins_with_separate_runs(path: Path) -> bool:
    """Whether the first two records of a file are each a whole run."""
    with suppress(NotSeparateRuns, InputError, OSError):
        return len(list(islice(rows_by_record(path, []), 2))) == 2
    return False


def is_worth_reading_by_record(path: Path) -> bool:
    return path.stat().st_size > _SMALL_FILE_BYTES and path.is_file() and not is_session_file(path)


def rows_by_record(path: Path, problems: list[str]) -> Iterator[RunRow]:
    """Yield a row for each record. This may raise `NotSeparateRuns` at any point, which makes the earlier rows void."""
    require_readable_size(path)
    if split_json_log(path):  # as one record, it would be parsed whole only to find that out
        raise NotSeparateRuns
    started = cache(partial(file_time, path))  # it reads the whole file, so it waits until a run is opened
    recent: deque[RunRow] = deque(maxlen=MAX_INTERLEAVED)
    left_out: Counter[str] = Counter()
    number = 0
    for location, offset, data in placed_records(path):
        load = partial(_load_record, path, location, offset, len(data), zlib.crc32(data), started)
        try:
            session: Session = _UncheckedSession()
            unread = _import_record(session, path, location, msgspec.json.decode(data))
            row = row_of(session, session.branch, path, number + 1, load)
        except (ValueError, RecursionError):  # such as NaN or half an emoji, which the careful way can take
            try:
                session = Session()
                unread = _import_record(session, path, location, parse_json(data), _ANY_TIME)
            except ValueError:
                if not number:
                    raise NotSeparateRuns from None
                problems.append(f"{location} is damaged and was skipped: it is not JSON")
                continue
            row = row_of(session, session.branch, path, number + 1, load)
        # In a log of requests, each repeats the messages of the one before.
        for earlier in recent:
            if earlier.message == row.message and row.index.may_continue(earlier.index):
                raise NotSeparateRuns
        problems += session.problems
        if unread:
            left_out.update(unread)
        recent.append(row)
        number += 1
        yield row
    problems += left_out_messages(path.name, left_out)


def _import_record(session: Session, path: Path, location: str, value: object, started: float = 0) -> Counter[str]:
    """Import one run into an empty session, and return the counts of what was left out."""
    if has_own_format(value) or convert_message(value):
        raise NotSeparateRuns
    left_out: Counter[str] = Counter()
    try:
        add_plain_records(StepWriter(session, default_time=started), [(location, value)], path.name, left_out)
    except InputError:
        raise NotSeparateRuns from None
    # Without a first message it is a response, whose request is another record.
    if len(session.branches) > 1 or not _begins_with_message(session.branch):
        raise NotSeparateRuns
    return left_out


def _begins_with_message(branch: Branch) -> bool:
    return isinstance(next((step for step in branch.steps if step.numbered), None), User)


def _load_record(
    path: Path, location: str, offset: int, size: int, checksum: int, started: Callable[[], float]
) -> Session:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
        if zlib.crc32(data) != checksum:
            raise InputError(f"{path} has changed since its runs were listed. Open it again.")
        session = Session()
        left_out = _import_record(session, path, location, parse_json(data), started())
        session.problems += left_out_messages(location, left_out)
        return session
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {location}: {error}.") from error


def row_of_small_file(path: Path, problems: list[str]) -> RunRow | None:
    """Return the row of a small file that is one record with one run, or None for any other file.

    A folder may hold thousands of those, for which finding out the size and the format would cost the most.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hold up the listing
        try:
            data = os.read(descriptor, _SMALL_FILE_BYTES)
        finally:
            os.close(descriptor)
        if len(data) == _SMALL_FILE_BYTES:
            return None
        session = _UncheckedSession()
        left_out = _import_record(session, path, path.name, msgspec.json.decode(data, type=dict))
        row = row_of(session, session.branch, path, 1, partial(_load_branch, path, 1))
    except (NotSeparateRuns, ValueError, RecursionError, OSError):
        return None
    problems += session.problems + left_out_messages(path.name, left_out)
    return row


def rows_of_file(path: Path, problems: list[str]) -> list[RunRow]:
    """Import a whole file, and return a row for each of its runs."""
    try:
        session = read_session(path, into=_UncheckedSession())
        rows = rows_of_session(session, path)
    except (ValueError, RecursionError):  # a value that only a checked session turns into text
        session = read_session(path)
        rows = rows_of_session(session, path)
    problems += session.problems
    return rows


def rows_of_session(session: Session, path: Path) -> list[RunRow]:
    """Return a row for each run of a session that was read from `path`."""
    is_shared_file = has_separate_runs(session)
    rows = []
    for number, branch in runs_in(session):
        load = partial(copy_run, branch) if is_shared_file else partial(_load_branch, path, number)
        rows.append(row_of(session, branch, path, number, load))
    return rows


def copy_run(branch: Branch) -> Session:
    """Make a session of one run, without the others that its file holds."""
    session = Session()
    new_ids: dict[int, int] = {}
    for step in branch.path():
        if not isinstance(step, Fork):
            new_ids[step.id] = session.add(structs.replace(step, source=new_ids.get(step.source, 0))).id
    return session


def _load_branch(path: Path, number: int) -> Session:
    session = read_session(path)
    if number > len(session.branches):
        raise InputError(f"{path} has changed since its runs were listed. Open it again.")
    session.switch(session.branches[number - 1])
    return session
