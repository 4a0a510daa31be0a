"""Work that no peer does, timed in multiples of a key press in an empty Textual app."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.exchanges import call_id
from benchmarks.inputs import BRANCHES, SESSION
from benchmarks.report import Table, figure
from benchmarks.rig import Home, Rig, cpu_of_answer
from benchmarks.terminal import Terminal
from benchmarks.texts import KEYS, LAST_MARK, SHORT_MARK, tool_output
from workbench.session.steps import Result

STEPS, SKILLS, RESULT_BYTES = 10_000, 200, 10_000_000
IDLE_SECONDS = 10

Timed = Iterator[tuple[str, float, int]]  # the work, its time, and how many key presses it may take


def leave_box(terminal: Terminal) -> None:
    terminal.press("\x1b", "i type")
    terminal.settle()


def measure(rig: Rig) -> Table:
    table = Table("Work", "Time", "In key presses", "Target")
    with rig.home() as home, home.start(rig.python, "-P", Path(__file__).with_name("empty_app.py")) as terminal:
        launch, unit = terminal.ready(), _typing(terminal)
    table.add("An empty Textual app: launch", figure(launch, "ms"), "", "")
    table.add("An empty Textual app: a key press", figure(unit, "ms"), "1", "")
    for scene in (_in_a_long_session, _saving_skills, _showing_results):
        with rig.home() as home:
            for work, took, target in scene(home):
                table.add(work, figure(took, "ms"), f"{took / unit:.1f}", str(target), met=took <= target * unit)
    for count in (0, SKILLS):
        with rig.home() as home:
            share = _idle(home, count)
            table.add(f"Idle, with {count} skills", f"{share:.2%} of a core", "", "1%", met=share < 0.01)
    return table


def _typing(terminal: Terminal, keys: str = KEYS[3:]) -> float:
    return median(terminal.press(key) for key in keys)


def _in_a_long_session(home: Home) -> Timed:
    session = inputs.long_session(home, STEPS)
    with home.screen(SESSION, showing=LAST_MARK) as terminal:
        yield f"A key press, in {STEPS:,} steps", _typing(terminal), 2
        leave_box(terminal)
        # Only the inspector shows these.
        marks = []
        for step in reversed(session.path()[-41:-1]):
            call = session.call_of(step) if isinstance(step, Result) else None
            marks.append(call.id if call else f"step {step.number}")
        yield "Select a step there", median(terminal.press("k", mark) for mark in marks), 8
        visits = (terminal.press("]", f"branch {n} of") for n in range(2, BRANCHES + 1))
        yield "Switch to a branch not seen before", median(visits), 8
        yield "Fork", median(_fork(terminal, BRANCHES + n) for n in range(1, 8)), 8
        yield "Search the steps and their results", median(_search(terminal, n) for n in range(1, 6)), 20
        terminal.press("]i", "enter send")
        cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
        terminal.press("@@markdown=5000,500@@" + KEYS[2], KEYS[2])
        terminal.press("\r", "Section 2")
        yield "A key press there, while a reply streams", _typing(terminal), 5


def _fork(terminal: Terminal, number: int) -> float:
    terminal.send("kkk")
    terminal.settle()
    return terminal.press("g", f"branch {number} of")


def _search(terminal: Terminal, n: int) -> float:
    terminal.press("/", "Search the history")
    terminal.press(f'"item {n}00:"', f"{n}00:")
    took = terminal.press("\r", "1 match")
    terminal.settle()
    terminal.press("\x1b", "branch")
    return took


def _saving_skills(home: Home) -> Timed:
    paths = inputs.skills(home, SKILLS)
    with home.screen() as terminal:
        cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
        times = []
        for n, path in enumerate(paths[:7], 1):
            terminal.pass_time(1 + n / 580)  # spread over the 12 ms between the watcher's polls
            times.append(terminal.time(partial(path.write_text, inputs.skill(path.parent.name, 1)), f"{n} skill"))
    yield f"Save one of {SKILLS} skills, until the screen shows it", median(times), 15


def _showing_results(home: Home) -> Timed:
    lines = tool_output(0, RESULT_BYTES)
    rows = [{"id": n, "status": "shipped", "tags": ["a", "b"]} for n in range(RESULT_BYTES // 56)]
    kinds = {"many lines": lines, "one line": lines.replace("\n", " "), "one line of JSON": json.dumps(rows)}
    results = [(kind, text) for kind, text in kinds.items() for _ in range(3)]
    inputs.session_of_results(home, [text for _, text in results])
    times: dict[str, list[float]] = {kind: [] for kind in kinds}
    with home.screen(SESSION, showing=LAST_MARK) as terminal:
        leave_box(terminal)
        terminal.send("k")
        for n, (kind, _) in reversed(list(enumerate(results))):
            terminal.send("kkk")
            terminal.settle()
            times[kind].append(terminal.press("k", call_id(n)))
    for kind, taken in times.items():
        yield f"Show a 10 MB result of {kind}", median(taken), 25


def _idle(home: Home, skills: int) -> float:
    inputs.skills(home, skills)
    with home.screen() as terminal:
        cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
        terminal.pass_time(2)
        before = terminal.cpu_ms()
        terminal.pass_time(IDLE_SECONDS)
        return (terminal.cpu_ms() - before) / 1e3 / IDLE_SECONDS
