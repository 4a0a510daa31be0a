"""A session on disk: a header line, then one JSON record per line, only ever appended."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from workbench.errors import InputError, StorageError
from workbench.session.blueprint import Json
from workbench.session.steps import Fork, Notice, Reply, Result, Setup, Start, Step, Stop, User

FORMAT = "workbench-session"
VERSION = 1


class Header(Struct):
    format: str
    version: int


class Head(Struct, tag_field="kind", tag="head"):
    """The user moved to the branch that holds this step."""

    at: int


class _Blob(Struct, tag_field="kind", tag="blob"):
    """A prompt, skill or tool, stored once however many setups hold it."""

    hash: str
    value: Any


class _StoredSetup(Step, frozen=True, kw_only=True, tag="setup"):
    blueprint: Json  # with hashes in place of its prompt, skills and tools
    folder: str = ""


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(
    User | Notice | Reply | Result | Start | Stop | Fork | Head | _Blob | _StoredSetup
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


def refuse_existing(path: Path) -> None:
    with suppress(OSError):  # it is not there, or the first save will say what is wrong
        if path.stat().st_size:
            raise InputError(f"{path} already exists, and a session is never overwritten. Choose another name.")


class SessionFile:
    """Reads what is new since the last read, and appends under a lock that lasts until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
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
            raise self._cannot_save(error) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise InputError(f"{self.path} is open in another workbench, so it is read-only here.") from None
        self._descriptor = descriptor

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def read(self, *, growing: bool = False) -> Iterator[Step | Head]:
        """Yield the new records. In a `growing` file a last line without its end is still being written."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                ended = line.endswith(b"\n")
                if growing and not ended:
                    return
                self._offset += len(line)
                self._lines += 1
                self._torn = not ended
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

    def _parse(self, line: bytes) -> Step | Head | None:
        try:
            record: Step | Head | _Blob = _decode(line)
            if isinstance(record, _Blob):
                self._blobs[record.hash] = record.value
                return None
            return self._unpack(record) if isinstance(record, _StoredSetup) else record
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            self.problems.append(f"{self.path.name}, line {self._lines} is damaged and was skipped: {error}")
            return None

    def _unpack(self, stored: _StoredSetup) -> Setup:
        fields = dict(stored.blueprint)
        fields["prompt"] = self._blobs[fields["prompt"]]
        for name in ("skills", "tools"):
            fields[name] = [self._blobs[digest] for digest in fields[name]]
        return msgspec.convert(structs.asdict(stored) | {"blueprint": fields}, Setup)

    def _pack(self, setup: Setup) -> _StoredSetup:
        fields = msgspec.to_builtins(setup.blueprint)
        fields["prompt"] = self._share(setup.blueprint.prompt)
        for name in ("skills", "tools"):
            fields[name] = [self._share(part) for part in fields.get(name, ())]
        return _StoredSetup(**structs.asdict(setup) | {"blueprint": fields})

    def _share(self, value: Any) -> str:
        digest = hashlib.sha256(_encode(value)).hexdigest()[:20]
        if digest not in self._blobs:
            self._blobs[digest] = value
            self._unsaved += _encode(_Blob(digest, value)) + b"\n"
        return digest

    def queue(self, record: Step | Head) -> None:
        if self._lines == 0:
            self._unsaved += _encode(Header(FORMAT, VERSION)) + b"\n"
            self._lines = 1
        if self._torn:  # or the fragment would swallow this record too
            self._unsaved += b"\n"
            self._torn = False
        line = _encode(self._pack(record) if isinstance(record, Setup) else record)
        self._unsaved += line + b"\n"

    def flush(self, *, sync: bool = False) -> None:
        """Hand the queued records to the system, which outlives us. `sync` makes them outlive a power cut too."""
        if self._unsaved and not self.locked:
            refuse_existing(self.path)  # another process may have taken the name since it was chosen
            self.lock()
        if self._descriptor is None:
            return
        try:
            while self._unsaved:
                written = os.write(self._descriptor, self._unsaved)
                del self._unsaved[:written]
                self._offset += written
            if sync:
                os.fsync(self._descriptor)
        except OSError as error:
            raise self._cannot_save(error) from error

    def _cannot_save(self, error: OSError) -> StorageError:
        return StorageError(f"Cannot save {self.path}: {error.strerror}.")
