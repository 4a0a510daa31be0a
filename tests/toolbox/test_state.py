"""A run sees its own writes and no other run's, or the step names the write."""

import asyncio
import json
import os

import pytest

from tests.support.agents import lines_of, workbench, write_files
from tests.support.api import call
from tests.support.rig import Rig
from tests.toolbox.harness import agent_of, is_gone, until
from workbench import Debugger
from workbench.lab.rerun import fork_to_rerun
from workbench.lab.unattended import current_policy
from workbench.loop.runner import Runner
from workbench.session.edits import fork
from workbench.session.effects import state_notes
from workbench.session.steps import Fork, Reply
from workbench.session.tree import Session

CART = '''
import os, time
from workbench import tool

CART = []
with open("imports.txt", "a") as imports:
    print("imported", file=imports)

@tool
def add(item: str):
    """Put an item in the cart."""
    CART.append(item)

@tool(read_only=True)
def items():
    """What is in the cart."""
    return CART

@tool(read_only=True)
def pid():
    """The process."""
    return os.getpid()

@tool(read_only=True, timeout=0.3, retries=0)
def hang():
    """Never answer."""
    time.sleep(100)
'''
FILES = {"tools/cart.py": CART}


@pytest.fixture
async def cart(tmp_path, api):
    rig = Rig(tmp_path, FILES, approve=["all"])
    async with rig.runtime:
        await rig.runtime.refresh()
        yield rig
    rig.session.close()


def rerun(rig):
    first = next(step for step in rig.history.steps if isinstance(step, Reply))
    fork_to_rerun(rig.session, rig.session.branch, first)
    return rig.run()


async def test_reads_see_the_runs_write_and_a_new_session_does_not(cart, api):
    api.say([call("items"), call("add", item="tea"), call("items"), call("items")])
    await cart.ask()
    assert [result.text for result in cart.results] == ["[]", "null", '["tea"]', '["tea"]']
    assert state_notes(cart.history.steps) == []
    cart.start_over()
    api.say(call("items"))
    await cart.ask()
    assert cart.results[0].text == "[]"


async def test_a_resumed_run_names_the_write_that_its_process_lacks(cart, api):
    api.say(call("add", item="tea"))
    await cart.ask()
    cart.reopen()
    api.say(call("items"))
    await cart.ask()
    assert cart.results[-1].state_notes[0].startswith('add {"item":"tea"} was not run by the process')


async def test_a_hang_says_that_it_cost_the_state_and_spares_its_sibling(cart, api):
    api.say(call("add", item="tea"), [call("hang"), call("items")])
    await cart.ask()
    _, hang, items = cart.results
    assert 'whatever add {"item":"tea"} kept in memory' in hang.state_notes[0]
    assert (items.text, len(items.state_notes)) == ("[]", 1)


async def test_a_fork_before_a_write_names_it_and_each_branch_keeps_its_state(cart, api):
    api.say(call("add", item="tea"))
    await cart.ask()
    first = cart.session.branch
    fork(cart.session, first, cart.history.messages[0].id, Fork())
    api.say(call("items"))
    await cart.run()
    assert cart.results[0].text == "[]"
    assert cart.results[0].state_notes[0].startswith('add {"item":"tea"} ran on another branch')
    runner = Runner(cart.session, cart.runtime, first)
    api.say(call("items"))
    runner.send("And now?")
    await runner.run()
    result = first.history.invocations[-1].result
    assert (result.text, result.state_notes) == ('["tea"]', ())


async def test_a_new_write_ends_the_reuse_of_later_reads(cart, api):
    api.say(call("add", item="Paris"), call("items"))
    await cart.ask()
    api.say(call("add", item="Paris"), call("items"))
    await rerun(cart)
    assert [result.origin for result in cart.results] == ["recorded", "recorded"]
    api.say(call("add", item="Seoul"), call("items"))
    await rerun(cart)
    assert (cart.results[1].origin, cart.results[1].text) == ("live", '["Seoul"]')


async def pids_of_runs(runtime, api, count):
    api.model = lambda body: call("pid") if len(body["messages"]) == 1 else "Done."

    async def one():
        session = Session()
        runner = Runner(session, runtime, session.branch, policy=current_policy(runtime))
        runner.send("Go.")
        await runner.run()
        return session.branch.history.invocations[0].result.text

    return await asyncio.gather(*(one() for _ in range(count)))


@pytest.mark.parametrize(
    ("opening", "imports"),
    [
        ("", 1),
        ("import sqlite3\nDB = sqlite3.connect('shop.db')", 3),
        ("import tempfile\nDIR = tempfile.mkdtemp(dir='.')", 3),
        ("import threading\nthreading.Thread(target=time.sleep, args=[99], daemon=True).start()", 3),
    ],
)
async def test_runs_share_an_import_only_if_it_opened_nothing(tmp_path, api, opening, imports):
    async with agent_of(tmp_path, {"tools/cart.py": CART + opening}, api) as agent:
        pids = await pids_of_runs(agent.runtime, api, 3)
        assert len(set(pids)) == 3
        assert len(lines_of(tmp_path / "imports.txt")) == (imports if os.uname().sysname == "Linux" else 3)
        await until(lambda: all(map(is_gone, pids)))  # they end with their runners


async def test_a_function_is_called_in_the_runs_own_process(cart, api):
    check = "from tools.cart import CART\ndef has(run):\n    assert run.item in CART, CART\n"
    write_files(cart.folder, {"evals/checks.py": check})
    api.say(call("add", item="tea"))
    await cart.ask()
    assert (await cart.runner.call_function("evals/checks.py", "has", {"item": "tea"})).failure is None
    failure = (await cart.runner.call_function("evals/checks.py", "has", {"item": "milk"})).failure
    assert (failure.error, failure.message) == ("assertion", "['tea']")


@pytest.mark.parametrize(
    ("top", "inside"),
    [("import json, rates", ""), ("rates = __import__('ra' + 'tes')", ""), ("", "import rates")],
    ids=["listed", "computed", "late"],
)
async def test_a_saved_project_module_is_used_by_a_rerun(tmp_path, api, top, inside):
    code = f"from workbench import tool\n{top}\n@tool(read_only=True)\ndef rate():\n    {inside}\n    return rates.RATE"
    rig = Rig(tmp_path, {"tools/rate.py": code, "rates.py": "RATE = 1"})
    async with rig.runtime:
        api.say(call("rate"))
        await rig.ask()
        api.say(call("rate"))
        await rerun(rig)
        assert rig.results[0].origin == "recorded"
        write_files(tmp_path, {"rates.py": "RATE = 2"})
        api.say(call("rate"))
        await rerun(rig)
        assert json.loads(rig.results[0].text) == 2
    rig.session.close()


async def test_a_lock_covers_every_module_that_was_imported(tmp_path, api):
    code = "import json, rates\nfrom workbench import tool\n@tool(read_only=True)\ndef rate(): return rates.RATE"
    write_files(tmp_path, {"tools/rate.py": code, "rates.py": "RATE = 1"})
    write_files(tmp_path, {"evals/one.toml": 'messages = ["Go."]\n[expect]\nanswer = ["Done"]'})
    async with Debugger(tmp_path) as debugger:
        assert (await debugger.test())[0].status == "passed"
    assert Debugger(tmp_path).test_offline()[0].status == "passed"
    write_files(tmp_path, {"rates.py": "RATE = 2"})
    assert Debugger(tmp_path).test_offline()[0].reasons == ["rates.py changed"]


async def test_samples_a_pin_and_its_test_name_the_write_that_they_rest_on(tmp_path, api):
    def model(body):
        if len(body["messages"]) > 1:
            return "Done."
        return call("items") if "Look first" in str(body["system"]) else call("add", item="tea")

    api.model = model
    write_files(tmp_path, FILES | {"prompts/system.md": "Add it."})
    async with Debugger(tmp_path, save=tmp_path / "run.jsonl", approve=["add"]) as debugger:
        await debugger.send("Tea.")
    write_files(tmp_path, {"prompts/system.md": "Look first."})
    write = 'add {"item":"tea"} ran on another branch'
    async with Debugger(tmp_path / "run.jsonl", agent=tmp_path) as debugger:
        assert write in (await debugger.sample(count=1)).verdict
        assert write in (await debugger.rerun()).calls[0].state_notes[0]
    assert write in workbench(tmp_path, "replay", "run.jsonl").stdout
    assert write in workbench(tmp_path, "pin", "run.jsonl", "looks").stderr
    with (tmp_path / "evals/looks.toml").open("a") as test:
        test.write('\n[[recorded]]\ntool = "add"\ninput = {item = "tea"}\nresult = "null"\n')
    write_files(tmp_path, {"tools/cart.py": CART + "# a new version"})
    async with Debugger(tmp_path) as debugger:
        verdict = (await debugger.test())[0]
    assert verdict.status == "passed" and 'add {"item":"tea"} has a recorded answer' in verdict.warnings[0]


async def test_a_write_from_before_a_resume_is_named_though_an_equal_one_has_run_since(cart, api):
    api.say(call("add", item="tea"), "Added.", call("add", item="tea"), call("items"))
    await cart.ask()
    cart.reopen()
    await cart.ask()
    assert json.loads(cart.results[-1].text) == ["tea"]
    assert 'add {"item":"tea"}' in cart.results[-1].state_notes[0]


async def test_writes_that_a_rerun_reuses_in_another_order_are_named(cart, api):
    api.say(call("add", item="tea"), call("add", item="jam"), call("items"), "Added.")
    await cart.ask()
    api.say(call("add", item="jam"), call("add", item="tea"), call("items"), call("items"))
    await rerun(cart)
    for read in cart.results[-2:]:  # the recorded one, and a live one
        assert json.loads(read.text) == ["tea", "jam"]
        assert read.state_notes[0].startswith('add {"item":"tea"} really ran before')
