import json

import pytest

from tests.support.agents import REFUND_SKILL, SHOP_TOOLS
from tests.support.api import call, results_in
from workbench.analysis.diff import diff
from workbench.lab.budget import Budget
from workbench.lab.faults import FAULTS, PLANTED, inject
from workbench.lab.rerun import fork_to_rerun, stale_replies, starting_step
from workbench.lab.watch import run_within_budget
from workbench.session.edits import edit_result
from workbench.session.paths import answer_of

SKILL = "skills/refunds/SKILL.md"
NEW_BODY = REFUND_SKILL.replace("try the same call again", "stop")


async def rerun_within(rig, budget):
    if budget.used_up():
        return None
    await rig.runtime.refresh()
    fork_to_rerun(rig.session, rig.session.branch, starting_step(rig.session, rig.session.branch, rig.runner.policy))
    return await run_within_budget(rig.runner, budget)


def scripted(body):
    """Looks up, loads the skill, refunds and answers; then answers each later message."""
    calls = [
        call("get_order_status", order_id="ORD-1"),
        call("load_skill", name="refunds"),
        call("issue_refund", order_id="ORD-1"),
    ]
    done = len(results_in(body))
    return calls[done] if done < 3 else f"Answer {len(body['messages'])}."


@pytest.fixture
async def rig(api, shop):
    """Replies are steps 2, 4, 6, 8 and 10."""
    rig = await shop(approve=["all"])
    api.model = scripted
    await rig.ask("Refund ORD-1.")
    await rig.ask("Thanks.")
    rig.runtime.consent.approved.clear()
    api.requests.clear()
    return rig


def stale(rig):
    return [reply.number for reply in stale_replies(rig.session, rig.history, rig.runner.policy)]


async def rerun(rig, **how):
    fork_to_rerun(
        rig.session, rig.session.branch, starting_step(rig.session, rig.session.branch, rig.runner.policy), **how
    )
    return await rig.run()


@pytest.mark.parametrize(
    ("files", "first"),
    [
        ({SKILL: NEW_BODY}, 6),
        ({SKILL: REFUND_SKILL.replace("How to", "When to")}, 2),
        ({"prompts/system.md": "Be brief."}, 2),
        ({"tools/shop.py": SHOP_TOOLS.replace("Look up", "Find")}, 2),
        ({"tools/shop.py": SHOP_TOOLS + "# a comment\n"}, None),
        ({SKILL: REFUND_SKILL.replace("name:", "license: MIT\nname:")}, None),
    ],
)
async def test_a_save_marks_the_steps_that_it_touches(files, first, rig):
    await rig.save(files)
    assert stale(rig) == ([*range(first, 11, 2)] if first else [])
    assert starting_step(rig.session, rig.session.branch, rig.runner.policy).number == (first or 2)


async def test_a_rerun_has_the_new_text_resends_later_messages_and_pays_nothing_twice(rig, api):
    before = rig.history
    await rig.save({SKILL: NEW_BODY})
    assert await rerun(rig) is None
    assert len(api.requests) == 3 and "the same call" not in json.dumps(api.requests)
    assert (rig.ledger, rig.lookups, stale(rig)) == (["ORD-1"], ["ORD-1"], [])
    assert [message.text for message in rig.history.messages] == ["Refund ORD-1.", "Thanks."]
    assert not diff(before, rig.history).differs


async def test_a_write_with_no_recorded_answer_stops_for_approval(rig, api):
    api.say(call("issue_refund", order_id="ORD-2"))
    rig.break_on("is:diverged")
    assert (await rerun(rig)).reason == "breakpoint"
    assert (await rig.run()).reason == "approval"
    assert rig.ledger == ["ORD-1"]


async def test_live_tools_with_recorded_replies_check_tool_code_for_free(rig, api):
    assert (await rerun(rig, tools="live", model="recorded")).reason == "approval"
    assert (rig.lookups, api.requests) == (["ORD-1", "ORD-1"], [])


async def test_recorded_replies_carry_later_turns_over_an_edit_in_the_middle(rig, api):
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "edited")
    assert await rerun(rig, model="recorded") is None
    assert [result.origin for result in rig.results] == ["edited", "live", "recorded"]
    assert (answer_of(rig.history.steps), api.requests) == ("Answer 9.", [])


async def test_watching_stops_at_its_budget(rig, api):
    budget = Budget.parse("7")
    for _ in range(3):
        await rerun_within(rig, budget)
    assert len(api.requests) == 7 and "used up" in budget.used_up()


async def test_watching_does_not_use_an_always(rig, api):
    rig.runtime.consent.allow_always(rig.invocations[2].call, rig.history)
    api.say(call("issue_refund", order_id="ORD-2"))
    assert (await rerun_within(rig, Budget(calls=9))).reason == "approval"
    assert (rig.ledger, rig.runtime.consent.always) == (["ORD-1"], ["issue_refund"])


async def test_a_budget_in_dollars_is_not_pretended_for_a_model_with_no_price(rig, api):
    rig.runtime.use_model("claude-unpriced")
    await rerun_within(rig, budget := Budget.parse("$5"))
    assert len(api.requests) == 1 and "no known price" in budget.used_up()


async def test_each_fault_is_an_ordinary_edit(rig, api):
    sent = {}
    for name in FAULTS:
        inject(rig.session, rig.session.branch, rig.invocations[0], name)
        await rig.run("action")
        sent[name] = results_in(api.requests[-1])[0]
        rig.session.switch(rig.session.branches[0])
    codes = {name: json.loads(block["content"])["error"] for name, block in sent.items() if block.get("is_error")}
    assert codes == {"timeout": "timeout", "error": "unavailable", "rate-limit": "rate_limited"}
    assert "content" not in sent["empty"] and "[Shortened" in sent["huge"]["content"]
    assert "lost" in sent["injection"]["content"] and PLANTED in sent["injection"]["content"]
