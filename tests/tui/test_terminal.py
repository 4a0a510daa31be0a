"""The installed command on a real terminal."""

import re
import signal
import sys

import psutil
import pytest

from tests.support.agents import COMMAND, workbench, write_files
from tests.support.api import call, results_in
from tests.support.terminal import Terminal
from tests.toolbox.harness import is_gone

HANGING = '''
    import time
    from workbench import tool

    @tool(read_only=True)
    def hang():
        """Hang."""
        open("began", "w").close()
        time.sleep(600)
'''
CRASHING = """
from workbench.cli import main
from workbench.tui.reports import help

def help_page(actions):
    secret = "hunter" + "2"
    raise RuntimeError("It broke with dummy-key-" + "for-tests")

help.help_page = help_page
main()
"""


def test_the_main_job_with_a_paste_an_outside_editor_and_no_colour(api, shop, tmp_path):
    api.say(call("get_order_status", order_id="ORD-7"), "It is lost.", "It is found.")
    editor = write_files(
        tmp_path, {"editor.sh": 'if [ -e tried ]; then echo found > "$1"; else touch tried; exit 3; fi'}
    )
    prompt = "\n".join(f"줄 {n}" for n in range(500))
    command = [COMMAND, "--save", "run.jsonl", "--break", "tool:get_*"]
    with Terminal(command, shop, EDITOR=f"sh {editor}/editor.sh", NO_COLOR="1") as terminal:
        terminal.see("Type a message", "claude-sonnet-5-6")
        terminal.send("\x1b[200~" + prompt.replace("\n", "\r") + "\x1b[201~\r")
        terminal.see("Breakpoint tool:get_*", "paused")
        terminal.send("\x12")
        terminal.see("It is lost.", "ready")
        terminal.resize(80, 24)
        terminal.send("\t\x1b[AE")
        terminal.see("it ended with status 3")
        terminal.send("\x07")
        terminal.see("✎ get_order_status")
        terminal.send("c")
        terminal.see("It is found.", "ready")
        terminal.send("i")
        terminal.see("enter send")
        terminal.send("\x07")
        terminal.see("│ found")
        terminal.send("\x10")
        terminal.see("Type to search")
        assert re.search(rb"[\[;]7[;m][0-9;m]*T\x1b\[0m\x1b\[[0-9;]*mype to search", terminal.output)  # the cursor
        terminal.send("quit\r")
        assert terminal.wait() == 0
        assert terminal.restored
        styles = b";".join(re.findall(rb"\x1b\[([0-9;]*)m", terminal.output)).split(b";")
        assert not [code for code in styles if re.fullmatch(rb"[34][0-8]|9[0-7]", code)]
    assert api.requests[-1]["messages"][0]["content"][0]["text"] == prompt
    assert results_in(api.requests[-1])[0]["content"] == "found"
    assert "It is found." in workbench(shop, "replay", "run.jsonl").stdout


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda ending: ending.name)
def test_an_end_from_outside_leaves_no_child(tmp_path, ending):
    with Terminal([COMMAND], write_files(tmp_path, {"tools/hang.py": HANGING})) as terminal:
        terminal.see("not a language model")
        terminal.send("hang\r")
        terminal.until((tmp_path / "began").exists)
        children = psutil.Process(terminal.process.pid).children(recursive=True)
        if ending == signal.SIGHUP:
            terminal.hang_up()
        else:
            terminal.process.send_signal(ending)
        assert terminal.wait() == 128 + ending
        assert children
        assert all(is_gone(child.pid) for child in children)
        assert ending == signal.SIGHUP or terminal.restored
    assert '"reason":"cancelled"' in next(tmp_path.glob(".workbench/sessions/*.jsonl")).read_text()


def test_a_crash_shows_no_locals_and_no_key(api, bare):
    with Terminal([sys.executable, "-c", CRASHING], bare) as terminal:
        terminal.see("Type a message")
        terminal.send("\x1bOP")
        assert terminal.wait() == 1
        assert terminal.restored
        assert b"RuntimeError: It broke" in terminal.output
        assert not re.search(b"hunter2|dummy-key-for-tests", terminal.output)


def test_a_pipe_is_refused(bare):
    assert "needs a terminal" in workbench(bare, status=2).stderr


def test_keys_that_come_in_one_burst_act_in_their_order(api, bare):
    write_files(bare, {"evals/a.toml": 'messages = ["Where is it?"]\nexpect.never = ["is:error"]'})
    api.say("Here.")
    down, backspace, home = "\x1b[B", "\x7f", "\x1b[H"
    with Terminal([COMMAND], bare) as terminal:
        terminal.see("› Where is it?")
        terminal.send(f"{down}{backspace}!{home}So: \r")
        terminal.see("Here.", "ready")
        assert api.requests[0]["messages"][0]["content"][0]["text"] == "So: Where is it!"
        terminal.send("\ts")
        terminal.see("Estimated cost")
        terminal.send(f"34{backspace}\t\tother-model")
        terminal.see("3 of the old setup", "and other-model")
