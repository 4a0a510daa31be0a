"""Every feature that makes a user wait, through its command or its key, at one size and at ten times that."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import inputs
from benchmarks.inputs import BRANCHES, SESSION, call_id
from benchmarks.keys import leave_box
from benchmarks.report import Table, figure
from benchmarks.rig import Cost, Home, Rig, cpu_of_answer
from benchmarks.terminal import Terminal
from benchmarks.texts import END_MARK, KEYS, LAST_MARK, SHORT_MARK

Costs = Iterator[tuple[str, Cost]]

CTRL_O, CTRL_P, ESCAPE, HOME = "\x0f", "\x10", "\x1b", "\x1b[H"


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


def _cost(terminal: Terminal, took: float) -> Cost:
    terminal.settle()
    return Cost(took, terminal.memory_mb())


def _press(terminal: Terminal, keys: str, text: str) -> Cost:
    return _cost(terminal, terminal.press(keys, text))


def _from_palette(terminal: Terminal, words: str, text: str) -> Cost:
    terminal.press(CTRL_P, "Type to search")
    terminal.press(words)
    return _press(terminal, "\r", text)


def _close(terminal: Terminal) -> None:
    terminal.press(ESCAPE, "History")
    terminal.settle()


def session_commands(home: Home, steps: int) -> Costs:
    last = inputs.long_session(home, steps).path()[-1].number
    yield "`replay`", home.run("replay", SESSION)
    yield "`search`", home.run("search", SESSION, "lazy -is:error")
    yield "`diff`", home.run("diff", SESSION, "--branches", "1", "2", status=1)
    yield "`stats`", home.run("stats", SESSION)
    for kind in ("markdown", "html", "otlp", "request"):
        yield f"`export --format {kind}`", home.run("export", SESSION, "--format", kind)
    yield "`pin`", home.run("pin", SESSION, "pinned")
    yield "`why`", home.run("why", SESSION, "--step", str(last - 2), "--budget", "20", status=1)
    yield "`edit`", home.run("edit", SESSION, "--call", call_id(steps // 4), "--result", "lost")
    yield "`resume`", home.run("resume", SESSION)
    yield "`rerun --model recorded`", home.run("rerun", SESSION, "--model", "recorded")


def session_keys(home: Home, steps: int) -> Costs:
    inputs.long_session(home, steps)
    with home.start(home.rig.workbench, SESSION) as terminal:
        yield "Open the screen", _cost(terminal, terminal.ready(LAST_MARK))
        leave_box(terminal)
        yield "Resize", _cost(terminal, terminal.time(partial(terminal.resize, 140), LAST_MARK))
        yield "Open the palette", _press(terminal, CTRL_P, "Type to search")
        _close(terminal)
        terminal.press("d", "Diff against")
        yield "Diff two branches", _press(terminal, "\r", "esc close")
        _close(terminal)
        yield "Show the request", _press(terminal, "v", "max_tokens")
        yield "Show the context", _press(terminal, "vv", "tokens")
        terminal.send("vv")
        yield "Jump to the first step", _press(terminal, HOME, "Hello")
        _from_palette(terminal, "Export as", "HTML")
        terminal.press("\r", "Export to")
        yield "Export as HTML", _press(terminal, "\r", "Exported")
        terminal.press("i@@markdown=9@@" + KEYS[1], KEYS[1])
        yield "Send a first message", _press(terminal, "\r", SHORT_MARK)
        leave_box(terminal)
        for work, key, title in (("why", "W", "Why: what"), ("samples", "s", "was it luck"), ("pin", "T", "as a test")):
            yield f"Open the form for {work}", _press(terminal, key, title)
            _close(terminal)
        _from_palette(terminal, "Rerun with tools live", "Rerun another way")
        yield "Start a rerun with the model recorded", _press(terminal, "m", f"{BRANCHES + 1} of")


def loop(home: Home, calls: int) -> Costs:
    yield "`run`", home.run("run", f"@@tools={calls}@@")
    with home.screen() as terminal:
        terminal.press(f"@@tools={calls}@@" + KEYS[1], KEYS[1])
        yield "The same on the screen", _press(terminal, "\r", "enter send")


def streaming(home: Home, deltas: int) -> Costs:
    for kind, name in (("code", "one code block"), ("korean", "Korean")):
        with home.screen() as terminal:
            cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
            cpu = cpu_of_answer(terminal, f"@@{kind}={deltas},2000@@", END_MARK, KEYS[2])
            yield f"CPU to stream {name}", _cost(terminal, cpu)


def saved_sessions(home: Home, count: int) -> Costs:
    inputs.saved_sessions(home, count)
    yield "`sessions`", home.run("sessions")
    yield "`stats` over all", home.run("stats")
    with home.screen() as terminal:
        yield "Open the picker", _press(terminal, CTRL_O, "Saved run")
        yield "Narrow it", _press(terminal, "run 123", "Saved run 123")


def transcript(home: Home, megabytes: int) -> Costs:
    path = inputs.claude_code_transcript(home, megabytes)
    yield "`stats` of a Claude Code transcript", home.run("stats", path)
    with home.start(home.rig.workbench, path) as terminal:
        yield "Open it on the screen", _cost(terminal, terminal.ready(LAST_MARK))


def samples(home: Home, count: int) -> Costs:
    call = inputs.long_session(home, 1000).path()[-3].number
    yield "`rerun --samples`, in 1,000 steps", home.run("rerun", SESSION, "--from", str(call), "--samples", str(count))


def pinned_tests(home: Home, count: int) -> Costs:
    inputs.pinned_tests(home, count)
    yield "`test`", home.run("test")
    yield "`test --offline`", home.run("test", "--offline")
    with home.screen() as terminal:
        _from_palette(terminal, "Run the pinned", "runs of each")
        yield "`test` on the screen", _press(terminal, "\r", "esc close")


def tools(home: Home, count: int) -> Costs:
    path = inputs.tools(home, count)
    yield "`lint`", home.run("lint", status=1)
    yield "`run` of 20 calls", home.run("run", "@@tools=20@@")
    with home.screen() as terminal:
        cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
        save = partial(path.write_text, path.read_text().replace("Find", "Look for"))
        yield "Reload a saved tool", _cost(terminal, terminal.time(save, "Reloaded"))


def skills(home: Home, count: int) -> Costs:
    path = inputs.skills(home, count)[0]
    inputs.long_session(home, 1000)
    yield "`lint`", home.run("lint", status=1)
    yield "`search skill:*`, in 1,000 steps", home.run("search", SESSION, "skill:*")
    path.write_text(inputs.skill(path.parent.name, 1))
    yield "`run` of 20 calls", home.run("run", "@@tools=20@@")
    with home.start(home.rig.workbench, SESSION) as terminal:
        yield "Open the screen, on 1,000 steps", _cost(terminal, terminal.ready(LAST_MARK))
        leave_box(terminal)
        yield "List the skills", _press(terminal, "m", "skill-1")


_CASES: dict[Callable[[Home, int], Costs], tuple[int, str]] = {
    session_commands: (1000, "steps"),
    session_keys: (1000, "steps"),
    loop: (100, "calls"),
    streaming: (1000, "deltas"),
    saved_sessions: (2000, "sessions"),
    transcript: (10, "MB"),
    samples: (50, "samples"),
    pinned_tests: (200, "tests"),
    tools: (100, "tools"),
    skills: (20, "skills"),
}
