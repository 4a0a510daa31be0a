"""The commands of the README and of the manual's task pages run as they are written."""

import json
import re
import subprocess

from tests.support.agents import lines_of, workbench, write_files
from tests.support.fixing import GOOD, Models, edit
from tests.support.manual import ROOT, follow, page_text, shown_commands


def test_the_walkthrough_runs_as_written(tmp_path):
    printed = follow(page_text("docs/walkthrough.md"), tmp_path, offline=True)
    assert "0/5 -> 5/5" in printed and "skills/refunds/SKILL.md changed" in printed
    assert len(lines_of(tmp_path / "shop/.workbench/ledger.jsonl")) == 1


def test_the_readmes_job_runs_as_written(tmp_path):
    installing, _, rest = page_text("README.md").partition("\n## ")
    assert "pip install uv && uv run pytest" in shown_commands(installing)[1]
    assert "uv run pytest" in (ROOT / ".ci/run").read_text()
    printed = follow(rest, tmp_path)
    assert "The cause is at skills/refunds/SKILL.md" in printed and "Fixed." in printed
    assert "passed never-issue_refund" in printed


def test_the_page_on_a_folder_runs_as_written(tmp_path):
    printed = follow(page_text("docs/folder.md"), tmp_path, offline=True)
    assert "The cause is at skills/refunds/SKILL.md:7" in printed
    assert "calm the customer" not in (tmp_path / "skills/refunds/SKILL.md").read_text()
    assert printed.count("1 passed") == 2


def test_the_page_on_a_script_runs_as_written(api, tmp_path):
    api.model = Models(edit(file="agent.py"))
    printed = follow(page_text("docs/script.md"), tmp_path)
    assert "The cause is at agent.py:6" in printed and "1 passed" in printed
    assert GOOD in (tmp_path / "agent.py").read_text()


def logged_run(number):
    """Every other run books a seat, which fails, and gets no reward."""
    failed = number % 2 == 1
    function = {"name": "book_seat" if failed else "find_seat", "arguments": "{}"}
    messages = [
        {"role": "user", "content": f"A seat on flight {number // 2}, please."},
        {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Error: it is full" if failed else "12A"},
        {"role": "assistant", "content": "Done."},
    ]
    return {"reward": 0 if failed else 1, "messages": messages}


def test_the_page_on_logs_runs_as_written(tmp_path):
    write_files(tmp_path, {"results.json": json.dumps([logged_run(number) for number in range(20)])})
    printed = follow(page_text("docs/runs.md"), tmp_path)
    assert "10 failed against 10 others" in printed and re.search(r"100% \(10\) +0% \(0\)", printed)


def test_the_page_on_a_suite_runs_as_written(tmp_path):
    workbench(tmp_path, "init", ".")
    commit = "git init -q && git add . && git -c user.name=Ada -c user.email=ada@example.com commit -qm Start"
    subprocess.run(commit, shell=True, cwd=tmp_path, check=True)
    printed = follow(page_text("docs/suites.md"), tmp_path, offline=True)
    assert printed.count("2 passed") >= 2 and "HEAD" in printed
