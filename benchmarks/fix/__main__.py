"""`uv run python -m benchmarks.fix`: model calls and outcomes, as a Markdown table. No real model is asked."""

# The test server has no annotations.
# mypy: disable-error-code="no-untyped-call, assignment"

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

import click

from benchmarks import install
from benchmarks.fix import ours
from benchmarks.fix.world import HALF_RIGHT, NO_HELP, SCENARIOS, RaceResult, Scenario, World
from benchmarks.report import Table
from tests.support.api import Api

MOST_CALLS = 45
MOST_NEEDLESS_EDITS = 0.05
# GEPA has no test of when to stop, so it spends its budget. It edits one file in turn by default, or all at once.
GEPA_RUNS = {
    HALF_RIGHT: [(budget, selector) for selector in ("round_robin", "all") for budget in (50, 100, 200)],
    NO_HELP: [(100, "round_robin"), (100, "all")],
}


def _cells(results: list[RaceResult]) -> list[str]:
    mended = mean(result.mended for result in results)
    needless = mean(result.changed and not result.mended for result in results)
    return [f"{median(result.calls for result in results):.0f}", f"{mended:.0%}", f"{needless:.0%}"]


def _our_results(scenario: Scenario, seeds: int, api: Api) -> list[RaceResult]:
    results = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            results.append(asyncio.run(ours.race(World(scenario, seed), api, Path(folder))))
    return results


def _gepa_results(python: Path, scenario: Scenario, budget: int, selector: str, seeds: int) -> list[RaceResult]:
    command = [
        str(python),
        "-m",
        "benchmarks.fix.peer",
        *map(str, (SCENARIOS.index(scenario), budget, seeds, selector)),
    ]
    return [RaceResult(*each) for each in json.loads(subprocess.check_output(command, cwd=install.CHECKOUT))]


def _target(scenario: Scenario, results: list[RaceResult]) -> tuple[str, bool]:
    if not scenario.text_can_help:
        return f"{MOST_NEEDLESS_EDITS:.0%} edited", mean(each.changed for each in results) <= MOST_NEEDLESS_EDITS
    if scenario == HALF_RIGHT:
        is_small = max(each.lines_changed for each in results) <= 4
        return f"{MOST_CALLS} calls", median(each.calls for each in results) <= MOST_CALLS and is_small
    return "", True


@click.command()
@click.option("--seeds", default=40, type=click.IntRange(1), show_default=True)
@click.option("--gepa", type=click.Path(exists=True, path_type=Path), help="A Python with gepa. Default: install it.")
def main(seeds: int, gepa: Path | None) -> None:
    """Exits with 1 if a target is missed."""
    python = (gepa or install.environment("gepa", "gepa==0.1.4") / "bin/python").absolute()
    table = Table("Case", "Tool", "Calls", "Fixed", "Edited, not fixed", "Target")
    api = Api()
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=home, ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="dummy")
        for scenario in SCENARIOS:
            results = _our_results(scenario, seeds, api)
            target, met = _target(scenario, results)
            table.add(scenario.title, "`fix`", *_cells(results), target, met=met)
            for budget, selector in GEPA_RUNS.get(scenario, ()):
                name = f"GEPA, budget {budget}" + (", all files at once" if selector == "all" else "")
                table.add("", name, *_cells(_gepa_results(python, scenario, budget, selector, seeds)), "")
    click.echo(table)
    sys.exit(1 if table.missed else 0)


main()
