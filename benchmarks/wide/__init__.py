"""Every feature that makes a user wait, through its command, its key or Python, at one size and at ten times that."""

from collections.abc import Callable

from benchmarks.report import Table, figure
from benchmarks.rig import Cost, Home, Rig
from benchmarks.wide import agents, imports, sessions
from benchmarks.wide.costs import Costs

_CASES: dict[Callable[[Home, int], Costs], tuple[int, str]] = {
    sessions.session_commands: (1000, "steps"),
    sessions.session_keys: (1000, "steps"),
    sessions.loop: (100, "calls"),
    sessions.streaming: (1000, "deltas"),
    sessions.saved_sessions: (1000, "sessions"),
    sessions.transcript: (10, "MB"),
    sessions.samples: (50, "samples"),
    imports.log_formats: (300, "calls"),
    imports.transcript_rerun: (500, "calls"),
    imports.many_runs: (200, "runs"),
    agents.pinned_tests: (100, "tests"),
    agents.dataset: (20, "rows"),
    agents.rules: (100, "rules"),
    agents.tools: (100, "tools"),
    agents.skills: (20, "skills"),
    agents.sandbox: (200, "files"),
    agents.message_file: (200, "KB"),
}


def measure(rig: Rig) -> Table:
    table = Table("Work", "Size", "Time", "At 10× the size", "Memory", "At 10× the size")
    for case, (usual, unit) in _CASES.items():
        if rig.only in case.__name__:
            small, large = (_run(rig, case, size) for size in (usual, 10 * usual))
            for work in small:
                times = (figure(costs[work].ms, "ms") for costs in (small, large))
                memory = (f"{costs[work].mb:,.0f} MB" for costs in (small, large))
                table.add(work, f"{usual:,} {unit}", *times, *memory)
    return table


def _run(rig: Rig, case: Callable[[Home, int], Costs], size: int) -> dict[str, Cost]:
    with rig.home() as home:
        return dict(case(home, size))
