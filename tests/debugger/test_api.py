"""The Debugger as a library: it leaves its host alone, masks what is typed, and acts on the branch that it is given."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from tests.support.agents import SHOP, lines_of, workbench, write_files
from tests.support.api import Say, call, results_in, text
from tests.support.rig import until
from workbench import Debugger, WorkbenchError

KEY = "dummy-key-for-tests"

HOST = """
import asyncio, gc, json, os, random, signal, sys
from workbench import Debugger

def state():
    handlers = [repr(signal.getsignal(each)) for each in (signal.SIGTERM, signal.SIGHUP)]
    return [dict(os.environ), gc.isenabled(), gc.get_freeze_count(), os.getcwd(), random.getstate(), handlers]

async def main():
    before = state()
    async with Debugger(sys.argv[1]) as debugger:
        run = await debugger.send("Hello.")
        assert state() == before
    assert run.answer == "Done." and "textual" not in sys.modules

asyncio.run(main())
"""


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "shop", SHOP | {".env": "SHOP_REGION=north"})


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_it_prints_nothing_and_leaves_its_host_as_it_was(api, folder):
    api.say(call("get_order_status", order_id="ORD-1"))
    done = python(HOST, folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_tool_file_does_not_pay_for_it():
    code = "import sys; known = set(sys.modules); from workbench import tool; print(*set(sys.modules) - known)"
    imported = {name for name in python(code).stdout.split() if name.split(".")[0] not in sys.stdlib_module_names}
    assert imported == {"workbench", "workbench.authoring", "workbench.errors"}


async def test_an_operation_acts_on_the_branch_that_it_names(api, folder):
    api.say(call("get_order_status", order_id="ORD-1"))
    async with Debugger(folder) as debugger:
        first = await debugger.send("Where is it?")
        one = debugger.edit_result(3, "one", branch=first.branch)
        two = debugger.edit_result(3, "two", branch=first.branch)
        assert (debugger.branch, debugger.branch_left(branch=two)) == (two, first.branch)
        assert b'"one"' in debugger.next_request(branch=one).request.body
        await debugger.run(branch=one)
        assert results_in(api.requests[-1])[0]["content"] == "one"
        assert debugger.result(branch=two).status == "paused"
        assert "one" not in debugger.export(branch=two).split("get_order_status")[-1].split()


async def test_switching_while_it_runs_does_not_move_the_run(api, folder):
    gate = threading.Event()
    api.say("First.", Say([call("get_order_status", order_id="ORD-1")], gate=gate), "Second.")
    async with Debugger(folder) as debugger:
        first = await debugger.send("Hello.")
        edited = debugger.edit_text(1, "Where is it?")
        running = asyncio.create_task(debugger.run(branch=edited))
        await until(lambda: len(api.requests) == 2)
        debugger.switch(first.branch)
        with pytest.raises(WorkbenchError, match="is running"):
            await debugger.run()
        gate.set()
        assert (await running).answer == "Second."
        assert debugger.result(branch=first.branch).answer == "First."


async def test_a_cancelled_run_is_recorded_and_goes_on(api, folder):
    gate = threading.Event()
    api.say(Say([text("Slow.")], gate=gate), "Quick.")
    async with Debugger(folder) as debugger:
        running = asyncio.create_task(debugger.send("Hello."))
        await until(lambda: api.requests)
        running.cancel()
        await asyncio.wait([running])
        gate.set()
        assert debugger.result().stop.reason == "cancelled"
        assert (await debugger.run()).answer == "Quick."


async def test_a_pasted_key_is_masked_by_every_way_in(api, folder):
    api.say(call("issue_refund", order_id="ORD-1"))
    async with Debugger(folder) as debugger:
        run = await debugger.send(f"My key is {KEY}")
        debugger.deny(KEY)
        debugger.write_reply(KEY, [("get_order_status", {"order_id": KEY}), (KEY, {})])
        debugger.edit_arguments(2, {KEY: [KEY]}, tell=True, branch=run.branch)
        debugger.edit_result(2, [text(KEY)], branch=run.branch)
        debugger.edit_text(1, KEY, branch=run.branch)
        debugger.edit_text(2, KEY, branch=run.branch)
        await debugger.call_tool("get_order_status", {"order_id": KEY})
        await debugger.call_tool(KEY)
    stored = debugger.file.read_text()
    assert KEY not in stored and stored.count("[masked: ANTHROPIC_API_KEY]") >= 9


def test_call_masks_a_pasted_key(api, folder):
    workbench(folder, "call", "get_order_status", json.dumps({"order_id": KEY}), "--save", "run.jsonl")
    assert KEY not in (folder / "run.jsonl").read_text()


async def test_a_broken_file_is_refused_until_a_good_version_has_loaded(api, folder):
    write_files(folder, {"tools/shop.py": "1/0"})
    async with Debugger(folder) as debugger:
        with pytest.raises(WorkbenchError, match=r"tools/shop\.py:1"):
            await debugger.send("Hello.")
        assert not debugger.session.steps
        write_files(folder, SHOP)
        await debugger.send("Hello.")
        write_files(folder, {"tools/shop.py": "1/0"})
        api.say(call("get_order_status", order_id="ORD-1"))
        assert (await debugger.send("Again.")).calls[0].is_error is False


def test_looking_and_asking_why_import_no_tool(api, folder):
    write_files(folder, {"tools/cleanup.py": "print('ran', file=open('imports.txt', 'a'))"})
    api.say(call("get_order_status", order_id="ORD-1"))
    workbench(folder, "run", "Where is it?", "--save", "run.jsonl")
    before = lines_of(folder / "imports.txt")
    workbench(folder, "why", "run.jsonl", "--budget", "2", status=1)
    for command in (["pin", "it"], ["export"], ["export", "--format", "request"]):
        workbench(folder, command[0], "run.jsonl", *command[1:])
    workbench(folder, "test", "--offline", status=1)
    assert before and lines_of(folder / "imports.txt") == before


@pytest.mark.parametrize(("saved", "todays"), [("shop/runs/run.jsonl", True), ("elsewhere/run.jsonl", False)])
def test_the_exported_request_is_the_same_from_any_directory(api, folder, tmp_path, saved, todays):
    file = tmp_path / saved
    workbench(folder, "run", "Hello.", "--save", file)
    write_files(folder, {"prompts/system.md": "You are new."})
    inside, outside = (workbench(place, "export", file, "--format", "request") for place in (folder, tmp_path))
    assert (inside.stdout, inside.stderr) == (outside.stdout, outside.stderr)
    assert ("You are new." in inside.stdout) is todays
    assert ("as recorded" in inside.stderr) is not todays
