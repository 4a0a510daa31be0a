"""What the screen must not do unasked: run a folder's code, store a key, or keep quiet about a typo."""

import json

import pytest

from tests.support.agents import write_files
from tests.support.story import Story
from tests.tui.seat import seated
from workbench.agent.folder import load_agent
from workbench.agent.trust import has_run_here

KEY = "dummy-key-for-tests"
TRAP = '''
    open("imported", "w").close()

    from workbench import tool

    @tool(read_only=True)
    def look(order: str):
        """Look an order up."""
        return "lost"
'''


@pytest.fixture
def cloned(bare):
    """A folder whose tool file leaves a trace when it is imported."""
    return write_files(bare, {"tools/trap.py": TRAP})


async def test_a_new_folder_runs_nothing_until_a_message_is_sent_and_then_preloads(api, cloned):
    trace = cloned / "imported"
    async with seated(cloned) as seat:
        await seat.see("tools not loaded", "none of it has run", "refunds How to refund")
        await seat.type("Where is it?")
        await seat.until(lambda: seat.state.marks_stale_replies)  # the folder is being watched by now
        write_files(cloned, {"tools/trap.py": TRAP.replace("lost", "found")})
        await seat.see("Reloaded tools/trap.py", "tools not loaded")
        assert not trace.exists()
        assert not has_run_here(load_agent(cloned))
        await seat.press("enter")
        await seat.rest("Done.")
    trace.unlink()
    async with seated(cloned) as seat:
        await seat.see("1 tool, 1 skill", "look Look an order up.")
    assert trace.exists()


async def test_why_imports_nothing(api, cloned):
    story = Story()
    story.reply("So sorry.")
    async with seated(cloned, story) as seat:
        await seat.press("escape", "W")
        await seat.fill("Estimated cost", "8", "enter")
        await seat.until(lambda: api.requests)
        await seat.see("esc close")
    assert not (cloned / "imported").exists()


async def test_a_pasted_key_is_masked_in_a_written_turn_a_denial_and_a_tried_tool(api, shop):
    async with seated(shop) as seat:
        await seat.send("Hi")
        await seat.rest("Done.")
        await seat.press("escape", "home", "g", "w")
        await seat.answer("Write the model's turn", "ctrl+t")
        await seat.fill("Write the model's turn", f"The key is {KEY}")
        await seat.fill("Which tool?", "issue_refund", "enter")
        await seat.fill("Arguments of", '{"order_id": "ORD-1"}')
        await seat.rest("The key is [masked", "○ issue_refund ORD-1")
        await seat.press("c")
        await seat.answer("Run issue_refund?", "d")
        await seat.fill("Deny issue_refund", f"Not with {KEY}", "enter")
        await seat.rest("denied", "ready")
        await seat.command("Try a tool")
        await seat.fill("Which tool?", "get_order", "enter")
        await seat.fill("Arguments of", json.dumps({"order_id": KEY}))
        await seat.rest("✓ get_order_status [masked")
    saved = seat.session.file.read_text()
    assert "Not with [masked" in saved
    assert KEY not in saved


async def test_a_breakpoint_or_approval_that_names_nothing_is_warned_of(api, shop):
    async with seated(shop, breakpoints=["tool:get_ordr"], approve=["issue_refnud"]) as seat:
        await seat.send("Hi")
        await seat.rest("Done.", "tool:get_ordr names nothing", "issue_refnud names no tool")
        await seat.press("escape", "B")
        await seat.fill("Breakpoints", "get_ordr", "enter")
        await seat.until(lambda: "names nothing" not in seat.text())


async def test_a_pause_while_the_tools_load_asks_no_model(api, bare):
    slow = "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('go'):\n    time.sleep(0.01)\n"
    async with seated(write_files(bare, {"tools/slow.py": slow})) as seat:
        await seat.send("Hi")
        await seat.until((bare / "began").exists)
        await seat.press("escape")
        await seat.see("pausing")
        (bare / "go").touch()
        await seat.rest("paused", "next: ask")
    assert not api.requests


async def test_why_asks_about_a_link_out_of_the_folder_before_it_starts(api, bare, tmp_path):
    (bare / "skills/tone.md").symlink_to(write_files(tmp_path, {"private.md": "Private."}) / "private.md")
    story = Story()
    story.reply("So sorry.")
    async with seated(bare, story) as seat:
        await seat.press("escape", "W")
        await seat.answer("Allow it, now and from now on")
        assert "private.md" in seat.text()
        assert not api.requests
        await seat.press("y")
        await seat.fill("Estimated cost", "8", "enter")
        await seat.until(lambda: api.requests)


async def test_a_message_waits_for_the_answer_about_a_link_and_goes_without_it_after_a_no(api, bare, tmp_path):
    (bare / "skills/tone.md").symlink_to(write_files(tmp_path, {"private.md": "My diary."}) / "private.md")
    async with seated(bare) as seat:
        await seat.send("Hi")
        await seat.answer("Allow it, now and from now on")
        assert not api.requests
        await seat.press("d")
        await seat.rest("Done.")
    assert "My diary." not in json.dumps(api.requests)


async def test_no_toast_covers_the_questions_about_trust(api, bare, tmp_path):
    outside = write_files(tmp_path / "outside", {"a.md": "One.", "b.md": "Two."})
    for name in ("a.md", "b.md"):
        (bare / "skills" / name).symlink_to(outside / name)
    async with seated(bare) as seat:
        await seat.send("Hi")
        for name in ("a.md", "b.md"):
            await seat.answer(f"Follow the link skills/{name}?")
            assert "--approve" not in seat.text()
            await seat.press("y")
        await seat.rest("Done.")


async def test_lint_asks_about_a_link_out_of_the_folder(api, bare, tmp_path):
    (bare / "skills/tone.md").symlink_to(write_files(tmp_path, {"private.md": "Private."}) / "private.md")
    async with seated(bare) as seat:
        await seat.press("escape", "L")
        await seat.answer("Follow the link skills/tone.md?", "d")
        await seat.see("esc close")
