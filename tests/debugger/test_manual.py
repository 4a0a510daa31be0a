"""The examples of the Python API's page run as they are written."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.agents import workbench

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
*NOTEBOOK, PYTEST = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)


async def test_the_notebook_examples_run_and_print_nothing(tmp_path, monkeypatch, capfd):
    workbench(tmp_path, "init", "shop")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    assert len(NOTEBOOK) >= 4
    for cell in NOTEBOOK:
        awaitable = eval(compile(cell, str(PAGE), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
        if awaitable:
            await awaitable
    assert len((tmp_path / "shop/.workbench/ledger.jsonl").read_text().splitlines()) == 1
    assert capfd.readouterr() == ("", "")


def test_the_pytest_example_passes(tmp_path):
    workbench(tmp_path, "init", "shop")
    (tmp_path / "test_shop.py").write_text(PYTEST)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "anyio.pytest_plugin", "test_shop.py"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
