import json

import pytest

from tests.support.agents import REFUND_SKILL, SHOP_TOOLS
from tests.support.api import call, results_in, text, thinking
from workbench.errors import InputError
from workbench.lab.rerun import stale_replies
from workbench.session import edits
from workbench.session.paths import answer_of
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply

OLD, NEW = "try the same call again", "tell the customer"
READ_FILE = '''
from pathlib import Path
from workbench import tool

@tool(read_only=True)
def read_file(path: str, as_json: bool = False):
    """Read a file."""
    text = Path(path).read_text()
    return {"text": text} if as_json else f"File:\\n{text}End."
'''


def lookup(order="ORD-1"):
    return call("get_order_status", order_id=order)


def refund():
    return call("issue_refund", order_id="ORD-1")


def signatures(body):
    return [block["signature"] for m in body["messages"] for block in m["content"] if "signature" in block]


def assert_past_requests_are_as_sent(rig, api):
    rig.reopen()
    replies = [step for step in rig.session.steps.values() if isinstance(step, Reply) and step.origin == "live"]
    assert [RequestBuilder(rig.session).sent_for(r).body for r in replies] == [raw for _, _, raw in api.raw_requests]


async def test_an_edited_result_goes_on_with_no_new_message_and_the_old_branch_stays(api, shop):
    rig = await shop()
    api.say([thinking("a"), lookup(), thinking(""), lookup("ORD-2")], "Lost.", "Shipping.")
    await rig.ask()
    first = rig.session.branch
    earliest = min(rig.invocations, key=lambda each: each.result.id)
    edits.edit_result(rig.session, rig.session.branch, earliest, "shipping")
    await rig.run()
    before, after = api.requests[1:]
    assert after["messages"][:2] == before["messages"][:2] and len(signatures(after)) == 2
    assert len(after["messages"]) == 3 and results_in(after)[earliest.call.index]["content"] == "shipping"
    assert sorted(result.origin for result in rig.results) == ["edited", "recorded"] and len(rig.lookups) == 2
    rig.session.switch(first)
    rig.reopen()
    assert answer_of(rig.history.steps) == "Lost."


@pytest.mark.parametrize("is_error", [False, True])
async def test_a_result_edited_to_nothing_is_still_a_valid_request(is_error, api, shop):
    rig = await shop()
    api.say(lookup())
    await rig.ask()
    edits.edit_result(rig.session, rig.session.branch, rig.invocations[0], "", is_error=is_error)
    assert await rig.run() is None


async def test_recorded_answers_are_used_once_in_order_until_the_user_types(api, shop):
    rig = await shop(approve=["all"])
    api.say(lookup(), refund(), "Done.")
    await rig.ask()
    rig.runtime.consent.approved.clear()
    edits.edit_result(rig.session, rig.session.branch, rig.invocations[0], "first edit")
    edits.edit_result(
        rig.session, rig.session.branch, rig.invocations[0], "second edit"
    )  # the refund is now two branches away
    api.say(refund(), refund())
    assert (await rig.run()).reason == "approval"
    assert [result and result.origin for result in rig.results] == ["edited", "recorded", None]
    edits.edit_result(rig.session, rig.session.branch, rig.invocations[0], "third edit")
    api.say(refund())
    assert (await rig.ask("Refund it.")).reason == "approval"
    assert rig.ledger == ["ORD-1"]


async def test_only_reads_whose_files_changed_run_again(api, shop):
    rig = await shop(approve=["all"])
    api.say([lookup(), refund()])
    await rig.ask()
    await rig.save({"tools/shop.py": SHOP_TOOLS.replace('"lost"', '"found"')})
    edits.edit_message(rig.session, rig.session.branch, rig.history.messages[0], "Again.")
    api.say([lookup(), refund()])
    await rig.run()
    assert [result.origin for result in rig.results] == ["live", "recorded"] and "found" in rig.results[0].text


@pytest.mark.parametrize("tell", [False, True])
async def test_edited_arguments_run_once_and_the_model_is_told_only_on_request(tell, api, shop):
    rig = await shop()
    api.say([thinking("a"), lookup("ORD-1"), thinking("b"), lookup("ORD-2")])
    await rig.ask(mode="action")
    edits.edit_arguments(rig.session, rig.session.branch, rig.invocations[0].call, {"order_id": "ORD-9"}, tell=tell)
    await rig.run()
    assert sorted(rig.lookups) == ["ORD-2", "ORD-9"]
    assert ("ORD-1" in json.dumps(api.requests[1])) == tell
    assert len(signatures(api.requests[1])) == 1
    assert rig.session.branches[0].history.invocations[0].call.input == {"order_id": "ORD-1"}


async def test_a_person_can_answer_a_call_and_take_the_models_turn(api, shop):
    rig = await shop()
    api.say(refund())
    await rig.ask()
    with pytest.raises(InputError, match="not the model's turn"):
        edits.write_reply(rig.session, rig.session.branch, "Early.")
    edits.edit_result(rig.session, rig.session.branch, rig.invocations[0], "Pretend it was paid.")
    edits.write_reply(rig.session, rig.session.branch, "Checking.", [("get_order_status", {"order_id": "ORD-5"})])
    await rig.run()
    edits.edit_reply_text(rig.session, rig.session.branch, rig.history.steps[-1], "Reworded.")
    await rig.ask("Thanks.")
    assert (rig.ledger, rig.lookups) == ([], ["ORD-5"])
    assert api.requests[-1]["messages"][-2]["content"] == [text("Reworded.")]


@pytest.mark.parametrize(
    "load",
    [
        lambda: call("load_skill", name="refunds"),
        lambda: call("read_file", path="skills/refunds/SKILL.md"),
        lambda: call("read_file", path="skills/refunds/SKILL.md", as_json=True),
    ],
)
async def test_after_a_save_an_earlier_load_carries_the_new_text_and_none_of_the_old(load, api, shop):
    rig = await shop({"tools/files.py": READ_FILE})
    api.say([thinking("before"), load()], [thinking("after"), "Read."])
    await rig.ask()
    (rig.folder / "skills/refunds/SKILL.md").write_text(REFUND_SKILL.replace(OLD, NEW))
    await rig.ask()
    sent = json.dumps(api.requests[-1])
    assert NEW in sent and OLD not in sent and len(signatures(api.requests[-1])) == 1
    assert results_in(api.requests[-1])[0]["content"] == rig.results[0].text.replace(OLD, NEW)
    assert_past_requests_are_as_sent(rig, api)


async def test_a_skill_that_grows_or_goes_leaves_no_old_text(api, shop):
    rig = await shop({"skills/other/SKILL.md": "Another skill."})
    api.say(call("load_skill", name="refunds"), "Read.", call("load_skill", name="refunds"))
    await rig.ask()
    await rig.save({"skills/refunds/SKILL.md": REFUND_SKILL + "Then stop.\n"})
    await rig.ask()
    assert [block["content"].count("Then stop.") for block in results_in(api.requests[-1])] == [1, 1]
    (rig.folder / "skills/refunds/SKILL.md").unlink()
    await rig.ask()
    assert OLD not in json.dumps(api.requests[-1])


async def test_a_skills_other_file_is_brought_up_to_date_too(api, shop):
    rig = await shop({"skills/refunds/policy.md": OLD})
    api.say(call("load_skill", name="refunds", file="policy.md"))
    await rig.ask()
    (rig.folder / "skills/refunds/policy.md").write_text(NEW)
    assert [reply.number for reply in stale_replies(rig.session, rig.history, rig.runner.policy)] == [4]
    await rig.ask()
    (rig.folder / "skills/refunds/policy.md").unlink()
    await rig.ask()
    sent = [results_in(body)[0]["content"] for body in api.requests[1:]]
    assert sent == [OLD, NEW, "[refunds/policy.md is no longer available.]"]
    assert_past_requests_are_as_sent(rig, api)


async def test_an_edited_load_is_the_users_word(api, shop):
    rig = await shop()
    api.say(call("load_skill", name="refunds"))
    await rig.ask()
    edits.edit_result(rig.session, rig.session.branch, rig.invocations[0], rig.results[0].text + " Mine.")
    await rig.save({"skills/refunds/SKILL.md": REFUND_SKILL.replace(OLD, NEW)})
    await rig.run()
    assert OLD in results_in(api.requests[-1])[0]["content"]


async def test_thinking_that_was_dropped_stays_dropped_when_the_prompt_changes_back(api, shop):
    rig = await shop()
    api.model = lambda body: [thinking(str(len(api.requests))), "Yes."]
    for prompt in ("A", "A", "B", "B", "A", "A"):
        await rig.save({"prompts/system.md": prompt})
        await rig.ask()
    assert [len(signatures(body)) for body in api.requests] == [0, 1, 0, 1, 0, 1]
    assert_past_requests_are_as_sent(rig, api)
