"""`runs`: the table of many runs, and what sets the failed ones apart."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.cli import options
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.analysis.differences import RunDifferences
    from workbench.analysis.run_table import RunTable
    from workbench.analysis.runs import RunRow

_FIELDS_SHOWN = 6


@click.command(
    epilog=options.example(
        "workbench runs logs/", 'workbench runs results.json --failed meta.reward:0 --query "tool:book*"'
    )
)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--query", default="", metavar="QUERY", help="Only the runs that this holds for.")
@click.option("--failed", default="", metavar="QUERY", help="These runs failed: rank what sets them apart.")
@click.option("--sort", default="", metavar="COLUMN", help="Such as calls or meta.reward. -calls puts the most first.")
@options.json_option
def runs(paths: tuple[Path, ...], query: str, failed: str, sort: str, as_json: bool) -> None:
    """List the runs in sessions, logs or folders of them.

    With no PATH, those in this folder.
    """
    from workbench.analysis.query import Query
    from workbench.cli.output import emit_json, waiting, warn
    from workbench.debugger.runs import read_runs

    if query:
        Query.parse(query)  # before a long read
    with waiting("Reading"):
        table = read_runs(*paths, failed=failed)
    for problem in table.problems:
        warn(problem)
    if table.problems and not table.rows:
        raise InputError("No run could be read.")
    for name in table.unknown_fields(query) + table.unknown_fields(failed):
        warn(f"No run has the field {name!r}. There are: {', '.join(table.fields()) or 'none'}.")
    rows = table.matching(query)
    if sort:
        rows = table.sorted(rows, sort.removeprefix("-"), descending=sort.startswith("-"))
    differences = table.differences(rows) if failed else None

    if as_json:
        document: dict[str, Any] = {"runs": [_row_json(table, row) for row in rows]}
        if differences:
            document |= {"differences": differences.found, "tried": differences.tried}
        emit_json(document)
        return
    _show_rows(table, rows)
    if differences and rows:
        _show_differences(differences)


def _row_json(table: "RunTable", row: "RunRow") -> dict[str, Any]:
    fields = ("file", "branch", "message", "calls", "errors", "inferred_errors", "cost", "seconds", "meta")
    return {name: getattr(row, name) for name in fields} | {"outcome": table.outcome(row)}


def _show_rows(table: "RunTable", rows: list["RunRow"]) -> None:
    from workbench.analysis.run_columns import INFERRED_NOTE, columns_of
    from workbench.cli.output import say, show_table
    from workbench.util.text import counted, one_line

    if not rows:
        say("No run matches." if table.rows else "There are no runs here.")
        return
    hidden = {f"meta.{name}" for name in table.fields()[_FIELDS_SHOWN:]}
    columns = [column for column in columns_of(table) if column.name not in hidden]
    cells = [[row.name, *(one_line(column.text(row), 60) for column in columns)] for row in rows]
    show_table(["run", *(column.title for column in columns)], cells)
    notes = [counted(len(rows), "run")]
    if any(row.inferred_errors for row in rows):
        notes.append(INFERRED_NOTE)
    if hidden:
        notes.append(f"--json has {counted(len(hidden), 'more field')}")
    say(" · ".join(notes), dim=True)


def _show_differences(differences: "RunDifferences") -> None:
    from workbench.cli.output import show, show_table

    show(f"\n{differences.summary}")
    rows = [
        [
            f"{each.failed_rate:.0%} ({each.failed})",
            f"{each.other_rate:.0%} ({each.other})",
            f"{each.p:.1g}",
            f"{each.query}  (inferred)" if each.inferred else each.query,
        ]
        for each in differences.found
    ]
    if rows:
        show_table(["Of failed", "Of others", "p", "Query"], rows)
    elif differences.failed and differences.others:
        show("Open the log with `workbench FILE`: d on a failed run shows where it parts from a passing one.")
