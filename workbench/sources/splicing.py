"""Working out what is sent in place of each span, given a version of the files. Nothing here reads a file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from workbench.session.spans import Slot, Span, SpanKey, Splice
from workbench.sources.constants import CONSTRUCTION_PREFIX, successor
from workbench.sources.forms import ARGUMENTS_HEADING, imports_of, render
from workbench.sources.frontmatter import require_same_settings
from workbench.sources.patch import patched
from workbench.sources.templates import CannotPatch, require_same_tags
from workbench.sources.variants import Variant, varied

_SourceKey = tuple[str | int, ...]


@dataclass(frozen=True)
class SourceTexts:
    """The version of the source files that a run uses, as plain data."""

    folder: str = ""  # absolute. Another program's wrappers name files by it
    # Today's text by file. None for one that is gone. A file that is not here may not be read, and stays as recorded.
    files: Mapping[str, str | None] = field(default_factory=dict)
    masked: Mapping[str, str] = field(default_factory=dict)  # the same, for spans in which secrets were masked
    skills: Mapping[str, str] = field(default_factory=dict)  # the file of each skill that a waiting call asks for
    recorded: Mapping[_SourceKey, str] = field(default_factory=dict)  # takes the place of today's: `as_recorded`
    is_recorded: bool = False  # it stands for the files as they were, so nothing counts as changed since
    variant: Variant = ()
    slots: Mapping[SpanKey, Slot] = field(default_factory=dict)  # of the entries that join a list or leave it, in order
    followed: frozenset[str] = frozenset()  # the instruction files whose imports `slots` accounts for

    def source_for(self, span: Span) -> str:
        """Return what takes the place of `span.source`. Raises `CannotPatch`."""
        source = self.recorded.get(span.key, self.recorded.get(_part_of_file(span)))
        if source is not None:
            return varied(self.variant, span.file, source)
        if span.file not in self.files:
            return varied(self.variant, span.file, span.source)
        today = self.masked.get(span.file) if span.masked else self.files[span.file]
        if today is None:
            raise CannotPatch("was moved or deleted, or is no longer text")
        source = varied(self.variant, span.file, today)
        if span.form == "constant" and span.source:
            source = _constant_in(source, span)
        return source


def _part_of_file(span: Span) -> _SourceKey:
    return span.file, span.form, *span.arguments


@lru_cache(maxsize=256)
def _constant_in(code: str, span: Span) -> str:
    name, siblings, *others = span.arguments
    construction = next((each for each in others if each.startswith(CONSTRUCTION_PREFIX)), "")
    return successor(code, name, span.source, int(siblings), construction).source


def as_recorded(spans: Iterable[Span], in_force: Iterable[Splice]) -> dict[_SourceKey, str]:
    """Return `SourceTexts.recorded` for the files as a request had them, with the splices that were in force."""
    sent = {splice.key: splice.source for splice in in_force if not splice.problem}
    recorded: dict[_SourceKey, str] = {}
    for span in spans:
        recorded[span.key] = sent.get(span.key, span.source)
        if span.form != "constant":
            recorded[_part_of_file(span)] = recorded[span.key]
    return recorded


def slots_in(splices: Iterable[Splice]) -> dict[SpanKey, Slot]:
    """Return `SourceTexts.slots` for the lists as a request had them."""
    return {splice.key: splice.slot for splice in splices if splice.slot}


def splice_for(span: Span, texts: SourceTexts) -> Splice | None:
    """Return the splice for a span, or None if its text is as these files would give it."""
    slot = texts.slots.get(span.key)
    if span.added and slot is None:
        return None
    if slot and not span.added:
        return Splice(file=span.file, head=span.head, old=span.text, new="", slot=slot)
    try:
        source = texts.source_for(span)
        if span.form == "instructions" and span.head and source != span.source:
            _require_known_imports(span, source, texts)
        if slot:
            return Splice(
                file=span.file, head=span.head, old="", new=render(span.form, source), source=source, slot=slot
            )
        new = span.text if source == span.source else _new_text(span, source)
    except (CannotPatch, ValueError, IndexError) as error:  # a damaged session may have any `arguments`
        problem = f"{span.file} {error}." if isinstance(error, CannotPatch) else f"The span of {span.file} is damaged."
        return Splice(file=span.file, head=span.head, old=span.text, new=span.text, holder=span.holder, problem=problem)
    if new == span.text:
        return None
    return Splice(file=span.file, head=span.head, old=span.text, new=new, holder=span.holder, source=source)


def _require_known_imports(span: Span, source: str, texts: SourceTexts) -> None:
    """Raise `CannotPatch` if a version of an instruction file has other imports than those that will be sent."""
    is_followed = texts.is_recorded or span.file in texts.followed
    sent = replace(texts, variant=()).source_for(span) if is_followed else span.source
    old, new = (
        [path for path in imports_of(render("instructions", each)) if "." in path or "/" in path]
        for each in (sent, source)
    )
    if changed := set(old) ^ set(new):
        raise CannotPatch(f"has gained or lost the import of {min(changed)}, and only the program can follow that")
    if old != new:
        raise CannotPatch("has its imports in another order, and only the program can follow that")


@lru_cache(maxsize=1024)  # it is asked before every action
def _new_text(span: Span, source: str) -> str:
    if span.inferred and not span.source and span.text:
        raise CannotPatch("was changed before this run was opened, and its old text cannot be told from the rest")
    old, new = render(span.form, span.source, span.arguments), render(span.form, source, span.arguments)
    require_same_settings(span, source)
    if old == new:
        return span.text
    if span.form == "output":
        raise CannotPatch("has changed since it gave a recorded result")
    if span.form == "listing" and span.text.endswith("…") and old != span.text:  # the program cut it short
        return new if len(new) <= len(span.text) else new[: len(span.text) - 1] + "…"
    if span.form == "skill":
        _require_recorded_values(span, new)
        if span.inferred:  # its source is the text as sent, in which a `$1` is no variable any more
            return span.text if span.text.strip() == new.strip() else _replaced_whole(span.text, old, new)
    if span.form in ("skill", "numbered") and old.strip() == span.text.replace("\r\n", "\n").strip():
        return span.text if old.strip() == new.strip() else _replaced_whole(span.text, old, new)
    require_same_tags(span.file, span.text, old, new)
    return patched(span.text, old, new, escaped="escaped" in span.arguments)


def _require_recorded_values(span: Span, skill: str) -> None:
    """Raise `CannotPatch` if a skill has something for Claude Code to fill in that it did not have when recorded."""
    if "!`" in skill and "!`" not in span.source:
        raise CannotPatch("has a !`command` whose output cannot be told from the recording")
    for variable in ("${CLAUDE_SESSION_ID}", "${CLAUDE_EFFORT}"):
        if variable in skill and variable not in span.source:
            raise CannotPatch(f"has {variable}, whose value cannot be told from the recording")


def _replaced_whole(text: str, old: str, new: str) -> str:
    """Return `new` with the line ends that `old` has in `text`, and with the blank lines that follow it there."""
    if "\r\n" in text:
        old, new = _with_crlf(old), _with_crlf(new)
    return new + text.removeprefix(old) if text.startswith(old) else new


def _with_crlf(skill: str) -> str:
    body, heading, arguments = skill.partition(ARGUMENTS_HEADING)  # the program adds these, with its own line ends
    return body.replace("\n", "\r\n") + heading + arguments


def splices_for(spans: Iterable[Span], texts: SourceTexts) -> tuple[Splice, ...]:
    """Return the splices for these spans, in the order in which they must be made."""
    by_span = {span: splice_for(span, texts) for span in spans}
    changed = {splice.key: splice for splice in by_span.values() if splice}
    olds = [splice.head + splice.old for splice in changed.values() if not splice.slot]
    for span, splice in by_span.items():
        whole = span.head + span.text
        # An old text may be part of one that has not changed, which must then be left whole.
        if splice is None and not span.added and any(old != whole and old in whole for old in olds):
            kept = Splice(
                file=span.file, head=span.head, old=span.text, new=span.text, holder=span.holder, source=span.source
            )
            changed.setdefault(span.key, kept)
    of_lists = [changed.pop(key) for key in texts.slots if key in changed]
    return (*of_lists, *sorted(changed.values(), key=lambda splice: (-len(splice.head + splice.old), splice.key)))
