"""Running, reading and changing sessions."""

from functools import partial

from benchmarks import inputs
from benchmarks.exchanges import call_id
from benchmarks.inputs import BRANCHES, SESSION
from benchmarks.keys import leave_box
from benchmarks.rig import Home, cpu_of_answer
from benchmarks.texts import END_MARK, KEYS, LAST_MARK, SHORT_MARK
from benchmarks.wide.costs import CTRL_O, CTRL_P, HOME, Costs, close, cost_of, from_palette, press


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
    last_call = f"tool:probe input.n:{steps // 4 + BRANCHES - 1}"
    yield "`fix`", home.run("fix", SESSION, "--branch", str(BRANCHES), "--never", last_call, "--budget", "20", status=1)
    yield (
        "Open, search and diff in Python",
        home.run_python(f"""
        debugger = Debugger({SESSION!r})
        assert debugger.search("lazy -is:error") and debugger.diff(1, 2).differs
    """),
    )
    yield "`edit`", home.run("edit", SESSION, "--call", call_id(steps // 4), "--result", "lost")
    yield "`resume`", home.run("resume", SESSION)
    yield "`rerun --model recorded`", home.run("rerun", SESSION, "--model", "recorded")


def session_keys(home: Home, steps: int) -> Costs:
    inputs.long_session(home, steps)
    with home.start(home.rig.workbench, SESSION) as terminal:
        yield "Open the screen", cost_of(terminal, terminal.ready(LAST_MARK))
        leave_box(terminal)
        yield "Resize", cost_of(terminal, terminal.time(partial(terminal.resize, 140), LAST_MARK))
        yield "Open the palette", press(terminal, CTRL_P, "Type to search")
        close(terminal)
        terminal.press("d", "Diff against")
        yield "Diff two branches", press(terminal, "\r", "esc close")
        close(terminal)
        yield "Show the request", press(terminal, "v", "max_tokens")
        yield "Show the context", press(terminal, "vv", "tokens")
        terminal.send("vv")
        yield "Jump to the first step", press(terminal, HOME, "Hello")
        from_palette(terminal, "Export as", "HTML")
        terminal.press("\r", "Export to")
        yield "Export as HTML", press(terminal, "\r", "Exported")
        terminal.press("i@@markdown=9@@" + KEYS[1], KEYS[1])
        yield "Send a first message", press(terminal, "\r", SHORT_MARK)
        leave_box(terminal)
        for work, key, last in (("why", "W", "Estimated"), ("samples", "s", "Estimated"), ("pin", "T", "it expects")):
            yield f"Open the form for {work}, filled in", press(terminal, key, last)
            close(terminal)
        terminal.press("G", "Rerun another way")
        yield "Start a rerun with the model recorded", press(terminal, "m", f"{BRANCHES + 1} of")


def loop(home: Home, calls: int) -> Costs:
    yield "`run`", home.run("run", f"@@tools={calls}@@")
    with home.screen() as terminal:
        terminal.press(f"@@tools={calls}@@" + KEYS[1], KEYS[1])
        yield "The same on the screen", press(terminal, "\r", "enter send")


def streaming(home: Home, deltas: int) -> Costs:
    for kind, name in (("code", "one code block"), ("korean", "Korean")):
        with home.screen() as terminal:
            cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
            cpu = cpu_of_answer(terminal, f"@@{kind}={deltas},2000@@", END_MARK, KEYS[2])
            yield f"CPU to stream {name}", cost_of(terminal, cpu)


def saved_sessions(home: Home, count: int) -> Costs:
    inputs.saved_sessions(home, count)
    yield "`sessions`", home.run("sessions")
    yield "`stats` over all", home.run("stats")
    with home.screen() as terminal:
        yield "Open the picker", press(terminal, CTRL_O, "Saved run")
        yield "Narrow it", press(terminal, "run 123", "Saved run 123")


def transcript(home: Home, megabytes: int) -> Costs:
    path = inputs.claude_code_transcript(home, megabytes)
    yield "`stats` of a Claude Code transcript", home.run("stats", path)
    with home.start(home.rig.workbench, path) as terminal:
        yield "Open it on the screen", cost_of(terminal, terminal.ready(LAST_MARK))


def samples(home: Home, count: int) -> Costs:
    call = inputs.long_session(home, 1000).path()[-3].number
    yield "`rerun --samples`, in 1,000 steps", home.run("rerun", SESSION, "--from", str(call), "--samples", str(count))
    with home.screen(SESSION, showing=LAST_MARK) as terminal:
        leave_box(terminal)
        terminal.press("s", "Estimated")
        terminal.press(f"{count}\t\t\t\t{call}", f"from step {call}")
        yield "The same on the screen", press(terminal, "\r", "open a sample")
