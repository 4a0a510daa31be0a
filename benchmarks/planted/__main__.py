"""`uv run python -m benchmarks.planted URL MODEL FOLDER`: run `why` and `fix` on each fault, and print a table.

Each command's JSON is kept in FOLDER and is not asked for again, so a run that was stopped can be taken up.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.planted.faults import FAULTS, PlantedFault
from benchmarks.report import Table
from workbench.util.json_fields import Json


@dataclass
class AgentCommands:
    """Runs commands in one agent folder."""

    folder: Path
    environment: dict[str, str]

    def result_of(self, name: str, *arguments: str) -> Json:
        """The command's JSON, which is kept under `name`."""
        file = self.folder.with_name(f"{self.folder.name}.{name}.json")
        if not file.exists() or not file.stat().st_size:
            with file.open("w") as output:
                command = [str(Path(sys.executable).with_name("workbench")), *arguments, "--json"]
                subprocess.run(command, cwd=self.folder, env=self.environment, stdout=output, check=False)
        result: Json = json.loads(file.read_text())
        return result

    def bad_runs(self, fault: PlantedFault, count: int) -> list[str]:
        """Run the agent `count` times, and give the sessions that show the fault."""
        sessions = [f"runs/{number}.jsonl" for number in range(count)]
        (self.folder / "runs").mkdir(exist_ok=True)
        for number, session in enumerate(sessions):
            self.result_of(f"run{number}", "run", fault.message, "--save", session)
        matching = self.result_of(f"matching{count}", "runs", *sessions, "--query", fault.query)
        return sorted(run["file"] for run in matching["runs"])


def _why_cell(fault: PlantedFault, result: Json) -> str:
    if result["finding"] != "cause":
        return str(result["finding"])
    named = {cause["text"].strip() for cause in result["causes"]}
    cell = f"{len(named & set(fault.planted))} of {len(fault.planted)} planted lines"
    if others := named - set(fault.planted):
        cell += f", and {len(others)} more"
    return cell


def _fix_cell(result: Json) -> str:
    return f"{result['finding']}; attempts: {', '.join(each['status'] for each in result['attempts']) or 'none'}"


@click.command()
@click.argument("url")
@click.argument("model")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path, resolve_path=True))
@click.option("--key", default="dummy", envvar="BENCHMARK_API_KEY", show_envvar=True, help="The key for URL.")
@click.option("--only", multiple=True, type=click.Choice([fault.name for fault in FAULTS]))
@click.option("--runs", default=4, show_default=True, help="Plain runs that show each fault's rate.")
@click.option("--why-calls", default=200, show_default=True, help="The budget of each `why`.")
@click.option("--fix-calls", default=200, show_default=True, help="The budget of each `fix`. 0 leaves it out.")
@click.option("--concurrency", default=1, show_default=True)
def main(
    url: str,
    model: str,
    folder: Path,
    key: str,
    only: tuple[str, ...],
    runs: int,
    why_calls: int,
    fix_calls: int,
    concurrency: int,
) -> None:
    """URL serves the Messages API, or Chat Completions if MODEL begins with openai:."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
    for provider in ("ANTHROPIC", "OPENAI"):
        environment |= {f"{provider}_BASE_URL": url, f"{provider}_API_KEY": key}
    table = Table("Fault", "Seen in", "`why`", "Calls", "`fix`", "Calls")
    for fault in FAULTS:
        if only and fault.name not in only:
            continue
        commands = AgentCommands(folder / fault.name, environment)
        if not commands.folder.exists():
            fault.write(commands.folder, model, concurrency)
        bad = commands.bad_runs(fault, runs)
        why_cells = fix_cells = ("not run", "")
        if bad:
            why = commands.result_of("why", "why", bad[0], "--query", fault.query, "--budget", str(why_calls))
            why_cells = _why_cell(fault, why), str(why["model_calls"])
        if bad and fix_calls:
            fix = commands.result_of("fix", "fix", bad[0], "--never", fault.query, "--budget", str(fix_calls))
            fix_cells = _fix_cell(fix), str(fix["model_calls"])
        table.add(fault.name, f"{len(bad)} of {runs}", *why_cells, *fix_cells)
    click.echo(table)


main()
