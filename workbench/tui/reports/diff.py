"""Two runs side by side."""

import string

from rich.style import Style
from textual.strip import Strip

from workbench.analysis.diff import Diff, Entry, Row
from workbench.tui.labels import sign
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    Document,
    Lazy,
    Section,
    Span,
    Spans,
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

_SAME_CHARS, _TITLE_CHARS, _DIFFERENT_CHARS = 100, 300, 600
_WORD = string.ascii_letters + string.digits
_Side = tuple[Spans, Spans]  # a margin, and the text beside it


def diff_page(found: Diff, left: str, right: str) -> tuple[Document, int | None]:
    """The document, and the section that holds the first divergence."""
    verdict = ("They differ.", WARN + STRONG) if found.differs else ("They behaved alike.", GOOD + STRONG)
    names = _columns(((), [(left, BAD + STRONG)]), ((), [(right, GOOD + STRONG)]), False)
    top: list[Section] = [[BLANK, paragraph(verdict, " ", (found.summary, MUTED))]]
    top += [*change_sections(found.setup_changes), [BLANK, names]]

    def section(index: int) -> Section:
        return (
            top[index] if index < len(top) else _row(found.rows[index - len(top)], index - len(top) == found.divergence)
        )

    return Lazy(len(top) + len(found.rows), section), None if found.divergence is None else len(top) + found.divergence


def _columns(left: _Side, right: _Side, differ: bool) -> Block:
    def layout(width: int) -> list[Strip]:
        half = max((width - 3) // 2, 2)
        between: Span = (" ┃ ", WARN) if differ else (" │ ", FAINT)
        sides = [
            hanging(margin, wrap(text, max(half - strip_of(margin).cell_length, 2))) for margin, text in (left, right)
        ]
        return side_by_side(sides, [half, half], between)

    return Block(layout)


def _row(row: Row, is_divergence: bool) -> Section:
    label = "your edit" if row.edit else "first divergence" if is_divergence else ""
    opening = [heading(label, (row.difference, WARN))] if label else [BLANK]
    left, right = (entry.body.strip() if entry else "" for entry in (row.left, row.right))
    bodies: list[Spans] = [[(f" {one_line(body, _SAME_CHARS)}", MUTED)] for body in (left, right)]
    if row.differs:
        bodies = [_contrasted(left, right, BAD), _contrasted(right, left, GOOD)]
    return [
        *opening,
        _columns(_side(row, row.left, bodies[0], BAD), _side(row, row.right, bodies[1], GOOD), row.differs),
    ]


def _contrasted(text: str, other: str, style: Style) -> Spans:
    """The part of `text` that `other` lacks, in whole words, with a little of what they share around it."""
    start = common_start(text, other)
    end = len(text) - common_start(text[start:][::-1], other[start:][::-1])
    start = len(text[:start].rstrip(_WORD))
    end = len(text) - len(text[end:].lstrip(_WORD))
    lead, tail = max(start - _SAME_CHARS, 0), end + _SAME_CHARS
    return [
        "\n" * bool(text) + "…" * bool(lead) + text[lead:start],
        (text[start:end][:_DIFFERENT_CHARS] + "…" * (end - start > _DIFFERENT_CHARS), style + STRONG),
        text[end:tail] + "…" * (tail < len(text)),
    ]


def _side(row: Row, entry: Entry | None, body: Spans, style: Style) -> _Side:
    if entry is None:
        return (), [("  —", FAINT)]
    kind = {"call": TOOL, "message": ACCENT, "answer": MODEL, "stop": WARN}[entry.kind]
    other = (row.right if entry is row.left else row.left) or entry
    (name, _, arguments), theirs = entry.title.partition(" "), other.title.partition(" ")[2]
    text = f"{one_line(name)} {excerpt(arguments, theirs, _TITLE_CHARS)}".rstrip()
    title = text, style if row.difference in ("tool", "arguments") else kind
    outcome: Spans = [sign(entry.result), " "] if entry.invocation else ()
    return [(f"{entry.number:>3} {'│ ' * row.depth}", MUTED)], [*outcome, title, *body]
