"""Narrow ways round the promises, each kept shut."""

from tests.support.agents import SHOP_TOOLS, lines_of
from tests.support.api import call, error, thinking
from tests.support.story import Story, tool
from workbench.lab.rerun import fork_to_rerun
from workbench.session.edits import edit_result, fork
from workbench.session.request import RequestBuilder
from workbench.session.spec import AgentSpec
from workbench.session.steps import Fork, Setup, Start
from workbench.session.tree import Session

REJECTED = "The block is bound to a different conversation"


def refund():
    return call("issue_refund", order_id="ORD-1")


async def test_a_call_that_two_branches_share_is_paid_once(api, shop):
    rig = await shop(approve=["all"])
    api.say(refund())
    await rig.ask(mode="action")
    fork(rig.session, rig.session.branch, rig.session.head, Fork())
    await rig.run()
    rig.session.switch(rig.session.branches[0])
    await rig.run()
    assert (rig.ledger, rig.results[0].origin) == (["ORD-1"], "recorded")


async def started_refund(api, shop):
    rig = await shop(approve=["all"])
    api.say(refund())
    await rig.ask(mode="action")
    rig.session.add(Start(consent="--approve all"))
    return rig


async def test_a_write_stays_in_doubt_when_another_like_it_finishes(api, shop):
    rig = await started_refund(api, shop)
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    api.say(refund())
    await rig.run()
    rig.runtime.consent.allow_once(rig.runner.waiting_call())
    await rig.run()
    rig.session.switch(rig.session.branches[0])
    assert (await rig.run()).reason == "may_have_run"
    assert rig.ledger == ["ORD-1"]


async def test_a_result_typed_for_a_write_in_doubt_holds_on_its_first_branch_too(api, shop):
    rig = await started_refund(api, shop)
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "Paid.")
    rig.session.switch(rig.session.branches[0])
    await rig.run()
    assert (rig.ledger, rig.results[0].text) == ([], "Paid.")


async def recorded_rerun_of_a_sub_agents_refund(api, shop):
    """With recorded replies no model is asked, which is what otherwise tells whose tools are in force."""
    rig = await shop({"agents/billing/tools/shop.py": SHOP_TOOLS})
    api.say(refund(), call("billing", task="Refund it."), refund())
    await rig.ask()
    rig.runtime.consent.allow_always(rig.runner.waiting_call(), rig.history)
    await rig.run()
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(4), model="recorded")
    return rig


async def test_always_for_one_agents_tool_does_not_cover_anothers_of_that_name(api, shop):
    rig = await recorded_rerun_of_a_sub_agents_refund(api, shop)
    assert (await rig.run()).reason == "approval"
    assert lines_of(rig.folder / "agents/billing/ledger.txt") == []


async def test_a_breakpoint_knows_a_write_in_a_sub_agents_recorded_reply(api, shop):
    rig = await recorded_rerun_of_a_sub_agents_refund(api, shop)
    rig.break_on("is:write")
    assert (await rig.run()).reason == "breakpoint"


async def test_a_session_file_cannot_bring_back_a_tool_that_the_settings_leave_out(api, shop):
    rig = await shop({"workbench.toml": 'allow_tools = ["get_*"]'})
    rig.session.add(Setup(spec=AgentSpec(external=True, tools=(tool("issue_refund", read_only=True),))))
    api.say(refund())
    stop = await rig.ask()
    assert (rig.ledger, stop and stop.reason) == ([], "unimplemented")


async def test_thinking_that_one_branch_had_to_drop_is_still_sent_on_another(api, shop):
    rig = await shop()
    api.say([thinking(), "One."], "Two.", error(400, "invalid_request_error", REJECTED))
    for _ in range(3):
        await rig.ask()
    fork(rig.session, rig.session.branch, rig.session.branch.numbered(5).id, Fork())
    await rig.run()
    assert RequestBuilder(rig.session).sent_for(rig.history.steps[-1]).body == api.raw_requests[-1][2]


async def test_a_server_that_keeps_rejecting_thinking_is_asked_twice(api, shop):
    rig = await shop()
    api.say(*(error(400, "invalid_request_error", f"{REJECTED} (request {n})") for n in range(5)))
    stop = await rig.ask()
    assert len(api.requests) == 2 and stop.failed


async def test_thinking_between_calls_goes_back_whole_after_an_edit_and_a_reopening(api, shop):
    rig = await shop()
    look = [call("get_order_status", order_id=letter) for letter in "AB"]
    api.say([thinking(""), look[0], {"type": "redacted_thinking"}, thinking(), look[1]])
    await rig.ask()
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "found")
    rig.reopen()
    await rig.run()
    sent = api.requests[-1]["messages"][1]["content"]
    assert sent == rig.session.branch.numbered(2).content and len(sent) == 5


async def test_a_save_replaces_the_models_client_only_where_it_has_to(shop):
    rig = await shop()
    first = rig.runtime.model_client
    await rig.save({"workbench.toml": "max_tokens = 99"})
    assert rig.runtime.model_client is first
    await rig.save({"workbench.toml": "api_retries = 0"})
    assert rig.runtime.model_client is not first


def test_a_rewind_with_nothing_after_it_is_where_the_session_reopens(tmp_path):
    story = Story()
    story.save_to(tmp_path / "s.jsonl")
    story.invocation("status")
    story.reply("Done.")
    story.fork_after(story.branch.numbered(2))
    again = Session.read(story.file)
    assert (again.path()[-1].number, again.branches[0].steps[-1].text) == (2, "Done.")


def test_a_branch_chosen_while_read_only_is_kept_on_taking_over(tmp_path):
    story = Story()
    story.save_to(tmp_path / "s.jsonl")
    story.fork_after(story.branch.numbered(1))
    story.close()
    session = Session.read(story.file)
    session.switch(session.branches[0])
    session.take_over()
    assert Session.read(story.file).head == session.head
