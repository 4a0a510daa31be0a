"""Agent folders with many tests, tools, skills, rules or files."""

from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import SESSION
from benchmarks.keys import leave_box
from benchmarks.rig import Home, cpu_of_answer
from benchmarks.texts import LAST_MARK, SHORT_MARK, tool_output
from benchmarks.wide.costs import Costs, cost_of, from_palette, press


def pinned_tests(home: Home, count: int) -> Costs:
    inputs.pinned_tests(home, count)
    yield "`test`", home.run("test")
    yield "`test --offline`", home.run("test", "--offline")
    with home.screen() as terminal:
        from_palette(terminal, "Run the pinned", "runs of each")
        yield "`test` on the screen", press(terminal, "\r", "esc close")


def tools(home: Home, count: int) -> Costs:
    path = inputs.tools(home, count)
    yield "`lint`", home.run("lint", status=1)
    yield "`run` of 20 calls", home.run("run", "@@tools=20@@")
    with home.screen() as terminal:
        cpu_of_answer(terminal, "@@markdown=9@@", SHORT_MARK)
        save = partial(path.write_text, path.read_text().replace("Find", "Look for"))
        yield "Reload a saved tool", cost_of(terminal, terminal.time(save, "Reloaded"))


def skills(home: Home, count: int) -> Costs:
    path = inputs.skills(home, count)[0]
    inputs.long_session(home, 1000)
    yield "`lint`", home.run("lint", status=1)
    yield "`skill`", home.run("skill")
    yield "`search skill:*`, in 1,000 steps", home.run("search", SESSION, "skill:*")
    path.write_text(inputs.skill(path.parent.name, 1))
    yield "`run` of 20 calls", home.run("run", "@@tools=20@@")
    with home.start(home.rig.workbench, SESSION) as terminal:
        yield "Open the screen, on 1,000 steps", cost_of(terminal, terminal.ready(LAST_MARK))
        leave_box(terminal)
        yield "List the skills", press(terminal, "m", "skill-1")


def dataset(home: Home, rows: int) -> Costs:
    home.write("evals/rows.toml", 'dataset = "rows.csv"\nmessages = ["{{ask}}"]\n[expect]\nanswer = ["ok"]\n')
    home.write("evals/rows.csv", "ask\n" + "".join(f"Case {n} @@tools=1@@\n" for n in range(rows)))
    for arguments in ("init", "add .", "-c user.name=A -c user.email=a@example.com commit -m Begin"):
        home.run(*arguments.split(), program=Path("git"))
    home.write("prompts/system.md", "Be very brief.")
    yield "`test --against`", home.run("test", "--against", "HEAD")
    yield (
        "`test` in Python",
        home.run_python("""
        async with Debugger() as debugger:
            assert all(verdict.status == "passed" for verdict in await debugger.test())
    """),
    )


def rules(home: Home, count: int) -> Costs:
    """`why` finds the one rule that makes the fake call a tool. `fix` mends the example, on the offline stand-in."""
    lines = inputs.rules(count)
    home.write("prompts/system.md", "\n".join([*lines[: count // 3], "- @@tools=1@@", *lines[count // 3 :]]))
    home.run("run", "Hello", "--save", SESSION)
    yield "`why`, to its proof", home.run("why", SESSION, "--query", "tool:probe")

    home.run("init", "shop")
    prompt = home.agent / "shop/prompts/system.md"
    prompt.write_text("\n".join([prompt.read_text(), *lines]))
    in_shop = ("--agent", "shop", "--model", "offline")
    home.run("run", "Order #3310 is late. Can I get a refund?", "--save", "bad.jsonl", *in_shop)
    yield "`fix`, to its proof", home.run("fix", "bad.jsonl", "--never", "tool:issue_refund", *in_shop)
    yield (
        "`why` and `fix` in Python",
        home.run_python("""
        async with Debugger("bad.jsonl", agent="shop", model="offline") as debugger:
            assert (await debugger.why()).finding == "cause"
            assert (await debugger.fix(never="tool:issue_refund")).finding == "fixed"
    """),
    )


def sandbox(home: Home, files: int) -> Costs:
    for n in range(files):
        home.write(f"data/{n // 100}/{n}.txt", tool_output(n))
    home.write("workbench.toml", "sandbox = true\n" + (home.agent / "workbench.toml").read_text())
    yield "`run` of 20 calls in the sandbox", home.run("run", "@@tools=20@@")
    inputs.pinned_tests(home, 10)
    yield "`test` of 10 tests there", home.run("test")


def message_file(home: Home, kilobytes: int) -> Costs:
    path = home.write("notes.txt", tool_output(0, kilobytes * 1000))
    yield "`run --file`", home.run("run", "Read it.", "--file", path)
