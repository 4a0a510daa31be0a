"""The instruction files that Claude Code would send today: CLAUDE.md, the rules, and all that they import."""

import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from posixpath import dirname, join

from workbench.session.spans import Span
from workbench.sources.entries import Entry, Layout
from workbench.sources.files import SourceFiles, is_in_project
from workbench.sources.forms import imports_of, render
from workbench.sources.frontmatter import is_conditional

MAIN_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
_LOCAL_FILE = "CLAUDE.local.md"
_RULES = ".claude/rules"
RULE_FILES = f"{_RULES}/**/*.md"
_MAX_DEPTH = 5  # of files, in a chain of imports
_LABEL = " (project instructions, checked into the codebase):\n\n"


class _CannotTell(Exception):
    """Today's list is not known for sure, so the recorded one stands, and a changed import stops the run."""


def instruction_files(files: SourceFiles, recorded: list[Span]) -> Iterator[str]:
    """Yield the project's files that Claude Code sends by default, and those that the recorded ones import."""
    rules = (file for file in files.matching(RULE_FILES) if not is_conditional(files.read(file) or ""))
    imported = (file for span in recorded for file in _imports(files, span.file, span.text))
    for file in filter(is_in_project, (*MAIN_FILES, *rules, *imported)):
        if render("instructions", files.read(file) or "") or not files.allows(file):
            yield file


def _imports(files: SourceFiles, file: str, text: str) -> list[str]:
    paths = (f"{Path.home()}{path[1:]}" if path.startswith("~/") else path for path in imports_of(text))
    return [files.name_of(join(dirname(file), path)) for path in paths]


class Instructions:
    """`recorded` and `omitted` are the spans of the recording's first list, and `elsewhere` any later files."""

    def __init__(self, files: SourceFiles, recorded: list[Span], omitted: list[Span], elsewhere: set[str]) -> None:
        self._files = files
        self._recorded = {span.file: Entry(span) for span in recorded}
        self._elsewhere = elsewhere
        self._omitted = {span.file for span in omitted}
        self._today: dict[str, Entry] = {}

    def change(self, layout: Layout) -> None:
        try:
            today = self._list_today()
        except _CannotTell:
            return
        layout.change_list(list(self._recorded.values()), today, "\n\n")
        layout.followed.update(self._today)

    def _list_today(self) -> list[Entry]:
        if any(file in self._recorded and not self._text_of(file) for file in MAIN_FILES):
            raise _CannotTell  # more likely the wrong folder than an edit
        groups = []
        for root in [*MAIN_FILES, *self._rules(self._files.folder / _RULES)]:
            groups.append(list(self._visit(root, self._is_new(root), _LABEL)))
        if _LOCAL_FILE in self._recorded:  # it is personal, so a new one must not enter a test
            groups.append(list(self._visit(_LOCAL_FILE, False, _LABEL)))

        # The user's own files come before the project's, and stay as they are.
        of_project = self._recorded_from_project()
        today = [entry for file, entry in self._recorded.items() if file not in of_project and file not in self._today]
        positions = {file: position for position, file in enumerate(f for f in self._recorded if f in self._today)}
        for group in groups:
            known = [positions[entry.span.file] for entry in group if not entry.span.added]
            if any(later != earlier + 1 for earlier, later in pairwise(known)):
                raise _CannotTell  # an import has moved
            today += group
        if all(entry.span.added for entry in today):
            raise _CannotTell
        return today

    def _visit(self, file: str, is_new: bool, label: str, depth: int = 1) -> Iterator[Entry]:
        """Yield a file's entry and those of its imports. One that the recording lacks counts only if it `is_new`."""
        entry = self._recorded.get(file)
        if file in self._today or depth > _MAX_DEPTH or not (entry or is_new):
            return
        if entry is None and (file in self._elsewhere or not self._files.allows(file)):
            raise _CannotTell
        text = self._text_of(file)
        if not text:
            return
        entry = entry or Entry.added(file, "instructions", f"Contents of {self._files.folder / file}{label}")
        self._today[file] = entry
        yield entry
        own_label = entry.span.head.partition(str(self._files.folder / file))[2].rstrip() + "\n\n"
        as_recorded = _imports(self._files, file, entry.span.text)
        for imported in _imports(self._files, file, text):
            is_new = imported not in as_recorded or self._is_new(imported)
            yield from self._visit(imported, is_new, own_label, depth + 1)

    def _recorded_from_project(self) -> set[str]:
        """The recorded files that are the project's, or that one of those imported."""
        found = {file for file in self._recorded if file in (*MAIN_FILES, _LOCAL_FILE) or file.startswith(f"{_RULES}/")}
        for file, entry in self._recorded.items():  # an import comes after its importer
            if file in found:
                found.update(_imports(self._files, file, entry.span.text))
        return found

    def _text_of(self, file: str) -> str:
        """Today's text. One person's own file is not in every checkout, and then counts as recorded."""
        source = self._files.read(file)
        is_personal = not is_in_project(file) or file.endswith(".local.md")
        if source is None and is_personal and file in self._recorded:
            return self._recorded[file].span.text
        return render("instructions", source or "")

    def _is_new(self, file: str) -> bool:
        """For a file that the recording lacks: whether the project has gained it since."""
        return is_in_project(file) and file not in self._omitted and self._files.stamp(file) is not None

    def _rules(self, folder: Path) -> Iterator[str]:
        """The rules that always apply, in the folder's own order, which Claude Code does not sort."""
        try:
            children = list(os.scandir(folder))
        except OSError:
            return
        for child in children:
            file = self._files.name_of(child.path)
            if child.is_dir() and not child.is_symlink():
                yield from self._rules(Path(child.path))
            elif file in self._recorded or (file.endswith(".md") and not is_conditional(self._files.read(file) or "")):
                yield file
            elif child.is_dir():
                yield from (each for each in self._recorded if each.startswith(f"{file}/"))
