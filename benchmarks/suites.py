"""A dataset of 500 two-turn tests at 200 ms a call, beside Inspect. Both have their default settings."""

import json
from pathlib import Path
from statistics import median

from benchmarks.install import ROOT
from benchmarks.report import Table, figure
from benchmarks.rig import MODEL, Cost, Home, Rig

CASES = 500
MS_A_CALL = 200
LEAST_RATIO = 2
MOST_MB = 150
INSPECT_PYTHON = ROOT / "inspect/bin/python"


def _race(rig: Rig, kind: str) -> tuple[Cost, Cost]:
    with rig.home() as home:
        rows = _write_tests(home, kind)
        rig.arrivals()
        ours = home.run("test")
        assert len(rig.arrivals()) == 2 * CASES
        theirs = home.run(Path(__file__).with_name("inspect_suite.py"), rows, MODEL, kind, program=INSPECT_PYTHON)
        assert len(rig.arrivals()) == 2 * CASES
    return ours, theirs


def _write_tests(home: Home, kind: str) -> Path:
    calls = 1 if kind == "tool" else 0
    messages = ["{{message}}"] if kind == "tool" else ["{{message}}", "And then?"]
    home.write("workbench.toml", f'model = "{MODEL}"')
    home.write("evals/t.toml", f'dataset = "t.jsonl"\nmessages = {json.dumps(messages)}\n[expect]\nanswer = ["ok"]')
    rows = [{"message": f"Case {n} @@tools={calls},{MS_A_CALL}@@"} for n in range(CASES)]
    return home.write("evals/t.jsonl", "\n".join(map(json.dumps, rows)))


def measure(rig: Rig) -> Table:
    table = Table("Each test", "workbench", "Inspect", "Inspect ÷ workbench", "Target")
    for kind, title in {"messages": "Two messages", "tool": "A tool call, then the answer"}.items():
        ours, theirs = zip(*(_race(rig, kind) for _ in range(rig.rounds)), strict=True)
        seconds = [median(cost.ms for cost in costs) / 1000 for costs in (ours, theirs)]
        ratio = seconds[1] / seconds[0]
        times = [figure(each, "s") for each in seconds]
        table.add(title, *times, f"{ratio:.1f}×", f"{LEAST_RATIO}×", met=ratio >= LEAST_RATIO)
        peaks = [max(cost.mb for cost in costs) for costs in (ours, theirs)]
        sizes = [figure(each, "MB") for each in peaks]
        table.add("Its main process", *sizes, f"{peaks[1] / peaks[0]:.1f}×", f"{MOST_MB} MB", met=peaks[0] < MOST_MB)
    return table
