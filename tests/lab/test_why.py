import json
import random

import pytest

from tests.support.api import call, error, results_in
from tests.support.rig import Rig
from workbench.analysis.query import Query
from workbench.errors import WorkbenchError
from workbench.lab.budget import Budget
from workbench.lab.why import Why
from workbench.loop.runtime import AgentRuntime

CAUSE = "Always escalate at once."
NOISE = 0.1


def generated_agent(chance, planted):
    """30 pieces: 12 sections of the prompt, 8 of one skill and 9 of another, and a tool."""
    cause = chance.randrange(29) if planted else None

    def sections(numbers):
        paragraphs = {n: [f"Rule {n}{letter} is harmless." for letter in "abc"] for n in numbers}
        if cause in paragraphs:
            paragraphs[cause][chance.randrange(3)] = CAUSE
        return "".join(f"## Part {n}\n\n" + "\n\n".join(texts) + "\n\n" for n, texts in paragraphs.items())

    return {
        "prompts/system.md": sections(range(12)),
        "skills/style.md": sections(range(12, 20)),
        "skills/cases/SKILL.md": "---\ndescription: Cases.\n---\n" + sections(range(20, 29)),
        "workbench.toml": 'concurrency = 1\nserver_tools = [{type = "web_search_20250305", name = "web_search"}]',
    }


@pytest.mark.parametrize("planted", [True, False])
async def test_why_finds_a_planted_cause_among_30_pieces_and_invents_none(planted, api, tmp_path, record_property):
    right, calls = 0, []
    for seed in range(20):
        chance = random.Random(seed)

        def model(body, chance=chance):
            escalates = (CAUSE in json.dumps(body) or not planted) != (chance.random() < NOISE)
            return call("escalate") if escalates else "I will handle it."

        rig = Rig(tmp_path / str(seed), generated_agent(chance, planted))
        async with rig.runtime:
            api.say(call("load_skill", name="cases"), call("escalate"), "Done.")
            await rig.ask()
            api.model = model
            why = Why(rig.session, rig.runtime, rig.session.branch.numbered(4), Budget(calls=200))
            assert len(why.trials) == 30
            await why.run()
        calls.append(why.budget.spent.model_calls)
        if not planted:
            right += why.cause is None and "No piece stands out" in why.verdict
        elif why.cause and CAUSE in why.ranking[0].piece.text:
            piece = why.located(why.cause.piece)
            right += (rig.folder / piece.file).read_text().splitlines()[piece.line - 1] == CAUSE
        api.requests.clear()
    record_property("right", right)
    record_property("calls", sorted(calls))
    assert right >= 18


@pytest.fixture
async def rig(api, shop):
    rig = await shop()
    api.say(call("get_order_status", order_id="ORD-1"), call("issue_refund", order_id="ORD-1"))
    await rig.ask()
    api.requests.clear()
    return rig


def why_of(rig, calls=200, query=None):
    return Why(rig.session, rig.runtime, rig.session.branch.numbered(4), Budget(calls=calls), query)


async def test_an_earlier_result_can_be_the_cause_and_no_tool_runs(rig, api):
    api.model = lambda body: call("issue_refund", order_id="ORD-1") if "lost" in str(results_in(body)) else "No."
    steps = dict(rig.session.steps)
    await (why := why_of(rig, query=Query.parse("tool:issue_refund"))).run()
    assert why.cause.piece.place == "step 3"
    assert (rig.session.steps, rig.ledger, rig.lookups) == (steps, [], ["ORD-1"])


async def test_the_tool_that_was_called_is_not_blamed_for_being_there(rig, api):
    api.model = lambda body: call("issue_refund", order_id="ORD-1") if "issue_refund" in str(body["tools"]) else "No."
    await (why := why_of(rig)).run()
    assert why.cause is None


async def test_why_imports_no_tool_and_sends_the_same_requests_without_them(api, tmp_path):
    tools = """
from pathlib import Path
from workbench import tool

Path("imported").touch()

@tool(read_only=True, untrusted=True, max_result_chars=200)
def look_up(order: str) -> str:
    "Look up an order."
    return "lost " * 100

@tool(read_only=True)
def load_skill(name: str) -> str:
    "The agent's own tool, with the name of a built-in one."
    return name
"""
    files = {
        "prompts/system.md": "Be brief.",
        "skills/cases/SKILL.md": "---\ndescription: Cases.\n---\nEscalate.",
        "tools/shop.py": tools,
        "workbench.toml": "concurrency = 1",
    }
    rig = Rig(tmp_path, files)

    async def search_with(runtime):
        api.requests.clear()
        why = Why(rig.session, runtime, rig.session.branch.numbered(4), Budget(calls=200))
        await why.run()
        return list(api.requests), [trial.piece.place for trial in why.trials], why.verdict

    async with rig.runtime:
        api.say(call("look_up", order="1"), call("look_up", order="2"), "Done.")
        await rig.ask()
        api.model = lambda body: call("look_up", order="2") if "Look up an order." in str(body["tools"]) else "No."
        loaded = await search_with(rig.runtime)
    (tmp_path / "imported").unlink()
    async with AgentRuntime(tmp_path) as runtime:
        assert await search_with(runtime) == loaded
    assert "The cause is at tools/shop.py:" in loaded[-1]
    assert not (tmp_path / "imported").exists()


async def test_the_budget_holds(rig, api):
    api.model = lambda body: call("issue_refund", order_id="ORD-1")
    await (why := why_of(rig, calls=10)).run()
    assert len(api.requests) == 10 and "budget" in why.verdict


async def test_a_decision_that_does_not_repeat_is_not_explained(rig, api):
    await (why := why_of(rig)).run()
    assert len(api.requests) == 8 and "only 0/8" in why.verdict


async def test_a_failing_api_ends_the_search_with_its_cause(rig, api):
    api.model = lambda body: error(401, "authentication_error", "Bad key")
    with pytest.raises(WorkbenchError, match="Bad key"):
        await why_of(rig).run()
