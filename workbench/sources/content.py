"""Finding spans by content: a prompt or a message that holds a text file, a template or a Python constant."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from workbench.session.spans import Span, SpanForm, SpanPlace, holder_of
from workbench.sources.constants import constants_in
from workbench.sources.files import SourceFiles
from workbench.sources.forms import header_of, lines_of, render
from workbench.sources.patch import place_lines
from workbench.sources.templates import MIN_PART_CHARS, VARIABLE, CannotPatch, find_filled

_MIN_LINES = 3  # of a file that is matched line by line
_MIN_SHARE_OF_LINES = 0.6
_TEST_FILE = re.compile(r"(^|/)(tests?/|evals/|test_[^/]*$)")


class _Match(NamedTuple):
    start: int
    end: int
    whole: bool  # all of the source is there, and not only most of its lines
    span: Span


def content_spans(files: SourceFiles, candidates: list[str], text: str, place: SpanPlace, time: float) -> list[Span]:
    """Return the spans of these files in a text that was recorded at `time`. Where two overlap, the longer wins.

    Two files that hold the very same stretch both get a span, since either may be the one that the program reads.
    """
    matches = [match for file in candidates for match in _matches(files, file, text, place, time)]
    matches.sort(key=lambda each: (not each.whole, each.start - each.end, bool(_TEST_FILE.search(each.span.file))))
    kept: list[_Match] = []
    for match in matches:
        overlapping = [other for other in kept if match.start < other.end and other.start < match.end]
        is_twin = all(other[:3] == match[:3] and other.span.file != match.span.file for other in overlapping)
        if not overlapping or (is_twin and match.whole and not _TEST_FILE.search(match.span.file)):
            kept.append(match)
    return [match.span for match in sorted(kept, key=lambda each: each.start)]


def _matches(files: SourceFiles, file: str, text: str, place: SpanPlace, time: float) -> Iterator[_Match]:
    today = files.read(file) or ""
    for form, source, arguments in _versions(file, today):
        rendered = render(form, source, arguments)
        line, last_line = lines_of(form, source)
        span = Span(
            file=file,
            place=place,
            text="",
            source=source,
            form=form,
            arguments=arguments,
            line=line,
            last_line=last_line,
        )
        if bounds := _find_whole(text, rendered):
            stretch = text[slice(*bounds)]
            yield _Match(*bounds, True, structs.replace(span, text=stretch, holder=holder_of(text, stretch)))
        elif match := _find_most(text, rendered, span, edited=files.changed_since(file, time)):
            yield match


def _versions(file: str, today: str) -> Iterator[tuple[SpanForm, str, tuple[str, ...]]]:
    """Yield each text that a program may take from a file: its form, its source and the form's arguments."""
    if not file.lower().endswith(".py"):
        yield "file", today, ()
        if header_of(today):
            yield "body", today, ()
        if "<!--" in today:
            yield "instructions", today, ()
        return
    with suppress(CannotPatch):
        constants = constants_in(today)
        names = [constant.name for constant in constants]
        for constant in constants:
            if len(constant.value) >= 8:
                arguments = (constant.name, str(names.count(constant.name)), constant.construction)
                yield "constant", constant.source, arguments
                if "\n " in constant.value:
                    yield "constant", constant.source, (*arguments, "dedented")


def _find_whole(text: str, rendered: str) -> tuple[int, int] | None:
    if not rendered:
        return None
    for spelling in (rendered, rendered.replace("\n", "\r\n")):
        start = text.find(spelling)
        if start >= 0 and (len(spelling) >= MIN_PART_CHARS or spelling == text.strip()):
            return start, start + len(spelling)
    filled = find_filled(text, rendered)
    if filled is None:
        return None
    fills_text = text[filled.start : filled.end] == text.strip()
    return (filled.start, filled.end) if fills_text or len(VARIABLE.sub("", rendered)) >= MIN_PART_CHARS else None


def _find_most(text: str, rendered: str, span: Span, *, edited: bool) -> _Match | None:
    """Match a template with conditions, a file that was cut short, or one that was edited before it was looked at."""
    lines = [line.strip() for line in rendered.split("\n") if line.strip() and "{%" not in line]
    present = [line for line in lines if line in text]
    if len(lines) < _MIN_LINES or len(present) < _MIN_SHARE_OF_LINES * len(lines):
        return None
    placed = place_lines(text, rendered)
    if placed is None:
        return None
    stretch = text[placed.start : placed.end]
    span = structs.replace(span, text=stretch, holder=holder_of(text, stretch))
    unexplained = [line for line in lines if line not in present and not VARIABLE.search(line)]
    if edited and unexplained and "{%" not in rendered:
        # The old text is known only if both of its ends still are, and it had no variable.
        is_known = lines[0] in present and lines[-1] in present and not VARIABLE.search(rendered)
        source = "\n" * (span.line - 1) + stretch if is_known else ""
        span = structs.replace(span, source=source, inferred=True)
    return _Match(placed.start, placed.end, False, span)
