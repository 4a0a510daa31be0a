"""A diff of two runs, in two columns or as JSON."""

import shutil
from collections.abc import Callable

from rich.cells import set_cell_size

from workbench.analysis.diff import Diff, DiffEntry, DiffRow
from workbench.cli.output import show
from workbench.util.json_fields import Json
from workbench.util.text import excerpt

CONTEXT_ROWS = 3


def show_diff(diff: Diff, write: Callable[..., None] = show) -> None:
    """Print the rows that differ with a few around them, and then what had been changed before they did."""
    if diff.divergence is None:
        write(f"No differences. {diff.summary}")
        return
    width = max(30, (shutil.get_terminal_size((120, 24)).columns - 3) // 2)
    shown: set[int] = set()
    for index, row in enumerate(diff.rows):
        if row.differs:
            shown.update(range(index - CONTEXT_ROWS, index + CONTEXT_ROWS + 1))
    for index, row in enumerate(diff.rows):
        if index in shown:
            _show_row(row, "▶" if index == diff.divergence else _mark(row), width, write)
        elif index - 1 in shown or index == 0:
            write(f"{'…':>4}", dim=True)
    first = diff.rows[diff.divergence]
    write(f"\nFirst divergence (▶): {first.difference}, at step {_number(first)}.", bold=True)
    for row in diff.edits:
        write(f"Before it, step {_number(row)} was edited.")
    for change in diff.setup_changes:
        write(f"Before it, {change.title}:")
        for line in change.lines:
            write(f"  {line}", fg={"+": "green", "-": "red"}.get(line[:1]))
    write(diff.summary)


def _mark(row: DiffRow) -> str:
    if row.edit:
        return "✎"
    return "≠" if row.differs else "│"


def _show_row(row: DiffRow, mark: str, width: int, write: Callable[..., None]) -> None:
    for left, right in zip(_cell(row.left, row, width), _cell(row.right, row, width), strict=True):
        if left.strip() or right.strip():
            write(f"{set_cell_size(left, width)} {mark} {right}".rstrip(), fg="yellow" if row.differs else None)


def _number(row: DiffRow) -> int:
    return next(entry.number for entry in (row.right, row.left) if entry)


def _cell(entry: DiffEntry | None, row: DiffRow, width: int) -> tuple[str, str]:
    """One side of a row, as two lines that show where it first differs from the other side."""
    if entry is None:
        return "", ""
    indent = "  " * row.depth
    room = width - 5 - len(indent)
    other = (row.right if entry is row.left else row.left) or entry
    title, body = excerpt(entry.title, other.title, room), excerpt(entry.body, other.body, room)
    return f"{entry.number:>4} {indent}{title}", f"     {indent}{body}"


def diff_json(diff: Diff) -> Json:
    def side(entry: DiffEntry | None) -> Json | None:
        return {"step": entry.number, "kind": entry.kind, "title": entry.title, "text": entry.body} if entry else None

    return {
        "differs": diff.differs,
        "divergence": diff.divergence,
        "rows": [{"difference": r.difference, "left": side(r.left), "right": side(r.right)} for r in diff.rows],
        "edited_steps": [_number(row) for row in diff.edits],
        "setup_changes": diff.setup_changes,
        "left": diff.left,
        "right": diff.right,
    }
