"""`pin` and `test`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example

if TYPE_CHECKING:
    from workbench.lab.evals.suite import Verdict


@click.command(epilog=example("workbench pin run.jsonl refund-lost-order"))
@options.session_argument
@click.argument("name")
@click.option("--force", is_flag=True, help="Replace a test of that name.")
@options.agent_option
@options.branch_option
@options.json_option
def pin(session_file: Path, name: str, force: bool, folder: Path, branch: int | None, as_json: bool) -> None:
    """Keep a run as the test evals/NAME.toml."""
    from workbench.cli.output import emit, emit_json
    from workbench.cli.sessions import open_session
    from workbench.lab.evals import pinning

    path = pinning.pin(open_session(session_file, branch).branch, folder, name, replace=force)
    if as_json:
        emit_json({"test": path})
    else:
        emit(str(path))


@click.command(
    epilog=example("workbench test --samples 5 --pass-rate 0.8 --junit report.xml", "workbench test --offline")
)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--offline", is_flag=True, help="Ask no model: pass only what is unchanged since it last passed live.")
@click.option("--samples", type=click.IntRange(1, 1000), default=1, metavar="N", help="Run each test N times.")
@click.option("--pass-rate", type=click.FloatRange(0, 1, min_open=True), default=1.0, help="The share that must pass.")
@click.option("--junit", type=options.FILE, help="Write JUnit XML to this file.")
@click.option("--approve", multiple=True, metavar="mcp:NAME", help="Let an MCP server start. A write never runs.")
@options.agent_option
@options.model_option
@options.json_option
def test(
    names: tuple[str, ...],
    offline: bool,
    samples: int,
    pass_rate: float,
    junit: Path | None,
    approve: tuple[str, ...],
    folder: Path,
    model: str,
    as_json: bool,
) -> None:
    """Run the pinned tests against today's files. Exits 1 if one fails."""
    from workbench.cli import driving
    from workbench.cli.output import emit_json, say, show, write_file
    from workbench.lab.evals.junit import junit_xml
    from workbench.lab.evals.suite import check_locks, run_tests
    from workbench.loop.runtime import AgentRuntime

    write = say if as_json else show

    def tell(verdict: "Verdict") -> None:
        rate = f" {verdict.rate}" if samples > 1 and not offline else ""
        write(f"{verdict.status:6} {verdict.name}{rate}", fg="green" if verdict.status == "passed" else "red")
        errors = [f"not counted, {count} times: {error}" for error, count in Counter(verdict.errors).items()]
        for line in [
            *verdict.reasons,
            *(f"warning: {each}" for each in verdict.warnings),
            *errors,
            *(f"workbench {path}" for path in verdict.sessions[:3]),
        ]:
            write(f"       {line}")

    async def work() -> int:
        if offline:
            runtime = AgentRuntime(folder, model)
            driving.refuse_broken(runtime)
            verdicts = check_locks(runtime, names)
            for verdict in verdicts:
                tell(verdict)
        else:
            async with driving.ready_runtime(folder, model, approve) as runtime:
                verdicts = await run_tests(runtime, names, samples=samples, pass_rate=pass_rate, on_verdict=tell)
        counts = Counter(verdict.status for verdict in verdicts)
        write(", ".join(f"{count} {status}" for status, count in counts.items()), bold=True)
        passed = counts.keys() == {"passed"}
        if junit:
            write_file(junit, junit_xml(verdicts))
        if as_json:
            emit_json({"status": "done" if passed else "failed", "tests": verdicts})
        return int(not passed)

    driving.exit_with(work())
