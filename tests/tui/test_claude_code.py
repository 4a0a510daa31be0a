"""A Claude Code project on the screen."""

import asyncio
import json
import re
import threading
from pathlib import Path

from tests.proxy.rig import Rig
from tests.sources.test_programs import PROJECT, SENT, SKILL, ask, edit, run  # noqa: F401 (a fixture)
from tests.support.agents import workbench, write_files
from tests.support.api import call
from tests.tui.seat import seated
from tests.tui.test_attach import attached_to
from workbench.sources.index import ContentIndex


async def test_the_first_screen_offers_a_recent_run_which_reads_as_it_was_typed(tmp_path, monkeypatch):
    project = tmp_path / "project"
    write_files(project, {SKILL: PROJECT[SKILL]})
    runs = tmp_path / "config" / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(project))
    runs.mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    command = (
        "<command-message>ship</command-message><command-name>/ship</command-name><command-args>now</command-args>"
    )
    skill = f"Base directory for this skill: {project}/.claude/skills/ship\n\nShip it."
    rules = f"<system-reminder>\nContents of {project}/CLAUDE.md (ours):\n\nBe kind.\n</system-reminder>"
    own_rules = f"<system-reminder>\nContents of {Path.home()}/.claude/CLAUDE.md:\n\nBe brief.\n</system-reminder>"
    rows = [
        {"type": "user", "message": {"content": command}},
        {"type": "user", "isMeta": True, "message": {"content": skill}},
        {"type": "attachment", "uuid": "rules", "rendered": [{"content": rules}]},
        {"type": "attachment", "uuid": "own", "rendered": [{"content": own_rules}]},
        {"type": "assistant", "message": {"content": "Shipped."}},
    ]
    (runs / "run.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    async with seated(project) as seat:
        await seat.see("Claude Code's recent runs here", "This agent 1 skill")
        assert "code is new" not in seat.text()
        await seat.press("down")
        await seat.see("enter opens this run")
        await seat.press("x")
        await seat.see("enter sends a message")
        await seat.press("backspace", "down", "down", "up", "down", "enter")
        await seat.see("you /ship now", "skill ship", "instructions project/CLAUDE.md", within=seat.main.history)
        await seat.see("instructions ~/.claude/CLAUDE.md", within=seat.main.history)
        assert seat.debugger.folder == project
        await seat.see("The transcript holds no system prompt")
        await seat.press("escape", "N")
        await seat.click("/ship now")
        await seat.see("Shipped.")


async def test_a_background_sub_agent_is_in_its_callers_chat_and_search(api, tmp_path):
    session = {"x-claude-code-session-id": "s"}
    api.say(call("Agent", prompt="Check", subagent_type="checker"), "Started.", call("look", n=7), "It is sound.")
    async with Rig(folder=tmp_path, save=tmp_path / "run.jsonl") as rig:
        await rig.run("Go", headers=session)
        await rig.run("Check", headers=session | {"x-claude-code-agent-id": "a"})
    found = await asyncio.to_thread(workbench, tmp_path, "search", "run.jsonl", "tool:look")
    assert found.stdout.startswith("run.jsonl#2 ") and "found 7" in found.stdout
    async with seated(tmp_path, tmp_path / "run.jsonl") as seat:
        await seat.see("Started.", "found 7", "It is sound.", within=seat.main.chat)
        await seat.press("escape", "slash")
        await seat.fill("Search the history", "sound", "enter")
        await seat.see("1 match")


async def test_a_programs_file_is_listed_opened_at_its_line_and_rerun_to_the_new_decision(run):  # noqa: F811
    folder = run.parent
    async with seated(folder, run) as seat:
        await seat.see(f"↳ {SKILL}:5", "↳ CLAUDE.md:1", within=seat.main.chat)
        await seat.click("Context")
        await seat.see("from files", f"{SKILL}:2", within=seat.main.inspector)
        await seat.click("Skills")
        await seat.see("release skill Cuts a release.", "CLAUDE.md instructions", within=seat.main.inspector)

        await seat.click("skill release")
        await seat.press("e")
        await seat.answer("Saving writes the file")
        assert seat.app.screen.focused.cursor_location == (4, 0)
        await seat.fill(SKILL, PROJECT[SKILL].replace("Always force-push", "Push gently"))
        await seat.rest("2 steps stale", "changed · skill")
        await seat.press("r")
        await seat.rest("before Bash push -f now Bash push", "T keeps it as a test")
        await seat.see("■ no recorded result", within=seat.main.history)

        write_files(folder, {".claude/skills/new/SKILL.md": "Added since."})
        await seat.see("new changed · skill", within=seat.main.inspector)
        write_files(folder, {"CLAUDE.md": "See @../more.md\n"})
        await seat.see("gained or lost the import of ../more.md")


async def test_under_attach_a_save_marks_the_steps_and_a_watch_reruns(api, tmp_path):
    write_files(tmp_path, {"prompt.txt": SENT})
    api.model = lambda body: "I will ask." if "Ask first" in body["system"] else "Refunded."
    async with attached_to(tmp_path) as seat:
        await ask(seat.debugger, {"system": SENT, "messages": [{"role": "user", "content": "Hello."}]})
        await seat.click("Skills")
        await seat.see("prompt.txt prompt", within=seat.main.inspector)
        edit(tmp_path, "prompt.txt", "Ann", "Bob")
        await seat.see("1 step stale")
        await seat.pilot.resize_terminal(120, 30)
        await seat.see("Skills Output", within=seat.main.inspector)
        await seat.press("R")
        await seat.answer("Watch within a budget", "enter")
        await seat.rest("watching: 1/40")
        edit(tmp_path, "prompt.txt", "Refund at once", "Ask first")
        await seat.rest("watching: 2/40", "I will ask.")


async def test_the_screen_does_not_wait_while_the_project_is_first_read(tmp_path, monkeypatch):
    may_read, read = threading.Event(), ContentIndex.read
    on_event_loop = []

    def slow_read(index):
        on_event_loop.append(threading.current_thread() is threading.main_thread())
        if not on_event_loop[-1]:
            may_read.wait(20)
        read(index)

    monkeypatch.setattr(ContentIndex, "read", slow_read)
    rows = [{"type": "user", "message": {"content": "Hi."}}, {"type": "assistant", "message": {"content": "Hello."}}]
    write_files(tmp_path, {"run.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    async with seated(tmp_path, tmp_path / "run.jsonl") as seat:
        assert "still being read" in seat.debugger.next_request(wait=False).caveat
        await seat.click("next: your message")
        await seat.click("Request")
        await seat.see("The project is still being read", within=seat.main.inspector)
        await seat.press("T")
        may_read.set()
        await seat.see("Keep as a test")
    assert on_event_loop and not any(on_event_loop)
