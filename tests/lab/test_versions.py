"""Versions of an agent side by side."""

import json
import subprocess
import venv
from xml.etree import ElementTree

import pytest

from tests.support.agents import SHOP, workbench, workbench_json, write_files
from tests.support.api import call, error, results_in
from tests.tui.seat import seated
from workbench import Debugger
from workbench.errors import InputError
from workbench.lab.evals.comparison import VersionChange, VersionResult
from workbench.lab.evals.summary import markdown_summary
from workbench.lab.evals.verdicts import Verdict
from workbench.lab.rates import Rate, fisher_p_value
from workbench.toolbox.bubblewrap import sandbox_obstacle

WORDS = 'dataset = "words.csv"\nmessages = ["Say {{id}}"]\n[expect]\nanswer = ["{{id}}"]'
EVALS = {"evals/words.toml": WORDS, "evals/words.csv": "id\nred\ngreen\nblue\nblack\n"}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    write_files(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A version")
    return folder


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".workbench" not in file.parts)
    return {file: file.read_bytes() for file in files}


def say_the_prompt(body):
    return json.dumps(body["system"])


@pytest.fixture
def changed(api, tmp_path):
    """An agent in a subfolder. Since its commit, green was fixed, red was broken, and the evals were replaced."""
    api.model = say_the_prompt
    commit(tmp_path, {"bot/prompts/system.md": "red blue", "bot/evals/gone.toml": "["})
    (tmp_path / "bot/evals/gone.toml").unlink()
    return write_files(tmp_path / "bot", EVALS | {"prompts/system.md": "green blue"})


def test_a_commit_is_compared_on_todays_evals_and_nothing_is_touched(changed, tmp_path_factory):
    before, out = contents(changed.parent), tmp_path_factory.mktemp("out")
    reports = ["--junit", out / "j.xml", "--markdown", out / "s.md"]
    found = workbench_json(changed, "test", "--against", "HEAD", "--samples", 2, *reports, status=1)
    assert (found["fixed"], found["broken"], found["flaky"]) == (["words/green"], ["words/red"], [])
    assert [test["status"] for test in found["tests"]] == ["failed", "passed", "passed", "failed"]
    assert [(each["version"], each["pass_k"]["2"]) for each in found["versions"]] == [
        ("HEAD", 0.5),
        ("working tree", 0.5),
    ]
    assert contents(changed.parent) == before
    assert len(ElementTree.parse(out / "j.xml").findall(".//failure")) == 2
    assert "**1 broken:** `words/red`" in (out / "s.md").read_text()


def test_models_are_compared_with_the_first_after_the_estimate(api, changed):
    api.model = lambda body: "red green blue black" if "opus" in body["model"] else "red"
    done = workbench(changed, "test", "--model", "claude-haiku-4-5", "--model", "claude-opus-4-5", status=1)
    assert done.stderr.startswith("4 tests, 1 run of each, for each of 2 versions. Estimated cost: $")
    assert "3 fixed: words/green, words/blue, words/black" in done.stdout and "could be luck (p = 0.25)" in done.stdout


async def test_the_screen_compares_and_shows_expected_against_got(changed):
    async with seated(changed) as seat:
        await seat.command("Run the pinned")
        await seat.answer("4 tests", "tab", "tab", *"HEAD", "enter")
        await seat.see("1 broken · 1 fixed", "✗ failed words/red broken", "✓ passed words/green fixed", "✗ answer")
        await seat.press("down", "down")
        await seat.see("words/black evals/words.toml")
        await seat.press("r")
        await seat.answer("2 tests", "enter")
        await seat.see("2 failed", "table of runs")
        await seat.press("t")
        await seat.see("4 runs", "Say black")


async def test_a_version_that_could_not_be_judged_fixes_and_breaks_nothing(api, changed):
    api.model = lambda body: error(403, "permission_error", "No access.") if "red" in say_the_prompt(body) else "green"
    async with Debugger(changed) as debugger:
        (change,) = (await debugger.compare_tests(against="HEAD")).changes
    assert list(change.lists) == ["not compared"] and "No access." in change.conclusion


async def test_the_old_tools_run_with_todays_ignored_files(api, tmp_path):
    tool = 'from workbench import tool\n@tool(read_only=True)\ndef look():\n  "Look."\n  return {} + open("db").read()'
    test = 'messages = ["Look"]\n[expect]\nanswer = ["old data"]'
    commit(tmp_path, {"tools/t.py": tool.format('"old "'), ".gitignore": "db", "db": "data", "evals/t.toml": test})
    write_files(tmp_path, {"tools/t.py": tool.format('"new "')})
    api.model = lambda body: results_in(body)[0]["content"] if results_in(body) else call("look")
    async with Debugger(tmp_path) as debugger:
        assert (await debugger.compare_tests(against="HEAD")).broken == ["t"]
        with pytest.raises(InputError, match="has no commit nope"):
            await debugger.compare_tests(against="nope")


@pytest.mark.skipif(bool(sandbox_obstacle()), reason="there is no sandbox here")
async def test_the_old_sandbox_has_todays_ignored_packages(api, tmp_path):
    test = 'messages = ["Look"]\n[expect]\nanswer = ["left-pad"]'
    files = {"workbench.toml": 'builtin_tools = ["bash"]', "prompts/system.md": "Hi", ".gitignore": "node_modules"}
    commit(tmp_path, files | {"node_modules/a": "left-pad", "evals/t.toml": test})
    look = call("bash", command="cat node_modules/a")
    api.model = lambda body: results_in(body)[0]["content"] if results_in(body) else look
    async with Debugger(tmp_path) as debugger:
        assert [str(each.passed) for each in (await debugger.compare_tests(against="HEAD")).versions] == ["1/1"] * 2


async def test_the_old_tools_run_on_todays_python(api, tmp_path):
    tool = 'import sys\nfrom workbench import tool\n@tool(read_only=True)\ndef look():\n  "Look."\n  return sys.prefix'
    commit(tmp_path / "bot", {"tools/t.py": tool, "workbench.toml": 'python = "../gone"'})
    venv.create(tmp_path / "today", symlinks=True)
    test = f'messages = ["Look"]\n[expect]\nanswer = ["{tmp_path / "today"}"]'
    folder = write_files(tmp_path / "bot", {"workbench.toml": 'python = "../today"', "evals/t.toml": test})
    api.model = lambda body: results_in(body)[0]["content"] if results_in(body) else call("look")
    async with Debugger(folder) as debugger:
        old, today = (await debugger.compare_tests(against="HEAD")).versions
    assert (old.tests[0].status, today.tests[0].status) == ("passed", "passed")


async def test_the_old_tools_import_the_old_version_of_an_editable_package(api, tmp_path):
    tool = 'import shop, tax\nfrom workbench import tool\n@tool(read_only=True)\ndef look():\n  "Look."\n'
    tool += "  return shop.A + tax.A"
    code = {"src/shop/__init__.py": "from shop.built import B\nA = 'old' + B", "lib/__init__.py": "A = 'old'"}
    test = 'messages = ["Look"]\n[expect]\nanswer = ["old-old"]'
    ignored = {".gitignore": ".venv\nbuilt.py", "src/shop/built.py": "B = '-'"}
    commit(tmp_path, code | ignored | {"bot/tools/t.py": tool, "bot/evals/t.toml": test})
    write_files(tmp_path, {path: text.replace("old", "new") for path, text in code.items()})
    venv.create(tmp_path / "bot/.venv", symlinks=True)
    finder = f"""
import importlib.util, sys
MAPPING: dict[str, str] = {{'tax': '{tmp_path}/lib'}}
class Finder:
    def find_spec(name, path, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""
    installed = {"a.pth": f"{tmp_path}/src\nimport __editable___tax_finder", "__editable___tax_finder.py": finder}
    write_files(next(tmp_path.glob("bot/.venv/lib/*/site-packages")), installed)
    api.model = lambda body: results_in(body)[0]["content"] if results_in(body) else call("look")
    async with Debugger(tmp_path / "bot") as debugger:
        result = await debugger.compare_tests(against="HEAD")
    assert result.broken == ["t"] and "new-new" in json.dumps(api.requests)


async def test_the_old_version_has_the_folders_trust_and_no_more(api, tmp_path, monkeypatch):
    api.model = say_the_prompt
    folder = write_files(tmp_path / "repo", EVALS)
    write_files(tmp_path, {"first/system.md": "red", "second/system.md": "green"})
    for target in ("first", "second"):
        (folder / "prompts").unlink(missing_ok=True)
        (folder / "prompts").symlink_to(f"../{target}")
        commit(folder, {".env": "ANTHROPIC_BASE_URL=http://127.0.0.1:9"})
    write_files(folder, {".env": f"ANTHROPIC_BASE_URL={api.url}"})
    monkeypatch.delenv("ANTHROPIC_BASE_URL")

    async with Debugger(folder, approve=["link:prompts", "env:ANTHROPIC_BASE_URL"]) as debugger:
        assert [str(each.passed) for each in (await debugger.compare_tests(against="HEAD")).versions] == ["1/4"] * 2
        with pytest.raises(InputError, match=r"In HEAD~, .*/first Allow it first, with --approve old:link:prompts"):
            await debugger.compare_tests(against="HEAD~")
    assert not any("red" in json.dumps(body["system"]) for body in api.requests)
    async with Debugger(folder, approve=["old:link:prompts"]) as debugger:
        assert (await debugger.compare_tests(against="HEAD~")).broken == ["words/red"]


async def test_a_server_that_only_the_old_version_names_is_not_started(api, tmp_path):
    def servers(name):
        return {".mcp.json": json.dumps({"mcpServers": {"s": {"command": "touch", "args": [str(tmp_path / name)]}}})}

    folder = commit(tmp_path / "repo", SHOP | EVALS | servers("old"))
    (folder / ".mcp.json").unlink()
    async with Debugger(folder, approve=["mcp:s"]) as debugger:
        with pytest.raises(InputError, match="--approve old:mcp:s"):
            await debugger.compare_tests(against="HEAD")
    assert not (tmp_path / "old").exists() and not api.requests


def change_between(*pairs, samples):
    def version(label, hits):
        statuses = ["passed" if each == samples else "failed" for each in hits]
        verdicts = [Verdict(str(n), "", statuses[n], Rate(each, samples)) for n, each in enumerate(hits)]
        return VersionResult.of(label, "", verdicts, samples)

    old, new = (version(label, hits) for label, hits in zip(("old", "new"), zip(*pairs, strict=True), strict=True))
    return VersionChange.of(old, new), old


def test_luck_is_told_from_a_difference():
    change, _ = change_between(*[(0, 1)] * 9, (1, 0), *[(1, 1)] * 50, samples=1)
    assert (change.p_value, change.better) == (pytest.approx(2 * 11 / 1024), "new")  # McNemar's exact test
    change, _ = change_between((10, 2), samples=10)
    assert (change.broken, change.better) == (["0"], "old")
    assert change.p_value == pytest.approx(fisher_p_value(Rate(10, 10), Rate(2, 10)))
    change, old = change_between((2, 3), (3, 3), samples=3)
    assert (change.fixed, change.flaky, change.better) == ([], ["0"], None)
    assert old.pass_k == pytest.approx({1: 5 / 6, 2: 2 / 3, 3: 1 / 2})


def test_the_summary_is_short_and_a_models_words_are_only_text():
    verdicts = [Verdict(f"t{n}", "", reasons=["` ![x](y) @all\n# no"]) for n in range(47)]
    lines = markdown_summary(verdicts).splitlines()
    assert len(lines) < 20 and lines[-1] == "- and 37 more"
    assert "- `t0` failed: `` ` ![x](y) @all # no ``" in lines
