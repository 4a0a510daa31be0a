"""Saving tool files while the agent runs."""

import asyncio

import pytest

from tests.support.api import call
from tests.toolbox.harness import agent_of, until


def module(name, body):
    return f'TOOLS = [{{"name": "{name}", "input_schema": {{"type": "object"}}}}]\ndef {name}():\n    {body}\n'


@pytest.mark.parametrize(
    ("broken", "problem"),
    [
        ("\n\ndef one(:", "tools/one.py:3: SyntaxError"),
        ("\nimport no_such_package", "tools/one.py:2: ModuleNotFoundError: No module named 'no_such_package'. Tools"),
        ("import ctypes\nctypes.string_at(0)", "tools/one.py:2: the process that imports the tools was killed"),
        ("from workbench import tool\n@tool(timeout='long')\ndef one(): ...", "tools/one.py:2: @tool: Expected"),
    ],
)
async def test_a_broken_file_is_reported_and_its_last_good_version_stays(tmp_path, api, broken, problem):
    async with agent_of(tmp_path, {"tools/one.py": module("one", "return 1")}, api) as agent:
        await agent.save({"tools/one.py": broken, "tools/two.py": module("two", "return 2")})
        assert [each[: len(problem)] for each in agent.problems] == [problem]
        assert [await agent.value("one"), await agent.value("two")] == [1, 2]
        assert await agent.save({"tools/one.py": module("one", "return 3")}) == ["tools/one.py"]
        assert (await agent.value("one"), agent.problems) == (3, [])


async def test_tools_stay_when_another_file_breaks_them(tmp_path, api):
    files = {"tools/one.py": "from tools.helper import N\n" + module("one", "return N"), "tools/helper.py": "N = 1"}
    async with agent_of(tmp_path, files, api) as agent:
        await agent.save({"tools/helper.py": "RENAMED = 2"})
        assert agent.problems[0].startswith("tools/one.py:1: ImportError")
        assert await agent.value("one") == 1
        await agent.save({"tools/helper.py": "N = 2", "tools/new.py": "import os; os._exit(1)"})
        assert agent.problems == ["tools:1: the process that imports the tools exited with status 1"]
        assert await agent.value("one") == 1


async def test_saving_again_picks_up_a_package_that_was_missing(tmp_path):
    files = {"tools/one.py": "import latecomer\n" + module("one", "pass")}
    async with agent_of(tmp_path, files) as agent:
        assert "pip install" in agent.problems[0]
        await agent.save(files | {"latecomer.py": ""})
        assert (agent.problems, list(agent.tools)) == ([], ["one"])


async def test_a_version_changes_with_what_the_tool_imports_and_no_more(tmp_path):
    files = {f"tools/{name}.py": module(name, "pass") for name in ("one", "two", "three", "four")}
    files["tools/two.py"] += "from tools import one as _"
    files["tools/three.py"] += "import tools.two"
    async with agent_of(tmp_path, files) as agent:
        before = agent.tools
        await agent.save({"tools/one.py": module("one", "return 1")})
        assert [name for name in before if before[name].version == agent.tools[name].version] == ["four"]


async def test_a_reload_lets_a_running_write_finish_and_a_skill_restarts_nothing(tmp_path, api):
    body = 'open("began", "w")\n    while not os.path.exists("go"): time.sleep(0.01)\n    return "old"'
    async with agent_of(tmp_path, {"tools/one.py": "import os, time\n" + module("one", body)}, api) as agent:
        running = asyncio.create_task(agent.run(call("one")))
        await until((tmp_path / "began").exists)
        await agent.save({"tools/one.py": "import os\n" + module("one", "return os.getpid()")})
        (tmp_path / "go").touch()
        assert (await running, agent.results[-1].text) == (None, "old")
        worker = await agent.value("one")
        await agent.save({"skills/new.md": "Be brief."})
        assert await agent.go_on("one") == str(worker)
