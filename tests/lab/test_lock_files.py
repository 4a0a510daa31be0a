"""Which of the project's files a lock covers."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.lab.test_versions import commit
from tests.support.agents import write_files
from tests.support.api import call, results_in
from workbench import Debugger
from workbench.agent.folder import load_agent
from workbench.lab.evals.catalog import find_tests
from workbench.lab.evals.locks import ProjectFiles, imported_files
from workbench.lab.evals.used_files import UsedFiles
from workbench.loop.runtime import AgentRuntime


def test_a_package_is_walked_once_however_often_it_is_imported(tmp_path, monkeypatch):
    modules = {f"shop/part{number}.py": "from shop import part0\nimport prices\n" for number in range(20)}
    write_files(tmp_path, modules | {"tools/orders.py": "import shop", "prices.py": "", "unused.py": ""})
    agent = load_agent(tmp_path)
    patterns, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda folder, pattern: patterns.append(pattern) or glob(folder, pattern))
    assert set(imported_files(tmp_path, agent.tool_files)) == {*modules, "prices.py"}
    assert patterns.count("shop/**/*.py") == 1


READER = """
import os, sqlite3, subprocess
from pathlib import Path
from workbench import tool

RATES = Path("../rates.txt").read_text()

@tool(read_only=True)
def look(name: str):
    "Look."
    Path("count").write_text(Path("count").read_text() + "1")
    sqlite3.connect("shop.db").execute("select 1")
    subprocess.run("cat 'by-shell.txt' local.txt .env", shell=True)
    return [os.listdir("docs"), Path(f"docs/{name}").read_text()]
"""


async def test_it_covers_what_the_tools_read(api, tmp_path):
    files = dict.fromkeys(["docs/a", "docs/b", "docs/c", "count", "by-shell.txt", "local.txt", "notes.md", ".env"], "")
    files["evals/t.toml"] = 'dataset = "t.csv"\nmessages = ["{{id}}"]\nexpect.answer = ["Done"]'
    folder = write_files(tmp_path / "bot", files | {"tools/t.py": READER, "evals/t.csv": "id\na\nb", "shop.db": ""})
    commit(tmp_path, {"rates.txt": "1", ".gitignore": "local.txt"})
    api.model = lambda body: (
        "Done" if results_in(body) else call("look", name=body["messages"][0]["content"][0]["text"])
    )

    async with Debugger(folder) as debugger:

        def reasons():
            return debugger.test_offline("t/a")[0].reasons

        for row in ("t/a", "t/b"):  # the second keeps what the first has read
            await debugger.test(row)
        write_files(folder, {"docs/c": "new", "notes.md": "new", "count": "7", ".env": "A=1"})
        (folder / "local.txt").unlink()  # as in another checkout
        assert reasons() == []
        write_files(folder, dict.fromkeys(["../rates.txt", "by-shell.txt", "docs/a", "docs/d", "local.txt"], "new"))
        with closing(sqlite3.connect(folder / "shop.db")) as database:
            database.execute("create table orders (id)")
        changed = ["../rates.txt", "by-shell.txt", "docs", "docs/a", "shop.db", "local.txt"]
        assert reasons() == [f"{name} changed" for name in changed]


async def test_it_covers_a_servers_code_and_the_files_that_it_names(tmp_path):
    servers = {"mcpServers": {"s": {"command": shutil.which("sh"), "args": ["mcp/server.py"]}}}
    files = {"mcp/server.py": 'import shop\nopen(HERE / "a.json")', "shop.py": "open('b.csv')", "mcp/a.json": ""}
    files |= {"b.csv": "", "c.csv": "", "evals/t.toml": 'messages = ["Hi"]\nexpect.answer = ["Hi"]'}
    runtime = AgentRuntime(write_files(tmp_path, files | {".mcp.json": json.dumps(servers)}))
    [used] = UsedFiles(runtime).hashes([find_tests(runtime.agent)[0].file], ProjectFiles(tmp_path)).values()
    assert set(used.data) == {"mcp/server.py", "mcp/a.json", "shop.py", "b.csv"}
