from tests.support.agents import SHOP_TOOLS, lines_of
from tests.support.api import call, results_in
from workbench.lab.rerun import fork_to_rerun
from workbench.session.edits import edit_result
from workbench.session.paths import active_scope, answer_of

BILLING = {"agents/billing/prompts/system.md": "You handle refunds.", "agents/billing/tools/shop.py": SHOP_TOOLS}


def model(body):
    results = results_in(body)
    if not body["system"].startswith("You handle"):
        return f"Billing says: {results[-1]['content']}" if results else call("billing", task="Refund ORD-1")
    if len(results) < 2:
        return call(["get_order_status", "issue_refund"][len(results)], order_id="ORD-1")
    return results[0]["content"]


def ledger(rig):
    return lines_of(rig.folder / "agents/billing/ledger.txt")


async def test_a_sub_agent_has_its_own_context_asks_for_its_writes_and_resumes(api, shop):
    rig = await shop(BILLING)
    api.model = model
    stop = await rig.ask("Help me.")
    assert (stop.reason, stop.depth) == ("approval", 1)
    assert api.requests[1]["messages"] == [{"role": "user", "content": [{"type": "text", "text": "Refund ORD-1"}]}]
    rig.reopen()
    assert active_scope(rig.trail.steps) == stop.scope
    rig.bench.consent.allow_once(rig.runner.waiting_call())
    assert await rig.run() is None
    assert ledger(rig) == ["ORD-1"] and "lost" in answer_of(rig.trail.steps)
    assert len(api.requests[-1]["messages"]) == 3


async def test_an_edit_inside_forks_the_parent_and_repeats_no_write(api, shop):
    rig = await shop(BILLING, approve=["all"])
    api.model = model
    await rig.ask()
    edit_result(rig.session, rig.exchanges[1], "it came after all")
    await rig.run()
    assert answer_of(rig.trail.steps) == "Billing says: it came after all"
    assert ledger(rig) == ["ORD-1"]


async def test_a_sub_agent_runs_again_only_once_its_files_change(api, shop):
    rig = await shop(BILLING, approve=["all"])
    api.model = model
    await rig.ask()
    for files, requests in [({}, 2), ({"agents/billing/prompts/system.md": "You handle refunds kindly."}, 5)]:
        await rig.save(files)
        api.requests.clear()
        fork_to_rerun(rig.session, rig.session.numbered(2))
        await rig.run()
        assert (len(api.requests), ledger(rig)) == (requests, ["ORD-1"])


async def test_a_sub_agent_spends_its_parents_budget(api, shop):
    rig = await shop(BILLING | {"workbench.toml": "[limits]\nmodel_calls = 2"})
    api.model = model
    assert ((await rig.ask()).reason, len(api.requests)) == ("model_calls", 2)
    api.say("Never mind, then.")
    assert await rig.ask("Stop that.") is None


async def test_two_calls_of_a_sub_agent_see_nothing_of_each_other(api, shop):
    rig = await shop(BILLING)
    api.say([call("billing", task="One"), call("billing", task="Two")], "1", "2", call("billing", task="Three"), "3")
    await rig.ask()
    assert [len(body["messages"]) for body in api.requests] == [1, 1, 1, 3, 1, 5]
    assert [block["content"] for block in results_in(api.requests[-1])] == ["1", "2", "3"]
