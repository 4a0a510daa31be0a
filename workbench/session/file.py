"""A session on disk: a header line, then one JSON record per line, only ever appended."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct, structs

from workbench.errors import InputError, StorageError
from workbench.session.spans import Span
from workbench.session.steps import Fork, Notice, Reply, Result, Setup, Start, Step, Stop, User
from workbench.session.values import MAX_RECORD_BYTES, MAX_RECORD_NESTING, check_nesting
from workbench.util.json_fields import Json

FORMAT = "workbench-session"
VERSION = 1
MAX_FILE_BYTES = 1_000_000_000
FULL_BYTES = MAX_FILE_BYTES // 2  # no action begins past this, so one that has begun has room for its step


class SessionHeader(Struct):
    """The first line of a session file."""

    format: str
    version: int


class HeadRecord(Struct, tag_field="kind", tag="head"):
    """Records that the user switched to the branch that holds the step `at`."""

    at: int


class SpansRecord(Struct, tag_field="kind", tag="spans"):
    """Records which files the text of the step with the id `step` came from."""

    step: int
    spans: tuple[Span, ...]


class _BlobRecord(Struct, tag_field="kind", tag="blob"):
    """A prompt, skill or tool, stored once however many setups hold it."""

    hash: str
    value: Any


class _StoredSetup(Step, frozen=True, kw_only=True, tag="setup"):
    spec: Json = msgspec.field(name="blueprint")  # with hashes in place of its prompt, skills and tools
    folder: str = ""
    spliced: bool = False
    meta: Json = msgspec.field(default_factory=dict)


class _StoredStop(Stop, frozen=True, kw_only=True, tag="stop"):
    reason: Any  # a file may name a cause that is not in `StopReason`


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(
    User | Notice | Reply | Result | Start | _StoredStop | Fork | HeadRecord | SpansRecord | _BlobRecord | _StoredSetup
).decode


def header_of(line: bytes) -> SessionHeader | None:
    """Parse a file's first line. Return None if the file is not a session."""
    try:
        header = msgspec.json.decode(line.decode("utf-8-sig"), type=SessionHeader)
    except (ValueError, RecursionError):
        return None
    return header if header.format == FORMAT else None


def is_session_file(path: Path) -> bool:
    """Whether a file begins with a session's header."""
    with path.open("rb") as file:
        return header_of(file.readline(1000)) is not None


def lines_in(file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines of a file. Raise an error, without reading it all, at one that is too long for a record."""
    while line := file.readline(MAX_RECORD_BYTES + 3):  # a record, CRLF, and one byte to show that there is more
        if len(line) > MAX_RECORD_BYTES + 2:
            raise InputError(f"{file.name} has a line of more than {MAX_RECORD_BYTES // 10**6} MB, which is the limit.")
        yield line


def _is_complete_line(line: bytes) -> bool:
    """Whether a line that lacks its line feed is whole all the same: valid JSON, or blank."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return line.isspace()
    return True


def refuse_existing(path: Path) -> None:
    """Raise an error if `path` is a file with anything in it."""
    with suppress(OSError):  # the file does not exist, or the first save will report the problem
        if path.stat().st_size:
            raise InputError(f"{path} already exists, and a session is never overwritten. Choose another name.")


class SessionFile:
    """One session's file. It reads what is new since the last read, and appends under a lock held until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.unsaved_steps: list[Step] = []
        self._descriptor: int | None = None
        self._blobs: dict[str, Any] = {}
        self._offset = 0  # how many bytes have been read or written
        self._line_count = 0
        self._ends_mid_line = False
        self._unsaved_bytes = bytearray()

    @property
    def locked(self) -> bool:
        """Whether this object holds the write lock."""
        return self._descriptor is not None

    def lock(self) -> None:
        """Take the write lock, creating the file if need be. Raise an error if another process holds it."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._cannot_save(error.strerror) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise InputError(f"{self.path} is open in another workbench, so it is read-only here.") from None
        except OSError as error:  # some network drives have no locks
            os.close(descriptor)
            raise self._cannot_save(error.strerror) from error
        self._descriptor = descriptor

    def close(self) -> None:
        """Release the lock. Queued records are not written."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def read(self, *, growing: bool = False) -> Iterator[Step | HeadRecord | SpansRecord]:
        """Yield the new records, and note damaged lines in `problems`.

        In a `growing` file, an incomplete last line is still being written, and is not reported as damage.
        """
        with self.path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILE_BYTES:
                raise InputError(f"{self.path} has {size // 10**6} MB. The limit is {MAX_FILE_BYTES // 10**6} MB.")
            file.seek(self._offset)
            for line in lines_in(file):
                self._ends_mid_line = not line.endswith(b"\n")
                if self._ends_mid_line and self._line_count and not _is_complete_line(line):
                    if not growing:
                        self._report_damage(self._line_count + 1, "it is cut off")
                    if self.locked:  # otherwise its writer may yet finish it, so it is read again next time
                        self._offset += len(line)
                    return
                self._offset += len(line)
                self._line_count += 1
                if self._line_count == 1:
                    self._check_header(line)
                elif not line.isspace():
                    record = self._parse(line)
                    if record is not None:
                        yield record

    def _check_header(self, line: bytes) -> None:
        header = header_of(line)
        if header is None:
            raise InputError(f"{self.path} is not a workbench session.")
        if header.version > VERSION:
            raise InputError(
                f"{self.path} has session format {header.version}, and this workbench reads up to {VERSION}. "
                "Upgrade agent-workbench-tui to open it."
            )

    def _parse(self, line: bytes) -> Step | HeadRecord | SpansRecord | None:
        """Decode one line. Return None for a blob, which is only remembered, and for a damaged line."""
        try:
            record: Step | HeadRecord | SpansRecord | _BlobRecord = _decode(line)
            check_nesting(line, record, MAX_RECORD_NESTING)
            if isinstance(record, _BlobRecord):
                self._blobs[record.hash] = record.value
                return None
            if isinstance(record, _StoredStop):
                fields = structs.asdict(record)
                return Stop.from_code(str(fields.pop("reason")), **fields)
            if isinstance(record, _StoredSetup):
                return self._unpack(record)
            return record
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            self._report_damage(self._line_count, error)
            return None

    def _report_damage(self, number: int, cause: object) -> None:
        self.problems.append(f"{self.path.name}, line {number} is damaged and was skipped: {cause}")

    def _unpack(self, stored: _StoredSetup) -> Setup:
        """Replace the hashes in a stored setup with the blobs that they name."""
        fields = dict(stored.spec)
        fields["prompt"] = self._blobs[fields["prompt"]]
        for name in ("skills", "tools"):
            fields[name] = [self._blobs[digest] for digest in fields[name]]
        return msgspec.convert(structs.asdict(stored) | {"blueprint": fields}, Setup)

    def _pack(self, setup: Setup) -> _StoredSetup:
        """Replace a setup's prompt, skills and tools with the hashes of blobs."""
        fields = msgspec.to_builtins(setup.spec)
        fields["prompt"] = self._store_blob(setup.spec.prompt)
        for name in ("skills", "tools"):
            fields[name] = [self._store_blob(part) for part in fields.get(name, ())]
        return _StoredSetup(**structs.asdict(setup) | {"spec": fields})

    def _store_blob(self, value: Any) -> str:
        """Return the hash of `value`, and queue a blob for it unless the file already has one."""
        digest = hashlib.sha256(_encode(value)).hexdigest()[:20]
        if digest not in self._blobs:
            self._blobs[digest] = value
            self._unsaved_bytes += _encode(_BlobRecord(digest, value)) + b"\n"
        return digest

    def queue(self, record: Step | HeadRecord | SpansRecord) -> None:
        """Encode a record for the next `flush`."""
        if self._line_count == 0:
            self._unsaved_bytes += _encode(SessionHeader(FORMAT, VERSION)) + b"\n"
            self._line_count = 1
        if self._ends_mid_line:  # end the damaged line, or this record would become part of it
            self._unsaved_bytes += b"\n"
            self._ends_mid_line = False
        line = _encode(self._pack(record) if isinstance(record, Setup) else record)
        self._unsaved_bytes += line + b"\n"
        if isinstance(record, Step):
            self.unsaved_steps.append(record)

    def require_room(self) -> None:
        """Raise an error if the file is too large for the run to go on."""
        if self._offset > FULL_BYTES:
            raise InputError(f"{self.path} is full: it has more than {FULL_BYTES // 10**6} MB. Start a new session.")

    def flush(self, *, sync: bool = False) -> None:
        """Write the queued records, so that they survive a crash. With `sync` they survive a power cut too.

        On a `StorageError`, what was not written stays queued for the next try.
        """
        if self._unsaved_bytes and not self.locked:
            refuse_existing(self.path)  # another process may have taken the name since it was chosen
            self.lock()
        if self._descriptor is None:
            return
        if self._offset + len(self._unsaved_bytes) > MAX_FILE_BYTES:
            raise self._cannot_save(f"it would pass the limit of {MAX_FILE_BYTES // 10**6} MB")
        try:
            if (
                self._unsaved_bytes and not os.fstat(self._descriptor).st_nlink
            ):  # writing to a deleted file raises nothing
                raise self._cannot_save("it was deleted or replaced")
            while self._unsaved_bytes:
                written = os.write(self._descriptor, self._unsaved_bytes)
                del self._unsaved_bytes[:written]
                self._offset += written
            if sync:
                os.fsync(self._descriptor)
        except OSError as error:
            raise self._cannot_save(error.strerror) from error
        self.unsaved_steps = []

    def _cannot_save(self, cause: str | None) -> StorageError:
        return StorageError(f"Cannot save {self.path}: {cause}.")
