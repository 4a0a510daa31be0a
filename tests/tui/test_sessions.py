"""Opening, following, searching and sharing sessions."""

import json
import re
from pathlib import Path

from tests.support.agents import write_files
from tests.support.story import Story
from tests.tui.seat import seated
from workbench.importers.reading import read_session
from workbench.session.store import new_session_path, saved_sessions

MESSAGES = [{"role": "user", "content": "From a transcript"}, {"role": "assistant", "content": "Mail me@example.com"}]


def saved(folder, message):
    story = Story(message)
    story.save_to(new_session_path(folder))
    story.invocation("status", "lost", order="ORD-7")
    story.reply("It is lost.")
    return story


async def test_the_picker_finds_sessions_and_claude_code_runs(bare):
    for message in ("About apples", "About pears"):
        saved(bare, message).close()
    row = {"type": "user", "uuid": "1", "parentUuid": None, "message": {"role": "user", "content": "About plums"}}
    project = Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(bare))
    write_files(project, {"run.jsonl": json.dumps(row)})
    async with seated(bare) as seat:
        await seat.press("ctrl+o")
        await seat.answer("Open a session")
        await seat.see("About apples", "About pears", "About plums Claude Code")
        await seat.fill("Open a session", "PEARS", "enter")
        await seat.rest("you About pears", "It is lost.")

        await seat.press("escape", "d")
        await seat.fill("Diff against", "apples", "enter")
        await seat.see("first divergence", "About apples")
        await seat.press("q")
        await seat.command("stats")
        await seat.see("2 sessions · 2 runs", "Loop depth", "100%")
        await seat.press("escape", "o")
        await seat.fill("Open a session", "plums", "enter")
        await seat.rest("you About plums")
        await seat.press("N")
        await seat.see("Try this")


async def test_a_transcript_is_never_written_to(api, bare, tmp_path):
    transcript = write_files(tmp_path, {"chat.json": json.dumps(MESSAGES)}) / "chat.json"
    async with seated(bare) as seat:
        await seat.press("ctrl+o")
        await seat.fill("Open a session", str(transcript), "enter")
        await seat.rest("From a transcript")
        await seat.command("export")
        await seat.fill("Export", "markdown", "enter")
        await seat.fill("Export to", str(transcript), "enter")
        await seat.answer("File exists", "ctrl+u")
        await seat.fill("Export to", str(tmp_path / "out.md"), "enter")
        await seat.rest("Exported to")
        assert not (bare / ".workbench").exists()

        await seat.send("And then?")
        await seat.answer("Go on with this agent?", "y")
        await seat.rest("Done.")
    report = (tmp_path / "out.md").read_text()
    assert "From a transcript" in report
    assert "me@example.com" not in report
    assert json.loads(transcript.read_text()) == MESSAGES
    assert [each.title for each in saved_sessions(bare)] == ["From a transcript"]


async def test_a_second_opener_follows_read_only(bare):
    writer = saved(bare, "Shared")
    async with seated(bare, read_session(writer.file)) as seat:
        await seat.see("Following read-only")
        writer.user("Said elsewhere")
        await seat.see("Said elsewhere")
        await seat.press("escape", "e")
        await seat.until(lambda: seat.text().count("read-only") > 1 and seat.app._notifications)
        assert seat.app.screen is seat.main

        writer.close()
        await seat.press("e")
        await seat.fill("Edit the message", "Said here")
        await seat.rest("+Said here")
        assert "Following read-only" not in seat.text()
    assert read_session(writer.file).path()[-1].text == "Said here"


async def test_a_search_filters_the_history(bare):
    story = Story()
    story.invocation("status", "fine", order="ORD-1")
    for order in ("ORD-2", "ORD-3"):
        story.reply({"type": "tool_use", "id": order, "name": "status", "input": {"order": order}})
        story.result(f"{order} failed", is_error=True)
    async with seated(bare, story) as seat:
        await seat.press("escape", "/")
        await seat.fill("Search the history", "nowhere", "enter")
        await seat.answer("No step of this branch matches", "ctrl+u")
        await seat.fill("Search the history", "tool:status is:error", "enter")
        await seat.rest("2 matches")
        assert "ORD-1" not in seat.text(seat.main.history)
        await seat.see("ORD-2 failed", within=seat.main.inspector)
        await seat.press("down", "y")
        await seat.until(lambda: seat.app.clipboard == "ORD-3 failed")
        await seat.press("escape")
        await seat.see("ORD-1", within=seat.main.history)
