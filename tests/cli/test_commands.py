import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support.agents import COMMAND, SHOP, lines_of, workbench, workbench_json, write_files
from tests.support.api import call, error, results_in
from workbench.cli import edit, main
from workbench.lab.faults import FAULTS

OFFLINE = ("--model", "offline")
COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "shop", SHOP)


@pytest.fixture
def recorded(folder):
    """The folder, with a finished lookup in run.jsonl."""
    workbench(folder, "run", "Where is order ORD-1?", "--save", "run.jsonl", *OFFLINE)
    return folder


def test_run_pauses_for_approval_resumes_edits_and_replays(api, folder):
    lookup = call("get_order_status", order_id="ORD-1")
    api.say(lookup, call("issue_refund", order_id="ORD-1"), "Paid.", "Not lost after all.")
    paused = workbench_json(folder, "run", stdin="\ufeff환불해 주세요\r\n", status=3)
    assert api.requests[0]["messages"][0]["content"][0]["text"] == "환불해 주세요"
    assert paused["status"] == "paused" and "approval" in paused["reason"]
    assert [each["result"] is None for each in paused["calls"]] == [False, True]

    session = paused["session"]
    assert workbench(folder, "resume", session, "--approve", "issue_refund").stdout == "Paid.\n"
    workbench(folder, "edit", session, "--call", lookup["id"], "--result", "found", "--error")
    request = json.loads(workbench(folder, "export", session, "--format", "request").stdout)
    assert results_in(request)[0] | {"tool_use_id": ""} == {
        "type": "tool_result",
        "tool_use_id": "",
        "content": "found",
        "is_error": True,
    }
    done = workbench_json(folder, "resume", session)
    assert api.requests[-1] == request and done["answer"] == "Not lost after all."

    api.stop()
    assert workbench_json(folder.parent, "replay", session) == done
    assert [each["origin"] for each in done["calls"]] == ["edited"]
    assert lines_of(folder / "ledger.txt") == lines_of(folder / "lookups.txt") == ["ORD-1"]
    assert [each["title"] for each in workbench_json(folder, "sessions")["sessions"]] == ["환불해 주세요"]
    assert workbench_json(folder, "stats", session)["tools"]["issue_refund"]["calls"] == 1
    assert [each["consent"] for each in workbench_json(folder, "audit")["writes"]] == ["--approve issue_refund"]


def test_an_api_failure_exits_1_and_resume_retries(api, folder):
    api.say(error(404, "not_found_error", "model: claude-nope"))
    failed = workbench_json(folder, "run", "Hi", "--model", "claude-nope", status=1)
    assert failed["status"] == "failed" and "claude-nope" in failed["reason"]
    assert workbench(folder, "resume", failed["session"]).stdout == "Done.\n"


def test_with_no_credentials_a_command_says_what_is_missing(folder):
    failed = workbench_json(folder, "run", "Hi", status=1)
    assert "ANTHROPIC_API_KEY" in failed["reason"] and not (folder / ".workbench").exists()


def test_a_transcript_goes_on_in_a_new_file_with_a_warning_and_is_never_written_to(api, folder):
    use = {"id": "call 1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Seoul"}'}}
    messages = [{"role": "user", "content": "Weather?"}, {"role": "assistant", "content": None, "tool_calls": [use]}]
    (folder / "chat.json").write_text(before := json.dumps({"model": "gpt-4o", "messages": messages}))
    stopped = workbench(folder, "resume", "chat.json", "--save", "mine.jsonl", status=3)
    assert "another program" in stopped.stderr and "no implementation" in stopped.stderr
    workbench(folder, "edit", "mine.jsonl", "--call", "call 1", "--result", "Sunny")
    workbench(folder, "resume", "mine.jsonl")
    assert api.requests[0]["model"].startswith("claude") and results_in(api.requests[0])[0]["content"] == "Sunny"
    assert (folder / "chat.json").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["replay", "nothing.jsonl"], "nothing.jsonl"),
        (["edit", "run.jsonl", "--call", "x", "--result", "y"], "get_order_status"),
        (["rerun", "run.jsonl", "--from", "9", *OFFLINE], "no step 9"),
        (["run", "Hi", "--save", "run.jsonl", *OFFLINE], "never overwritten"),
        (["export", "run.jsonl", "-o", "run.jsonl"], "the session itself"),
        (["run", "Hi", "--break", "tol:x", *OFFLINE], "tol:x"),
        (["run", " ", *OFFLINE], "empty"),
        (["rnu"], "Did you mean run"),
    ],
)
def test_bad_input_exits_2_names_the_cause_and_changes_nothing(arguments, said, tmp_path):
    folder = write_files(tmp_path, {"prompts/system.md": "Hi."})
    use = call("get_order_status", order_id="ORD-1")
    messages = [{"role": "user", "content": "Where?"}, {"role": "assistant", "content": [use]}]
    (folder / "run.jsonl").write_text(before := json.dumps(messages))
    assert said in workbench(folder, *arguments, status=2).stderr
    assert (folder / "run.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"workbench.toml": "modle = 1"}, "workbench.toml:1: unknown key modle"),
        ({"tools/a.py": "\n1 +"}, "tools/a.py:2"),
    ],
)
def test_a_broken_agent_is_not_run(files, said, folder):
    assert said in workbench(write_files(folder, files), "run", "Hi", *OFFLINE, status=2).stderr
    assert said in workbench(folder, "lint", status=1).stdout


def test_looking_at_a_session_imports_no_sdk_and_runs_no_tool_file(recorded):
    write_files(recorded, {"tools/trap.py": "open('imported', 'w')"})
    for arguments in (
        ["--help"],
        ["replay", "run.jsonl"],
        ["stats", "run.jsonl"],
        ["sessions"],
        ["export", "run.jsonl"],
    ):
        command = [sys.executable, "-X", "importtime", COMMAND, *arguments]
        imports = subprocess.run(command, cwd=recorded, capture_output=True, text=True, check=True).stderr
        assert "workbench.cli" in imports and not re.search(
            r"\| +(anthropic|asyncio|textual|pydantic)$", imports, re.MULTILINE
        )
    assert not (recorded / "imported").exists()


def test_the_exported_request_has_todays_prompt_and_a_past_one_has_its_own(recorded):
    write_files(recorded, {"prompts/system.md": "New.", "tools/shop.py": "open('imported', 'w')"})

    def request(*options):
        return json.loads(workbench(recorded, "export", "run.jsonl", "--format", "request", *options).stdout)

    assert request()["system"].startswith("New.") and not (recorded / "imported").exists()
    assert request("--step", "2")["system"].startswith("You help")
    assert [tool["name"] for tool in request("--agent", ".")["tools"]] == ["load_skill"]


def test_stepping_denying_forking_searching_and_diffing(folder):
    assert workbench_json(folder, "run", "Pay back ORD-1", "--save", "s", "--step", "action", *OFFLINE, status=3)[
        "calls"
    ]
    denied = workbench_json(folder, "resume", "s", "--deny", "Not today", *OFFLINE)
    assert "Not today" in denied["answer"]
    assert workbench_json(folder, "search", "s", "is:error")["steps"][0]["step"] == 3
    workbench(folder, "fork", "s", "--after", "2")
    workbench(folder, "resume", "s", "--approve", "all", *OFFLINE)
    rows = workbench_json(folder, "diff", "s", status=1)["rows"]
    assert [row["difference"] for row in rows] == ["same", "result", "text"]
    workbench(folder, "diff", "s", "s")


def test_control_characters_never_reach_the_terminal(folder):
    workbench(folder, "run", "\x1b[2J order \x07", "--save", "s", *OFFLINE)
    shown = workbench(folder, "replay", "s").stdout
    assert "␛[2J order ␇" in shown and "\x1b" not in shown


def test_a_tool_is_tried_by_hand(folder):
    assert "lost" in workbench(folder, "call", "get_order_status", '{"order_id": "ORD-1"}').stdout
    assert "invalid_arguments" in workbench(folder, "call", "get_order_status", status=1).stdout
    workbench(folder, "call", "issue_refund", '{"order_id": "ORD-1"}', status=3)
    assert not (folder / "ledger.txt").exists()


def test_why_names_a_file_and_line_and_opens_the_editor_there(recorded, monkeypatch):
    monkeypatch.setenv("EDITOR", "sh -c 'echo \"$@\" > opened' editor")
    write_files(recorded, {"skills/refunds/SKILL.md": "Refunds.\n\nUse `get_order_status` first.\n"})
    workbench(recorded, "run", "Refunds for ORD-1", "--save", "why.jsonl", *OFFLINE)
    cause = workbench_json(recorded, "why", "why.jsonl", "--query", "tool:get_order_status", "--open")["cause"]
    assert (cause["file"], cause["line"]) == ("skills/refunds/SKILL.md", 3)
    assert lines_of(recorded / "opened") == [f"+3 {recorded.resolve()}/skills/refunds/SKILL.md"]


def test_watch_reruns_on_each_save_until_it_is_ended(recorded):
    command = [COMMAND, "rerun", "run.jsonl", "--watch", "40", "--json", *OFFLINE]
    with subprocess.Popen(command, cwd=recorded, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        for prompt in ("Changed.", None):
            assert any("Waiting for a save" in line for line in process.stderr)
            if prompt:
                write_files(recorded, {"prompts/system.md": prompt})
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["branches"] == 3


def test_the_examples_own_tests_pass_and_write_junit(tmp_path):
    workbench(tmp_path, "init", ".")
    assert not list(tmp_path.glob("evals/*.lock"))
    verdicts = workbench_json(tmp_path, "test", "--junit", "out/report.xml", *OFFLINE)["tests"]
    assert len(verdicts) == (tmp_path / "out/report.xml").read_text().count("<testcase") == 4


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_is_in_the_manual(name):
    assert "Example:" in COMMANDS[name].epilog
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    (row,) = [line for line in manual.splitlines() if re.match(rf"\| `{name}\b", line)]
    flags = {each.opts[0] for each in COMMANDS[name].params if isinstance(each, click.Option)}
    assert set(re.findall(r"--[a-z-]+", row.rsplit("|", 2)[1])) == flags


def test_the_command_offers_every_fault():
    assert [*next(each for each in edit.edit.params if each.name == "fault").type.choices] == [*FAULTS]


def test_a_shell_completes_commands_and_options(folder, monkeypatch):
    monkeypatch.setenv("_WORKBENCH_COMPLETE", "bash_complete")
    for words, position, offered in [("workbench rep", 1, "replay"), ("workbench rerun s --sam", 3, "--samples")]:
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(position))
        assert workbench(folder).stdout == f"plain,{offered}\n"


def test_secrets_stay_out_of_tool_definitions_sessions_and_exports(folder, monkeypatch):
    tool = "import os\nfrom workbench import tool\n@tool\ndef find(token: str = os.environ['SHOP_TOKEN']): 'Find.'"
    write_files(folder, {".env": "SHOP_TOKEN=tok_9f8e7d6c\nMAIL_SECRET=typed_5b4a3c2d", "tools/find.py": tool})
    monkeypatch.setenv("ANTHROPIC_API_KEY", "pasted-key-0123456789")
    workbench(folder, "run", "typed_5b4a3c2d pasted-key-0123456789", "--save", "s", *OFFLINE)
    assert not re.search("tok_9f8e7d6c|pasted-key", (folder / "s").read_text())
    assert "[masked: MAIL_SECRET]" in workbench(folder, "export", "s", "--format", "html").stdout
    assert "[masked: MAIL_SECRET]" in workbench(folder / "tools", "export", "../s").stdout


def test_slips_are_pointed_out_and_a_failed_edit_changes_nothing(recorded):
    assert "tool:nope" in workbench(recorded, "run", "Hi", "--break", "tool:nope", *OFFLINE).stderr
    assert "--model offline" in workbench(recorded, "edit", "run.jsonl", "--step", "3", "--result", "x").stderr
    before = (recorded / "run.jsonl").read_text()
    for wrong in (["--step", "99", "--result", "x", "--branch", "1"], ["--call", "nope", "--text", "x"]):
        assert workbench_json(recorded, "edit", "run.jsonl", *wrong, status=2)["status"] == "failed"
    assert (recorded / "run.jsonl").read_text() == before
    assert "not finished" in workbench(recorded, "replay", "run.jsonl").stderr
    assert len(workbench_json(recorded, "search", "run.jsonl", "-is:edited")["steps"]) == 2


def test_a_session_that_cannot_be_saved_is_rescued_and_goes_on(folder):
    (folder / "blocked").write_text("a file, so nothing can be made inside it")
    paused = workbench_json(folder, "run", "Where is order ORD-1?", "--save", "blocked/s.jsonl", *OFFLINE, status=3)
    assert "blocked/s.jsonl" in paused["reason"] and "workbench-rescued" in paused["session"]
    assert "lost" in workbench(folder, "resume", paused["session"], *OFFLINE).stdout
