"""The two tables: the command beside runtape, and the search alone."""

import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.install import ROOT
from benchmarks.report import Table, figure
from benchmarks.rig import Home, Rig
from benchmarks.why.families import FAMILIES, Family, RunSummary, SearchRun
from benchmarks.why.scripted import TOOLS, PlantedAgent, serving
from benchmarks.why.simulation import simulate

_FIRST_SEED = 10_000  # the search's constants were chosen on lower ones
_CASES_PER_ROUND = 5
_SIMULATED_WITH_A_TARGET = 50  # for each round
_SIMULATED_WITHOUT = 10
_LATENCY_SECONDS = 0.3  # long enough for requests that are sent together to overlap


def race(rig: Rig) -> Table:
    """The families that have a target or a prerequisite, through `workbench run` and `workbench why`."""
    table = Table("Cause", "Calls", "Rounds", "Right", "runtape: calls", "runtape: right", "Target")
    for family in FAMILIES:
        if (family.most_calls or family.needs_lookup) and rig.only in family.name:
            seeds = range(_FIRST_SEED, _FIRST_SEED + _CASES_PER_ROUND * rig.rounds)
            our_runs, their_runs = zip(*(_race_once(rig, family, seed) for seed in seeds), strict=True)
            ours, theirs = RunSummary.of(our_runs), RunSummary.of(their_runs)
            # So few cases cannot tell 98% from 90%, so the simulation holds the targets for being right.
            lenient = replace(family, least_right=0, most_false=1)
            table.add(
                family.name,
                f"{ours.calls:g}",
                f"{ours.rounds:g}" if family.most_rounds else "",
                f"{ours.right * len(seeds):.0f} of {len(seeds)}",
                f"{theirs.calls:g}",
                f"{theirs.right * len(seeds):.0f} of {len(seeds)}",
                _target(lenient),
                met=ours.meets(lenient),
            )
    return table


def _race_once(rig: Rig, family: Family, seed: int) -> tuple[SearchRun, SearchRun]:
    agent = PlantedAgent(family, seed)
    with serving(agent) as url, replace(rig, url=url).home() as home:
        home.write("prompts/system.md", agent.prompt)
        home.write("tools/probe.py", TOOLS)
        _output_of(home, rig.workbench, "run", agent.message, "--save", "run.jsonl", "--json")
        agent.is_recording = False

        agent.rounds, agent.latency = 0, _LATENCY_SECONDS if family.most_rounds else 0
        found = _output_of(home, rig.workbench, "why", "run.jsonl", "--json")
        ours = _judged(agent, [cause["text"] for cause in found["causes"]], found["finding"] != "inconclusive")

        agent.calls, agent.latency = 0, 0
        request = home.write("request.json", json.dumps(agent.recorded))
        ranked = _output_of(home, ROOT / "runtape/bin/python", Path(__file__).with_name("runtape_search.py"), request)
        return ours, _judged(agent, ranked[0] if ranked else [], True)


def _output_of(home: Home, *command: str | Path) -> Any:
    ended = subprocess.run(command, cwd=home.agent, env=home.environment, capture_output=True, check=False)
    if not ended.stdout:
        raise RuntimeError(f"{command} ended with {ended.returncode}: {ended.stderr[-2000:].decode()}")
    return json.loads(ended.stdout)


def _judged(agent: PlantedAgent, named: list[str], has_verdict: bool) -> SearchRun:
    causes = set(agent.planted[: agent.family.causes])
    return SearchRun(agent.calls, agent.rounds, has_verdict and set(named) == causes, bool(set(named) - causes))


def simulation(rig: Rig) -> Table:
    table = Table("Cause", "Runs", "Calls", "Right", "False cause", "CPU a round", "Target")
    for family in FAMILIES:
        if rig.only in family.name:
            began = time.process_time()
            count = rig.rounds * (_SIMULATED_WITH_A_TARGET if family.most_calls else _SIMULATED_WITHOUT)
            runs = [simulate(family, _FIRST_SEED + n) for n in range(count)]
            cpu = (time.process_time() - began) * 1e3 / sum(run.rounds for run in runs)
            summary = RunSummary.of(runs)
            cells = f"{summary.calls:g}", f"{summary.right:.1%}", f"{summary.false:.1%}", figure(cpu, "ms")
            table.add(family.name, str(count), *cells, _target(family), met=summary.meets(family))
    return table


def _target(family: Family) -> str:
    parts = []
    if family.most_calls:
        parts.append(f"{family.most_calls} calls")
    if family.most_rounds:
        parts.append(f"{family.most_rounds} rounds")
    if family.least_right:
        parts.append(f"{family.least_right:.0%} right")
    if not family.planted and family.most_false < 1:
        parts.append(f"{family.most_false:.0%} false")
    return ", ".join(parts)
