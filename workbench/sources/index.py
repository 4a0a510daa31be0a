"""Which of a project's files may hold a text. The first look-up reads the project, unless `read` has."""

import asyncio
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.sources.templates import TEMPLATE_SUFFIXES

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_TEXT_SUFFIXES = (".md", ".mdx", ".markdown", ".txt", ".text", ".rst", ".prompt", ".prompty", ".xml")
_SUFFIXES = (".py", *_TEXT_SUFFIXES, *TEMPLATE_SUFFIXES)
_SKIPPED_FOLDERS = frozenset({".git", ".workbench", "node_modules", "__pycache__", "site-packages"})
_MAX_FILE_BYTES = 500_000
_PHRASES_PER_TEXT_FILE = 6
_REST_PER_SECOND_OF_WORK = 4

# A phrase is text up to the first character that a template or an escape could change.
_PHRASE = r"""(\w[^\n"'{}\\$%]{7,60})"""
_TEXT_PHRASE = re.compile(rf"(?:^|\}})[^\w\n{{$%]*{_PHRASE}", re.MULTILINE)
_PYTHON_PHRASE = re.compile(rf"""["'}}][\s\\#*<>,.:-]*{_PHRASE}""")
_WORD = re.compile(r"\w+")

_IgnoreRules = list[tuple[str, "GitIgnoreSpec"]]  # each .gitignore on the way, after the path of its folder


class ContentIndex:
    """The phrases that begin the lines of text files and the strings of Python files, by their first words."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # By a phrase's first three words, and then by the phrase: the files that have it, or once had it.
        # They are the keys of a dict, which unlike a set the garbage collector need not walk.
        self._phrases: defaultdict[tuple[str, ...], dict[str, dict[str, None]]] = defaultdict(dict)
        self._by_line: dict[str, set[str]] = {}
        self._stamps: dict[str, tuple[int, int]] | None = None  # of each file that was read; None until the first read
        self._rests_until = 0.0
        self._lock = threading.RLock()

    @property
    def has_read(self) -> bool:
        return self._stamps is not None

    def read(self) -> None:
        """Read the files that are new or have changed since the last time. A thread may do this."""
        with self._lock:
            began = time.monotonic()
            stamps = self._stamps or {}
            for file in self._walk("", []):
                with suppress(OSError):
                    status = os.stat(f"{self._folder}/{file}")  # noqa: PTH116 (a Path costs more than the call)
                    stamp = status.st_ctime_ns, status.st_size
                    if stamps.get(file) != stamp and status.st_size <= _MAX_FILE_BYTES:
                        stamps[file] = stamp
                        self._add(file)
            if self.has_read:
                self._rests_until = time.monotonic() + _REST_PER_SECOND_OF_WORK * (time.monotonic() - began)
            self._stamps = stamps

    async def refresh(self) -> None:
        """`read` in a thread. In a large project it first waits a little, so that it never runs all the time."""
        await asyncio.sleep(self._rests_until - time.monotonic())
        await asyncio.to_thread(self.read)

    def _add(self, file: str) -> None:
        self._by_line.clear()
        for phrase in self._phrases_in(file):
            self._phrases[_first_words(phrase)].setdefault(phrase, {})[file] = None

    def files_with_part_of(self, text: str) -> list[str]:
        found: set[str] = set()
        with self._lock:
            if not self.has_read:
                self.read()
            for line in text.split("\n"):
                if line not in self._by_line:
                    self._by_line[line] = set(self._files_for(line))
                found |= self._by_line[line]
        return sorted(found)

    def _files_for(self, line: str) -> Iterator[str]:
        words = tuple(_WORD.findall(line))
        keys = {words[start : start + length] for length in (1, 2, 3) for start in range(len(words))}
        for key in keys & self._phrases.keys():
            for phrase, files in self._phrases[key].items():
                # A single word is in too much code to count, unless it is all of the line, as in Chinese.
                if phrase in line and (len(key) > 1 or len(words) == 1):
                    yield from files

    def _phrases_in(self, file: str) -> set[str]:
        try:
            with open(f"{self._folder}/{file}", "rb", buffering=0) as opened:  # noqa: PTH123 (a Path costs more)
                text = opened.read().decode("utf-8-sig", errors="replace")
        except OSError:
            return set()
        if file.lower().endswith(".py"):
            found = _PYTHON_PHRASE.findall(text)
        else:
            found = _TEXT_PHRASE.findall(text)
            found = found[:: max(1, len(found) // _PHRASES_PER_TEXT_FILE)]
        return {_whole_words(phrase) for phrase in found}

    def _walk(self, inside: str, rules: _IgnoreRules) -> Iterator[str]:
        """Yield the files that git would not ignore. No link is followed, and git is not run: its settings run code."""
        try:
            with os.scandir(f"{self._folder}/{inside}") as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            return
        if "pyvenv.cfg" in entries:
            return
        if ".gitignore" in entries and entries[".gitignore"].is_file(follow_symlinks=False):
            from pathspec import GitIgnoreSpec

            with suppress(OSError, ValueError):
                lines = Path(entries[".gitignore"]).read_text(encoding="utf-8-sig").splitlines()
                rules = [(inside, GitIgnoreSpec.from_lines(lines)), *rules]
        for name, entry in entries.items():
            path = inside + name
            if entry.is_dir(follow_symlinks=False):
                if name not in _SKIPPED_FOLDERS and not _is_ignored(f"{path}/", rules):
                    yield from self._walk(f"{path}/", rules)
            elif _may_be_source(entry) and not _is_ignored(path, rules):
                yield path


@lru_cache(maxsize=4096)  # many files have the same phrases
def _first_words(phrase: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(phrase)[:3])


def _whole_words(phrase: str) -> str:
    """Drop the last word of a long phrase, which may have been cut."""
    return (phrase.rsplit(" ", 1)[0] if len(phrase) > 60 else phrase).rstrip()


def _may_be_source(entry: os.DirEntry[str]) -> bool:
    name = entry.name.lower()
    return name.endswith(_SUFFIXES) and not name.startswith(".env") and entry.is_file(follow_symlinks=False)


def _is_ignored(path: str, rules: _IgnoreRules) -> bool:
    for folder, spec in rules:
        verdict = spec.check_file(path.removeprefix(folder)).include
        if verdict is not None:
            return verdict
    return False
