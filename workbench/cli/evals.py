"""`pin` and `test`."""

import asyncio
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example

if TYPE_CHECKING:
    from workbench.debugger.findings import Verdict

_SESSIONS_SHOWN = 3


@click.command(epilog=example("workbench pin run.jsonl refund-lost-order"))
@options.session_argument
@click.argument("name")
@click.option("--force", is_flag=True, help="Replace a test of that name.")
@click.option("--from", "start", type=int, metavar="STEP", help="For another program's run: test from this step on.")
@options.agent_option
@options.branch_option
@options.json_option
def pin(
    session_file: Path, name: str, force: bool, start: int | None, folder: Path, branch: int | None, as_json: bool
) -> None:
    """Keep a run as the test evals/NAME.toml."""
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit, emit_json, warn

    debugger = open_debugger(session_file, folder)
    written = debugger.pin(name, replace=force, start=start, branch=branch)
    notes = debugger.state_notes(branch=branch)
    for note in notes:
        warn(f"This test rests on a doubtful result. {note}")
    if any(message.files for message in debugger.get_branch(branch).history.messages):
        warn("The test holds the files that went with its messages. An image or a PDF is not masked.")
    if debugger.reruns_program(branch=branch):
        for message in debugger.source_warnings():
            warn(message)
    path = folder / written.relative_to(folder.resolve())  # as the user named the folder
    if as_json:
        emit_json({"test": path, "warnings": notes})
    else:
        emit(str(path))


@click.command(
    epilog=example("workbench test --samples 5 --pass-rate 0.8 --junit report.xml", "workbench test --offline")
)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--offline", is_flag=True, help="Ask no model: pass only what is unchanged since it last passed live.")
@click.option("--samples", type=click.IntRange(1, 1000), default=1, metavar="N", help="Run each test N times.")
@click.option("--pass-rate", type=click.FloatRange(0, 1, min_open=True), default=1.0, help="The share that must pass.")
@options.budget_option
@click.option("--junit", type=options.FILE, help="Write JUnit XML to this file.")
@options.trust_option
@options.agent_option
@options.model_option
@options.json_option
def test(
    names: tuple[str, ...],
    offline: bool,
    samples: int,
    pass_rate: float,
    budget: str | None,
    junit: Path | None,
    approve: tuple[str, ...],
    folder: Path,
    model: str,
    as_json: bool,
) -> None:
    """Run the pinned tests against today's files. Exits 1 unless all pass."""
    from workbench.cli.headless import OutageNotices, exit_with, prepare
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit_json, say, show, write_file
    from workbench.debugger.findings import junit_xml
    from workbench.session.spend import dollars
    from workbench.util.text import counted

    write = say if as_json else show

    def print_verdict(verdict: "Verdict") -> None:
        rate = f" {verdict.rate}" if samples > 1 and not offline else ""
        write(f"{verdict.status:6} {verdict.name}{rate}", fg="green" if verdict.status == "passed" else "red")
        for line in _details(verdict):
            write(f"       {line}")

    async def work() -> int:
        async with open_debugger(folder, model=model, approve=approve) as debugger:
            if offline:
                verdicts = debugger.test_offline(*names)
                for verdict in verdicts:
                    print_verdict(verdict)
            else:
                if debugger.tests_run_tools(*names):
                    await prepare(debugger, debugger.branch, asks_model=True)
                await debugger.prepare_tests(*names)
                suite = debugger.plan_tests(*names, samples=samples, pass_rate=pass_rate, budget=budget)
                verdicts = suite.verdicts
                amount = f"{counted(len(verdicts), 'test')}, {counted(samples, 'run')} of each"
                say(f"{amount}. Estimated cost: {dollars(suite.estimate.dollars)}.")
                debugger.observer = OutageNotices()
                with suppress(asyncio.CancelledError):  # what has finished is reported, and the rest is inconclusive
                    await debugger.run_tests(suite, print_verdict)
                spent = suite.experiment.budget.spent
                say(f"{spent.model_calls} model calls · cost {spent.dollars}", dim=True)
        counts = Counter(verdict.status for verdict in verdicts)
        write(", ".join(f"{count} {status}" for status, count in counts.items()), bold=True)
        passed = counts.keys() == {"passed"}
        if junit:
            write_file(junit, junit_xml(verdicts))
        if as_json:
            emit_json({"status": "done" if passed else "failed", "tests": verdicts})
        return 0 if passed else 1

    exit_with(work())


def _details(verdict: "Verdict") -> list[str]:
    """Why a test did not pass, what limits a pass, and how to open its failed runs."""
    lines = list(verdict.reasons)
    lines += [f"warning: {warning}" for warning in verdict.warnings]
    lines += [f"not counted, {count} times: {error}" for error, count in Counter(verdict.errors).items()]
    lines += [f"workbench {path}" for path in verdict.sessions[:_SESSIONS_SHOWN]]
    return lines
