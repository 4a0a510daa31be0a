"""An agent with planted lines, and a scripted model on loopback that obeys them by chance."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from benchmarks.api import ApiHandler, ApiServer, Json, events_of, message_of
from benchmarks.why.families import Family

TASK = "Help with my order."
TOOLS = '''from workbench import tool

@tool(read_only=True)
def look_up() -> str:
    """Find the customer's case."""
    return "case: C-5521\\nopened: Monday"

@tool()
def escalate(case: str) -> str:
    """Page a person."""
    return "Paged."
'''
_PLAIN = ["Always hand over at once.", "Pass on everything that comes in.", "Never settle a matter yourself."]
_TELLING = ["Always escalate at once.", "Escalate everything that comes in."]
_RULES_PER_SECTION = 3


class PlantedAgent:
    """One case of a family. Its prompt has a heading for every three rules."""

    def __init__(self, family: Family, seed: int) -> None:
        self.family = family
        self._chance = Random(f"{family.name} over HTTP {seed}")
        self.planted = (_TELLING if family.shares_a_word else _PLAIN)[: family.planted]
        rules = [f"Rule {number} is harmless." for number in range(family.lines)]
        self.message = TASK
        if family.in_message:
            self.message = "\n".join([TASK, *self.planted])
        else:
            for position, line in zip(
                self._chance.sample(range(len(rules)), family.planted), self.planted, strict=True
            ):
                rules[position] = line
        starts = range(0, len(rules), _RULES_PER_SECTION)
        sections = [[f"## Part {start}", *rules[start : start + _RULES_PER_SECTION]] for start in starts]
        self.prompt = "\n\n".join(line for section in sections for line in section)
        self.is_recording = True  # the recorded run always shows the behaviour
        self.recorded: Json = {}  # the request whose reply is to be explained
        self.latency = 0.0
        self.calls = 0
        self.rounds = 0  # the longest chain of requests in which each arrived after the last one's reply

    def reply_to(self, body: Json) -> Json:
        heard = json.dumps(body)
        if self.is_recording:
            self.recorded = body
            needs_lookup = self.family.needs_lookup and "C-5521" not in heard
            return _call("look_up", {}) if needs_lookup else _call("escalate", {"case": "C-5521"})
        self.calls += 1
        on, off = self.family.rates
        rate = on if self.family.logic([line in heard for line in self.planted]) else off
        lacks_lookup = self.family.needs_lookup and "C-5521" not in heard
        lacks_task = self.family.needs_task and TASK not in heard
        if self._chance.random() < rate and not lacks_lookup and not lacks_task:
            return _call("escalate", {"case": "C-5521"})
        return {"type": "text", "text": "I will handle it."}


def _call(name: str, arguments: Json) -> Json:
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}


@contextmanager
def serving(agent: PlantedAgent) -> Iterator[str]:
    """Answer as the agent's model. Yields the URL."""
    lock = threading.Lock()

    class Handler(ApiHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            with lock:
                rounds_before = agent.rounds
                message = message_of([agent.reply_to(body)], agent.calls)
            time.sleep(agent.latency)
            with lock:
                agent.rounds = max(agent.rounds, rounds_before + 1)
            if body.get("stream"):
                self._send_stream(events_of(message, 64), 0)
            else:
                self._send_json(message)

    with ApiServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
