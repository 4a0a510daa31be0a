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
from workbench.session.steps import Fork, Notice, Reply, Result, Setup, Start, Step, Stop, User
from workbench.session.values import MAX_RECORD_BYTES, MAX_RECORD_NESTING, check_nesting
from workbench.util.json_fields import Json

FORMAT = "workbench-session"
VERSION = 1
MAX_FILE_BYTES = 1_000_000_000
FULL_BYTES = MAX_FILE_BYTES // 2  # no action begins past this, so one that has begun has room for its step


class Header(Struct):
    format: str
    version: int


class HeadRecord(Struct, tag_field="kind", tag="head"):
    """The user moved to the branch that holds this step."""

    at: int


class _Blob(Struct, tag_field="kind", tag="blob"):
    """A prompt, skill or tool, stored once however many setups hold it."""

    hash: str
    value: Any


class _StoredSetup(Step, frozen=True, kw_only=True, tag="setup"):
    spec: Json = msgspec.field(name="blueprint")  # with hashes in place of its prompt, skills and tools
    folder: str = ""


class _StoredStop(Stop, frozen=True, kw_only=True, tag="stop"):
    reason: Any  # a file may name a cause that is not in `StopReason`


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(
    User | Notice | Reply | Result | Start | _StoredStop | Fork | HeadRecord | _Blob | _StoredSetup
).decode


def header_of(line: bytes) -> Header | None:
    """The header in a file's first line, if that file is a session."""
    try:
        header = msgspec.json.decode(line.decode("utf-8-sig"), type=Header)
    except (ValueError, RecursionError):
        return None
    return header if header.format == FORMAT else None


def is_session_file(path: Path) -> bool:
    with path.open("rb") as file:
        return header_of(file.readline(1000)) is not None


def lines_in(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(MAX_RECORD_BYTES + 3):
        if len(line) > MAX_RECORD_BYTES + 2:
            raise InputError(f"{file.name} has a line of more than {MAX_RECORD_BYTES // 10**6} MB, which is the limit.")
        yield line


def _is_whole(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(msgspec.json.decode(line, type=msgspec.Raw))
    return line.isspace()


def refuse_existing(path: Path) -> None:
    with suppress(OSError):  # it is not there, or the first save will say what is wrong
        if path.stat().st_size:
            raise InputError(f"{path} already exists, and a session is never overwritten. Choose another name.")


class SessionFile:
    """Reads what is new since the last read, and appends under a lock that lasts until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.unsaved_steps: list[Step] = []
        self._descriptor: int | None = None
        self._blobs: dict[str, Any] = {}
        self._offset = 0
        self._lines = 0
        self._torn = False
        self._unsaved = bytearray()

    @property
    def locked(self) -> bool:
        return self._descriptor is not None

    def lock(self) -> None:
        """Become the one writer, creating the file if need be."""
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
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def read(self, *, growing: bool = False) -> Iterator[Step | HeadRecord]:
        """Yield the new records. In a `growing` file a last line without its end is still being written."""
        with self.path.open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
                raise InputError(f"{self.path} has {size // 10**6} MB. The limit is {MAX_FILE_BYTES // 10**6} MB.")
            file.seek(self._offset)
            for line in lines_in(file):
                self._torn = not line.endswith(b"\n")
                if self._torn and self._lines and not _is_whole(line):
                    if not growing:
                        self._skip(self._lines + 1, "it is cut off")
                    self._offset += len(line) * self.locked  # until we hold the lock, its writer may yet finish it
                    return
                self._offset += len(line)
                self._lines += 1
                if self._lines == 1:
                    self._check_header(line)
                elif not line.isspace() and (record := self._parse(line)):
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

    def _parse(self, line: bytes) -> Step | HeadRecord | None:
        try:
            record: Step | HeadRecord | _Blob = _decode(line)
            check_nesting(line, record, MAX_RECORD_NESTING)
            if isinstance(record, _Blob):
                self._blobs[record.hash] = record.value
                return None
            if isinstance(record, _StoredStop):
                fields = structs.asdict(record)
                return Stop.from_code(str(fields.pop("reason")), **fields)
            return self._unpack(record) if isinstance(record, _StoredSetup) else record
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            self._skip(self._lines, error)
            return None

    def _skip(self, number: int, cause: object) -> None:
        self.problems.append(f"{self.path.name}, line {number} is damaged and was skipped: {cause}")

    def _unpack(self, stored: _StoredSetup) -> Setup:
        fields = dict(stored.spec)
        fields["prompt"] = self._blobs[fields["prompt"]]
        for name in ("skills", "tools"):
            fields[name] = [self._blobs[digest] for digest in fields[name]]
        return msgspec.convert(structs.asdict(stored) | {"blueprint": fields}, Setup)

    def _pack(self, setup: Setup) -> _StoredSetup:
        fields = msgspec.to_builtins(setup.spec)
        fields["prompt"] = self._share(setup.spec.prompt)
        for name in ("skills", "tools"):
            fields[name] = [self._share(part) for part in fields.get(name, ())]
        return _StoredSetup(**structs.asdict(setup) | {"spec": fields})

    def _share(self, value: Any) -> str:
        digest = hashlib.sha256(_encode(value)).hexdigest()[:20]
        if digest not in self._blobs:
            self._blobs[digest] = value
            self._unsaved += _encode(_Blob(digest, value)) + b"\n"
        return digest

    def queue(self, record: Step | HeadRecord) -> None:
        if self._lines == 0:
            self._unsaved += _encode(Header(FORMAT, VERSION)) + b"\n"
            self._lines = 1
        if self._torn:  # or the fragment would swallow this record too
            self._unsaved += b"\n"
            self._torn = False
        line = _encode(self._pack(record) if isinstance(record, Setup) else record)
        self._unsaved += line + b"\n"
        if isinstance(record, Step):
            self.unsaved_steps.append(record)

    def require_room(self) -> None:
        if self._offset > FULL_BYTES:
            raise InputError(f"{self.path} is full: it has more than {FULL_BYTES // 10**6} MB. Start a new session.")

    def flush(self, *, sync: bool = False) -> None:
        """Hand the queued records to the system, which outlives us. `sync` makes them outlive a power cut too."""
        if self._unsaved and not self.locked:
            refuse_existing(self.path)  # another process may have taken the name since it was chosen
            self.lock()
        if self._descriptor is None:
            return
        if self._offset + len(self._unsaved) > MAX_FILE_BYTES:
            raise self._cannot_save(f"it would pass the limit of {MAX_FILE_BYTES // 10**6} MB")
        try:
            if self._unsaved and not os.fstat(self._descriptor).st_nlink:  # a write would succeed, and reach nobody
                raise self._cannot_save("it was deleted or replaced")
            while self._unsaved:
                written = os.write(self._descriptor, self._unsaved)
                del self._unsaved[:written]
                self._offset += written
            if sync:
                os.fsync(self._descriptor)
        except OSError as error:
            raise self._cannot_save(error.strerror) from error
        self.unsaved_steps = []

    def _cannot_save(self, cause: str | None) -> StorageError:
        return StorageError(f"Cannot save {self.path}: {cause}.")
