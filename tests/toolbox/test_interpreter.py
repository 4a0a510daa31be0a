"""Tools run on the project's Python."""

import venv

from tests.support.agents import write_files
from tests.support.api import call, results_in
from tests.toolbox.harness import agent_of
from workbench import Debugger

WHERE = '''
import importlib.util, sys
from workbench import tool

@tool(read_only=True)
def where():
    """Say what this Python has."""
    import rich
    return [sys.prefix, rich.VERSION, [bool(importlib.util.find_spec(name)) for name in ("msgspec", "calling")]]
'''


def environment_with_its_own_rich(folder):
    venv.create(folder, symlinks=True)
    next(folder.glob("lib/*/site-packages")).joinpath("rich.py").write_text("VERSION = 13")


async def test_the_folders_venv_runs_the_tools_and_sees_none_of_our_packages(tmp_path, api):
    environment_with_its_own_rich(tmp_path / ".venv")
    async with agent_of(tmp_path, {"tools/where.py": WHERE}, api) as agent:
        assert await agent.value("where") == [str(tmp_path / ".venv"), 13, [False, False]]
        await agent.save({"tools/more.py": "import yaml"})
        assert f"`uv pip install --python {tmp_path}/.venv/bin/python pyyaml`" in agent.problems[0]
        assert 'set python = "' in agent.problems[0]

        environment_with_its_own_rich(tmp_path / "other")
        await agent.save({"workbench.toml": 'python = "other"', "tools/more.py": ""})
        assert (await agent.value("where"))[0] == str(tmp_path / "other")


async def test_a_python_that_is_not_there_is_named(tmp_path):
    async with agent_of(tmp_path, {"tools/where.py": WHERE, "workbench.toml": 'python = "gone/python"'}) as agent:
        assert f"{tmp_path}/gone/python (python in workbench.toml), does not exist" in agent.problems[0]


async def test_opening_runs_no_python_and_a_new_one_is_new_code(tmp_path):
    write_files(tmp_path, {"tools/where.py": WHERE})
    async with Debugger(tmp_path, model="offline") as debugger:
        await debugger.call_tool("where", {})
        assert debugger.has_run_here
    write_files(tmp_path, {".venv/bin/python": "#!/bin/sh\ntouch ran"})
    (tmp_path / ".venv/bin/python").chmod(0o755)
    async with Debugger(tmp_path, model="offline") as debugger:
        assert debugger.tools_python == ".venv/bin/python (the folder's .venv)"
        assert not debugger.has_run_here
    assert not (tmp_path / "ran").exists()


async def test_a_venv_that_is_made_meanwhile_serves_the_next_message(tmp_path, api):
    write_files(tmp_path, {"tools/where.py": WHERE})
    api.say(call("where"), "No.", call("where"), "Yes.")
    async with Debugger(tmp_path, approve=["all"]) as debugger:
        await debugger.send("Where?")
        assert results_in(api.requests[-1])[-1]["is_error"]  # our own rich has no VERSION
        environment_with_its_own_rich(tmp_path / ".venv")
        await debugger.send("And now?")
        assert str(tmp_path / ".venv") in results_in(api.requests[-1])[-1]["content"]
