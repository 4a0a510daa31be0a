"""The diff of two runs, side by side."""

import re
from difflib import SequenceMatcher

from rich.style import Style
from textual.strip import Strip

from workbench.analysis.diff import Diff, DiffEntry, DiffRow
from workbench.tui.labels import brief_arguments, sign
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    LazySequence,
    LineDocument,
    Section,
    StyledText,
    StyledTexts,
    cells_of,
    fit,
    hanging,
    heading,
    paragraph,
    side_by_side,
    wrap,
)
from workbench.tui.tabs.step import change_sections
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, PLAIN, STRONG, TOOL, WARN
from workbench.util.align import common_start
from workbench.util.text import excerpt, one_line

_SAME_CHARS = 100  # how much is shown of text that both sides have
_DIFFERENT_CHARS = 600
_TITLE_CHARS = 300
_WORD = re.compile(r"\w+|\s+|.")
_SHORTEST_SHARED = 5  # fewer words and spaces in common, between two differences, are chance
_KIND_STYLES = {"message": ACCENT, "answer": MODEL, "stop": WARN}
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
        follows_difference = row_index > 0 and found.rows[row_index - 1].differs
        return _row_section(found.rows[row_index], is_divergence=row_index == found.divergence, gap=follows_difference)

    document = LazySequence(len(header) + len(found.rows), section)
    if found.divergence is None:
        return document, None
    return document, len(header) + found.divergence


def _two_columns(left: _HalfRow, right: _HalfRow, *, differ: bool) -> Block:
    """Put two halves side by side. If they differ, the rule is highlighted. If not, each takes one line."""
    rule: StyledText = (" ┃ ", WARN) if differ else (" │ ", FAINT)

    def layout(width: int) -> list[Strip]:
        column_width = max((width - cells_of([rule])) // 2, 2)
        columns = []
        for margin, text in (left, right):
            text_width = max(column_width - cells_of(margin), 2)
            lines = wrap(text, text_width) if differ else [fit(text, (), text_width)]
            columns.append(hanging(margin, lines))
        return side_by_side(columns, [column_width, column_width], rule)

    return Block(layout)


def _row_section(row: DiffRow, *, is_divergence: bool, gap: bool) -> Section:
    opening = []
    if row.edit:
        opening = [heading("your edit", (row.difference, WARN))]
    elif is_divergence:
        opening = [heading("first divergence", (row.difference, WARN))]
    elif gap or row.differs:
        opening = [BLANK]
    left = _half_row(row, row.left, row.right, BAD)
    right = _half_row(row, row.right, row.left, GOOD)
    return [*opening, _two_columns(left, right, differ=row.differs)]


def _half_row(row: DiffRow, entry: DiffEntry | None, other: DiffEntry | None, highlight: Style) -> _HalfRow:
    """Show one run's entry, with what sets it apart from the other run's in the style `highlight`."""
    if entry is None:
        return (), [("    no such step", MUTED)]
    spans: list[StyledText] = []
    if entry.invocation:
        spans += [sign(entry.result, inferred_error=entry.invocation.has_inferred_error), " "]

    if other is None or row.difference in ("tool", "arguments"):
        spans.append((_title(entry, other or entry), highlight + STRONG))
    elif entry.invocation:
        call = entry.invocation.call
        spans += [(one_line(call.name), TOOL), " ", (brief_arguments(call.input), MUTED)]
    else:
        spans.append((entry.title, _KIND_STYLES[entry.kind]))

    body = entry.body.strip()
    if row.differs and other:
        spans += _highlight_difference(body, other.body.strip(), highlight)
    elif row.differs:
        spans.append((f"\n{_truncate(body, _DIFFERENT_CHARS)}".rstrip(), PLAIN))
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
    """Show `text` on a new line, from a little before its first difference. Words that `other` lacks stand out."""
    if not text:
        return []
    start = max(common_start(text, other) - _SAME_CHARS, 0)
    end = start + _SAME_CHARS + _DIFFERENT_CHARS
    words, other_words = _WORD.findall(text[start:end]), _WORD.findall(other[start:end])
    matcher = SequenceMatcher(None, words, other_words, autojunk=False)
    spans: list[StyledText] = ["\n…" if start else "\n"]
    for change, first, last, _, _ in matcher.get_opcodes():
        is_at_an_end = first == 0 or last == len(words)
        is_shared = change == "equal" and (is_at_an_end or last - first >= _SHORTEST_SHARED)
        spans.append(("".join(words[first:last]), PLAIN if is_shared else style + STRONG))
    if len(text) > end:
        spans.append("…")
    return spans


def _truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"
