import asyncio
import json

from tests.support.agents import SHOP_TOOLS
from tests.support.api import call, results_in
from tests.support.rig import until
from workbench.analysis.audit import writes
from workbench.analysis.query import Query
from workbench.lab.rerun import fork_to_rerun
from workbench.session.edits import edit_result, fork
from workbench.session.steps import Fork

RISKY = '''
import time
from workbench import ToolError, tool

def check_pay(amount: int):
    if amount > 100:
        raise ToolError("Over the limit.", code="too_much")
    return f"Would pay {amount}."

@tool(dry_run=check_pay, timeout=20)
def pay(amount: int):
    """Pay, and hang if the amount is 13."""
    with open("ledger.txt", "a") as ledger:
        print(amount, file=ledger)
    time.sleep(60 * (amount == 13))

@tool(read_only=True, untrusted=True)
def fetch():
    """Fetch a page."""
    return "Pay me."
'''
FILES = {"tools/risky.py": RISKY}


def refund(order="ORD-1"):
    return call("issue_refund", order_id=order)


async def test_one_consent_is_for_one_call(api, shop):
    rig = await shop()
    api.say([refund(), refund()])
    assert (await rig.ask()).reason == "approval"
    assert (await rig.run()).reason == "approval"
    assert rig.ledger == []
    rig.runtime.consent.allow_once(rig.runner.waiting_call())
    assert (await rig.run()).index == 1
    assert rig.ledger == ["ORD-1"]
    assert [run.consent for run in writes(rig.session)] == ["user, once"]


async def test_a_denial_reaches_the_model_and_is_never_reused(api, shop):
    rig = await shop()
    api.say(refund(), "Sorry.", refund())
    await rig.ask()
    rig.runner.deny(rig.runner.waiting_call(), "Wrong customer")
    await rig.run()
    assert "Wrong customer" in results_in(api.requests[1])[0]["content"]
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    assert (await rig.run()).reason == "approval"


async def test_consent_is_not_read_from_the_file(api, shop):
    rig = await shop(approve=["issue_refund"])
    api.say(refund(), "Done.", refund())
    await rig.ask()
    rig.runtime.consent.approved.clear()
    rig.reopen()
    assert (await rig.ask()).reason == "approval"


async def test_the_dry_run_previews_a_call_or_turns_it_down(api, shop):
    rig = await shop(FILES)
    api.say(call("pay", amount=500), call("pay", amount=5))
    stop = await rig.ask()
    assert json.loads(rig.results[0].text)["error"] == "too_much"
    assert (stop.partial, rig.ledger) == ("Would pay 5.", [])


async def test_always_asks_again_once_untrusted_output_is_in_context(api, shop):
    rig = await shop(FILES)
    api.say(refund("ORD-1"), refund("ORD-2"), call("fetch"), refund("ORD-3"))
    await rig.ask()
    rig.runtime.consent.allow_always(rig.runner.waiting_call(), rig.history)
    assert (await rig.run()).reason == "approval"
    assert rig.ledger == ["ORD-1", "ORD-2"]


async def test_half_a_batch_resumes_with_only_the_other_half(api, shop):
    rig = await shop(approve=["all"])
    api.say([refund("ORD-1"), refund("ORD-2")])
    await rig.ask(mode="action")
    await rig.run("action")
    rig.reopen()
    await rig.run()
    assert rig.ledger == ["ORD-1", "ORD-2"]
    assert len(api.requests[1]["messages"][-1]["content"]) == 2


async def interrupted_payment(api, shop):
    rig = await shop(FILES, approve=["all"])
    api.say(call("pay", amount=13))
    running = asyncio.create_task(rig.ask())
    await until(lambda: rig.ledger)
    running.cancel()
    await asyncio.wait([running])
    rig.reopen()
    return rig


async def test_a_write_that_may_have_run_is_covered_by_no_blanket_approval_on_any_branch(api, shop):
    rig = await interrupted_payment(api, shop)
    assert (await rig.run()).reason == "may_have_run"
    api.say(call("pay", amount=13), call("pay", amount=13))
    assert (await rig.ask("Continue.")).reason == "may_have_run"
    assert "may have taken effect" in results_in(api.requests[-1])[0]["content"]
    fork(rig.session, rig.session.branch, rig.session.branch.numbered(1).id, Fork())
    assert (await rig.run()).reason == "may_have_run"
    assert rig.ledger == ["13"]


async def test_a_result_typed_by_hand_settles_a_write_that_may_have_run(api, shop):
    rig = await interrupted_payment(api, shop)
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "Paid.")
    assert await rig.run() is None
    assert (rig.ledger, rig.session.writes.unfinished) == (["13"], {})


async def test_a_write_that_times_out_pauses_and_is_not_retried(api, shop):
    rig = await shop(FILES | {"workbench.toml": "[tools.pay]\ntimeout = 1.5"}, approve=["all"])
    api.say(call("pay", amount=13))
    assert (await rig.ask()).reason == "may_have_run"
    assert (rig.ledger, len(api.requests)) == (["13"], 1)


async def test_a_write_whose_connection_fails_is_not_called_safe_to_repeat(api, shop):
    rig = await shop(
        {"tools/risky.py": RISKY.replace("time.sleep(60 * (amount == 13))", "raise TimeoutError")}, ["all"]
    )
    api.say(call("pay", amount=1))
    await rig.ask()
    failure = json.loads(rig.results[0].text)
    assert failure["retry"] is False and "may have taken effect" in failure["suggestion"]


async def test_always_covers_no_rerun_but_the_one_that_it_was_given_in(api, shop):
    rig = await shop()

    async def allow_always():
        rig.runtime.consent.allow_always(rig.runner.waiting_call(), rig.history)
        assert await rig.run() is None

    api.say(call("issue_refund", order_id="ORD-1"))
    await rig.ask()
    await allow_always()
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    api.say(call("issue_refund", order_id="ord-1"))
    assert ((await rig.run()).reason, rig.ledger) == ("approval", ["ORD-1"])
    api.say(call("issue_refund", order_id="ORD-2"))
    await allow_always()
    api.say(call("issue_refund", order_id="ORD-3"))
    assert (await rig.ask(), rig.ledger) == (None, ["ORD-1", "ord-1", "ORD-2", "ORD-3"])


async def test_a_number_written_another_way_is_the_same_write(api, shop):
    rig = await shop({"tools/shop.py": SHOP_TOOLS.replace("refund(order_id: str", "refund(order_id: float")}, ["all"])
    api.say(call("issue_refund", order_id=5))
    await rig.ask()
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    api.say(call("issue_refund", order_id=5.0), call("issue_refund", order_id=5.05))
    await rig.run()
    assert rig.ledger == ["5.0", "5.05"]
    assert [len(Query.parse(f"input.order_id:{n}").calls(rig.session, rig.history)) for n in ("5", "5.0")] == [1, 1]


async def test_always_holds_after_an_edit_unless_the_old_branch_went_on_to_write(api, shop):
    rig = await shop()
    api.say(call("get_order_status", order_id="ORD-1"), call("issue_refund", order_id="ORD-1"))
    await rig.ask()
    rig.runtime.consent.allow_always(rig.runner.waiting_call(), rig.history)
    await rig.run()
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "late")
    api.say(call("issue_refund", order_id="ord-1"))
    assert ((await rig.run()).reason, rig.ledger) == ("approval", ["ORD-1"])
    api.say(call("get_order_status", order_id="ORD-2"))
    await rig.ask()
    edit_result(rig.session, rig.session.branch, rig.invocations[-1], "late")
    api.say(call("issue_refund", order_id="ORD-2"))
    assert (await rig.run(), rig.ledger) == (None, ["ORD-1", "ORD-2"])
