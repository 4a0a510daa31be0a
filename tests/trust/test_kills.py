"""The real command, ended at random moments.

For a long run: KILLS=200 pytest tests/trust/test_kills.py --timeout 0 -s
"""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support.agents import COMMAND, lines_of, write_files
from tests.support.api import call, results_in, thinking
from tests.support.story import Story
from workbench.session.edits import edit_result
from workbench.session.paths import status_of
from workbench.session.tree import Session

KILLS = int(os.environ.get("KILLS", "2"))
KILLS_PER_SESSION = 5
TOOLS = '''
import time
from workbench import tool

@tool
def pay(number: int, seconds: float = 0.003):
    """Pay."""
    time.sleep(0.002)
    with open("ledger.txt", "a") as ledger:
        print(number, file=ledger)
    time.sleep(seconds)
    return f"Paid {number}."
'''
FILES = {"tools/pay.py": TOOLS, "workbench.toml": "[limits]\nmodel_calls = 0"}


def endless_payments(body):
    paid = len(results_in(body))
    return [thinking(), call("pay", number=paid), call("pay", number=paid + 1)]


def launch(folder, *arguments):
    command = [COMMAND, *arguments, "--approve", "all"]
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def working_in(folder):
    """The processes that have this folder as theirs: the command, its workers and its servers."""
    return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]


def killed_mid_run(folder, arguments, delay):
    """What it had printed. The clock starts at its first payment, so the moment is in the run and not the imports."""
    with launch(folder, *arguments) as process:
        shown = []
        for line in process.stderr:
            shown.append(line)
            if "✓ pay" in line:
                time.sleep(delay)
                break
        process.kill()
        shown += process.stderr.readlines()
    assert process.returncode == -signal.SIGKILL, shown
    wait_for(lambda: not working_in(folder))
    return "".join(shown)


def numbers_of(invocations):
    return {str(each.call.input["number"]) for each in invocations}


def check_and_settle(folder, shown):
    """Returns what the kill interrupted."""
    session = Session.read(folder / "run.jsonl")
    session.take_over()
    history, ledger = session.branch.history, lines_of(folder / "ledger.txt")
    assert all("cut off" in problem for problem in session.problems)
    assert {int(n) for n in re.findall(r"^ *(\d+) ", shown, re.MULTILINE)} <= {step.number for step in history.steps}
    assert len(ledger) == len(set(ledger))
    waiting = [each for each in history.invocations if not each.result]
    doubtful = [each for each in waiting if session.writes.may_have_run(each.call)]
    answered = [each for each in history.invocations if each.result]
    ran = [each for each in answered if each.result.origin == "live"]
    assert numbers_of(ran) <= set(ledger) <= numbers_of(answered + doubtful)
    moment = "between calls" if waiting else "asking the model"
    for each in doubtful:
        moment = f"in a write, {'after' if numbers_of([each]) <= set(ledger) else 'before'} its effect"
        session.close()
        with launch(folder, "resume", "run.jsonl") as resumed:
            assert "may have run" in resumed.stderr.read()
        assert (resumed.returncode, lines_of(folder / "ledger.txt")) == (3, ledger)
        session.take_over()
        edit_result(session, session.branch, each, "Checked by hand.")
    session.close()
    return moment


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a busy tool outlives kill -9")
def test_kill_9_loses_no_shown_step_and_repeats_no_write(api, tmp_path):
    api.model = endless_payments
    chance, moments = random.Random(0), Counter()
    for kill in range(KILLS):
        folder = write_files(tmp_path / str(kill // KILLS_PER_SESSION), FILES)
        arguments = ["resume", "run.jsonl"] if kill % KILLS_PER_SESSION else ["run", "Pay.", "--save", "run.jsonl"]
        shown = killed_mid_run(folder, arguments, chance.uniform(0, 0.1))
        moments[check_and_settle(folder, shown)] += 1
        api.requests.clear()
    print(dict(moments))


# A server that stays when its input ends, so that it has to be ended.
DEAF_SERVER = """
import json, sys, time

about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "deaf", "version": "1"}}
answers = {"initialize": about, "tools/list": {"tools": []}}
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "Unknown method"}}
        answer = {"result": answers[request["method"]]} if request["method"] in answers else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_child_and_a_session_that_goes_on(number, tmp_path):
    servers = {"mcpServers": {"deaf": {"command": sys.executable, "args": ["-c", DEAF_SERVER]}}}
    folder = write_files(tmp_path, FILES | {".mcp.json": json.dumps(servers)})
    story = Story()
    story.save_to(folder / "run.jsonl")
    story.reply(call("pay", number=1, seconds=60))
    story.close()
    with launch(folder, "resume", "run.jsonl") as process:
        try:
            wait_for(lambda: lines_of(folder / "ledger.txt"))
            children = psutil.Process(process.pid).children(recursive=True)
            assert any(DEAF_SERVER in child.cmdline() for child in children)
            if number == signal.SIGHUP:
                process.stderr.close()  # as with a closed terminal, nothing more can be printed
                process.send_signal(number)  # and both the shell and the system send it
                wait_for(lambda: b"cancelled" in (folder / "run.jsonl").read_bytes())
            process.send_signal(number)
            process.wait(30)
            wait_for(lambda: not working_in(folder))
        finally:
            for leftover in working_in(folder):
                with suppress(psutil.NoSuchProcess):
                    leftover.kill()
    session = Session.read(folder / "run.jsonl")
    assert (status_of(session.path())[1].reason, session.problems) == ("may_have_run", [])
    assert session.writes.may_have_run(session.branch.history.invocations[0].call)
