"""`pin` and `test`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example

if TYPE_CHECKING:
    from workbench.debugger import Debugger
    from workbench.debugger.findings import Suite


@click.command(epilog=example("workbench pin run.jsonl refund-lost-order"))
@options.session_argument
@click.argument("name")
@click.option("--force", is_flag=True, help="Replace a test of that name.")
@click.option("--from", "start", type=int, metavar="STEP", help="For another program's run: test from this step on.")
@click.option("--share-private", is_flag=True, help="Keep what was read from files that are not in git.")
@options.agent_option
@options.branch_option
@options.json_option
def pin(
    session_file: Path,
    name: str,
    force: bool,
    start: int | None,
    share_private: bool,
    folder: Path,
    branch: int | None,
    as_json: bool,
) -> None:
    """Keep a run as the test evals/NAME.toml."""
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit, emit_json, warn

    debugger = open_debugger(session_file, folder)
    written = debugger.pin(name, replace=force, start=start, share_private=share_private, on_note=warn, branch=branch)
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
    epilog=example(
        "workbench test --samples 5 --pass-rate 0.8 --junit report.xml",
        "workbench test 'refund*' --against main --markdown summary.md",
        "workbench test --offline",
    )
)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--offline", is_flag=True, help="Ask no model: pass only what is unchanged since it last passed live.")
@click.option("--last-failed", is_flag=True, help="Run only the tests that did not pass when they were last run.")
@click.option("--against", default="", metavar="GITREF", help="Also run the agent of this commit, and compare the two.")
@click.option("--samples", type=click.IntRange(1, 1000), default=1, metavar="N", help="Run each test N times.")
@click.option("--pass-rate", type=click.FloatRange(0, 1, min_open=True), default=1.0, help="The share that must pass.")
@options.budget_option
@click.option("--junit", type=options.FILE, help="Write JUnit XML to this file.")
@click.option("--markdown", type=options.FILE, help="Write a short summary to this file, for a pull request.")
@options.trust_option
@options.agent_option
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="ID",
    help="A Claude model, openai:NAME, or offline. Several are compared.",
)
@options.json_option
def test(
    names: tuple[str, ...],
    offline: bool,
    last_failed: bool,
    against: str,
    samples: int,
    pass_rate: float,
    budget: str | None,
    junit: Path | None,
    markdown: Path | None,
    approve: tuple[str, ...],
    folder: Path,
    models: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run the pinned tests against today's files. NAME may hold *. Exits 1 unless all pass."""
    import asyncio

    from workbench.cli.headless import OutageNotices, exit_with, prepare
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit_json, write_file
    from workbench.cli.suite_output import SuitePrinter, suite_json
    from workbench.debugger.findings import junit_xml, markdown_summary

    if offline and (against or last_failed or len(models) > 1):
        raise click.UsageError("--offline runs nothing, so it takes no --against, --last-failed or second --model.")
    printer = SuitePrinter(as_json=as_json, shows_rates=samples > 1 and not offline)

    async def run_live(debugger: "Debugger") -> "Suite":
        if debugger.tests_run_tools(*names):
            await prepare(debugger, debugger.branch, asks_model=True)
        await debugger.prepare_tests(*names)
        suite = debugger.plan_tests(
            *names,
            samples=samples,
            pass_rate=pass_rate,
            budget=budget,
            against=against,
            models=models,
            last_failed=last_failed,
        )
        printer.plan(suite)
        debugger.observer = OutageNotices()
        with suppress(asyncio.CancelledError):  # what has finished is reported, and the rest is inconclusive
            await debugger.run_tests(suite, printer.verdict, lambda: printer.progress(suite))
        printer.ending(suite)
        return suite

    async def work() -> int:
        async with open_debugger(folder, model=models[0] if models else "", approve=approve) as debugger:
            suite = None if offline else await run_live(debugger)
            verdicts = suite.verdicts if suite else debugger.test_offline(*names)
        if offline:
            printer.offline_verdicts(verdicts)
        result = suite.result() if suite and suite.has_figures else None
        printer.totals(verdicts, result)
        passed = all(verdict.status == "passed" for verdict in verdicts)
        if junit:
            write_file(junit, junit_xml(verdicts))
        if markdown:
            write_file(markdown, markdown_summary(verdicts, result))
        if as_json:
            document = {"status": "done" if passed else "failed", "tests": verdicts}
            emit_json(document | suite_json(suite) if suite else document)
        return 0 if passed else 1

    exit_with(work())
