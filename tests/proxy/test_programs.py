"""Real processes under `workbench attach`."""

import json
import os
import shlex
import signal
import subprocess
import sys
from urllib.request import Request, urlopen

import psutil
import pytest
from click.testing import CliRunner

from tests.proxy.rig import body, kinds, until
from tests.support.api import call, results_in
from tests.support.corpus import PLAIN_AGENT, needs_corpus
from workbench.cli import main
from workbench.session.tree import Session

ATTACH = [sys.executable, "-c", "from workbench.cli import main; main()", "attach", "--headless"]
# Prints its own id and that of a process which it starts, and then waits for that.
FAMILY = ("sh", "-c", "sleep 60 & echo $$ $!; wait")


def start(*arguments, cwd):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*ATTACH, *map(str, arguments)], cwd=cwd, text=True, start_new_session=True, **pipes)


def running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@needs_corpus
async def test_the_plain_agent_is_edited_and_then_replayed_with_no_server(api, attach, monkeypatch):
    api.say(call("get_order_status", order_id="ORD-1042"), call("get_order_status", order_id="ORD-12345"))
    api.model = lambda request: f"It is {results_in(request)[0]['content']}."
    monkeypatch.chdir(PLAIN_AGENT)
    command = (sys.executable, "-B", "agent.py", "Where is ORD-1042?")
    rig = await attach(command=command, breaks=("lost",))
    rig.attachment.start_program()
    await rig.held("request")
    rig.edit_result("delivered")
    rig.attachment.resume(rig.session.branch)
    await until(lambda: rig.exits)
    assert [results_in(request)[0]["content"] for request in api.requests[1:]] == ["delivered"] * 2
    assert (rig.exits, rig.output) == ([0], "looking up ORD-1042\nlooking up ORD-12345\nIt is delivered.\n")

    api.stop()
    replay = start("--replay", rig.session.file, "--", *command, cwd=PLAIN_AGENT)
    output, words = replay.communicate()
    assert (replay.returncode, output) == (0, rig.output)
    assert "own tools do run" in words.splitlines()[0]
    assert "followed the recording" in words


def test_the_program_keeps_its_input_output_and_status(api, tmp_path):
    program = (
        "import os, sys, urllib.request as web\n"
        "url = os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages'\n"
        "sys.stdout.buffer.write(web.urlopen(url, sys.stdin.buffer.read()).read())\n"
        "print('its own', file=sys.stderr)\n"
        "sys.exit(7)"
    )
    process = start("--save", "run.jsonl", sys.executable, "-c", program, cwd=tmp_path)
    output, words = process.communicate(json.dumps(body("Hi")))
    assert (process.returncode, json.loads(output)["content"][0]["text"]) == (7, "Done.")
    assert words.startswith("its own\nworkbench: Recorded 1 model call,")
    assert kinds(Session.read(tmp_path / "run.jsonl").path()) == "User Setup Reply"


async def test_a_program_that_goes_past_its_replay_is_no_success(api, attach, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recorded = await attach(save=tmp_path / "run.jsonl")
    for question in ("Hi", "Bye"):
        await recorded.ask(body(question))
    await recorded.close()

    def status(options, first_url, second_url):
        program = "import os, urllib.request as web\n"
        for url, question in [(first_url, "Hi"), (second_url, "Bye")]:
            program += f"web.urlopen({url} + '/v1/messages', {json.dumps(body(question)).encode()}).read()\n"
        process = start(*options, sys.executable, "-c", program, cwd=tmp_path)
        assert "Traceback" not in process.communicate()[1]
        return process.returncode

    in_code, from_variable = repr(api.url), "os.environ['ANTHROPIC_BASE_URL']"
    assert status([], in_code, in_code) == 0
    assert status(["--replay", "run.jsonl"], in_code, in_code) == 1
    assert status(["--replay", "run.jsonl"], from_variable, in_code) == 1


def test_with_no_command_it_prints_what_to_export(api, tmp_path):
    process = start(cwd=tmp_path)
    variables = dict(word.split("=") for word in shlex.split(process.stdout.readline())[1:])
    urlopen(Request(variables["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body("Hi")).encode())).read()
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, variables["API_FORCE_IDLE_TIMEOUT"]) == (0, "0")
    assert len(list(tmp_path.glob(".workbench/sessions/*.jsonl"))) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGKILL])
async def test_no_process_is_left_however_we_end(number, tmp_path):
    process = start("--", *FAMILY, cwd=tmp_path)
    family = process.stdout.readline().split()
    family += [child.pid for child in psutil.Process(process.pid).children()] * (number != signal.SIGKILL)
    assert all(map(running, family))
    os.kill(process.pid, number)
    await until(lambda: not any(map(running, family)))
    process.communicate()
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_in_a_terminal_the_program_can_use_it_and_still_ends_with_us(number, tmp_path):
    ours, theirs = os.openpty()
    # The session's leader outlives the workbench, as a shell does, so no hangup helps to end the program.
    leader = (
        "import os, subprocess as s, sys, time; os.login_tty(int(sys.argv[1])); s.call(sys.argv[2:]); time.sleep(60)"
    )
    program = 'read word </dev/tty; sleep 60 & echo "$word $PPID $$ $!" > ids; wait'
    command = [sys.executable, "-c", leader, str(theirs), *ATTACH, "sh", "-c", program]
    shell, ids = subprocess.Popen(command, cwd=tmp_path, pass_fds=[theirs]), tmp_path / "ids"
    try:
        os.write(ours, b"typed\n")
        await until(lambda: ids.exists() and ids.read_text())
        word, workbench, *family = ids.read_text().split()
        assert (word, all(map(running, family))) == ("typed", True)
        os.kill(int(workbench), number)
        await until(lambda: not any(map(running, family)))
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


async def test_a_program_that_ignores_being_asked_is_killed(attach, monkeypatch):
    monkeypatch.setattr("workbench.proxy.child.GRACE_SECONDS", 0.05)
    rig = await attach(command=("sh", "-c", f"trap '' TERM; {FAMILY[2]}"))
    rig.attachment.start_program()
    await until(lambda: rig.output.endswith("\n"))
    await rig.close()
    await until(lambda: not any(map(running, rig.output.split())))
    assert rig.exits == [137]


async def test_captured_output_keeps_both_streams_and_bytes_that_are_not_text(attach):
    rig = await attach(command=("sh", "-c", r"echo 한; cat; printf '\377' >&2; exit 3"))
    rig.attachment.start_program()
    await until(lambda: rig.exits)
    assert (rig.output, rig.exits) == ("한\n\\xff", [3])
    assert rig.attachment.next_action(rig.session.branch) == "nothing: the program ended with status 3"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--headless -- ./no-such-program", "Cannot start ./no-such-program"),
        ("--headless --break is:error -- true", "need the screen"),
        ("--headless --keep-going -- true", "--replay"),
        ("--headless --replay none.jsonl -- true", "none.jsonl"),
        ("--headless --save taken -- true", "never overwritten"),
        ("--headless --save taken/run.jsonl -- true", "Cannot save"),
        ("-- true", "--headless"),
    ],
)
def test_bad_usage_is_explained(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    result = CliRunner().invoke(main, ["attach", *arguments.split()])
    assert (result.exit_code, words in result.stderr) == (2, True)
