"""The JSON in a file, whether it is one document or one record per line."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from workbench.errors import InputError
from workbench.session.values import parse_json

MAX_FILE_BYTES = 500_000_000
MAX_DAMAGED_LINES = 1000

Record = tuple[str, object]  # where it stands, such as "run.jsonl, line 7", and its value


def read_records(path: Path, problems: list[str]) -> Iterator[Record]:
    """Each line's value, or each item of a document that is a list, or else the document."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path} has {size // 10**6} MB, and a transcript may have up to {MAX_FILE_BYTES // 10**6}.")
    with path.open("rb") as file:
        first = next((line for line in file if not _is_blank(line)), None)
        if first is None:
            raise InputError(f"{path} is empty.")
        if first.rstrip().endswith((b"}", b"]")) and not all(map(_is_blank, file)) and _is_record(first):
            yield from _lines(path, file, problems)
            return
        file.seek(0)
        try:
            document = parse_json(file.read())
        except ValueError as error:
            if first.strip() == b"[" or not _has_whole_lines(file, b"[" if first.startswith(b"[") else b"{"):
                raise InputError(f"{path} cannot be read as JSON: {_cause(error)}.") from None
            yield from _lines(path, file, problems)
            return
    if isinstance(document, list):
        yield from ((f"{path.name}, item {n}", item) for n, item in enumerate(document, 1))
    else:
        yield path.name, document


def _is_blank(line: bytes) -> bool:
    return line.isspace() or not line.removeprefix(b"\xef\xbb\xbf").strip()


def _cause(error: ValueError) -> object:
    if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
        return f"a second value begins in line {error.lineno}. A file of several must be UTF-8, with one on each line"
    return error


def _is_record(line: bytes) -> bool:
    try:
        return isinstance(parse_json(line), dict | list)
    except ValueError:
        return False


def _has_whole_lines(file: BinaryIO, opening: bytes) -> bool:
    """Whether a file that is no document is JSON Lines with a damaged start. A document's inner lines are indented."""
    file.seek(0)
    return any(line.startswith(opening) and _is_record(line) for line in islice(file, MAX_DAMAGED_LINES))


def _lines(path: Path, file: BinaryIO, problems: list[str]) -> Iterator[Record]:
    file.seek(0)
    name, damaged = path.name, 0
    for number, line in enumerate(file, 1):
        try:
            yield f"{name}, line {number}", parse_json(line)
        except ValueError as error:
            if _is_blank(line):
                continue
            reason = f"{error.msg} (column {error.pos + 1})" if isinstance(error, json.JSONDecodeError) else error
            problems.append(skipped(f"{name}, line {number}", reason))
            if (damaged := damaged + 1) > MAX_DAMAGED_LINES:
                raise InputError(f"{path} has more than {MAX_DAMAGED_LINES} lines that are not JSON.") from None


def skipped(where: str, reason: object) -> str:
    return f"{where} is damaged and was skipped: {reason}"
