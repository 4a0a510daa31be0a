"""The table of runs: 10,000 runs in 200 MB, as one JSON list, as JSON Lines and as a folder of files."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.report import Table, figure
from benchmarks.rig import Rig
from benchmarks.terminal import Terminal

RUNS = 10_000
_WORDS = [
    "flight",
    "seat",
    "change",
    "refund",
    "baggage",
    "passenger",
    "cabin",
    "payment",
    "date",
    "airport",
    "please",
    "confirm",
    "total",
    "price",
]
_TOOLS = ["get_user", "get_reservation", "search_flights", "calculate", "update_flights", "book", "cancel"]
_QUERIES = ["tool:book is:error", "input.cabin:business", "meta.reward:0 -tool:cancel", "unheard-of"]


def records(count: int) -> Iterator[str]:
    """Runs of a customer-service benchmark's usual shape: 20 KB, with a long prompt, seven turns and six calls."""
    rng = random.Random(1)

    def words(count: int) -> str:
        return " ".join(rng.choices(_WORDS, k=count))

    prompt = words(870)
    for number in range(count):
        messages: list[dict[str, Any]] = [{"role": "system", "content": prompt}]
        for turn in range(7):
            messages.append({"role": "user", "content": f"Customer {number}: {words(18)}"})
            if turn:
                arguments = {"id": f"R{rng.randrange(9999)}", "cabin": rng.choice(["economy", "business"])}
                function = {"name": rng.choice(_TOOLS), "arguments": json.dumps(arguments)}
                call = {"id": f"call_{turn}", "type": "function", "function": function}
                result = "Error: no seat is left" if rng.random() < 0.06 else json.dumps({"details": words(215)})
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            messages.append({"role": "assistant", "content": words(45)})
        yield json.dumps({"task_id": number // 4, "reward": rng.choice([0.0, 1.0]), "traj": messages})


def _write_inputs(folder: Path) -> dict[str, Path]:
    as_list, as_lines, as_files = folder / "runs.json", folder / "runs.jsonl", folder / "logs"
    as_files.mkdir()
    with as_list.open("w") as list_file, as_lines.open("w") as lines_file:
        for number, record in enumerate(records(RUNS)):
            list_file.write(f"{',' if number else '['}{record}")
            lines_file.write(f"{record}\n")
            (as_files / f"{number:05}.json").write_text(record)
        list_file.write("]")
    return {"a JSON list": as_list, "JSON Lines": as_lines, "a folder": as_files}


def _cpu_until(terminal: Terminal, text: str, keys: str = "") -> float:
    """The processor time that the program has used in all, once it has painted `text`."""
    terminal.time(lambda: terminal.send(keys), text)
    return terminal.cpu_ms()


def _slowest_filter(terminal: Terminal) -> float:
    times = []
    for query in _QUERIES:
        terminal.press("/", "Show the runs")
        terminal.press(query, query[-3:])
        terminal.settle()
        before = terminal.cpu_ms()
        times.append(_cpu_until(terminal, f"of {RUNS:,} runs", "\r") - before)
        terminal.settle()
        terminal.press("\x1b", f"{RUNS:,} runs")
        terminal.settle()
    return max(times)


def measure(rig: Rig) -> Table:
    """Times are processor time, counted from the launch or from the key, so a busy machine changes them little."""
    table = Table("10,000 runs", "Input", "Measured", "Target")
    with rig.home() as home:
        for name, path in _write_inputs(home.path).items():
            with home.start(rig.workbench, path) as terminal:
                first = _cpu_until(terminal, "Customer 0:")
                listed = _cpu_until(terminal, f"{RUNS:,} runs")
                terminal.settle()
                filtering = _slowest_filter(terminal)
                memory = terminal.peak_memory_mb()
            for what, value, unit, target in [
                ("First rows", first, "ms", 1000),
                ("All listed", listed, "ms", 5000),
                ("Slowest filter", filtering, "ms", 100),
                ("Peak memory", memory, "MB", 300),
            ]:
                table.add(what, name, figure(value, unit), figure(target, unit), met=value < target)
    return table
