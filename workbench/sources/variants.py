"""Variants: changes to source files as plain data, which a run uses while the files on disk stay as they are."""

from msgspec import Struct


class FileText(Struct, frozen=True, tag=True):
    """Use this text for the whole file."""

    file: str
    text: str


class FileEdit(Struct, frozen=True, tag=True):
    """Replace the first `old` in the file with `new`. If the file lacks `old`, nothing changes."""

    file: str
    old: str
    new: str


class RemovedLines(Struct, frozen=True, tag=True):
    """Leave these lines out. They count from 1, in the file as it is after any other patch."""

    file: str
    lines: frozenset[int]


Patch = FileText | FileEdit | RemovedLines
Variant = tuple[Patch, ...]


def with_edits(variant: Variant, file: str, text: str) -> str:
    for patch in variant:
        if patch.file == file and isinstance(patch, FileText):
            text = patch.text
        elif patch.file == file and isinstance(patch, FileEdit):
            text = text.replace(patch.old, patch.new, 1)
    return text


def without_lines(variant: Variant, file: str, text: str) -> str:
    removals = [patch.lines for patch in variant if patch.file == file and isinstance(patch, RemovedLines)]
    if not removals:
        return text
    removed = frozenset().union(*removals)
    return "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number not in removed)


def varied(variant: Variant, file: str, text: str) -> str:
    """Return a file's text with all of the variant's patches for it."""
    return without_lines(variant, file, with_edits(variant, file, text))
