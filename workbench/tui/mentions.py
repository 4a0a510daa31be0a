"""`@path` in the message box: which files a message names, and how to complete a name.

Only a word that begins with `@` and names a file counts, so an e-mail address, `@someone` and `@tool` stay text.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]+)"|([^\s"]+))')
_UNFINISHED_MENTION = re.compile(r'(?<![^\s(\[])@("[^"\n]*|[^\s"]*)$')
_NO_SUCH_PATH = (OSError, RuntimeError, ValueError)  # the second is for "~nobody"
_PUNCTUATION = ".,;:!?)]'"


class Completion(NamedTuple):
    typed: str  # what follows the @ so far
    completed: str  # the same, and as much more as all the names share
    names: list[str]


def mentioned_files(text: str, folder: Path) -> list[Path]:
    """The files that a message names, each once. A relative path starts at `folder`."""
    found = []
    for quoted, word in _MENTION.findall(text):
        path = _file_named(quoted or word, folder)
        if path:
            found.append(path)
    return list(dict.fromkeys(found))


def missing_files(text: str, folder: Path) -> list[str]:
    """The mentions that look like a file's name, and name none."""
    names = [quoted or word for quoted, word in _MENTION.findall(text)]
    return [name for name in names if re.search(r"[./]\w", name) and not _file_named(name, folder)]


def _file_named(name: str, folder: Path) -> Path | None:
    for spelling in (name, name.rstrip(_PUNCTUATION)):
        with suppress(*_NO_SUCH_PATH):
            path = folder / Path(spelling).expanduser()
            if path.is_file():
                return path
    return None


def completion(before_cursor: str, folder: Path) -> Completion | None:
    """Complete the mention that ends at the cursor. None if there is none, or if no name begins like it."""
    found = _UNFINISHED_MENTION.search(before_cursor)
    if not found:
        return None
    typed = found[1]
    directory, slash, beginning = typed.removeprefix('"').rpartition("/")
    try:
        names = sorted(
            entry.name + "/" if entry.is_dir() else entry.name
            for entry in os.scandir(folder / Path(directory + slash).expanduser())
            if entry.name.startswith(beginning) and (beginning or not entry.name.startswith("."))
        )
    except _NO_SUCH_PATH:
        return None
    if not names:
        return None
    path = directory + slash + os.path.commonprefix(names)  # noqa: RUF071 (letter by letter is the point)
    quote = '"' if typed.startswith('"') or " " in path else ""
    is_whole = len(names) == 1 and not path.endswith("/")
    return Completion(typed, f"{quote}{path}{quote} " if is_whole else quote + path, names)
