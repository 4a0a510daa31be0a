"""Edits, branches and replay."""

from tests.support.agents import lines_of
from tests.support.api import call, results_in
from tests.support.story import Story
from tests.tui.seat import seated
from workbench.tui.actions import replay


def echo(body):
    return f"Heard: {results_in(body)[-1]['content']}"


async def test_an_edited_result_forks_and_the_run_goes_on_from_it(api, shop):
    api.say(call("get_order_status", order_id="ORD-7"))
    api.model = echo
    async with seated(shop) as seat:
        await seat.send("Where is ORD-7?")
        await seat.rest("Heard:")
        await seat.press("escape", "up", "e")
        await seat.answer("Edit the result", "ctrl+s")
        await seat.rest("Nothing was changed")
        await seat.press("e")
        await seat.fill("Edit the result", '{\n  "order_id": "ORD-7",\n  "status": "found"\n}')
        await seat.rest('- "status": "lost"', '+ "status": "found"', "├ #1 original", "branch 2 of 2")

        await seat.press("c")
        await seat.rest('Heard: {"order_id": "ORD-7", "status": "found"}')
        assert len(api.requests[-1]["messages"]) == 3
        assert lines_of(shop / "lookups.txt") == ["ORD-7"]

        await seat.press("d")
        await seat.answer("Diff against", "enter")
        await seat.see("They differ.", "your edit result", "first divergence text")
        await seat.press("escape", "[")
        await seat.rest("branch 1 of 2", 'Heard: {"order_id": "ORD-7", "status": "lost"}')
        await seat.press("]")
        await seat.rest("branch 2 of 2")
        await seat.click("├ #1 original")
        await seat.rest("branch 1 of 2")
        await seat.command("pick a branch")
        await seat.fill("Branches", "#2", "enter")
        await seat.rest("branch 2 of 2")


async def test_arguments_are_edited_and_a_slip_loses_no_typing(api, shop):
    api.say(call("get_order_status", order_id="ORD-7"))
    async with seated(shop) as seat:
        await seat.send("Where?", "ctrl+n")
        await seat.rest("next: run")
        await seat.press("escape", "a")
        await seat.fill("Edit the arguments", '{"order_id": "ORD-9"')
        await seat.answer("not valid JSON", "end", "}", "ctrl+t", "ctrl+s")
        await seat.rest("○ get_order_status ORD-9", "the model is told")
        await seat.press("c")
        await seat.rest("Done.")
    assert lines_of(shop / "lookups.txt") == ["ORD-9"]
    assert "The user changed the arguments" in api.requests[-1]["messages"][-1]["content"][-1]["text"]


async def test_messages_and_replies_are_edited_or_written_by_hand(api, shop):
    async with seated(shop) as seat:
        await seat.send("First")
        await seat.rest("Done.")
        await seat.press("escape", "w")
        await seat.see("not the model's turn")
        await seat.press("e")
        await seat.fill("Edit the model's text", "Finished.")
        await seat.rest("+Finished.")
        await seat.press("home", "e")
        await seat.fill("Edit the message", "Second")
        await seat.rest("+Second")

        await seat.press("w")
        await seat.answer("Write the model's turn", "ctrl+t")
        await seat.fill("Write the model's turn", "I will check.")
        await seat.fill("Which tool?", "get_order", "enter")
        await seat.fill("Arguments of", '{"order_id": "ORD-1"}')
        await seat.rest("○ get_order_status ORD-1")
        await seat.press("e")
        await seat.answer("by hand", "ctrl+t")
        await seat.fill("[x] is an error", "It broke.")
        await seat.rest("next: ask")
        await seat.press("c")
        await seat.rest("ready")
    asked, written, answered = api.requests[-1]["messages"]
    assert (asked["content"][0]["text"], written["content"][0]["text"]) == ("Second", "I will check.")
    assert (answered["content"][0]["content"], answered["content"][0]["is_error"]) == ("It broke.", True)
    assert lines_of(shop / "lookups.txt") == []


async def test_a_tool_tried_by_hand_meets_the_same_checks(api, shop):
    async with seated(shop) as seat:
        await seat.command("try a tool")
        await seat.fill("Which tool?", "refund", "enter")
        await seat.answer('"order_id": ""')
        await seat.fill("Arguments of", '{"order_id": "ORD-3"}')
        await seat.answer("Run issue_refund?", "y")
        await seat.rest("Refunded ORD-3.", "issue_refund · writes")
    assert (lines_of(shop / "ledger.txt"), api.requests) == (["ORD-3"], [])


async def test_a_replay_runs_nothing_until_it_is_taken_over(api, shop, monkeypatch):
    monkeypatch.setattr(replay, "STEP_SECONDS", 16)
    story = Story()
    story.invocation("issue_refund", "Refunded once.", order_id="ORD-7")
    story.reply("The old ending.")
    async with seated(shop, story) as seat:
        await seat.press("escape", "p", "space")
        await seat.see("step 1 of 4 · paused at 1×")
        await seat.press("right", "n")
        await seat.see("step 3 of 4", "Refunded once.")
        await seat.press("left")
        await seat.see("step 2 of 4")
        assert "Refunded once." not in seat.text()
        await seat.press("-", *"+++++++", "p")
        await seat.see("step 4 of 4 · paused at 64×", "The old ending.")
        assert (api.requests, seat.debugger.tools_wanted) == ([], False)

        await seat.press("left", "left", "c")
        await seat.answer("Go on with this agent?", "y")
        await seat.rest("Done.", "#2 from step 2", "recorded")
        await seat.press("home", "g")
        await seat.rest("#3 from step 1", "next: ask")
    assert (len(api.requests), lines_of(shop / "ledger.txt")) == (1, [])
