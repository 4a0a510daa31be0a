"""Real Claude Code under `workbench attach`: replays, and settings that name another server."""

import json

import pytest

from tests.programs.story import story_command, story_model
from tests.support.programs import RELEASE_PROJECT
from workbench.importers.reading import read_session

COMMIT = "git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm"


@pytest.mark.parametrize(
    "how", [{}, {"subagent_seconds": 0.4}, {"run_in_background": False}], ids=["quick", "slow", "foreground"]
)
def test_a_run_replays_after_git_has_moved_on(claude_code, tmp_path, how):
    claude_code.api.model = story_model(claude_code, **how)
    claude_code.execute(["sh", "-c", f"{COMMIT} first"])
    command = story_command(claude_code)
    recorded = claude_code.attach(command, "--save", tmp_path / "run.jsonl")
    request_count = len(claude_code.api.requests)

    claude_code.write(RELEASE_PROJECT | {"notes.txt": "New."})
    claude_code.execute(["sh", "-c", f"{COMMIT} second; touch untracked"])
    replayed = claude_code.attach(command, "--replay", tmp_path / "run.jsonl")
    assert "followed the recording" in replayed.stderr, replayed.stderr
    assert (replayed.stdout, len(claude_code.api.requests)) == (recorded.stdout, request_count)


def test_a_transcript_replays_until_an_instruction_changes(claude_code):
    claude_code.api.model = story_model(claude_code)
    transcript = claude_code.run("Cut a release")
    command = claude_code.command("Cut a release")
    claude_code.write(RELEASE_PROJECT)
    assert "followed the recording" in claude_code.attach(command, "--replay", transcript).stderr

    claude_code.write(RELEASE_PROJECT | {"docs/style.md": "Write changelog lines in the future tense."})
    assert "future tense" in claude_code.attach(command, "--replay", transcript, check=False).stderr


@pytest.mark.parametrize("whose", ["project", "user"])
def test_it_is_recorded_although_its_settings_name_the_server(claude_code, tmp_path, whose):
    folder = claude_code.project / ".claude" if whose == "project" else claude_code.config
    (folder / "settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": claude_code.api.url}}))
    if whose == "user":
        claude_code.environment["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"
    claude_code.attach(claude_code.command("Cut a release"), "--save", tmp_path / "run.jsonl")
    assert read_session(tmp_path / "run.jsonl").path()[-1].text == "Released."

    through_the_sdk = claude_code.sdk_command("Cut a release", setting_sources=[whose])
    missed = claude_code.attach(through_the_sdk, check=False)
    assert f"nothing was saved. {folder / 'settings.json'} sets" in missed.stderr


def test_a_transcript_replays_past_a_compaction(claude_code):
    claude_code.api.model = story_model(claude_code, run_in_background=False)
    claude_code.execute(story_command(claude_code))
    transcript, request_count = claude_code.transcript, len(claude_code.api.requests)
    claude_code.write(RELEASE_PROJECT)
    replayed = claude_code.attach(story_command(claude_code), "--replay", transcript, check=False)
    assert "followed the recording" in replayed.stderr, replayed.stderr
    assert ("Again." in replayed.stdout, len(claude_code.api.requests)) == (True, request_count)
