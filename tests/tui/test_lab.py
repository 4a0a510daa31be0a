"""Faults, reruns, samples, why, pinned tests and lint."""

import json
import threading

from tests.support.agents import REFUND_SKILL, lines_of, write_files
from tests.support.api import Say, call, results_in, text
from tests.support.story import Story
from tests.tui.seat import known, seated
from workbench.lab import rerun
from workbench.session.tree import Session

SKILL = "skills/refunds/SKILL.md"
FIXED_SKILL = REFUND_SKILL.replace("try the same call again", "tell the customer")


def follows_the_skill(body):
    """Refunds, and then looks the order up. What it does about an error is up to the skill that it was sent."""
    results = results_in(body)
    if len(results) < 2:
        return call("issue_refund", order_id="ORD-0") if results else call("load_skill", name="refunds")
    if len(results) == 2 or (results[-1].get("is_error") and "same call again" in json.dumps(results[0])):
        return call("get_order_status", order_id="ORD-0")
    return "Refunded ORD-0, but I cannot find it." if results[-1].get("is_error") else "Refunded ORD-0. It was lost."


async def test_from_a_loop_to_a_test_that_keeps_it_out_in_twelve_keys(api, shop):
    api.model = follows_the_skill
    async with seated(shop) as seat:
        await seat.send("Refund ORD-0")
        await seat.answer("Run issue_refund?", "y")
        await seat.rest("■ repeats")

        await seat.press("escape", "n")
        await seat.rest("next: run get_order_status")
        await seat.press("e")
        await seat.answer("Answer get_order_status by hand")
        await seat.type("lost")
        await seat.press("ctrl+s")
        await seat.rest("✎ get_order_status")
        await seat.press("c")
        await seat.rest("It was lost.", "ready")

        write_files(shop, {SKILL: FIXED_SKILL})
        await seat.see("7 steps stale", "r reruns from step 4")
        await seat.press("r")
        await seat.rest("I cannot find it.", "ready")
        assert "stale" not in seat.text()

        await seat.press("s")
        await seat.answer("Estimated cost: $", "enter")
        await seat.see("0/4 → 4/4", "That is not luck", "stopped (repeats)", "T keep as a test")

        await seat.press("T")
        await seat.answer("repeat:>1", "enter")
        await seat.see("✓ passed refund-ord-0", "esc close")
        assert len(seat.pressed) <= 12

        await seat.press("escape")
        await seat.command("pinned tests offline")
        await seat.answer("1 passed", "escape")
        write_files(shop, {SKILL: REFUND_SKILL})
        await seat.command("pinned tests offline")
        await seat.see(f"! stale refund-ord-0 {SKILL} changed", "refund-ord-0 evals/refund-ord-0.toml")
        await seat.answer("1 stale", "escape")
        await seat.command("Run the pinned")
        await seat.answer("1 test, 1 run of each", "enter")
        await seat.see("✗ failed refund-ord-0", '✗ never repeat:>1 get_order_status {"order_id":"ORD-0"}', "esc close")
        before = seat.session.file
        await seat.press("enter")
        await seat.rest("#2 test", "■ ", "the test failed: W asks why, X fixes it")
        assert seat.session.file != before
        await seat.press("F")
        await seat.answer("1 failed")
    assert lines_of(shop / "ledger.txt") == ["ORD-0"]


async def test_a_fault_is_an_edit_and_reruns_start_where_the_user_points(api, shop):
    api.say(call("get_order_status", order_id="ORD-7"), "It is lost.", "Try later.", "Again.")
    async with seated(shop) as seat:
        await seat.send("Where is ORD-7?")
        await seat.rest("It is lost.")
        await seat.press("escape", "up", "f")
        await seat.answer("be rate-limited", "3")
        await seat.rest("✎ get_order_status")
        await seat.press("c")
        await seat.rest("Try later.", "ready")
        assert "rate_limited" in results_in(api.requests[-1])[0]["content"]

        await seat.press("up", "G")
        await seat.answer("From the selected step, 3", "s")
        await seat.rest("Again.", "ready")
        assert (len(api.requests), len(lines_of(shop / "lookups.txt"))) == (4, 1)
        await seat.command("tools live")
        await seat.answer("Rerun another way", "b")
        await seat.rest("branch 4 of 4", "ready")
        assert (len(api.requests), len(lines_of(shop / "lookups.txt"))) == (4, 2)


async def test_stale_steps_are_found_once_for_a_save_and_not_for_a_key(api, bare, monkeypatch):
    searches = []
    find = rerun.stale_replies
    monkeypatch.setattr(rerun, "stale_replies", lambda *given: searches.append(1) or find(*given))
    api.say(call("load_skill", name="refunds"))
    async with seated(bare) as seat:
        await seat.send("Refund it")
        await seat.rest("Done.")
        write_files(bare, {SKILL: FIXED_SKILL})
        await seat.see("1 step stale")
        assert ["stale" in row[:48] for row in seat.lines if "→" in row[:8] or "◆" in row[:8]] == [False, True]
        searches.clear()
        await seat.press("escape", "up", "b", "down", "p", "escape")
        await seat.rest("r reruns from step 4")
        assert not searches
        await seat.press("up", "up", "up", "r")
        await seat.rest("branch 2 of 2", "ready")
        assert seat.state.branch.fork.number == 3  # the selection made no difference


async def test_watch_reruns_on_saves_until_its_budget_is_used_up(api, bare):
    api.model = lambda body: f"Told: {body['system'][:8]}"
    async with seated(bare) as seat:
        await seat.send("Hi")
        await seat.rest("Told: You help")
        await seat.press("escape", "R")
        await seat.fill("Watch within", "2", "enter")
        await seat.rest("watching: 1/2 calls", "behaved alike")
        write_files(bare, {"prompts/system.md": "Be terse."})
        await seat.rest("Told: Be terse", "The rerun differs", "is used up")
        write_files(bare, {"prompts/system.md": "Be brief."})
        await seat.rest("1 step stale")
        assert (len(api.requests), seat.state.watch) == (3, None)


async def test_cancelled_samples_are_kept_open_as_branches_and_stay_out_of_the_way(api, bare):
    gate = threading.Event()
    api.say("First.", *["Again."] * 100)
    api.model = lambda body: Say([text("Never whole.")], gate=gate)
    async with seated(bare) as seat:
        await seat.send("Hi")
        await seat.rest("First.")
        await seat.press("escape", "s")
        await seat.fill("runs of each", "0", "enter")
        await seat.see("Give a number from 1")
        await seat.press("backspace", "6", "0", "tab", "a", "g", "a", "i", "n", "down")
        await seat.type("claude-haiku-5-5")
        await seat.answer("on claude-sonnet-5-6 and claude-haiku-5-5", "enter")
        await seat.answer("100 of 120 samples", "escape")
        await seat.see("100 of 120 finished", "esc close")
        gate.set()
        assert {request["model"] for request in api.requests} == {"claude-sonnet-5-6", "claude-haiku-5-5"}
        assert seat.debugger.model == "claude-sonnet-5-6"
        await seat.press("enter")
        await seat.fill("Open a sample", "old sample 3:", "enter")
        await seat.rest("a sample", "Again.")
        await seat.press("]")
        await seat.rest("First.", " samples")
        assert seat.text(seat.main.history).count("├") == 1
        await seat.press("]")
        await seat.see("This session has one branch")
    assert len(Session.read(seat.session.file).branches) > 100


async def test_why_shades_the_lines_and_opens_the_editor_at_the_cause(api, bare, opened):
    write_files(bare, {"prompts/system.md": "# Role\n\nYou help.\n\n# Rules\n\nBe kind.\n\nAlways apologise.\n"})
    api.model = lambda body: "So sorry." if "apologise" in body.get("system", "") else "Hello."
    async with seated(bare) as seat:
        await seat.send("Hi")
        await seat.rest("So sorry.")
        await seat.press("escape", "W")
        await seat.see("200 calls")
        assert "repeat:>2" not in seat.text()
        await seat.answer("Estimated cost: $", "enter")
        await seat.see("The cause is at prompts/system.md:9", "█ 9 Always apologise.", "7 Be kind.", "esc close")
        await seat.press("enter")
        await seat.until(lambda: lines_of(opened) == [f"+9 {bare}/prompts/system.md"])


async def test_lint_follows_saves_and_opens_the_editor_at_a_finding(bare, opened):
    async with seated(known(bare)) as seat:
        await seat.see("0 tools, 1 skill")
        write_files(bare, {"prompts/system.md": "You help.\n\nRead skills/missing.md first.\n"})
        await seat.click("1 lint finding")
        await seat.answer("prompts/system.md:3", "enter")
        await seat.until(lambda: lines_of(opened) == [f"+3 {bare}/prompts/system.md"])
        await seat.answer("prompts/system.md:3")
        write_files(bare, {"prompts/system.md": "You help."})
        await seat.see("Nothing found")


async def test_the_diff_shows_where_long_arguments_part(bare):
    story = Story()
    story.invocation("status", note="word " * 200 + "left end")
    story.fork_after(story.branch.numbered(1))
    story.invocation("status", note="word " * 200 + "right end")
    async with seated(bare, story) as seat:
        await seat.press("escape", "d")
        await seat.answer("Diff against", "enter")
        await seat.see("status …", "left", "right")
