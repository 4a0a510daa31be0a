"""Which of the project's files a lock covers."""

from pathlib import Path

from tests.support.agents import write_files
from workbench.agent.folder import load_agent
from workbench.lab.evals.locks import _imported_files


def test_a_package_is_walked_once_however_often_it_is_imported(tmp_path, monkeypatch):
    modules = {f"shop/part{number}.py": "from shop import part0\nimport prices\n" for number in range(20)}
    write_files(tmp_path, modules | {"tools/orders.py": "import shop", "prices.py": "", "unused.py": ""})
    agent = load_agent(tmp_path)
    patterns, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda folder, pattern: patterns.append(pattern) or glob(folder, pattern))
    assert set(_imported_files(agent)) == {*modules, "prices.py"}
    assert patterns.count("shop/**/*.py") == 1
