"""`replay`, `diff` and `export`. They call neither a model nor a tool."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.debugger import Debugger
    from workbench.session.tree import Branch

LONGEST_PAUSE_SECONDS = 10


@click.command(epilog=example("workbench replay run.jsonl", "workbench replay run.jsonl --speed 2"))
@options.session_argument
@click.option("--speed", type=click.FloatRange(0, 1e6, min_open=True), help="Keep the run's pace, times this.")
@options.branch_option
@options.json_option
def replay(session_file: Path, speed: float | None, branch: int | None, as_json: bool) -> None:
    """Show a run again. Neither a model nor a tool is called."""
    from workbench.cli.narration import narrate, run_json, totals
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit_json, say, show

    debugger = open_debugger(session_file)
    result = debugger.result(branch=branch)
    if as_json:
        emit_json(run_json(debugger, result))
        return
    narrated = [(step, narrate(debugger.session, step, whole=True)) for step in result.branch.path()]
    lines = [(step, line) for step, line in narrated if line]
    if speed:
        for step, line in lines:
            time.sleep(min(LONGEST_PAUSE_SECONDS, getattr(step, "seconds", 0) / speed))
            show(line)
    else:
        show("\n".join(line for _, line in lines))
    if result.branch.history.is_end_of_log:
        say("The log ends here.", dim=True)
    elif result.status == "paused" and not result.stop:
        say("The run is not finished.", fg="yellow")
    say(totals(result.spend), dim=True)
    if len(debugger.session.branches) > 1:
        _list_branches(debugger.session.branches, result.branch)


def _list_branches(branches: list["Branch"], shown: "Branch") -> None:
    from workbench.cli.output import say

    for number, branch in enumerate(branches, 1):
        fork = branch.fork
        label = (fork.label or "fork") if fork else "the first run"
        if fork and fork.number:
            label += f" after step {fork.number}"
        say(f"{'*' if branch is shown else ' '} branch {number}: {label}", dim=True)


@click.command(epilog=example("workbench diff run.jsonl", "workbench diff before.jsonl after.jsonl"))
@options.session_argument
@click.argument("other_file", metavar="[OTHER]", type=options.FILE, required=False)
@click.option("--branches", type=click.IntRange(min=1), nargs=2, metavar="N M", help="The branch on each side.")
@options.json_option
def diff(session_file: Path, other_file: Path | None, branches: tuple[int, int] | None, as_json: bool) -> None:
    """Compare two runs side by side. Exits 1 if they differ.

    With one SESSION, its current branch is compared with the branch that it left.
    """
    from workbench.cli.diff_output import diff_json, show_diff
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit_json

    first = open_debugger(session_file)
    second = open_debugger(other_file) if other_file else first
    if branches or other_file:
        left, right = branches or (None, None)
        found = first.diff(first.get_branch(left), second.get_branch(right))
    else:
        found = first.diff()
    if as_json:
        emit_json(diff_json(found))
    else:
        show_diff(found)
    sys.exit(1 if found.differs else 0)


@click.command(
    epilog=example(
        "workbench export run.jsonl --format html --output run.html", "workbench export run.jsonl --format request"
    )
)
@options.session_argument
@click.option("--format", "kind", type=click.Choice(["markdown", "html", "otlp", "request"]), default="markdown")
@click.option("--output", "-o", type=options.FILE, help="Write to this file, not to stdout.")
@click.option("--endpoint", metavar="URL", help="otlp: send to this OTLP/HTTP receiver.")
@click.option("--raw", is_flag=True, help="Do not mask e-mail addresses, phone and card numbers and keys.")
@click.option("--step", "number", type=int, help="request: the one that this reply answered, as it was sent.")
@click.option(
    "--agent", "folder", type=options.FOLDER, help="The folder whose .env is masked. request: import its tools too."
)
@options.branch_option
def export(
    session_file: Path,
    kind: Literal["markdown", "html", "otlp", "request"],
    output: Path | None,
    endpoint: str | None,
    raw: bool,
    number: int | None,
    folder: Path | None,
    branch: int | None,
) -> None:
    """Write a session as a report, spans or an API request."""
    import msgspec

    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit, say, waiting, write_file

    if endpoint and kind != "otlp":
        raise click.UsageError("--endpoint goes with --format otlp.")
    if output and output.exists() and output.samefile(session_file):
        raise InputError(f"{output} is the session itself. Choose another name.")
    debugger = open_debugger(session_file, folder)
    chosen = debugger.get_branch(branch)
    if endpoint:
        with waiting("Sending"):
            sent = debugger.send_spans(endpoint, raw=raw, branch=chosen)
        say(f"Sent {sent} spans.")
        return
    if kind == "request":
        body = _request_body(debugger, chosen, number, with_todays_tools=folder is not None)
        text = msgspec.json.format(body, indent=2).decode()
    else:
        with waiting("Exporting"):
            text = debugger.export(kind, raw=raw, branch=branch)
    if output:
        write_file(output, text)
    else:
        emit(text)


def _request_body(debugger: "Debugger", branch: "Branch", number: int | None, *, with_todays_tools: bool) -> bytes:
    from workbench.cli.output import warn

    if number is not None:
        return debugger.request_of(number, branch=branch).body
    if with_todays_tools:
        import asyncio

        return asyncio.run(_request_with_todays_tools(debugger, branch))
    found = debugger.recorded_next_request(branch=branch)
    if found.caveat:
        warn(found.caveat)
    return found.request.body


async def _request_with_todays_tools(debugger: "Debugger", branch: "Branch") -> bytes:
    from workbench.cli.headless import prepare
    from workbench.cli.output import warn

    async with debugger:
        await prepare(debugger, branch, asks_model=False)
        for request in debugger.trust_requests:
            warn(f"Left out, since you have not agreed to it: {request.message}")
        return debugger.next_request(branch=branch).request.body
