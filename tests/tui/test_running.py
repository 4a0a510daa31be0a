"""Sending, stepping, pausing and every kind of stop."""

import json
import sys
import threading

from tests.support.agents import lines_of, write_files
from tests.support.api import Say, call, error, results_in, text, thinking
from tests.support.story import Story
from tests.tui.seat import known, seated
from workbench.session.steps import Start


def lookup(order="ORD-7"):
    return call("get_order_status", order_id=order)


def refund(order="ORD-7"):
    return call("issue_refund", order_id=order)


async def test_step_turn_and_continue_each_go_as_far_as_they_say(api, shop):
    api.say([thinking("Hmm."), "I'll look.", lookup()], lookup("ORD-8"), "It is **lost**.")
    async with seated(known(shop)) as seat:
        await seat.see("Try this", "claude-sonnet-5-6", "2 tools, 1 skill")
        await seat.send("Where is ORD-7?", "ctrl+n")
        await seat.rest("Hmm.", "next: run get_order_status · runs a real tool, read-only", "✓ valid")
        assert lines_of(shop / "lookups.txt") == []

        await seat.press("escape", "n")
        await seat.rest("next: ask claude-sonnet-5-6 · costs money · ~", '"status": "lost"')
        assert len(api.requests) == 1

        await seat.press("t")
        await seat.rest("✓ get_order_status ORD-8", "next: ask")
        assert (len(api.requests), lines_of(shop / "lookups.txt")) == (2, ["ORD-7", "ORD-8"])

        await seat.press("c")
        await seat.rest("It is lost.", "ready", "360 tokens")
        await seat.press("c")
        await seat.see("Nothing is waiting")
        await seat.press("q")
        await seat.until(lambda: seat.app.return_code == 0)


async def test_a_reply_shows_as_it_streams_and_can_be_paused_or_cancelled(api, shop):
    first, second = threading.Event(), threading.Event()
    api.say(Say([text("# Heading\n\n```python\nx = 1\n"), lookup()], gate=first), Say([text("Half a")], gate=second))
    async with seated(shop) as seat:
        await seat.send("Go")
        await seat.see("running", "x = 1", "○ get_order_status")
        await seat.pilot.resize_terminal(80, 24)
        await seat.press("escape")
        await seat.see("pausing", "Heading", "x = 1")
        first.set()
        await seat.rest("paused", "next: run get_order_status")

        await seat.press("ctrl+r")
        await seat.see("Half a")
        await seat.send("too early")
        await seat.see("The agent is running")
        await seat.press("ctrl+c")
        await seat.rest("■ cancelled")
        assert seat.main.box.text == "too early"
        assert "Half a" not in seat.text()
        second.set()


async def test_retries_show_and_one_key_tries_again_after_a_failure(api, bare):
    api.say(error(529, "overloaded_error", "Busy", retry_after="50"), error(401, "authentication_error", "Bad key"))
    api.say(error(500, "api_error", "Oops", retry_after="0"), "Here now.")
    async with seated(bare) as seat:
        await seat.send("Hi")
        await seat.see("Retry 1 of 2 after 50.0s", within=seat.main.chat)
        await seat.press("escape")
        await seat.rest("■ cancelled")
        await seat.press("ctrl+r")
        await seat.rest("failed", "Bad key", "ctrl+r retries")
        await seat.press("ctrl+r")
        await seat.rest("Here now.", "retried 1×")


async def test_each_answer_to_an_approval(api, shop):
    ledger = shop / "ledger.txt"
    api.say(refund("A"), refund("A"), refund("C"), refund("D"), refund("E"), "All done.")
    async with seated(shop) as seat:
        await seat.send("Refund them")
        await seat.answer("Run issue_refund?", *"ok", "enter", "escape")
        await seat.rest("next: approve issue_refund")
        assert lines_of(ledger) == []

        await seat.press("ctrl+r")
        await seat.answer("Run issue_refund?", "down", "enter")
        await seat.answer("earlier in this session")
        await seat.see("the same arguments", "Refunded A.")
        await seat.press("d")
        await seat.fill("Deny issue_refund", "Once is enough", "enter")
        await seat.answer('"order_id": "C"', "e")
        await seat.fill("Answer issue_refund by hand", "Pretend it is refunded.")
        await seat.rest("✎ issue_refund C")
        await seat.press("c")
        await seat.answer('"order_id": "D"', "a")
        await seat.rest("All done.", "denied")
        await seat.click("runs unasked: issue_refund")
        await seat.until(lambda: not seat.debugger.always_approved_tools)

        assert lines_of(ledger) == ["A", "D", "E"]
        assert "Once is enough" in results_in(api.requests[-1])[1]["content"]
        await seat.command("audit")
        await seat.see("allowed by user, once", "allowed by user, always", "Refunded E.")


async def test_letters_typed_as_a_question_opens_do_not_answer_it(api, shop, monkeypatch):
    monkeypatch.setattr("workbench.tui.dialogs.base._REST_SECONDS", 60)
    api.say(refund())
    async with seated(shop) as seat:
        await seat.send("Refund it")
        await seat.see("Run issue_refund?")
        await seat.press(*"maybe", *"ok", "enter", "down", "tab", "j", "enter", "escape")
        await seat.rest("next: approve issue_refund")
    assert lines_of(shop / "ledger.txt") == [] and not (shop / "workbench.toml").exists()


async def test_a_dry_run_is_previewed_and_only_typing_its_name_marks_a_tool_read_only(api, bare):
    code = '''
        from workbench import tool

        def preview(amount):
            return f"Would pay {amount}."

        @tool(dry_run=preview)
        def pay(amount: int):
            """Pay."""
            print("paying")
            return "Paid."
    '''
    gate = threading.Event()
    api.say(Say([call("pay", amount=5)], gate=gate), "Done.")
    async with seated(write_files(bare, {"tools/pay.py": code})) as seat:
        await seat.send("Pay")
        await seat.type("and another thing")
        gate.set()
        await seat.rest("waiting for your answer")  # no dialog takes the letters that are being typed

        await seat.press("escape", "c")
        await seat.answer("Would pay 5.", "m")
        await seat.see("Run pay?", "Mark a tool read-only")  # it is no answer here, and the dialog says where it is
        await seat.press("escape")
        await seat.rest("next: approve pay")
        await seat.command("Mark a tool read-only")
        await seat.answer("Which tool changes nothing?", "enter")
        await seat.answer("To confirm, type pay", "y", "enter")
        await seat.answer("That is not pay", "backspace")
        assert not (bare / "workbench.toml").exists()
        await seat.fill("Mark pay read-only", "pay", "enter")
        await seat.rest("pay is marked read-only", "next: run pay · runs a real tool, read-only")
        await seat.press("c")
        await seat.rest("Done.")
        await seat.click("✓ pay")
        await seat.see("printed", "paying", within=seat.main.inspector)
    assert "read_only = true" in (bare / "workbench.toml").read_text()


async def test_a_write_that_may_have_run_gets_no_blanket_approval(api, shop):
    story = Story()
    story.reply(refund())
    story.add(Start(consent="user, once"))
    async with seated(shop, story, approve="all") as seat:
        await seat.press("ctrl+r")
        await seat.answer("comes from another program", "y")
        await seat.answer("issue_refund may have run", "a", "m")
        assert "Always" not in seat.text()
        await seat.press("d")
        await seat.rest("Done.", "interrupted")
    assert lines_of(shop / "ledger.txt") == []


async def test_breakpoints_and_guards_pause_with_their_reason(api, shop):
    api.model = lambda body: lookup("ORD-0")
    async with seated(shop) as seat:
        await seat.press("escape", "b")
        await seat.fill("Pause where", "is:wrong", "enter")
        await seat.see("'is:wrong' is not known")
        await seat.press("ctrl+u")
        await seat.fill("Pause where", "is:error", "enter")
        await seat.rest("● 1")
        await seat.press("i")
        await seat.send("Go")
        await seat.rest("Breakpoint is:error: after get_order_status.", "result error")

        await seat.press("escape", "b", "B")
        await seat.fill("Breakpoints", "is:error", "enter")
        await seat.rest("Breakpoint removed")
        await seat.press("c")
        await seat.rest("Breakpoint tool:get_order_status: before")
        await seat.press("b", "c")
        await seat.rest("■ repeats", "called 4 times with the same result", "Learned so far")


async def test_a_prompt_that_is_too_long_offers_to_shorten(api, bare):
    write_files(bare, {"skills/long/SKILL.md": "Many words. " * 200})
    api.say(call("load_skill", name="long"), error(400, "invalid_request_error", "prompt is too long"), "Fits now.")
    async with seated(bare) as seat:
        await seat.send("Go")
        await seat.answer("The prompt is too long", "s")
        await seat.rest("Fits now.", "#2 shorten")
    assert "[Shortened" in results_in(api.requests[-1])[0]["content"]


async def test_a_sub_agent_nests_and_can_be_stepped_into(api, bare):
    write_files(bare, {"agents/billing/prompts/system.md": "You do billing."})
    api.say(call("billing", task="Check the bill"), "It is paid.", "All is well.")
    async with seated(bare) as seat:
        await seat.send("Go", "ctrl+n")
        await seat.rest("next: enter billing")
        await seat.press("ctrl+n")
        await seat.rest("│ task Check the bill")
        await seat.press("ctrl+r")
        await seat.rest("All is well.", "│ ◆ It is paid.", "✓ billing")


async def test_an_mcp_server_starts_only_with_consent(api, bare):
    starts = {name: {"command": sys.executable, "args": ["-c", f"open('{name}', 'w')"]} for name in ("yes", "no")}
    write_files(bare, {".mcp.json": json.dumps({"mcpServers": starts})})
    async with seated(bare) as seat:
        await seat.send("Hi")
        await seat.answer("Start the MCP server yes?")
        assert not api.requests
        assert not (bare / "yes").exists()
        await seat.press("y")
        await seat.answer("Start the MCP server no?", "d")
        await seat.rest("Done.")
    assert [path.name for path in (bare / "yes", bare / "no") if path.exists()] == ["yes"]


async def test_a_session_that_cannot_be_saved_pauses_and_loses_nothing(api, bare, tmp_path):
    (bare / ".workbench").write_text("in the way")
    async with seated(bare) as seat:
        await seat.send("Keep this")
        await seat.answer("The session cannot be saved", "r")
        await seat.answer("The session cannot be saved", "s")
        assert not api.requests
        await seat.fill("Save the session as", str(tmp_path / "elsewhere.jsonl"), "enter")
        await seat.rest("Saved to")
        await seat.press("ctrl+r")
        await seat.rest("Done.")
    saved = (tmp_path / "elsewhere.jsonl").read_text()
    assert (saved.count("Keep this"), saved.count("Done.")) == (1, 1)
