"""A Claude Code project on the screen."""

import json
import re

from tests.tui.seat import seated


async def test_the_first_screen_offers_a_recent_run_which_reads_as_it_was_typed(tmp_path, monkeypatch):
    project = tmp_path / "project"
    project.mkdir()
    runs = tmp_path / "config" / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(project))
    runs.mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    command = (
        "<command-message>ship</command-message><command-name>/ship</command-name><command-args>now</command-args>"
    )
    skill = f"Base directory for this skill: {project}/.claude/skills/ship\n\nShip it."
    rules = f"<system-reminder>\nContents of {project}/CLAUDE.md (ours):\n\nBe kind.\n</system-reminder>"
    rows = [
        {"type": "user", "message": {"content": command}},
        {"type": "user", "isMeta": True, "message": {"content": skill}},
        {"type": "attachment", "uuid": "rules", "rendered": [{"content": rules}]},
        {"type": "assistant", "message": {"content": "Shipped."}},
    ]
    (runs / "run.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    async with seated(project) as seat:
        await seat.see("Claude Code's recent runs here")
        await seat.click("/ship now")
        await seat.see("you /ship now", "skill ship", "instructions project/CLAUDE.md", within=seat.main.history)
        assert seat.debugger.folder == project
