"""A diff of two runs, in two columns or as JSON."""

import shutil
from collections.abc import Callable

from rich.cells import set_cell_size

from workbench.analysis.diff import Diff, Entry, Row
from workbench.cli.output import show
from workbench.util.json_fields import Json
from workbench.util.text import excerpt

CONTEXT_ROWS = 3


def show_diff(diff: Diff, write: Callable[..., None] = show) -> None:
    if diff.divergence is None:
        return write(f"No differences. {diff.summary}")
    width = max(30, (shutil.get_terminal_size((120, 24)).columns - 3) // 2)
    near = {n + d for n, row in enumerate(diff.rows) if row.differs for d in range(-CONTEXT_ROWS, CONTEXT_ROWS + 1)}
    for n, row in enumerate(diff.rows):
        if n in near:
            mark = "▶" if n == diff.divergence else "✎" if row.edit else "≠" if row.differs else "│"
            for left, right in zip(_cell(row.left, row, width), _cell(row.right, row, width), strict=True):
                if left.strip() or right.strip():
                    write(f"{set_cell_size(left, width)} {mark} {right}".rstrip(), fg="yellow" if row.differs else None)
        elif n - 1 in near or n == 0:
            write(f"{'…':>4}", dim=True)
    first = diff.rows[diff.divergence]
    write(f"\nFirst divergence (▶): {first.difference}, at step {_number(first)}.", bold=True)
    for row in diff.edits:
        write(f"Before it, step {_number(row)} was edited.")
    for change in diff.setup_changes:
        write(f"Before it, {change.title}:")
        for line in change.lines:
            write(f"  {line}", fg={"+": "green", "-": "red"}.get(line[:1]))
    return write(diff.summary)


def _number(row: Row) -> int:
    return next(entry.number for entry in (row.right, row.left) if entry)


def _cell(entry: Entry | None, row: Row, width: int) -> tuple[str, str]:
    if entry is None:
        return "", ""
    indent = "  " * row.depth
    room = width - 5 - len(indent)
    other = (row.right if entry is row.left else row.left) or entry
    title, body = excerpt(entry.title, other.title, room), excerpt(entry.body, other.body, room)
    return f"{entry.number:>4} {indent}{title}", f"     {indent}{body}"


def diff_json(diff: Diff) -> Json:
    def side(entry: Entry | None) -> Json | None:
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
