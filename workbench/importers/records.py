"""Reads the JSON records in a file, whether it is one JSON document or JSON Lines."""

import codecs
import io
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from workbench.errors import InputError
from workbench.session.values import parse_json

MAX_FILE_BYTES = 500_000_000
MAX_DAMAGED_LINES = 1000
_ENOUGH_OF_A_LINE = 1000

# A record's location for error messages, such as "run.jsonl, line 7", and its value.
JsonRecord = tuple[str, object]


def read_records(path: Path, problems: list[str]) -> Iterator[JsonRecord]:
    """Yield each line of a JSON Lines file, each item of a JSON array, or else the whole document.

    A line that is not JSON is skipped, and reported in `problems`.
    """
    require_readable_size(path)
    with _open_as_utf8(path) as file:
        first_line = _next_nonblank_line(file)
        if first_line is None:
            raise InputError(f"{path} is empty.")
        # Parsing comes last, so that a large document on a single line is not parsed twice.
        if first_line.rstrip().endswith((b"}", b"]")) and _next_nonblank_line(file) and _is_record(first_line):
            yield from _read_lines(path, file, problems)
            return

        first_line = first_line[:_ENOUGH_OF_A_LINE]  # it may be the whole document, which must not be held twice
        file.seek(0)
        try:
            document = parse_json(file.read())
        except ValueError as error:
            if not _is_damaged_json_lines(file, first_line):
                raise InputError(f"{path} cannot be read as JSON: {_explain_document_error(error)}.") from None
            yield from _read_lines(path, file, problems)
            return

    if isinstance(document, list):
        for number, item in enumerate(document, 1):
            yield f"{path.name}, item {number}", item
    else:
        yield path.name, document


def _open_as_utf8(path: Path) -> BinaryIO:
    """Open a file. One in UTF-16, as PowerShell's `>` writes it, is converted in memory."""
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if not is_utf16:
        return path.open("rb")
    try:
        return io.BytesIO(path.read_bytes().decode("utf-16").encode())
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is damaged UTF-16: {error.reason} at byte {error.start}.") from None


def require_readable_size(path: Path) -> None:
    """Refuse a file that is too large to import."""
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is {size // 10**6} MB. Transcripts of up to {MAX_FILE_BYTES // 10**6} MB can be read."
        )


def left_out_messages(name: str, counts: Counter[str]) -> list[str]:
    """Word the problems that are reported for what a file holds and the session does not, counted by description."""
    return [f"{name} was read without its {what}: {count:,} left out." for what, count in counts.items() if count]


def skipped_message(location: str, reason: str) -> str:
    """Word the problem that is reported for a record that could not be imported."""
    return f"{location} is damaged and was skipped: {reason}"


def _read_lines(path: Path, file: BinaryIO, problems: list[str]) -> Iterator[JsonRecord]:
    file.seek(0)
    file_name = path.name
    damaged_lines = 0
    for number, line in enumerate(file, 1):
        location = f"{file_name}, line {number}"
        try:
            yield location, parse_json(line)
        except ValueError as error:
            if _is_blank(line):
                continue
            problems.append(skipped_message(location, _explain_line_error(error)))
            damaged_lines += 1
            if damaged_lines > MAX_DAMAGED_LINES:
                raise InputError(f"{path} has more than {MAX_DAMAGED_LINES} lines that are not JSON.") from None


def _is_damaged_json_lines(file: BinaryIO, first_line: bytes) -> bool:
    """Tell JSON Lines with a damaged first line from a damaged document, whose inner lines are indented."""
    if first_line.strip() == b"[":
        return False
    bracket = b"[" if first_line.startswith(b"[") else b"{"
    file.seek(0)
    return any(line.startswith(bracket) and _is_record(line) for line in islice(file, MAX_DAMAGED_LINES))


def _next_nonblank_line(file: BinaryIO) -> bytes | None:
    return next((line for line in file if not _is_blank(line)), None)


def _is_blank(line: bytes) -> bool:
    return line.isspace() or not line.removeprefix(codecs.BOM_UTF8).strip()


def _is_record(line: bytes) -> bool:
    try:
        return isinstance(parse_json(line), dict | list)
    except ValueError:
        return False


def _explain_document_error(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
        return (
            f"a second value begins in line {error.lineno}. "
            "A file with several JSON values must have one value per line"
        )
    return str(error)


def _explain_line_error(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg} (column {error.pos + 1})"
    return str(error)
