"""The workbench beside its peers, in interleaved rounds."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks import peers
from benchmarks.install import ROOT
from benchmarks.report import Table, figure
from benchmarks.rig import MODEL, Home, Rig, cpu_of_answer
from benchmarks.terminal import Terminal
from benchmarks.texts import END_MARK, KEYS, LAST_MARK, SHORT_MARK

STEPS, MESSAGES = 200, 10_000
# Each with its unit, and how many times less than the best peer's it should be.
RACES = {
    "step": (f"Loop overhead per step, over {STEPS} steps", "ms", 4),
    "disk": ("Disk for that run", "MB", 4),
    "launch": ("Launch until a typed key shows", "ms", 1.5),
    "open": (f"Open {MESSAGES:,} messages", "ms", 5),
    "memory": ("Memory there before any message, all processes", "MB", 2),
    "burst": ("CPU for 5,000 deltas at once", "ms", 2),
    "paced": ("CPU for the same over 10 s", "ms", 1.5),
    "key": ("A key press in a new session", "ms", 0),
    "answer": ("Launch until a first answer", "ms", 0),
}
_SCREENS = {"workbench": peers.workbench, "pi": peers.pi, "mistral-vibe": peers.vibe}
_PROGRAMS = ("workbench", "LangGraph", "pi", "mistral-vibe")


def measure(rig: Rig) -> Table:
    samples: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rig.rounds):
        results = [(program, _loop(rig, program)) for program in ("workbench", "LangGraph")]
        results += [(program, _screen(rig, start)) for program, start in _SCREENS.items()]
        for program, figures in results:
            for race, value in figures.items():
                samples[race][program].append(value)
    table = Table("Work", *_PROGRAMS, "Best peer ÷ workbench", "Target")
    for race, (title, unit, target) in RACES.items():
        medians = {program: median(values) for program, values in samples[race].items()}
        cells = [figure(medians[program], unit) if program in medians else "" for program in _PROGRAMS]
        ours = medians.pop("workbench")
        ratio = min(medians.values()) / ours
        table.add(title, *cells, f"{ratio:.1f}×", f"{target}×" if target else "", met=ratio >= target)
    return table


def _loop(rig: Rig, program: str) -> dict[str, float]:
    with rig.home() as home:
        prompt, saved = f"@@tools={STEPS}@@", home.path / "saved"
        rig.arrivals()
        if program == "workbench":
            home.run("run", prompt, "--save", saved)
        else:
            script = Path(__file__).with_name("langgraph_loop.py")
            home.run(script, MODEL, prompt, saved, program=ROOT / "langgraph/bin/python")
        first, *later = rig.arrivals()
        assert len(later) == STEPS, f"{program} took {len(later)} steps."
        return {"step": (later[-1] - first) * 1e3 / STEPS, "disk": saved.stat().st_size / 1e6}


def _screen(rig: Rig, start: Callable[[Home, int], Terminal]) -> dict[str, float]:
    with rig.home() as home, start(home, MESSAGES) as terminal:
        figures = {"open": terminal.ready(LAST_MARK), "memory": terminal.memory_mb()}
    with rig.home() as home, start(home, 0) as terminal:
        launch = terminal.ready(settle=False)
        typing = terminal.time(lambda: terminal.send("@@markdown=9@@" + KEYS[1]), KEYS[1])
        figures["answer"] = launch + typing + terminal.press("\r", SHORT_MARK)
        terminal.settle()
        figures["burst"] = cpu_of_answer(terminal, "@@markdown=5000@@", END_MARK, KEYS[2])
    with rig.home() as home, start(home, 0) as terminal:
        figures["launch"] = terminal.ready()
        figures["key"] = median(terminal.press(key) for key in KEYS[3:])
        cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
        figures["paced"] = cpu_of_answer(terminal, "@@markdown=5000,500@@", END_MARK, KEYS[2])
    return figures
