"""Variants: changes to source files as plain data, which a run uses while the files on disk stay as they are."""

from msgspec import Struct


class FileEdit(Struct, frozen=True):
    """Replace the first `old` in the file with `new`. If the file lacks `old`, nothing changes."""

    file: str
    old: str
    new: str


Variant = tuple[FileEdit, ...]


def varied(variant: Variant, file: str, text: str) -> str:
    """Return a file's text with all of the variant's edits of it."""
    for edit in variant:
        if edit.file == file:
            text = text.replace(edit.old, edit.new, 1)
    return text
