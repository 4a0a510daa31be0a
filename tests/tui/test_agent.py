"""Today's agent: reloading, skills, models, and having none."""

import json

from tests.support.agents import REFUND_SKILL, write_files
from tests.support.api import call, results_in
from tests.support.story import Story
from tests.tui.seat import seated

SKILL = "skills/refunds/SKILL.md"


async def test_a_saved_skill_shows_in_the_inspector_and_in_the_next_request(api, bare):
    api.say(call("load_skill", name="refunds"))
    async with seated(bare) as seat:
        inspector = seat.main.inspector
        await seat.send("Refund it")
        await seat.rest("Done.")
        await seat.press("escape", "v")
        await seat.see("Request of step 4", "You help customers.", within=inspector)
        await seat.press("y")
        await seat.see("Copied")
        assert json.loads(seat.app.clipboard) == api.requests[-1]

        write_files(bare, {SKILL: REFUND_SKILL.replace("try the same call again", "give up")})
        await seat.see(f"Reloaded {SKILL}")
        await seat.click("1 skill changed")
        await seat.see("The next request", "The prompt cache broke", "+On an error, give up.", within=inspector)
        await seat.press("right")
        await seat.see("what fills it", "skill refunds", "tool load_skill", within=inspector)
        await seat.press("right")
        await seat.see("◐ on demand", "loaded at step 3", within=inspector)

        await seat.press("e")
        await seat.fill("Saving writes the file", "---\nname: refunds\nNo closing line")
        await seat.rest("the frontmatter has no closing ---", "The last good version")
        await seat.press("i")
        await seat.send("Again")
        await seat.rest("↻ skill refunds changed", "ready")
    assert "give up" in results_in(api.requests[-1])[0]["content"]


async def test_modes_the_prompt_and_the_model_are_changed_inside(api, bare):
    async with seated(bare) as seat:
        await seat.press("escape", "m", "m")
        await seat.see("○ off")
        await seat.click("○ off")
        await seat.see("● always")
        await seat.command("another file")
        await seat.answer("Edit a file", "enter")
        await seat.answer("Saving writes the file")
        write_files(bare, {"prompts/system.md": "Changed elsewhere."})
        await seat.fill("Saving writes the file", "Be terse.")
        await seat.answer("changed by something else", "ctrl+s")
        await seat.rest()
        await seat.press("M")
        await seat.fill("Switch model", "claude-other", "enter")
        await seat.rest("claude-other")
        await seat.press("i")
        await seat.send("Hi")
        await seat.rest("Done.", "cost unknown")
    assert api.requests[0]["system"] == "Be terse.\n\nOn an error, try the same call again."
    assert api.requests[0]["model"] == "claude-other"


async def test_with_no_credentials_the_stand_in_answers_until_there_are_some(api, shop, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    async with seated(shop, size=(80, 24)) as seat:
        await seat.see("offline stand-in: not a language model", "set ANTHROPIC_API_KEY")
        await seat.send("What is the status of order ORD-7?")
        await seat.rest("status: lost", "ready")
        assert not api.requests
        write_files(shop, {".env": "ANTHROPIC_API_KEY=dummy-key-for-tests\n"})
        await seat.see("claude-sonnet-5-6")
        assert "set ANTHROPIC_API_KEY" not in seat.text()


async def test_an_empty_folder_offers_the_example(tmp_path):
    async with seated(tmp_path) as seat:
        await seat.see("There is no agent", "ctrl+s copies the example agent")
        assert list(tmp_path.iterdir()) == []
        await seat.press("ctrl+s")
        await seat.see("Try this", "refunds Use when", "› Refund order #1042")
        await seat.press("escape", "L")
        await seat.answer("Lint", "escape")
        await seat.rest("get_order_status")


async def test_looking_at_a_session_starts_no_tool_even_after_a_save(shop):
    story = Story()
    story.reply(call("status", order="ORD-7"))
    async with seated(shop, story) as seat:
        await seat.see("next: run status")
        await seat.press("escape", "v")
        await seat.see("so it has the recorded ones", within=seat.main.inspector)
        write_files(shop, {"prompts/system.md": "A new prompt."})
        await seat.see("A new prompt.", within=seat.main.inspector)
        assert not seat.debugger.tools_wanted
