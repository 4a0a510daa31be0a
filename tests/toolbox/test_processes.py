"""Tools that misbehave take down nothing but their own process."""

import asyncio
import json
import subprocess
import sys

import pytest

from tests.support.agents import lines_of, write_files
from tests.support.api import call
from tests.toolbox.harness import agent_of, is_gone, until

UNRULY = """
import ctypes, os, re, subprocess, sys, time

def note(*pids):
    with open("pids", "a") as file:
        print(*pids, sep="\\n", file=file)

def fine():
    return os.getpid()

def leave_child():
    note(subprocess.Popen(["sleep", "100"]).pid, os.getpid())

def hang():
    print("about to hang")
    leave_child()
    re.match("(a+)+b", "a" * 99)  # which no other thread can interrupt

def quit():
    if os.fork() == 0:
        time.sleep(100)
    os._exit(7)

def segfault():
    ctypes.string_at(0)

def flood():
    for _ in range(100):
        os.write(1, b"\\xffx" * 50_000)
    print("the end", file=sys.stderr)
    sys.stdout.close()
    return "done"

def ask():
    return input()

ALL = (fine, leave_child, hang, quit, segfault, flood, ask)
TOOLS = [{"name": each.__name__, "input_schema": {"type": "object"}} for each in ALL]
"""
READS = "".join(f"{name}.read_only = true\n" for name in ("fine", "quit", "segfault"))
FILES = {"tools/unruly.py": UNRULY, "workbench.toml": f"[tools]\n{READS}"}


def all_gone(folder):
    return until(lambda: all(map(is_gone, lines_of(folder / "pids"))))


async def test_a_hang_or_a_crash_loses_no_sibling(tmp_path, api):
    settings = FILES["workbench.toml"] + "hang = {read_only = true, timeout = 0.4, retries = 0}"
    async with agent_of(tmp_path, FILES | {"workbench.toml": settings}, api) as agent:
        assert await agent.run([call("hang"), call("quit"), call("segfault"), call("fine")]) is None
        hang, quit, segfault, fine = sorted(agent.results, key=lambda result: result.index)
        assert (json.loads(hang.text)["error"], hang.output) == ("timeout", "about to hang\n")
        assert "exited with status 7" in quit.text
        assert "Segmentation fault" in segfault.text
        assert 'unruly.py", line 25' in segfault.output
        assert not fine.is_error
        assert len(lines_of(tmp_path / "pids")) == 2
        await all_gone(tmp_path)


async def test_a_write_that_is_cut_off_may_have_run(tmp_path, api):
    async with agent_of(tmp_path, {"tools/unruly.py": UNRULY}, api) as agent:
        assert (await agent.run(call("quit"))).reason == "may_have_run"


async def test_a_flood_stdin_and_a_child_do_no_harm(tmp_path, api):
    async with agent_of(tmp_path, FILES, api) as agent:
        assert await agent.run(call("fine"), call("ask"), call("flood")) is None
        worker, asked, result = agent.results
        assert "EOFError" in asked.text
        assert result.text == "done"
        assert len(result.output) < 300_000
        assert "bytes left out" in result.output
        assert result.output.endswith("the end\n")
        await agent.go_on("leave_child")
        assert await agent.go_on("fine") == worker.text
    await all_gone(tmp_path)


async def test_cancelling_ends_the_tool(tmp_path, api):
    async with agent_of(tmp_path, FILES, api) as agent:
        running = asyncio.create_task(agent.run(call("hang")))
        await until(lambda: len(lines_of(tmp_path / "pids")) == 2)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        await all_gone(tmp_path)
        assert await agent.value("fine") > 0


HOST = """
import asyncio, pathlib
from workbench import Debugger

async def main():
    debugger = Debugger(pathlib.Path(), model="offline", approve=["hang"])
    await debugger.call_tool("hang", {})

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a tool that holds the interpreter lock outlives kill -9")
async def test_tools_end_when_the_workbench_is_killed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOST], cwd=write_files(tmp_path, FILES)) as host:
        try:
            await until(lambda: len(lines_of(tmp_path / "pids")) == 2)
        finally:
            host.kill()
    await all_gone(tmp_path)
