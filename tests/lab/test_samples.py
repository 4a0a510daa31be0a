import asyncio
import itertools
import threading

import pytest
from msgspec import structs

from tests.support.agents import SHOP_TOOLS
from tests.support.api import Say, call, error, results_in, text
from tests.support.rig import until
from workbench.analysis.query import Query
from workbench.lab.rates import Rate, fisher_p_value
from workbench.lab.rerun import fork_to_rerun
from workbench.lab.samples import Sampling
from workbench.session.edits import fork, write_reply
from workbench.session.steps import Fork


@pytest.fixture
async def rig(api, shop):
    rig = await shop(approve=["all"])
    api.say(call("issue_refund", order_id="ORD-1"))
    await rig.ask()
    await rig.save({"prompts/system.md": "Check first."})
    return rig


def sampling_of(rig, count, query=None):
    return Sampling(
        rig.session,
        rig.session.branch,
        rig.runtime,
        rig.session.branch.numbered(2),
        count,
        query and Query.parse(query),
    )


def checking(old, new):
    """A model that looks the order up so many times in ten, with the old prompt and with the new."""
    turns = {"You help": itertools.count(10 - old), "Check fi": itertools.count(10 - new)}
    shares = {"You help": old, "Check fi": new}

    def model(body):
        prompt = body["system"][:8]
        if results_in(body):
            return "Done."
        name = "get_order_status" if next(turns[prompt]) % 10 < shares[prompt] else "issue_refund"
        return call(name, order_id="ORD-1")

    return model


async def test_samples_compare_the_old_setup_with_the_new(rig, api):
    api.model, in_view = checking(2, 9), rig.session.branch
    sampling = sampling_of(rig, 10, "tool:get_order_status")
    assert sampling.estimate(1).dollars > 0
    await sampling.run()
    assert "2/10 -> 9/10" in sampling.headline and "not luck" in sampling.verdict
    assert [(len(old), len(new)) for _, old, new in sampling.outcomes()] == [(2, 9), (8, 1)]
    assert (len(rig.lookups), rig.ledger, rig.session.branch) == (11, ["ORD-1"], in_view)
    rig.reopen()
    assert (len(rig.session.branches), rig.session.head) == (21, in_view.tip)


async def test_too_few_samples_are_called_so_and_api_errors_are_no_misses(rig, api):
    api.model = checking(0, 10)
    api.say(error(400, "invalid_request_error", "Unlucky"))
    sampling = sampling_of(rig, 3)
    await sampling.run()
    assert sampling.old.rate.total + sampling.new.rate.total == 5 and sampling.old.rate.share == 1
    assert len(sampling.old.errors + sampling.new.errors) == 1
    assert "Too few samples" in sampling.verdict


async def test_a_new_write_counts_as_called_and_never_runs(rig, api):
    api.model = lambda body: call("issue_refund", order_id="ORD-2")
    sampling = sampling_of(rig, 2, "is:write")
    await sampling.run()
    assert (str(sampling.old.rate), str(sampling.new.rate), rig.ledger) == ("2/2", "2/2", ["ORD-1"])


async def test_a_session_cannot_declare_that_a_tool_only_reads(api, shop):
    rig = await shop()
    await rig.ask()
    await rig.save({"tools/shop.py": SHOP_TOOLS.replace("@tool(read_only=True)", "@tool")})
    api.model = lambda body: call("get_order_status", order_id="ORD-1")
    await sampling_of(rig, 1).run()
    assert rig.lookups == []


async def test_a_cancel_keeps_what_finished_and_calls_queue_behind_one_limit(rig, api):
    await rig.save({"workbench.toml": "concurrency = 4"})
    gate = threading.Event()
    api.say("One.", "Two.")
    api.model = lambda body: Say([text("Slow.")], gate=gate)
    api.requests.clear()
    sampling = sampling_of(rig, 10)
    running = asyncio.create_task(sampling.run())
    await until(lambda: len(api.requests) == 2 + 4)
    running.cancel()
    await asyncio.wait([running])
    gate.set()
    assert (sampling.finished, len(api.requests)) == (2, 6)


def test_the_statistics_agree_with_the_textbook():
    assert Rate(2, 10).interval == pytest.approx((0.0567, 0.5098), abs=1e-4)
    assert fisher_p_value(Rate(1, 10), Rate(11, 14)) == pytest.approx(0.002759, abs=1e-6)


async def test_after_a_rerun_the_old_side_is_still_the_setup_before_the_edit(rig, api):
    api.model = checking(0, 10)
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    await rig.run()
    sampling = Sampling(rig.session, rig.session.branch, rig.runtime, None, 5)
    await sampling.run()
    assert "0/5 -> 5/5" in sampling.headline and sampling.changes == "From old to new: prompt changed."


async def test_calls_that_differ_only_late_in_a_long_argument_are_told_apart(rig, api):
    api.model = lambda body: call("issue_refund", order_id="x" * 70 + body["system"][:3])
    await (sampling := sampling_of(rig, 2)).run()
    assert [(len(old), len(new)) for _, old, new in sampling.outcomes()] in ([(2, 0), (0, 2)], [(0, 2), (2, 0)])


async def test_a_session_cannot_name_a_url_for_the_old_side_to_call(rig, api):
    setup = rig.history.setups[""]
    options = setup.spec.options | {"mcp_servers": [{"type": "url", "url": "http://127.0.0.1:9", "name": "x"}]}
    fork(rig.session, rig.session.branch, setup.parent, Fork())
    rig.session.add(structs.replace(setup, spec=structs.replace(setup.spec, options=options)))
    write_reply(rig.session, rig.session.branch, "Hello.")
    await sampling_of(rig, 1).run()
    assert [body.keys() for body in api.requests[-2:]] == [api.requests[0].keys()] * 2
