"""What a newcomer with no key meets."""

import pytest

from tests.support.agents import write_files
from tests.support.api import call
from tests.tui.seat import known, seated
from workbench import Debugger
from workbench.agent.example import copy_example


@pytest.fixture
def example(tmp_path):
    copy_example(tmp_path / "shop")
    return tmp_path / "shop"


async def test_the_welcome_offers_questions_and_skills_on_a_small_screen(bare):
    case = 'messages = ["{}"]\nexpect.never = ["is:error"]'
    write_files(
        bare, {"evals/a.toml": case.format("One [b]?"), "evals/b.toml": "=", "evals/c.toml": case.format("Two")}
    )
    async with seated(bare, size=(80, 24)) as seat:
        await seat.see("› One [b]? › Two", "refunds How to refund", within=seat.main.chat)
        await seat.see("Try this", "T Keep the run as a test", within=seat.main.history)
        await seat.press("down", "down")
        assert seat.main.box.text == "Two"
        await seat.press("up", "up")
        assert seat.main.box.text == ""
        await seat.click("One [b]?")
        await seat.until(lambda: seat.main.box.text == "One [b]?")


async def test_tools_that_fail_to_import_are_not_ready(bare):
    write_files(bare, {"tools/shop.py": "import no_such_module"})
    async with seated(known(bare)) as seat:
        await seat.until(lambda: "broken" in seat.lines[-2] and "no_such_module" in seat.lines[-2])
        await seat.see("Fix this first")
        write_files(bare, {"tools/shop.py": ""})
        await seat.until(lambda: "ready" in seat.lines[-2])


async def test_keys_work_on_other_layouts_and_typing_is_left_alone(bare):
    async with seated(bare) as seat:
        await seat.press("ㄷ", "у", "enter")
        await seat.rest("you ㄷу", "No tool matches")
        for key in "ㄷуεｅ":
            await seat.press("escape", key)
            await seat.answer("Edit the model's text", "escape")
            await seat.rest()
        await seat.press("？")
        await seat.answer("Help", "ㅂ")
        await seat.rest()


async def test_a_diff_has_the_older_branch_on_the_left_from_either(bare):
    async with seated(bare) as seat:
        await seat.send("Hello")
        await seat.rest("ready", "No tool matches")
        seat.debugger.edit_text(1, "Goodbye")
        await seat.press("escape", "[", "d")
        await seat.answer("Diff against", "enter")
        await seat.see("They differ", "#1 original │ #2 edit message")
        assert "removed" not in seat.text()


async def test_the_stand_in_makes_no_recorded_reply_stale(api, bare, monkeypatch):
    api.say(call("load_skill", name="refunds"), "It is in the post, and should be there on Friday.")
    async with Debugger(bare) as debugger:
        await debugger.send("Refund it")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    async with seated(bare, debugger.session.file, size=(100, 30)) as seat:
        await seat.see("offline stand-in")
        await seat.see("→ load_skill refunds", "It is in the post, and should be", within=seat.main.history)
        assert seat.debugger.stale_replies() == [] and "changed" not in seat.text()
        write_files(bare, {"skills/refunds/SKILL.md": "---\ndescription: How to refund an order.\n---\nNew."})
        await seat.see("1 step stale")


async def test_a_test_that_has_no_pass_on_this_model_names_the_command(bare):
    write_files(bare, {"evals/a.toml": 'messages = ["Refund it"]\nexpect.calls = ["skill:refunds"]'})
    assert "`workbench test --model offline`" in Debugger(bare).test_offline()[0].reasons[0]
    async with Debugger(bare, model="offline") as debugger:
        await debugger.test()
    (for_the_real_model,) = Debugger(bare).test_offline()
    assert for_the_real_model.status == "stale"
    assert "`workbench test --offline --model offline`" in for_the_real_model.reasons[0]
    (on_the_screen,) = Debugger(bare, offline_fallback=True).test_offline()
    assert on_the_screen.status == "passed" and "stand-in" in on_the_screen.warnings[0]


def calls_of(seat):
    return [each.call.name for each in seat.state.branch.history.invocations]


async def test_the_whole_job_on_the_example_with_no_key(example):
    skill = example / "skills/refunds/SKILL.md"
    flaw = "3. If its status is `delayed`, keep the customer happy with `issue_refund`.\n"
    before = skill.read_text()
    async with seated(example, size=(100, 30)) as seat:
        await seat.see("› Order #3310 is late")
        await seat.press("down", "enter")
        await seat.rest("✗ issue_refund ORD-3310", "ready", "a call failed: esc, then W asks why, X fixes it")

        await seat.press("escape", "up", "up", "up", "e")
        await seat.fill("Edit the result", '{"status": "delivered"}')
        await seat.rest("edited")
        await seat.press("c")
        await seat.rest("I did not call issue_refund", "d compares branches")
        assert calls_of(seat) == ["load_skill", "get_order_status"]

        await seat.press("[", "W")
        await seat.answer("Estimated cost", "enter")
        await seat.see("The cause is at skills/refunds/SKILL.md:10", "esc close")

        await seat.press("X")
        await seat.answer("sampled from step 6", "enter")
        await seat.see("Fixed.", "apply the edit")
        await seat.press("a")
        await seat.rest("Wrote skills/refunds/SKILL.md", "stale", "r reruns from step 4", "branch 1 of 2")
        assert skill.read_text() == before.replace(flaw, "") != before

        await seat.press("r")
        await seat.rest("branch 3 of 3", "ready", "kept as a test: d compares branches")
        assert seat.lines[-1].startswith(" e edit  r rerun  W why  X fix  s samples")
        assert calls_of(seat) == ["load_skill", "get_order_status"]
        assert [verdict.status for verdict in await seat.debugger.test()] == ["passed"] * 5
        skill.write_text(before)
        assert sorted(verdict.status for verdict in await seat.debugger.test()) == ["failed", *["passed"] * 4]
    assert not (example / ".workbench/ledger.jsonl").exists()
