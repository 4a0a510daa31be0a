"""A run of real Claude Code or Codex, pinned, is a test in another checkout."""

import json
import re
import shutil

import pytest

from tests.programs.test_openai import attached as attached_program
from tests.programs.test_rerun import EDITS, SKILL
from tests.sources.test_pinned_programs import verdict_in
from tests.sources.test_programs import edit
from tests.support.agents import write_files
from tests.support.openai_programs import openai_programs, shell_call  # noqa: F401 (a fixture)
from tests.support.programs import RELEASE_PROJECT
from workbench import Debugger


async def test_the_test_passes_elsewhere_and_fails_when_the_bug_returns(claude_code, tmp_path):
    project, attached, requests = claude_code.project, claude_code.home / "run.jsonl", claude_code.api.requests
    claude_code.attach(claude_code.command("Cut a release"), "--save", attached)
    theirs = requests[-1]
    for number, recording in enumerate((attached, claude_code.transcript)):
        claude_code.project = project
        claude_code.write({SKILL: RELEASE_PROJECT[SKILL].replace(*EDITS["body"][1:])})
        async with Debugger(recording, agent=project) as debugger:
            await debugger.rerun()
            debugger.pin("push", replace=True)
        assert str(project) not in (project / "evals/push.recording.jsonl").read_text()

        claude_code.project = checkout = shutil.copytree(project, tmp_path / f"checkout-{number}")
        assert (await verdict_in(checkout)).status == "passed"
        assert requests[-1]["tools"] == theirs["tools"] and "Open a pull request" in json.dumps(requests[-1])
        assert (await verdict_in(checkout, offline=True)).status == "passed"
        edit(checkout, SKILL, "Never force-push", "Always force-push")
        assert (await verdict_in(checkout, offline=True)).reasons == [f"{SKILL} changed"]
        assert (await verdict_in(checkout)).status == "failed"


async def test_a_whole_run_of_the_agent_sdk_is_pinned_with_its_prompt(claude_code, tmp_path):
    prompt, attached = "You release software, and you are careful.\n", claude_code.home / "run.jsonl"
    claude_code.write({"prompt.txt": prompt, SKILL: RELEASE_PROJECT[SKILL].replace(*EDITS["body"][1:])})
    claude_code.attach(claude_code.sdk_command("Cut a release", system_prompt=prompt), "--save", attached)
    async with Debugger(attached, agent=claude_code.project) as debugger:
        debugger.pin("release")
    claude_code.project = checkout = shutil.move(claude_code.project, tmp_path / "checkout")
    assert (await verdict_in(checkout)).status == "passed"
    edit(checkout, "prompt.txt", "careful", "quick")
    edit(checkout, SKILL, "Never force-push", "Always force-push")
    assert (await verdict_in(checkout, offline=True)).reasons == [f"{SKILL} changed", "prompt.txt changed"]
    assert (await verdict_in(checkout)).status == "failed"
    assert "you are quick" in json.dumps(claude_code.api.requests[-1]["system"])


async def test_the_users_own_files_are_left_out(claude_code, monkeypatch):
    project, config, attached = claude_code.project, claude_code.config, claude_code.home / "run.jsonl"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(config))
    own = {
        "CLAUDE.md": "PRIVATE rules",
        "skills/mine/SKILL.md": "---\ndescription: PRIVATE skill\n---\nPRIVATE body",
        "agents/me.md": "---\nname: me\ndescription: PRIVATE agent\n---\nPRIVATE prompt",
        f"projects/{re.sub(r'[^A-Za-z0-9]', '-', str(project))}/memory/MEMORY.md": "PRIVATE memory",
        "notes.txt": "PRIVATE notes",
    }
    write_files(config, own)
    claude_code.attach(claude_code.command(f"Cut a release, see @{config}/notes.txt"), "--save", attached)
    assert len(set(re.findall(r"PRIVATE \w+", json.dumps(claude_code.api.requests[-1])))) == 5
    for recording in (attached, claude_code.transcript):
        async with Debugger(recording, agent=project) as debugger:
            debugger.pin("release", replace=True)
        assert "PRIVATE" not in (project / "evals/release.recording.jsonl").read_text()

    shutil.rmtree(project / ".workbench")  # as in another checkout
    claude_code.write({".claude/skills/new/SKILL.md": "---\ndescription: Added since.\n---\nNew."})
    assert (await verdict_in(project)).status == "passed"
    sent = json.dumps(claude_code.api.requests[-1])
    assert "PRIVATE" not in sent
    assert [sent.count(each) for each in ("- new: Added", "- release: ", "- checker: ", "Bump the major")] == [1] * 4


@pytest.mark.parametrize("project_rules", ["Bump the major number.", ""])
async def test_codexs_own_files_are_left_out(openai_programs, project_rules):  # noqa: F811
    programs, home = openai_programs, openai_programs.home
    skill = "---\nname: PRIVATE-name\ndescription: Mine.\n---\nMine."
    write_files(home, {"codex/AGENTS.md": "PRIVATE a", "codex/skills/mine/SKILL.md": skill, "n.txt": "PRIVATE b"})
    write_files(programs.project, {"AGENTS.md": project_rules})
    command = programs.codex()
    programs.api.model = lambda body: "Done." if "n.txt" in json.dumps(body) else shell_call(body, f"cat {home}/n.txt")
    await attached_program(programs, command, save=home / "run.jsonl")
    assert len(set(re.findall(r"PRIVATE.\w+", json.dumps(programs.api.requests[-1])))) == 3
    for recording in (home / "run.jsonl", programs.rollout):
        async with Debugger(recording, agent=programs.project) as debugger:
            debugger.pin("go", replace=True)
        assert "PRIVATE" not in (programs.project / "evals/go.recording.jsonl").read_text()
    shutil.rmtree(programs.project / ".workbench")
    assert (await verdict_in(programs.project)).status == "passed"
