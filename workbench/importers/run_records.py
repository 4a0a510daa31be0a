"""Finds where each record of a large file lies, so that one can be read without the others."""

import codecs
import mmap
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

_BETWEEN_ITEMS = re.compile(rb"[\s,]*")
_ENOUGH_TO_TELL = 1000
_BUFFER_BYTES = 2**18  # holds many records, so that few are read in pieces


def placed_records(path: Path) -> Iterator[tuple[str, int, bytes]]:
    """Yield the location, offset and bytes of each item of a JSON list, or else of each line that is not blank."""
    status = path.stat()
    items = _list_items(path, (status.st_size, status.st_mtime_ns))
    name = path.name
    with path.open("rb", buffering=_BUFFER_BYTES) as file:
        if items is not None:
            for number, (offset, size) in enumerate(items, 1):
                file.seek(offset)
                yield f"{name}, item {number}", offset, file.read(size)
            return
        offset = 0
        for number, line in enumerate(file, 1):
            if not line.isspace():
                yield f"{name}, line {number}", offset, line
            offset += len(line)


@lru_cache(maxsize=1)  # a file is first looked into, and then read
def _list_items(path: Path, stamp: tuple[int, int]) -> list[tuple[int, int]] | None:
    """Return the offset and size of each item, or None unless the file is one list in strict JSON."""
    with path.open("rb") as file:
        if not file.read(_ENOUGH_TO_TELL).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
            return None
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # unmapped with its last view, on return
    offset = data.find(b"[")
    try:
        items = msgspec.json.decode(memoryview(data)[offset:], type=list[msgspec.Raw])
    except (ValueError, RecursionError):
        return None
    places = []
    offset += 1
    for item in items:
        gap = _BETWEEN_ITEMS.match(data, offset)
        assert gap
        places.append((gap.end(), len(item)))
        offset = gap.end() + len(item)
    return places
