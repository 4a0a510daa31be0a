"""A skill's other files count as skill text, whichever tool reads them."""

import json

import pytest

from tests.support.agents import workbench
from tests.support.api import call, results_in
from workbench.analysis.query import Query
from workbench.lab.budget import Budget
from workbench.lab.evals.pinning import pin
from workbench.lab.evals.suite import run_tests
from workbench.lab.rerun import fork_to_rerun
from workbench.lab.samples import Sampling
from workbench.lab.why.experiment import Why

RULES = "skills/refunds/references/rules.md"
OLD, NEW = 'Be "kind".\n\nPay at once.\n', 'Be "kind".\n\nLook the order up.\n'
READERS = """
from pathlib import Path

from workbench import tool

@tool(read_only=True)
def read_file(path: str):
    "Read a file."
    return Path(path).read_text()

@tool
def fetch(path: str):
    "Read a file, and describe it."
    return {"path": path, "text": Path(path).read_text()}
"""
LOADS = {
    "load_skill": {"name": "refunds", "file": "references/rules.md"},
    "read_file": {"path": RULES},
    "fetch": {"path": f"./{RULES}"},
}


@pytest.fixture(params=LOADS)
async def rig(api, shop, request):
    def model(body):
        results = results_in(body)
        if not results:
            return call(request.param, **LOADS[request.param])
        looks = len(results) == 1 and "Look the order up" in json.dumps(results)
        return call("get_order_status", order_id="ORD-1") if looks else "Done."

    rig = await shop({RULES: OLD, "tools/readers.py": READERS}, approve=["all"])
    api.model = model
    await rig.ask()
    await rig.save({RULES: NEW})
    return rig


async def test_samples_from_before_the_load_give_each_side_its_own_text(rig):
    sampling = Sampling(
        rig.session,
        rig.session.branch,
        rig.runtime,
        rig.session.branch.numbered(2),
        2,
        Query.parse("tool:get_order_status"),
    )
    await sampling.run()
    assert "0/2 -> 2/2" in sampling.headline


async def test_a_rerun_a_pinned_test_and_why_go_by_todays_text(rig, api):
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(4))
    await rig.run()
    assert rig.lookups == ["ORD-1"] and "Pay at once" not in json.dumps(api.requests[-1])
    why = Why(rig.session, rig.runtime, rig.session.branch.numbered(4), Budget.parse("200"))
    await why.run()
    assert [piece.place for piece in why.causes] == [f"{RULES}:3"]
    pinned = pin(rig.session.branch, rig.folder, "look", spans=rig.session.spans).read_text()
    assert "kind" not in pinned and (f'"path": "./{RULES}"' in pinned) == ("fetch" in pinned.partition("[[")[2])
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["passed"]
    await rig.save({RULES: OLD})
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["failed"]


@pytest.mark.parametrize("rig", ["read_file"], indirect=True)
async def test_the_exported_request_has_todays_text(rig):
    body = json.loads(workbench(rig.folder, "export", "run.jsonl", "--format", "request").stdout)
    assert results_in(body)[0]["content"] == NEW


async def test_a_skill_that_masking_has_changed_is_still_replaced(api, shop):
    skill = "{}: connect to postgres://app:devpass1@localhost/db"
    rig = await shop({"skills/db.md": skill.format("Before"), "tools/readers.py": READERS})
    api.say(call("read_file", path="skills/db.md"))
    await rig.ask()
    await rig.save({"skills/db.md": skill.format("After")})
    await rig.ask()
    assert (
        results_in(api.requests[-1])[0]["content"] == "After: connect to postgres://app:[masked: password]@localhost/db"
    )
