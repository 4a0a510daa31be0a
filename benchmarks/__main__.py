"""`uv run python -m benchmarks`: the tables go to stdout as Markdown, and progress goes to stderr."""

import sys
import time
from pathlib import Path

import click

from benchmarks import install, keys, proxy, races, runs, suites, wide
from benchmarks.report import machine
from benchmarks.rig import Rig, fake_api
from benchmarks.why import tables as why

PARTS = {
    "races": races.measure,
    "keys": keys.measure,
    "proxy": proxy.measure,
    "runs": runs.measure,
    "suites": suites.measure,
    "why": why.race,
    "why-search": why.simulation,
    "wide": wide.measure,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--setup", is_flag=True, help="Install the peers first. Needs uv, micromamba and npm.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="How often each race is run.", show_default=True)
@click.option("--only", default="", metavar="TEXT", help="Of wide and why, run the cases with this in their name.")
@click.option(
    "--workbench",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Measure this installed command, not a fresh wheel of the checkout.",
)
def main(parts: tuple[str, ...], setup: bool, rounds: int, only: str, workbench: Path | None) -> None:
    """Measure the given parts, or all of them. Exits with 1 if a target is missed."""
    parts = parts or tuple(PARTS)
    if setup:
        install.peers()
    if "races" in parts and not install.has_peers():
        raise click.UsageError("The races need the peers. Add --setup, or name other parts.")
    if "why" in parts and not (install.ROOT / "runtape").is_dir():
        raise click.UsageError("The race of why needs runtape. Add --setup, or name other parts.")
    if "suites" in parts and not suites.INSPECT_PYTHON.exists():
        raise click.UsageError("The suites need Inspect. Add --setup, or name other parts.")
    missed = False
    with fake_api() as url:
        rig = Rig(workbench or install.product(), url, rounds, only)
        click.echo(machine(rig.python))
        for part in parts:
            began = time.monotonic()
            table = PARTS[part](rig)
            click.echo(f"\n<!-- {part}: {time.monotonic() - began:.0f} s -->\n{table}")
            missed = missed or table.missed
    sys.exit(1 if missed else 0)


main()
