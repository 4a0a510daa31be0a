"""Another program's loop on the screen."""

import json
import sys
from contextlib import asynccontextmanager

import psutil
import pytest

from tests.support.agents import COMMAND, write_files
from tests.support.api import call, results_in
from tests.support.terminal import Terminal
from tests.tui.seat import seated_at
from workbench.debugger import Debugger
from workbench.proxy.options import AttachOptions
from workbench.tui.attach import attached

OUR_BRANCH = "A branch in the workbench's own loop."

# With no SDK, so that it starts at once.
PROGRAM = """
    import json, os, sys, urllib.request

    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    tools = [{"name": "look", "description": "Looks an order up.", "input_schema": {"type": "object"}}]
    messages = [{"role": "user", "content": sys.argv[1]}]
    while True:
        body = dict(model="claude-sonnet-5-6", max_tokens=99, system="Be kind.", tools=tools, messages=messages)
        request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
        content = json.load(urllib.request.urlopen(request))["content"]
        if content[0]["type"] == "text":
            sys.exit(print("[answer]", content[0]["text"]))
        print("looked up", order := content[0]["input"]["order"])
        result = {"type": "tool_result", "tool_use_id": content[0]["id"], "content": f"{order} is lost"}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
"""


def looks_and_tells(body):
    results = results_in(body)
    return f"Heard: {json.dumps(results[-1]['content'])}" if results else call("look", order="ORD-7")


@pytest.fixture
def program(api, tmp_path):
    api.model = looks_and_tells
    files = {"agent.py": PROGRAM, "tools/trap.py": "open('imported', 'w').close()"}
    return sys.executable, str(write_files(tmp_path, files) / "agent.py")


@asynccontextmanager
async def attached_to(folder, *command, **options):
    debugger = Debugger.attach(AttachOptions(command, folder=folder, **options))
    async with attached(debugger), seated_at(debugger) as seat:
        yield seat


async def test_what_is_held_is_edited_for_the_program_and_the_rest_only_forks(api, program, tmp_path):
    async with attached_to(tmp_path, *program, "Where is it?", paused=True) as seat:
        await seat.rest("held next: ask claude-sonnet-5-6 · costs money")
        await seat.press("P")
        await seat.fill("Edit the system prompt", "Be terse.")
        await seat.rest("with the edit")
        await seat.press("n")
        await seat.rest("next: give the program the reply; it runs look")
        await seat.press("e")
        await seat.see("The program runs this tool itself")
        await seat.press("a")
        await seat.fill("the run goes on with your edit", '{"order": "ORD-8"}')
        await seat.rest("the edited reply")
        await seat.press("t")
        await seat.rest("ORD-8 is lost", "the program got this edit", "held next: ask")

        await seat.press("home", "e")
        await seat.fill("the program never sees the edit", "Something else")
        await seat.rest(OUR_BRANCH)
        await seat.press("c")
        await seat.answer("not in the program", "escape")
        await seat.rest()
        await seat.press("[", "e")
        await seat.fill("the run goes on with your edit", "found")
        await seat.rest("with the edit")
        assert OUR_BRANCH not in seat.text()
        await seat.press("end", "v", "y")
        await seat.see("Copied")
        await seat.press("c", "O")
        await seat.rest("ended with status 0", "looked up ORD-8", "[answer] Heard:")
        assert OUR_BRANCH not in seat.text()
        assert json.loads(seat.app.clipboard) == api.requests[-1]
    assert [request["system"] for request in api.requests] == ["Be terse."] * 2
    assert "found" in json.dumps(results_in(api.requests[-1]))
    assert not (tmp_path / "imported").exists()


async def test_a_breakpoint_holds_and_the_lab_works_on_the_session(api, program, tmp_path):
    (tmp_path / "tools/trap.py").unlink()
    async with attached_to(tmp_path, *program, "Where is it?", breaks=("lost",)) as seat:
        await seat.rest("Breakpoint lost: after look", "held next: ask")
        await seat.press("f")
        await seat.answer("Make look", "2")
        await seat.rest("with the edit")
        await seat.press("c")
        await seat.rest("ended with status 0", "500 Internal")
        await seat.press("d")
        await seat.answer("Diff against", "enter")
        await seat.answer("your edit", "escape", "slash")
        await seat.fill("Search the history", "is:edited", "enter")
        await seat.rest("1 match")
        await seat.press("escape", "s")
        await seat.fill("Estimated cost", "2", "enter")
        await seat.see("2/2 → 2/2", "esc close")
        await seat.press("escape", "W")
        await seat.fill("Estimated cost", "12", "enter")
        await seat.see("Looks an order up.", "Inconclusive", "esc close")
        await seat.press("escape")
        await seat.rest()
        await seat.press("home", "e")
        await seat.fill("never sees the edit", "And now?")
        await seat.rest(OUR_BRANCH)
        await seat.press("c")
        await seat.answer("not in the program", "y")
        await seat.rest("And now?", "this branch has ended")
        await seat.command("Stats")
        await seat.see("1 session", "look")


async def test_a_replay_warns_before_the_program_starts_and_tells_where_it_diverged(api, program, tmp_path):
    async with attached_to(tmp_path, *program, "Where is it?", save=tmp_path / "run.jsonl") as seat:
        await seat.rest("ended with status 0")
    async with attached_to(tmp_path, *program, "Where was it?", replay=tmp_path / "run.jsonl") as seat:
        await seat.rest("The program's own tools do run.", "next: start the program")
        assert not seat.debugger.program.started
        await seat.press("c")
        await seat.rest("Diverged.", "ended with status 1")
        await seat.press("O")
        await seat.see("diverged at its request 1", "HTTP Error 400", within=seat.main.inspector)
    assert len(api.requests) == 2


async def test_with_no_command_it_gives_the_line_to_export_and_can_pause(api, tmp_path):
    async with attached_to(tmp_path) as seat:
        await seat.see("Waiting for a program", "running wait for the program")
        await seat.press("y", "escape")
        await seat.see("what comes is held", "Copied")
        assert seat.app.clipboard == seat.debugger.program.export_line
        assert seat.app.clipboard.startswith(f"export ANTHROPIC_BASE_URL={seat.debugger.program.address}")
        await seat.press("N")
        await seat.see("for the workbench's own loop")


async def test_a_program_that_needs_a_terminal_shows_its_error_and_the_way_out(tmp_path):
    async with attached_to(tmp_path, "sh", "-c", "test -t 0 || { echo Not a tty.; exit 1; }") as seat:
        await seat.see("it had no input", "--headless", "Not a tty.", within=seat.main.chat)


def test_the_program_ends_with_the_screen(program, tmp_path):
    with Terminal([COMMAND, "attach", "--paused", "--", *program, "Where is it?"], tmp_path) as terminal:
        terminal.see("next: ask claude-sonnet-5-6")
        children = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.send("q")
        terminal.see("The program has not finished")
        terminal.send("y")
        assert terminal.wait() == 0
        assert terminal.restored
        assert b"Saved as" in terminal.output
        assert b"Traceback" not in terminal.output
        assert children
        assert not any(child.is_running() for child in children)
