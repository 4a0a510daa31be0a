"""A pinned run takes none of the user's private files into git."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.sources.test_pinned_programs import verdict_in
from tests.sources.test_programs import edit, record
from tests.support.agents import write_files
from tests.support.api import call, results_in, text, thinking
from tests.support.fixing import edit as proposal
from tests.support.fixing import tool_names
from workbench import Debugger
from workbench.errors import InputError

SKILL = ".claude/skills/mine/SKILL.md"
TOOLS = [{"name": name, "description": "", "input_schema": {"type": "object"}} for name in ("Read", "Bash")]


def private_words(value):
    return set(re.findall(r"PRIVATE-(\w+)", json.dumps(value)))


def in_git(folder):
    return "".join(path.read_text() for path in (folder / "evals").iterdir())


@pytest.fixture
async def run(api, tmp_path):
    home = write_files(Path.home(), {SKILL: "---\ndescription: PRIVATE-skill\n---\nPRIVATE-body", "a.png": ""})
    folder = write_files(tmp_path / "project", {"CLAUDE.md": "Be brief.", ".gitignore": "db/", "db/a": "", "V": ""})
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    replies = [
        [thinking("PRIVATE-thought"), text("Looking."), call("Bash", command="/usr/bin/cat V 2>/dev/null")],
        call("Bash", command="cat db/a"),
        [text("It says PRIVATE-quote."), call("Read", file_path=f"{home}/a.png")],
        "The code is PRIVATE-answer.",
    ]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "PRIVATE-image"}}
    results = iter(["1.4.2", "PRIVATE-ignored", [image]])
    api.model = lambda body: replies[len(body["messages"]) // 2]
    files = {f"{home}/.claude/CLAUDE.md": "PRIVATE-home", f"{folder}/CLAUDE.md": "Be brief."}
    rules = "\n\n".join(f"Contents of {path}:\n\n{words}" for path, words in files.items())
    codex = "<INSTRUCTIONS>\nPRIVATE-codex\n\n--- project-doc ---\n\n</INSTRUCTIONS>"
    return await record(
        folder,
        [{"role": "user", "content": [text(f"<system-reminder>\n{rules}\n</system-reminder>"), text("Go.")]}],
        lambda block: [{"type": "tool_result", "tool_use_id": block["id"], "content": next(results)}],
        system=f"These skills are available:\n\n- mine: PRIVATE-skill\n\n{codex}",
        tools=TOOLS,
    )


async def test_they_stay_in_this_checkout_and_the_test_passes_in_another(api, run, tmp_path):
    folder, notes = run.parent, []
    async with Debugger(run, agent=folder) as debugger:
        debugger.pin("go", on_note=notes.append)
    assert notes[0].endswith(f": db/a, ~/.claude/CLAUDE.md, ~/{SKILL}, ~/.codex/AGENTS.md, ~/a.png.")
    verdict = await verdict_in(folder)
    assert (verdict.status, verdict.warnings) == ("passed", [])
    assert private_words(api.requests[-1]) == {"skill", "codex", "home", "ignored", "quote", "image", "thought"}
    assert not private_words(in_git(folder)) and "mine" not in in_git(folder)

    edit(Path.home(), SKILL, "PRIVATE-skill", "Changed")
    assert (await verdict_in(folder, offline=True)).reasons == ["a private file changed"]
    checkout = shutil.copytree(folder, tmp_path / "checkout", ignore=shutil.ignore_patterns(".workbench", "db"))
    assert (await verdict_in(checkout, offline=True)).status == "passed"
    verdict = await verdict_in(checkout)
    assert verdict.status == "passed" and "without the private text" in verdict.warnings[0]
    assert all(kept in json.dumps(api.requests[-1]) for kept in ("Be brief.", "1.4.2"))


async def test_a_pass_in_another_checkout_changes_the_lock_only_after_an_edit(run, tmp_path):
    folder, lock = run.parent, "evals/go.lock"
    async with Debugger(run, agent=folder) as debugger:
        debugger.pin("go")
    await verdict_in(folder)
    checkout = shutil.copytree(folder, tmp_path / "checkout", ignore=shutil.ignore_patterns(".workbench", "db"))
    assert (await verdict_in(checkout)).status == "passed"
    assert (checkout / lock).read_text() == (folder / lock).read_text()

    edit(checkout, "CLAUDE.md", "brief", "kind")
    await verdict_in(checkout)
    for file in ("CLAUDE.md", lock):
        shutil.copy(checkout / file, folder / file)
    [reason] = (await verdict_in(folder, offline=True)).reasons
    assert reason == "it last passed in another checkout, without your private files"


async def test_a_fix_leaves_them_out_of_its_test(api, run):
    def model(body):
        if "propose_edit" in tool_names(body):
            return proposal("Be brief.", "Be brief, and open no picture.", "CLAUDE.md")
        return "It is PRIVATE-sample." if "no picture" in str(body) and len(body["messages"]) > 4 else usual(body)

    usual, api.model = api.model, model
    async with Debugger(run, agent=run.parent) as debugger:
        fix = await debugger.fix(never="tool:Read", apply=True)
    assert fix.test_file.exists() and "db/a" in fix.new_test.summary
    assert {"home", "ignored"} <= private_words(api.requests[-1])
    assert "1.4.2" in in_git(run.parent) and not private_words(in_git(run.parent))


async def test_nothing_is_pinned_or_paid_for_where_git_cannot_tell_what_it_ignores(api, run):
    (run.parent / ".git/config").write_text("[broken")
    api.requests.clear()
    async with Debugger(run, agent=run.parent) as debugger:
        with pytest.raises(InputError, match=r"Only git can tell which files are private.*bad config"):
            debugger.pin("go")
        with pytest.raises(InputError, match="Only git can tell"):
            await debugger.fix(never="tool:Read")
    assert not (run.parent / "evals").exists() and not api.requests


async def test_the_users_own_instructions_get_a_warning_only_once_they_change(api, tmp_path):
    file = write_files(Path.home(), {".claude/CLAUDE.md": "Be brief."}) / ".claude/CLAUDE.md"
    rules = text(f"<system-reminder>\nContents of {file}:\n\nBe brief.\n</system-reminder>")
    run = await record(tmp_path, [{"role": "user", "content": [rules, text("Go.")]}], system="You are a coder.")
    async with Debugger(run, agent=tmp_path) as debugger:
        assert debugger.source_warnings() == [] and [use.warning for use in debugger.source_uses()] == [""]
        os.utime(file, (time.time() + 1,) * 2)
        [warning] = debugger.source_warnings()
    assert warning.startswith(f"{file} has changed, and its recorded text is sent.")


@pytest.mark.parametrize("file", ["CLAUDE.local.md", "db/CLAUDE.md"])
async def test_an_edit_that_a_rerun_sent_stays_private(api, tmp_path, file):
    folder = write_files(tmp_path, {file: "PRIVATE-old", ".gitignore": "db/"})
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    api.model = lambda body: "Hello."
    rules = text(f"<system-reminder>\nContents of {folder}/{file}:\n\nPRIVATE-old\n</system-reminder>")
    run = await record(folder, [{"role": "user", "content": [rules, text("Go.")]}])
    edit(folder, file, "old", "new")
    async with Debugger(run, agent=folder) as debugger:
        await debugger.rerun()
        debugger.pin("go")
    assert (await verdict_in(folder)).status == "passed" and private_words(api.requests[-1]) == {"new"}
    assert not private_words(in_git(folder))


async def test_they_can_be_shared(run):
    async with Debugger(run, agent=run.parent) as debugger:
        debugger.pin("go", share_private=True)
    assert {"home", "ignored"} <= private_words(in_git(run.parent))


async def test_our_own_agent_reads_a_private_file_again(api, tmp_path):
    tool = 'from workbench import tool\n@tool(read_only=True)\ndef look(a: str):\n  "Look."\n  return open(a).read()'
    folder = write_files(tmp_path / "bot", {"tools/t.py": tool, "shared.txt": "for everyone"})
    write_files(tmp_path, {"diary.txt": "PRIVATE-diary7"})
    looks = [call("look", a="shared.txt"), call("look", a="../diary.txt")]
    api.model = lambda body: results_in(body)[-1]["content"] if results_in(body) else looks
    notes = []
    async with Debugger(folder) as debugger:
        await debugger.send("Go.")
        debugger.pin("go", on_note=notes.append)
        assert (await debugger.test())[0].status == "passed" and private_words(api.requests[-1]) == {"diary7"}
    assert "diary7" not in in_git(folder) and "for everyone" in in_git(folder) and "diary.txt" in notes[0]
