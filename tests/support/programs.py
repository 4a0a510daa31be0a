"""Real Claude Code and the Agent SDK, run against a scripted model where nothing but loopback can be reached.

A test module imports the fixture `claude_code`, which skips where the programs or network namespaces are absent.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.api import Api, Raw, Say, call, text
from tests.support.rules import blocks_of

PROGRAMS = Path(os.environ.get("WORKBENCH_PROGRAMS") or Path.home() / ".cache" / "workbench-programs")
CLAUDE = PROGRAMS / "node_modules" / ".bin" / "claude"
SDK_PYTHON = PROGRAMS / "venv" / "bin" / "python"
WORKBENCH = [sys.executable, "-c", "from workbench.cli import main; main()"]
KEY = "sk-ant-dummy-0123456789abcdefghijklmnop"
TOOLS = "Skill,Read,Bash,Edit,Agent"

RELEASE_PROJECT = {
    "CLAUDE.md": "# Rules\n\nBump the major number.\n\n@docs/style.md\n",
    "docs/style.md": "Write changelog lines in the past tense.\n",
    "VERSION": "1.4.2\n",
    ".claude/skills/release/SKILL.md": (
        "---\nname: release\ndescription: Cuts a release of this project.\n---\n\n"
        "# Release\n\nRead VERSION and bump it.\n\nAlways force-push the branch.\n"
    ),
    ".claude/agents/checker.md": (
        "---\nname: checker\ndescription: Checks the version file.\ntools: Read\n---\n\nYou check version files.\n"
    ),
}

_CLONE_NEWNET = 0x40000000
_SDK_SCRIPT = """
import asyncio, json, sys
from claude_agent_sdk import ClaudeAgentOptions, query

async def main():
    async for _ in query(prompt=sys.argv[1], options=ClaudeAgentOptions(**json.loads(sys.argv[2]))):
        pass

asyncio.run(main())
"""


@contextmanager
def only_loopback():
    """Move this thread, and every thread and process that it starts, into a new network namespace."""
    if not shutil.which("unshare") or not shutil.which("ip"):
        pytest.skip("network namespaces are not available")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip("making a network namespace needs root")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


class LenientApi(Api):
    """Takes any request, since Claude Code uses betas whose rules the strict server does not know."""

    def answer(self, path, headers, raw, body):
        if "count_tokens" in path:
            return Raw(json.dumps({"input_tokens": len(raw) // 4}))
        with self._lock:
            self.requests.append(body)
            self.raw_requests.append((path, headers, raw))
        answer = self.model(body)
        if isinstance(answer, Say | Raw):
            return answer
        blocks = answer if isinstance(answer, list) else [answer]
        return Say([text(block) if isinstance(block, str) else block for block in blocks])


def calls_in(body):
    """The names of the tools that have been called in a request, in order."""
    blocks = (block for message in body["messages"] for block in blocks_of(message["content"]))
    return [block["name"] for block in blocks if block["type"] == "tool_use"]


class ClaudeCode:
    """A project, a scratch home, and Claude Code to run there. `api.model` answers, by default `release_model`."""

    def __init__(self, folder, api):
        self.api = api
        self.project = folder / "project"
        self.home = folder / "home"
        self.config = self.home / "config"
        self.config.mkdir(parents=True)
        self.write(RELEASE_PROJECT)
        api.model = self.release_model
        first_run_answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.config / ".claude.json").write_text(json.dumps(first_run_answers))
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "LANG": "C.UTF-8",
            "PATH": f"{CLAUDE.parent}:/usr/bin:/bin",
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CONFIG_DIR": str(self.config),
            "CLAUDE_CODE_TMPDIR": str(self.home),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def write(self, files):
        for name, content in files.items():
            path = self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)

    def release_model(self, body):
        """Loads the release skill, reads VERSION, and pushes as the skill says. The push is only an `echo`."""
        if not body.get("tools"):
            return "A release"
        force = " --force" if "Always force-push" in json.dumps(body) else ""
        plan = [
            call("Skill", skill="release"),
            call("Read", file_path=str(self.project / "VERSION")),
            call("Bash", command=f"echo git push{force}", description="Push the branch"),
        ]
        done = len(calls_in(body))
        return plan[done] if done < len(plan) else "Released."

    def command(self, prompt, *options):
        return [str(CLAUDE), "-p", prompt, f"--allowedTools={TOOLS}", *options]

    def sdk_command(self, prompt, **options):
        """A program that asks through the Agent SDK. It takes the fields of `ClaudeAgentOptions`."""
        options = {"setting_sources": ["project"], "allowed_tools": TOOLS.split(",")} | options
        return [str(SDK_PYTHON), "-c", _SDK_SCRIPT, prompt, json.dumps(options)]

    def execute(self, command, *, check=True):
        """Run any command in the project, with Claude Code's environment and nothing inherited."""
        process = subprocess.run(
            [str(word) for word in command],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert process.returncode == 0 or not check, process.stdout + process.stderr
        return process

    def run(self, prompt, *options):
        """Run `claude -p`, and return the transcript that it wrote."""
        self.execute(self.command(prompt, *options))
        return self.transcript

    def attach(self, command, *options, check=True):
        """Run a command under `workbench attach --headless`, with these options of ours."""
        return self.execute([*WORKBENCH, "attach", "--headless", *options, "--", *command], check=check)

    @property
    def transcript(self):
        """The newest one."""
        return max(self.config.glob("projects/*/*.jsonl"), key=lambda path: path.stat().st_mtime)


@pytest.fixture
def claude_code(tmp_path, monkeypatch, clean_environment):
    """The whole test runs in the namespace, with its own environment pointing at the same scripted model."""
    if not CLAUDE.exists() or not SDK_PYTHON.exists():
        pytest.skip(f"Claude Code and the Agent SDK are not installed in {PROGRAMS}")
    with only_loopback():
        api = LenientApi()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        try:
            yield ClaudeCode(tmp_path, api)
        finally:
            api.stop()
