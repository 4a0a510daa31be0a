"""Two runs side by side."""

from rich.style import Style
from textual.strip import Strip

from workbench.session.changes import text_diff
from workbench.session.diff import Diff, Entry, Row
from workbench.session.display import one_line
from workbench.tui.labels import sign
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    Document,
    Lazy,
    Section,
    Span,
    Spans,
    heading,
    paragraph,
    side_by_side,
    wrap,
)
from workbench.tui.look import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.tui.tabs.step import change_sections

_SAME_CHARS, _DIFFERENT_CHARS = 100, 600


def diff_page(found: Diff, left: str, right: str) -> tuple[Document, int | None]:
    """The document, and the section that holds the first divergence."""
    verdict = ("They differ.", WARN + STRONG) if found.differs else ("They behaved alike.", GOOD + STRONG)
    names = _columns([(left, BAD + STRONG)], [(right, GOOD + STRONG)], False)
    top: list[Section] = [[BLANK, paragraph(verdict, " ", (found.summary, MUTED))]]
    top += [*change_sections(found.setup_changes), [BLANK, names]]

    def section(index: int) -> Section:
        return (
            top[index] if index < len(top) else _row(found.rows[index - len(top)], index - len(top) == found.divergence)
        )

    return Lazy(len(top) + len(found.rows), section), None if found.divergence is None else len(top) + found.divergence


def _columns(left: Spans, right: Spans, differ: bool) -> Block:
    def layout(width: int) -> list[Strip]:
        half = max((width - 3) // 2, 2)
        between: Span = (" ┃ ", WARN) if differ else (" │ ", FAINT)
        return side_by_side([wrap(left, half), wrap(right, half)], [half, half], between)

    return Block(layout)


def _row(row: Row, is_divergence: bool) -> Section:
    label = "your edit" if row.edit else "first divergence" if is_divergence else ""
    opening = [heading(label, (row.difference, WARN))] if label else [BLANK]
    bodies = [entry.body if entry else "" for entry in (row.left, row.right)]
    if row.difference in ("result", "text") and max(map(len, bodies)) > _DIFFERENT_CHARS:  # show where they part
        lines = text_diff(*bodies)
        bodies = ["\n".join(each[1:] for each in lines if each.startswith(mark)) for mark in "-+"]
    sides = _side(row, row.left, bodies[0], BAD), _side(row, row.right, bodies[1], GOOD)
    return [*opening, _columns(*sides, row.differs)]


def _side(row: Row, entry: Entry | None, body: str, style: Style) -> Spans:
    if entry is None:
        return [("—", FAINT)]
    kind = {"call": TOOL, "message": ACCENT, "answer": MODEL, "stop": WARN}[entry.kind]
    spans: list[Span] = [(f"{entry.number:>3} {'│ ' * row.depth}", MUTED)]
    spans += [sign(entry.result), " "] if entry.exchange else []
    spans.append((one_line(entry.title, 300), style if row.difference in ("tool", "arguments") else kind))
    if body and row.differs:
        spans += ["\n", (body[:_DIFFERENT_CHARS] + "…" * (len(body) > _DIFFERENT_CHARS), style)]
    elif body:
        spans += [" ", (one_line(body, _SAME_CHARS), MUTED)]
    return spans
