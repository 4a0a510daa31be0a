from tests.support.agents import SHOP_TOOLS, lines_of
from tests.support.api import call, results_in
from workbench.lab.evals.pinning import pin
from workbench.lab.evals.suite import run_tests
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
    assert active_scope(rig.history.steps) == stop.scope
    rig.runtime.consent.allow_once(rig.runner.waiting_call())
    assert await rig.run() is None
    assert ledger(rig) == ["ORD-1"] and "lost" in answer_of(rig.history.steps)
    assert len(api.requests[-1]["messages"]) == 3


async def test_an_edit_inside_forks_the_parent_and_repeats_no_write(api, shop):
    rig = await shop(BILLING, approve=["all"])
    api.model = model
    await rig.ask()
    edit_result(rig.session, rig.session.branch, rig.invocations[1], "it came after all")
    await rig.run()
    assert answer_of(rig.history.steps) == "Billing says: it came after all"
    assert ledger(rig) == ["ORD-1"]


async def test_a_sub_agent_runs_again_only_once_its_files_change(api, shop):
    rig = await shop(BILLING, approve=["all"])
    api.model = model
    await rig.ask()
    for files, requests in [({}, 2), ({"agents/billing/prompts/system.md": "You handle refunds kindly."}, 5)]:
        await rig.save(files)
        api.requests.clear()
        fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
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


async def rerun(rig):
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    return await rig.run()


async def test_a_reused_sub_agent_brings_its_calls_to_the_new_branch(api, shop):
    rig = await shop(BILLING, approve=["all"])
    api.model = model
    await rig.ask()
    await rerun(rig)
    assert [(each.call.name, each.result.origin) for each in rig.invocations] == [
        (name, "recorded") for name in ("billing", "get_order_status", "issue_refund")
    ]
    pin(rig.session.branch, rig.folder, "refund")
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["passed"]
    assert ledger(rig) == ["ORD-1"]


async def test_a_sub_agent_that_was_denied_a_write_is_not_reused(api, shop):
    rig = await shop(BILLING)
    api.model = model
    await rig.ask()
    rig.runner.deny(rig.runner.waiting_call())
    assert await rig.run() is None
    assert (await rerun(rig)).reason == "approval"


async def test_a_sub_agent_runs_again_once_a_file_that_it_loaded_changes(api, shop):
    tone = "agents/billing/skills/style/tone.md"
    rig = await shop(BILLING | {"agents/billing/skills/style/SKILL.md": "Read tone.md.", tone: "Rude"})

    def echo(body):
        inner = body["system"].startswith("You handle")
        first = call("load_skill", name="style", file="tone.md") if inner else call("billing", task="Write")
        return results_in(body)[-1]["content"] if results_in(body) else first

    api.model = echo
    await rig.ask()
    await rig.save({tone: "Kind"})
    await rerun(rig)
    assert answer_of(rig.history.steps) == "Kind"
    await rig.save({tone: "Brief"})
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(6))  # after the load
    await rig.run()
    await rig.save({tone: "Kind"})
    await rerun(rig)
    assert answer_of(rig.history.steps) == "Kind"


async def test_a_changed_sub_agent_runs_again_beside_an_edited_sibling(api, shop):
    rig = await shop(BILLING)
    api.say([call("get_order_status", order_id="ORD-1"), call("billing", task="Go")], "Old")
    await rig.ask()
    await rig.save({"agents/billing/prompts/system.md": "You handle more."})
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "found")
    api.say("New")
    await rig.run()
    assert [result.text for result in rig.results] == ["found", "New"]


async def test_two_agents_tools_of_one_name_keep_their_own_answers(api, shop):
    rig = await shop(BILLING | {"tools/shop.py": SHOP_TOOLS.replace("Refunded", "Paid")}, approve=["all"])
    refund = call("issue_refund", order_id="ORD-1")
    api.say(call("billing", task="Refund"), refund, "Done.", refund)
    await rig.ask()
    api.say(refund)
    await rerun(rig)
    assert [(result.text, result.origin) for result in rig.results] == [("Paid ORD-1.", "recorded")]
