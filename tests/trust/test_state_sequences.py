"""Tools that keep state, in and out of the sandbox, through forks, reruns, samples and tests."""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support.agents import lines_of, write_files
from tests.support.api import call, error, results_in
from tests.toolbox.test_sandbox import needs_sandbox
from tests.trust.machines import check_the_file_is_the_session, picked, picks, play
from workbench import Debugger
from workbench.errors import InputError
from workbench.session.steps import Reply, Result
from workbench.session.tree import Session

TOOLS = '''
from pathlib import Path
from workbench import tool

MEMORY = []

@tool
def add(item: int):
    """Put an item in the cart."""
    MEMORY.append(item)
    with open("cart.txt", "a") as cart:
        print(item, file=cart)

@tool(read_only=True)
def items():
    """What is in the cart."""
    on_disk = Path("cart.txt").read_text().split() if Path("cart.txt").exists() else []
    return {"memory": MEMORY, "disk": [int(item) for item in on_disk]}
'''


class CartWorld:
    """A model that adds to the cart and looks at it, and may fail."""

    def __init__(self, root, api, sandbox):
        self.root, self.api, self.sandbox = root, api, sandbox
        settings = f"sandbox = {json.dumps(sandbox)}\napi_retries = 0\n[limits]\nrepeats = 0\ncycles = 0"
        files = {"tools/cart.py": TOOLS, "workbench.toml": settings, "prompts/system.md": "You keep a cart."}
        self.folder = write_files(root / "agent", files)
        self.seen, self.loop = Counter(), asyncio.Runner()
        self.random = random.Random()
        self.debugger = Debugger(self.folder, approve=[] if sandbox else ["all"])
        api.model = self._answer

    def _answer(self, body):
        if self.random.random() < 0.3 and results_in(body):
            return "Done."
        calls = [call("add", item=self.random.randint(1, 3)), call("items"), call("items")]
        return self.random.sample(calls, self.random.randint(1, 3))

    @property
    def real_cart(self):
        return lines_of(self.folder / "cart.txt")

    def close(self):
        self.loop.run(self.debugger.close())
        self.loop.close()


class CartRuns(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.debugger, self.run = world, world.debugger, world.loop.run
        self.checked = 0  # how many of the session's steps

    @initialize(seed=st.integers(0, 2**32))
    def begin(self, seed):
        self.debugger.open_session(Session())
        for path in (self.world.root / "run.jsonl", self.world.folder / "cart.txt"):
            path.unlink(missing_ok=True)
        self.debugger.save(self.world.root / "run.jsonl")
        self.world.random.seed(seed)
        self.world.api.requests.clear()
        self.world.api.raw_requests.clear()
        self.world.seen["sequences"] += 1
        self.send()

    @rule()
    def send(self):
        result = self.run(self.debugger.send("Shop."))
        if self.world.sandbox:
            assert not result.stop or result.stop.reason != "approval"

    @rule(how=st.sampled_from(["fork", "arguments", "switch", "rerun", "live rerun", "sample"]), pick=picks)
    def go_back(self, how, pick):
        debugger, history = self.debugger, self.debugger.branch.history
        replies = [step for step in history.steps if isinstance(step, Reply)]
        with suppress(InputError):
            if how == "fork":
                debugger.fork(picked(history.steps, pick))
            elif how == "arguments":
                debugger.edit_arguments(picked(_adds(history.invocations), pick), {"item": 4 + pick})
            elif how == "switch":
                debugger.switch(picked(debugger.session.branches, pick))
            elif how == "sample":
                real = self.world.real_cart
                self.run(debugger.sample(1, start=picked(replies, pick), user="recorded"))
                assert self.world.real_cart == real
            else:
                self.run(debugger.rerun(start=picked(replies, pick), tools="recorded" if how == "rerun" else "live"))
        self.run(debugger.run())

    @rule()
    def reopen(self):
        self.debugger.open_session(Session.read(self.debugger.file))
        self.send()

    @rule(ending=st.sampled_from(["answer", "forbidden", "failure"]), writes=st.booleans())
    def run_a_test(self, ending, writes):
        """It passes only if the whole run was seen, which a write outside the sandbox cuts short."""
        write_files(self.world.folder, {"evals/cart.toml": 'messages = ["Go."]\n[expect]\nnever = ["said:oops"]'})
        endings = {"answer": "Fine.", "forbidden": "Oops.", "failure": error(400, "invalid_request_error", "No.")}
        real = self.world.real_cart
        self.world.api.say([call("add", item=9), call("items")] if writes else call("items"), endings[ending])
        (verdict,) = self.run(self.debugger.test())
        self.world.api.script.clear()
        expected = {"answer": "passed", "forbidden": "failed", "failure": "error"}[ending]
        assert verdict.status == ("inconclusive" if writes and not self.world.sandbox else expected)
        assert self.world.real_cart == real
        if self.world.sandbox:
            cart = [9] if writes else []
            assert json.loads(results_in(self.world.api.requests[-1])[-1]["content"]) == {"memory": cart, "disk": cart}
        self.world.seen[f"test {verdict.status}"] += 1

    @invariant()
    def each_read_shows_its_own_runs_writes(self):
        session = self.debugger.session
        check_the_file_is_the_session(session)
        for step in list(session.steps.values())[self.checked :]:
            if isinstance(step, Result) and session.call_of(step).name == "items" and not step.is_error:
                self._check_read(step)
        self.checked = len(session.steps)
        assert not (self.world.sandbox and self.world.real_cart)
        self.world.seen["moves"] += 1

    def _check_read(self, read):
        session = self.debugger.session
        answered = [step for step in session.path(read.id) if isinstance(step, Result) and not step.is_error]
        own = [each.input["item"] for each in map(session.call_of, answered) if each.name == "add"]
        if json.loads(read.text) == {"memory": own, "disk": own}:
            self.world.seen[f"exact {read.origin} read"] += bool(own)
        else:
            assert not self.world.sandbox and any("add" in note for note in read.state_notes), (own, read)
            self.world.seen["noted read"] += 1


def _adds(invocations):
    return [each for each in invocations if each.call.name == "add"]


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_sandbox)])
def test_a_run_sees_its_own_writes_through_any_sequence(api, tmp_path, sandbox):
    reached = play(CartRuns, CartWorld(tmp_path, api, sandbox), sequences=4, moves=6)
    assert "exact live read" in reached and (sandbox or "noted read" in reached)
