import itertools

import pytest

from tests.support.api import Say, call
from workbench.lab.budget import Budget
from workbench.lab.watch import run_within_budget
from workbench.session.edits import fork
from workbench.session.steps import Fork

SLOW = '''
import time
from workbench import tool
count = 0

@tool(read_only=True)
def poll():
    """Poll."""
    global count
    count += 1
    time.sleep(0.05)
    return count
'''


def lookup(order):
    return call("get_order_status", order_id=f"ORD-{order}")


async def test_the_same_call_with_the_same_result_pauses_and_can_go_on(api, shop):
    rig = await shop()
    api.model = lambda body: lookup(0)
    stop = await rig.ask()
    assert (stop.reason, len(rig.lookups)) == ("repeats", 4)
    assert "Learned so far" in stop.message and "No such order" in stop.message
    rig.reopen()
    assert ((await rig.run()).reason, len(rig.lookups)) == ("repeats", 8)


async def test_polling_that_progresses_is_no_loop(api, shop):
    rig = await shop({"tools/slow.py": SLOW})
    api.say(*[call("poll") for _ in range(6)])
    assert await rig.ask() is None


async def test_a_cycle_with_no_new_result_pauses(api, shop):
    rig, orders = await shop(), itertools.cycle([1, 2])
    api.model = lambda body: lookup(next(orders))
    assert ((await rig.ask()).reason, len(rig.lookups)) == ("cycles", 4)


@pytest.mark.parametrize(
    ("limits", "reason", "requests"),
    [("", "model_calls", 20), ("tokens = 250000", "tokens", 3), ("cost = 0.5", "cost", 2)],
)
async def test_budgets_count_for_each_user_message(limits, reason, requests, api, shop):
    rig, orders = await shop({"workbench.toml": f"[limits]\n{limits}"}), itertools.count(1)
    usage = {"input_tokens": 100_000 if limits else 1, "output_tokens": 1}
    api.model = lambda body: Say([lookup(next(orders))], usage=usage)
    assert ((await rig.ask()).reason, len(api.requests)) == (reason, requests)
    assert ((await rig.ask()).reason, len(api.requests)) == (reason, 2 * requests)


async def test_the_cost_limit_pauses_before_the_call_that_would_pass_it(api, shop):
    code = "from workbench import tool\n@tool(read_only=True)\ndef dump(): return 'word ' * 19_000"
    rig = await shop({"tools/dump.py": code, "workbench.toml": "limits.cost = 0.02"})
    api.say(call("dump"))
    stop = await rig.ask()
    assert (stop.reason, len(api.requests)) == ("cost", 1) and "the next call may cost $0.0" in stop.message
    assert (await rig.run(), len(api.requests)) == (None, 2)


async def test_time_counts_only_while_working(api, shop, monkeypatch):
    rig = await shop({"tools/slow.py": SLOW, "workbench.toml": "[limits]\nseconds = 5"})
    api.model = lambda body: call("poll")
    await rig.ask(mode="turn")
    monkeypatch.setattr("time.time", itertools.count(rig.history.steps[-1].at + 3600).__next__)
    for _ in range(2):
        assert await rig.run("turn") is None
    await rig.save({"workbench.toml": "[limits]\nseconds = 0.1"})
    assert (await rig.run()).reason == "seconds"


@pytest.mark.parametrize(
    ("query", "lookups", "when"),
    [
        ("tool:get_* input.order_id:ORD-2", 1, "before"),
        ("skill:refunds", 0, "before"),
        ("is:write", 4, "before"),
        ("repeat:>1", 3, "before"),
        ("cost:>0.001", 1, "before"),
        ("is:error", 3, "after"),
        ("'no such' -is:edited", 3, "after"),
    ],
)
async def test_a_breakpoint_stops_as_soon_as_it_can_be_decided(query, lookups, when, api, shop):
    rig = await shop()
    api.say(call("load_skill", name="refunds"), *map(lookup, (1, 2, 0, 1)), call("issue_refund", order_id="ORD-1"))
    rig.break_on(query)
    stop = await rig.ask()
    assert (stop.reason, len(rig.lookups)) == ("breakpoint", lookups) and when in stop.message


async def test_going_on_passes_a_breakpoint_and_a_rewind_meets_it_again(api, shop):
    rig = await shop()
    api.say([lookup(1), lookup(2)])
    rig.break_on("input.order_id:ORD-2")
    assert ((await rig.ask()).index, rig.lookups) == (1, ["ORD-1"])
    assert await rig.run() is None
    old = rig.session.head
    fork(rig.session, rig.session.branch, rig.session.branch.numbered(2).id, Fork())
    rig.reopen()
    assert rig.history.steps[-1].number == 2 and rig.session.path(old)[-1].text == "Done."
    assert (await rig.run()).reason == "breakpoint"


async def test_a_watch_pauses_before_the_call_that_its_dollars_do_not_cover(api, shop):
    rig, orders, budget = await shop(), itertools.count(1), Budget.parse("0.50")
    api.model = lambda body: Say([lookup(next(orders))], usage={"input_tokens": 100_000, "output_tokens": 1})
    rig.runner.send("Go.")
    await run_within_budget(rig.runner, budget)
    assert len(api.requests) == 2 and budget.spent.cost < 0.5 and "the next call" in budget.used_up()
