"""The diff of two runs, side by side."""

import string

from rich.style import Style
from textual.strip import Strip

from workbench.analysis.diff import Diff, DiffEntry, DiffRow
from workbench.tui.labels import sign
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    LazySequence,
    LineDocument,
    Section,
    StyledText,
    StyledTexts,
    hanging,
    heading,
    paragraph,
    side_by_side,
    strip_of,
    wrap,
)
from workbench.tui.tabs.step import change_sections
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.util.align import common_start
from workbench.util.text import excerpt, one_line

_SAME_CHARS = 100  # how much is shown of text that both sides have
_DIFFERENT_CHARS = 600
_TITLE_CHARS = 300
_WORD_CHARACTERS = string.ascii_letters + string.digits
_KIND_STYLES = {"call": TOOL, "message": ACCENT, "answer": MODEL, "stop": WARN}
_HalfRow = tuple[StyledTexts, StyledTexts]  # one run's half of a row: a margin, and the text that wraps beside it


def diff_page(found: Diff, left: str, right: str) -> tuple[LineDocument, int | None]:
    """Show a diff in two columns, headed `left` and `right`.

    Return the document, and the index of the section with the first divergence, if there is one.
    """
    verdict = ("They differ.", WARN + STRONG) if found.differs else ("They behaved alike.", GOOD + STRONG)
    left_name: _HalfRow = ((), [(left, BAD + STRONG)])
    right_name: _HalfRow = ((), [(right, GOOD + STRONG)])
    header: list[Section] = [
        [BLANK, paragraph(verdict, " ", (found.summary, MUTED))],
        *change_sections(found.setup_changes),
        [BLANK, _two_columns(left_name, right_name, differ=False)],
    ]

    def section(index: int) -> Section:
        if index < len(header):
            return header[index]
        row_index = index - len(header)
        return _row_section(found.rows[row_index], is_divergence=row_index == found.divergence)

    document = LazySequence(len(header) + len(found.rows), section)
    if found.divergence is None:
        return document, None
    return document, len(header) + found.divergence


def _two_columns(left: _HalfRow, right: _HalfRow, *, differ: bool) -> Block:
    """Put two halves side by side. The rule between them is highlighted if they differ."""
    rule: StyledText = (" ┃ ", WARN) if differ else (" │ ", FAINT)

    def layout(width: int) -> list[Strip]:
        column_width = max((width - strip_of([rule]).cell_length) // 2, 2)
        columns = []
        for margin, text in (left, right):
            text_width = max(column_width - strip_of(margin).cell_length, 2)
            columns.append(hanging(margin, wrap(text, text_width)))
        return side_by_side(columns, [column_width, column_width], rule)

    return Block(layout)


def _row_section(row: DiffRow, *, is_divergence: bool) -> Section:
    if row.edit:
        opening = heading("your edit", (row.difference, WARN))
    elif is_divergence:
        opening = heading("first divergence", (row.difference, WARN))
    else:
        opening = BLANK
    left = _half_row(row, row.left, row.right, BAD)
    right = _half_row(row, row.right, row.left, GOOD)
    return [opening, _two_columns(left, right, differ=row.differs)]


def _half_row(row: DiffRow, entry: DiffEntry | None, other: DiffEntry | None, highlight: Style) -> _HalfRow:
    """Show one run's entry, with what sets it apart from the other run's in the style `highlight`."""
    if entry is None:
        return (), [("  —", FAINT)]
    spans: list[StyledText] = []
    if entry.invocation:
        spans += [sign(entry.result, inferred_error=entry.invocation.has_inferred_error), " "]

    title_style = highlight if row.difference in ("tool", "arguments") else _KIND_STYLES[entry.kind]
    spans.append((_title(entry, other or entry), title_style))

    body = entry.body.strip()
    if row.differs:
        other_body = other.body.strip() if other else ""
        spans += _highlight_difference(body, other_body, highlight)
    else:
        spans.append((f" {one_line(body, _SAME_CHARS)}", MUTED))

    nesting = "│ " * row.depth
    return [(f"{entry.number:>3} {nesting}", MUTED)], spans


def _title(entry: DiffEntry, other: DiffEntry) -> str:
    """Shorten an entry's title so that it still shows where its arguments first differ from the other's."""
    name, _, arguments = entry.title.partition(" ")
    _, _, other_arguments = other.title.partition(" ")
    return f"{one_line(name)} {excerpt(arguments, other_arguments, _TITLE_CHARS)}".rstrip()


def _highlight_difference(text: str, other: str, style: Style) -> StyledTexts:
    """Show, on a new line, the part of `text` that differs from `other`, with a little of the text around it."""
    if not text:
        return []
    start = common_start(text, other)
    common_end_length = common_start(text[start:][::-1], other[start:][::-1])
    end = len(text) - common_end_length
    # Widen the difference to whole words.
    start = len(text[:start].rstrip(_WORD_CHARACTERS))
    end = len(text) - len(text[end:].lstrip(_WORD_CHARACTERS))

    before = text[:start]
    if len(before) > _SAME_CHARS:
        before = "…" + before[-_SAME_CHARS:]
    difference = _truncate(text[start:end], _DIFFERENT_CHARS)
    after = _truncate(text[end:], _SAME_CHARS)
    return ["\n" + before, (difference, style + STRONG), after]


def _truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"
