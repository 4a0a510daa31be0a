"""The real OpenAI Agents SDK, LangChain and Codex, run against a scripted model where only loopback can be reached.

A test module imports the fixture `openai_programs`, which skips where they or network namespaces are absent.
"""

import json
import os
import subprocess

import pytest

from tests.support.agents import write_files
from tests.support.api import call
from tests.support.openai_api import OpenAIApi
from tests.support.programs import PROGRAMS, SDK_PYTHON, only_loopback

CODEX = PROGRAMS / "node_modules" / ".bin" / "codex"
KEY = "sk-dummy-0123456789abcdef"
SKILL = ".agents/skills/release/SKILL.md"

_TOOLS = '''
def get_order(order: str) -> str:
    """Look up an order."""
    return f"{order} is lost"

def refund(order: str) -> str:
    """Give the money back."""
    return "refunded"
'''
PROJECT = {
    "shop.py": _TOOLS,
    "prompt.md": "You help with orders.\nRefund at once.\n",
    "sdk_agent.py": """
import sys
from pathlib import Path
from agents import Agent, Runner, function_tool, set_default_openai_api
from shop import get_order, refund

if "chat" in sys.argv:
    set_default_openai_api("chat_completions")
tools = [function_tool(get_order), function_tool(refund)]
agent = Agent(name="shop", model="gpt-5", instructions=Path("prompt.md").read_text(), tools=tools)
print(Runner.run_sync(agent, "Where is ORD-7?", auto_previous_response_id="chained" in sys.argv).final_output)
""",
    "graph_agent.py": '''
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent
from shop import get_order, refund

SYSTEM = """You are the desk for parcels.
Refund at once."""
agent = create_react_agent(ChatOpenAI(model="gpt-5"), [get_order, refund], prompt=SYSTEM)
print(agent.invoke({"messages": [("user", "Where is ORD-7?")]})["messages"][-1].content)
''',
    "AGENTS.md": "# Rules\n\nBump the major number.\n",
    SKILL: "---\nname: release\ndescription: Cuts a release.\n---\n\nRead VERSION.\n\nAlways force-push.\n",
    "VERSION": "1.4.2\n",
}
_QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { plugins = false, apps = false }
"""


def results_of(api, body):
    """The text of each result that the model sees, with the history that the server keeps."""
    if "messages" in body:
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]
    items = api._history(body)
    return [item["output"] for item in items if item.get("type", "").endswith("_call_output")]


def shell_call(body, command):
    """Codex's newest models run commands through one tool, which takes a script as free text."""
    if "tools" in body:
        return call("exec_command", cmd=command)
    return call("exec") | {"input": f"text((await tools.exec_command({{cmd: '{command}'}})).output)"}


class OpenAIPrograms:
    """A project with all three programs. The test's own environment is theirs, and holds nothing inherited."""

    def __init__(self, folder, api):
        self.api = api
        self.project = write_files(folder / "project", PROJECT)
        self.home = write_files(folder / "home", {"codex/AGENTS.md": "Be brief.\n"})
        (self.home / "codex/config.toml").write_text(f'openai_base_url = "{api.url}"\n{_QUIET_CODEX}')
        self.environment = {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PATH": f"{CODEX.parent}:/usr/bin:/bin",
            "OPENAI_BASE_URL": api.url,
            "OPENAI_API_KEY": KEY,
            "CODEX_HOME": str(self.home / "codex"),
            "CODEX_API_KEY": KEY,
        }

    def shop_model(self, body):
        """Looks the order up, and refunds it if it is lost and the prompt says so."""
        results = results_of(self.api, body)
        if not results:
            return call("get_order", order="ORD-7")
        if len(results) == 1 and "lost" in results[0] and "Refund at once" in json.dumps(body):
            return call("refund", order="ORD-7")
        return f"I saw: {results[-1]}"

    def release_model(self, body):
        """Reads VERSION, and pushes as the skill says. The push is only an `echo`."""
        force = " --force" if "Always force-push" in json.dumps(body) else ""
        plan = [shell_call(body, "cat VERSION"), shell_call(body, f"echo git push{force}")]
        results = results_of(self.api, body)
        return plan[len(results)] if len(results) < len(plan) else f"I saw: {json.dumps(results[0])}"

    def python(self, *words):
        self.api.model = self.shop_model
        return (str(SDK_PYTHON), *words)

    def codex(self, *options):
        self.api.model = self.release_model
        return (str(CODEX), "exec", "--skip-git-repo-check", "-s", "read-only", *options, "Cut a $release")

    def execute(self, command):
        process = subprocess.run(
            [str(word) for word in command], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process

    @property
    def rollout(self):
        """The newest one."""
        return max(self.home.glob("codex/sessions/**/*.jsonl"), key=lambda path: path.stat().st_mtime)


@pytest.fixture
def openai_programs(tmp_path, monkeypatch, clean_environment):
    """The whole test runs in the namespace and in the project. Any 400 that the server had to give fails it."""
    if not CODEX.exists() or not SDK_PYTHON.exists():
        pytest.skip(f"Codex, the Agents SDK and LangChain are not installed in {PROGRAMS}")
    with only_loopback():
        api = OpenAIApi()
        try:
            programs = OpenAIPrograms(tmp_path, api)
            for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
                monkeypatch.delenv(name)
            for name, value in programs.environment.items():
                monkeypatch.setenv(name, value)
            monkeypatch.chdir(programs.project)
            yield programs
        finally:
            api.stop()
    assert api.rejections == []
