"""An agent and an unruly model, made once so that thousands of random sequences can share their processes."""

import asyncio
import json
import random
import threading
from collections import Counter

from tests.support.agents import lines_of, write_files
from tests.support.api import Say, call, error, text, thinking
from workbench import Debugger
from workbench.loop.consent import Consent

SKILL = "skills/rules/SKILL.md"
STALL = "stall"  # while this file exists, every tool hangs

# A payment notes the last line of the session file, which has to be its own start.
TOOLS = '''
import time
from pathlib import Path
from workbench import ToolError, tool

ROOT = Path({root!r})

def _stall_if_told():
    if (ROOT / "stall").exists():
        (ROOT / "stall").write_text("stalled")
        time.sleep(60)

def check_pay(amount: int):
    if amount == 0:
        raise ToolError("Nothing to pay.")

@tool(dry_run=check_pay)
def pay(amount: int):
    """Pay."""
    with (ROOT / "ledger").open("a") as ledger:
        print(amount, (ROOT / "run.jsonl").read_text().splitlines()[-1], file=ledger)
    _stall_if_told()
    return f"Paid {{amount}}."

@tool(read_only=True, cache_ttl=60)
def look(amount: int):
    """Look."""
    _stall_if_told()
    if amount == 0:
        raise ToolError("Not found.")
    return ["", " ", "long " * 200][amount % 3]

@tool(read_only=True, untrusted=True, ttl=0.001)
def read_rules():
    """Read the skill's file."""
    return {{"text": (ROOT / "agent/skills/rules/SKILL.md").read_text()}}
'''
SETTINGS = """
api_retries = 0
server_tools = [{ type = "web_search_20250305", name = "web_search" }]
[limits]
model_calls = 5
"""
ODD_STOPS = ["max_tokens", "refusal", "model_context_window_exceeded", "novel"]
FAILURES = [
    error(529, "overloaded_error", "Busy"),
    error(400, "invalid_request_error", "The block is bound to a different conversation"),
]


def skill_text(version):
    return f'---\nname: rules\ndescription: The rules.\n---\nFollow "the rules"\nof <version {version}>.'


class World:
    def __init__(self, root, servers):
        self.root, self.servers, self.folder = root, servers, root / "agent"
        self.file = root / "run.jsonl"
        tools = TOOLS.format(root=str(root))
        helper = {"agents/helper/prompts/system.md": "You assist.", "agents/helper/tools/all.py": tools}
        write_files(self.folder, {"tools/all.py": tools, **helper})
        self.files = {}
        self.seen = Counter()  # what the sequences have really reached
        self.loop = asyncio.Runner()
        self.reset(0)
        self.debugger = Debugger(self.folder)
        servers["messages"].model = self._answer
        servers["chat"].model = self._answer_as_openai

    def reset(self, seed):
        self.random, self.gate = random.Random(seed), None
        self.save({"prompts/system.md": "Prompt 0.", SKILL: skill_text(0), "workbench.toml": SETTINGS})
        self.save({"agents/helper/prompts/system.md": "You assist."})
        for name in ("ledger", "run.jsonl", STALL):
            (self.root / name).unlink(missing_ok=True)
        for server in self.servers.values():
            server.requests.clear()
            server.raw_requests.clear()
            server.rejections.clear()

    def forget_consent(self, *, approve_all):
        """As after quitting. A new debugger would do, but it would start the tools' processes again."""
        self.debugger._runtime.consent = Consent(approved={"all"} if approve_all else set())

    @property
    def request_count(self):
        return sum(len(server.requests) for server in set(self.servers.values()))

    def save(self, files):
        """None deletes a file. The sub-agent has a copy of the skill, since a reload is of an agent's own skills."""
        if SKILL in files:
            files = files | {f"agents/helper/{SKILL}": files[SKILL]}
        for name, content in files.items() - self.files.items():
            if content is None:
                (self.folder / name).unlink()
            else:
                write_files(self.folder, {name: content})
        self.files |= files

    def stall_streams(self):
        self.gate = threading.Event()

    def release(self):
        (self.root / STALL).unlink(missing_ok=True)
        if gate := self.gate:
            self.gate = None
            gate.set()

    @property
    def payments(self):
        """Each amount that was really paid, with the last record on disk at that moment."""
        entries = (line.split(" ", 1) for line in lines_of(self.root / "ledger"))
        return [(int(amount), json.loads(record)) for amount, record in entries]

    def request_of(self, reply):
        """The model gives each request's position as its token count."""
        return self.servers[reply.endpoint.format].raw_requests[reply.usage["input_tokens"]][2]

    def close(self):
        self.loop.run(self.debugger.close())
        self.loop.close()

    def _answer(self, body):
        chance = self.random.random
        if chance() < 0.06:
            return self.random.choice(FAILURES)
        content = [*_results_due(body), *self._thoughts()]
        content += [text(self.random.choice(["Well.", "Well, ", "\n\n"]))] * (chance() < 0.6)
        stop_reason = None
        if chance() < 0.15:
            search = call("web_search", query="x") | {"type": "server_tool_use"}
            content += [search, _search_result(search["id"])] if chance() < 0.4 else [search]
            stop_reason = "pause_turn" if content[-1] is search else None
        if chance() < 0.6:
            stop_reason = None
            for _ in range(self.random.choice([1, 1, 2, 3])):
                content += [*self._thoughts()[: chance() < 0.3], self._call()]
        return Say(
            content,
            stop_reason=self.random.choice(ODD_STOPS) if chance() < 0.08 else stop_reason,
            usage=_usage_for(body, self.servers["messages"]),
            gate=self.gate,
            cut=self.random.choice(["eof", "drop", "error"]) if chance() < 0.04 else None,
        )

    def _answer_as_openai(self, body):
        chance = self.random.random
        if chance() < 0.06:
            return FAILURES[0]
        content = [text(self.random.choice(["Well.", "Well, ", "\n\n"]))] if chance() < 0.6 else []
        content += [self._call() for _ in range(self.random.choice([0, 0, 1, 1, 2, 3]))]
        stop_reason = "max_tokens" if chance() < 0.05 else None
        return Say(content, stop_reason=stop_reason, usage=_usage_for(body, self.servers["chat"]))

    def _thoughts(self):
        return self.random.choice([[], [thinking()], [thinking("")], [{"type": "redacted_thinking"}, thinking()]])

    def _call(self):
        amount = self.random.choice([0, 1, 1, 2, 2, "wrong"])
        name = self.random.choice(["pay", "pay", "pay", "look", "load_skill", "read_rules", "helper", "helper", "a.b"])
        arguments = {"load_skill": {"name": "rules"}, "read_rules": {}, "helper": {"task": "Do it."}}
        made = call(name, **arguments.get(name, {"amount": amount}))
        return made | {"id": "used.again"} if self.random.random() < 0.05 else made


def _usage_for(body, server):
    position = next((n for n, each in enumerate(server.requests) if each is body), 0)
    return {"input_tokens": position, "output_tokens": 1}


def _search_result(call_id):
    return {"type": "web_search_tool_result", "tool_use_id": call_id, "content": []}


def _results_due(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    answered = {block.get("tool_use_id") for block in blocks}
    return [_search_result(b["id"]) for b in blocks if b["type"] == "server_tool_use" and b["id"] not in answered]
