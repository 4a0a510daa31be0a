"""Turning what the helper model proposes into changes of files, or saying why it is dropped."""

import re
from dataclasses import dataclass, field
from difflib import unified_diff

from workbench.agent.files import BrokenFile
from workbench.agent.frontmatter import split_document
from workbench.lab.fix.copying import CaseDetails
from workbench.lab.fix.editable import EditableText
from workbench.lab.fix.literals import with_string_edited
from workbench.lab.why.pieces import Piece
from workbench.sources.files import SourceFiles
from workbench.sources.templates import CannotPatch
from workbench.sources.variants import FileEdit
from workbench.util.json_fields import Json
from workbench.util.text import one_line

MOST_NEW_LINES = 8
MOST_NEW_WORDS = 200
_CODE_MARKS = ("!`", "```!", "{%")  # a program runs what follows these as it loads the file
_NOT_TEXT = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


class _Dropped(Exception):
    """Says why one proposed edit is not tried."""


@dataclass
class CandidateEdit:
    """The edits of one proposal, which are tried together."""

    before: dict[str, str] = field(default_factory=dict)  # the text of each file that changes
    after: dict[str, str] = field(default_factory=dict)
    edits: list[FileEdit] = field(default_factory=list)  # of the files as they are written, in order
    patches: list[FileEdit] = field(default_factory=list)  # the same, as a variant needs them
    proposed: list[Json] = field(default_factory=list)  # the arguments of each call, as the helper gave them
    dropped: list[str] = field(default_factory=list)  # why each other edit of the proposal was left out

    def hunks(self, file: str, context: int = 2) -> list[str]:
        """The lines of one file's unified diff, without its heading."""
        old, new = (texts[file].removesuffix("\n").split("\n") for texts in (self.before, self.after))
        return list(unified_diff(old, new, n=context, lineterm=""))[2:]

    def diff(self) -> list[str]:
        """The lines of a unified diff."""
        return [line for file in self.after for line in (f"--- a/{file}", f"+++ b/{file}", *self.hunks(file))]


class ProposalReader:
    """Checks proposals against the texts that may be edited, and the files as they were when the fix began."""

    def __init__(
        self, texts: list[EditableText], on_disk: dict[str, str], files: SourceFiles, case: CaseDetails
    ) -> None:
        self._texts = texts
        self._on_disk = on_disk
        self._files = files
        self._case = case

    def read(self, calls: list[Json]) -> CandidateEdit:
        """`calls` has the arguments of each `propose_edit`. The result has no edits if all were dropped."""
        candidate = CandidateEdit(proposed=calls)
        for arguments in calls:
            try:
                self._add(candidate, _edit_from(arguments))
            except _Dropped as reason:
                candidate.dropped.append(str(reason))
        return candidate

    def deletion_of(self, pieces: list[Piece]) -> CandidateEdit:
        """The edit that only deletes these lines. One that its file has twice is told by its number."""
        calls: list[Json] = []
        for file in dict.fromkeys(piece.file for piece in pieces):
            before = self._on_disk.get(file, "")
            of_file = [piece for piece in pieces if piece.file == file]
            if all(before.count(piece.text) <= 1 for piece in of_file):
                calls += [{"file": file, "old": piece.text, "new": ""} for piece in of_file]
            else:
                edit = _edit_between(file, before, _without_lines(before, of_file))
                calls.append({"file": file, "old": edit.old.removesuffix("\n"), "new": edit.new.removesuffix("\n")})
        return self.read(calls)

    def _add(self, candidate: CandidateEdit, proposed: FileEdit) -> None:
        file, old, new = self._files.name_of(proposed.file), proposed.old, proposed.new
        if not old.strip():
            old, new = self._addition_to(file, new)
        source = self._text_holding(file, old)
        self._refuse_new_text(old, new)
        before = candidate.after.get(file, self._on_disk[file])
        if not new and source.kind != "description":
            whole_lines = _with_its_line_end(old, source.text)
            old = whole_lines if whole_lines in before else old  # a string may spell its line ends as \n
        after = _edited(source, before, old, new)
        as_written = FileEdit(file, old, new)
        if before.count(old) != 1 or before.replace(old, new) != after:
            as_written = _edit_between(file, before, after)
        candidate.before[file] = self._on_disk[file]
        candidate.after[file] = after
        candidate.edits.append(as_written)
        candidate.patches.append(
            as_written if source.kind == "constant" else FileEdit(source.patched_as or file, old, new)
        )

    def _addition_to(self, file: str, text: str) -> tuple[str, str]:
        """The old and new text that put `text` on a line after a file's last. Models ask for that with no old text."""
        kinds = {each.kind for each in self._texts_in(file)}
        before = self._on_disk[file].rstrip()
        if kinds != {"file"} or not before:
            raise _Dropped("Its old text is empty. To add a line, quote the line before it in both old and new.")
        edit = _edit_between(file, before, f"{before}\n{text.strip()}")
        return edit.old, edit.new

    def _texts_in(self, file: str) -> list[EditableText]:
        texts = [each for each in self._texts if each.file == file]
        if not texts or file not in self._on_disk:
            raise _Dropped(f"{one_line(file)} is not one of the agent's prompts, skills or tool descriptions.")
        return texts

    def _text_holding(self, file: str, old: str) -> EditableText:
        holding = [each for each in self._texts_in(file) if old in each.text]
        if not holding:
            raise _Dropped(f'The instructions in {file} do not have the text "{one_line(old)}".')
        if len(holding) > 1 or holding[0].text.count(old) > 1:
            raise _Dropped(f'{file} has the text "{one_line(old)}" more than once, so the place is not clear.')
        return holding[0]

    def _refuse_new_text(self, old: str, new: str) -> None:
        new_lines = set(filter(str.strip, new.split("\n"))) - set(old.split("\n"))
        if len(new_lines) > MOST_NEW_LINES or len(new.split()) - len(old.split()) > MOST_NEW_WORDS:
            raise _Dropped(
                f"It is no small edit: it has over {MOST_NEW_LINES} new lines or {MOST_NEW_WORDS} new words."
            )
        if any(new.count(mark) > old.count(mark) for mark in _CODE_MARKS):
            raise _Dropped("It adds a command or template code, and not only wording.")
        if copied := self._case.copied_in(new):
            raise _Dropped(f'It copies "{one_line(copied)}" from this run into the instructions.')


def _edit_from(arguments: Json) -> FileEdit:
    values = [arguments.get(name) for name in ("file", "old", "new")]
    texts = [value.replace("\r\n", "\n") for value in values if isinstance(value, str)]
    if len(texts) < len(values) or _NOT_TEXT.search("".join(texts)):
        raise _Dropped("Its file, old and new are not all plain text.")
    file, old, new = texts
    if old.strip() == new.strip():
        raise _Dropped("It changes nothing.")
    return FileEdit(file, old, new)


def _with_its_line_end(old: str, text: str) -> str:
    """Widen `old` if it is whole lines of `text`, so that deleting it leaves no blank line."""
    text = text.rstrip()  # a request may lack the file's last line end
    if f"\n{old}\n" in f"\n{text}":
        return f"{old}\n"
    return f"\n{old}" if text.endswith(f"\n{old}") else old


def _without_lines(text: str, pieces: list[Piece]) -> str:
    """Delete each piece from its line, and the line too if nothing else is left of it."""
    kept = []
    for number, line in enumerate(text.split("\n"), 1):
        rest = line
        for piece in pieces:
            if piece.line == number:
                rest = rest.replace(piece.text, "", 1)
        if rest == line or rest.strip():
            kept.append(rest)
    return "\n".join(kept)


def _edited(source: EditableText, before: str, old: str, new: str) -> str:
    """A file's text after an edit of the part `source`."""
    if source.kind == "description" and not source.text.replace(old, new).strip():
        raise _Dropped("It deletes all of a tool's description.")
    if source.kind != "file":
        try:
            return with_string_edited(before, old, new, within=source.text)
        except CannotPatch as error:
            raise _Dropped(f"{source.file} {error}.") from None
    if before.count(old) != 1:
        raise _Dropped(f'{source.file} does not have the text "{one_line(old)}" exactly once, as it is saved.')
    after = before.replace(old, new)
    old_fields, new_fields = _frontmatter(before), _frontmatter(after)
    if old_fields and _without_wording(old_fields) != _without_wording(new_fields):
        raise _Dropped(f"It breaks the frontmatter of {source.file}, or changes more of it than the description.")
    if old_fields and old_fields.get("description") and not (new_fields or {}).get("description"):
        raise _Dropped(f"It deletes all of the description in {source.file}.")
    if not old_fields and _without_wording(new_fields):
        raise _Dropped(f"It adds settings to {source.file}, and not only wording.")
    return after


def _frontmatter(text: str) -> Json | None:
    try:
        return dict(split_document(text, "").fields)
    except BrokenFile:
        return None


def _without_wording(fields: Json | None) -> Json | None:
    """The other fields name a skill and grant it tools, which no sample of a recorded run would try."""
    if fields is None:
        return None
    return {name: value for name, value in fields.items() if name not in ("description", "when_to_use", "when-to-use")}


def _edit_between(file: str, before: str, after: str) -> FileEdit:
    """The lines that differ, with as many around them as it takes to be found only once."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    while before.count("".join(old[head : len(old) - tail])) != 1:
        head, tail = max(0, head - 1), max(0, tail - 1)
    return FileEdit(file, "".join(old[head : len(old) - tail]), "".join(new[head : len(new) - tail]))
