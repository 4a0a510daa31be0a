"""The engine: budgets, outages, rate limits and the prompt cache."""

import asyncio
import json
import re
import signal
import subprocess
import threading
import time

import pytest

from tests.support.agents import COMMAND, SHOP, write_files
from tests.support.api import Say, error, text
from tests.support.billing import billed
from tests.support.rig import until
from workbench.lab import trials
from workbench.lab.budget import Budget
from workbench.lab.evals.suite import Suite
from workbench.lab.scores import Score
from workbench.lab.trials import Experiment
from workbench.lab.variants import RequestVariant


def cases(count):
    return {f"evals/t{n:02}.toml": f'messages = ["Case {n}"]\nexpect.answer = ["Done"]' for n in range(count)}


@pytest.fixture
async def ask(shop, monkeypatch):
    """Runs so many trials of one request, and returns the experiment and the statuses."""
    monkeypatch.setattr(trials, "OUTAGE_WAITS_SECONDS", (0.01,) * 4)
    rig = await shop({"workbench.toml": "api_retries = 0"})
    rig.runner.send("Go.")
    variant = RequestVariant("whole", rig.runner.next_request()[0], {})

    async def run(count, budget=None, on_wait=lambda _: None):
        experiment = Experiment(rig.runtime, budget and Budget.parse(budget))
        experiment.on_wait = on_wait
        results = await experiment.run([variant] * count, lambda reply: Score.of(reply.text == "Done."))
        return experiment, [result.score.status for result in results]

    return run


async def test_a_budget_holds_in_calls_and_in_dollars(ask, api):
    experiment, statuses = await ask(30, "7")
    assert (statuses, len(api.requests)) == (["hit"] * 7, 7) and "used up" in experiment.stopped
    experiment, _ = await ask(100, "0.005")
    spent = experiment.budget.spent
    assert 0.003 < spent.cost <= 0.005


@pytest.mark.parametrize("output_tokens", [[4000], [20, 4000]], ids=["long", "short, then long"])
async def test_replies_that_are_far_longer_than_estimated_stay_within_the_dollars(ask, api, output_tokens):
    says = [Say([text("Done.")], usage={"input_tokens": 100, "output_tokens": count}) for count in output_tokens]
    api.say(*says)
    api.model = lambda body: says[-1]
    experiment, _ = await ask(100, "0.50")
    assert 0.4 < experiment.budget.spent.cost <= 0.5 and "used up" in experiment.stopped


async def test_a_budget_that_pays_for_no_call_sends_none(ask, api):
    experiment, statuses = await ask(5, "0.0001")
    assert (statuses, api.requests) == ([], []) and "the next call may cost $0.0" in experiment.stopped


async def test_a_large_budget_still_sends_many_calls_at_once(ask, api):
    gate = threading.Event()
    api.say("Done.")
    api.model = lambda body: Say([text("Done.")], gate=gate)
    running = asyncio.create_task(ask(11, "5.00"))
    await until(lambda: len(api.requests) == 11)
    gate.set()
    assert (await running)[1] == ["hit"] * 11


async def test_an_outage_is_waited_out_and_a_long_one_ends_it_with_what_was_found(ask, api):
    down = error(500, "api_error", "Down")
    api.say(down, down, down)
    assert (await ask(5))[1] == ["hit"] * 5
    api.say("Done.")
    api.model = lambda body: down
    experiment, statuses = await ask(200)
    assert statuses[0] == "hit" and "miss" not in statuses and len(statuses) < 200 and "Down" in experiment.stopped


async def test_a_long_retry_after_stops_the_whole_queue(ask, api):
    api.model = lambda body: error(429, "rate_limit_error", "Slow down", retry_after=90)
    experiment, statuses = await ask(100)
    assert (statuses, len(api.requests)) == (["unjudged"], 1) and "wait 90s" in experiment.stopped


async def test_a_short_retry_after_holds_every_call_and_halves_the_calls_at_once(ask, api):
    times = []
    api.say(lambda body: times.append(time.monotonic()) or error(429, "rate_limit_error", "Slow", retry_after=0.4))
    api.model = lambda body: times.append(time.monotonic()) or "Done."
    experiment, statuses = await ask(10)
    assert statuses == ["hit"] * 10 and times[1] - times[0] >= 0.4
    assert experiment.runtime.model_client.limiter.limit == 25


async def test_a_retry_after_is_told_of_and_so_is_its_end(shop, api):
    rig, told = await shop(), []
    rig.runner.send("Go.")
    experiment = Experiment(rig.runtime)
    experiment.on_wait = told.append
    api.say(error(429, "rate_limit_error", "Slow", retry_after=0.1))
    await experiment.ask(rig.runner.next_request()[0])
    assert "Retry 1 of 2 after 0.1s" in told[0] and told[1:] == [""]


async def test_fifty_calls_go_at_once_by_default(ask, api):
    gate = threading.Event()
    api.model = lambda body: Say([text("Done.")], gate=gate)
    running = asyncio.create_task(ask(60))
    await until(lambda: len(api.requests) == 50)
    gate.set()
    assert (await running)[1] == ["hit"] * 60


async def test_tests_read_their_shared_prompt_from_the_cache(shop, api):
    rig = await shop(cases(40) | {"prompts/system.md": "Be kind. " * 4000})
    api.model = billed("Done.")
    suite = Suite(rig.runtime)
    assert {verdict.status for verdict in await suite.run()} == {"passed"}
    spent = suite.experiment.budget.spent
    assert spent.cached_tokens > 39 * 9000 and spent.cost < 0.15
    estimate = suite.estimate
    assert spent.cost < estimate.least_dollars < estimate.dollars / 3
    assert re.fullmatch(r"\$0\.\d+ to \$0\.\d+", str(estimate))


async def test_an_estimate_counts_on_no_cache_where_that_is_off(shop):
    rig = await shop(cases(40) | {"prompts/system.md": "Be kind. " * 4000, "workbench.toml": "prompt_cache = false"})
    estimate = Suite(rig.runtime).estimate
    assert estimate.least_dollars == estimate.dollars


async def test_ctrl_c_reports_the_tests_that_finished(api, tmp_path):
    folder = write_files(tmp_path, SHOP | cases(2) | {"workbench.toml": "concurrency = 1", "r.xml": "old"})
    gate = threading.Event()
    api.say("Done.", Say([text("Done.")], gate=gate))
    command = [COMMAND, "test", "--json", "--junit", "r.xml"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        await until(lambda: len(api.requests) == 2, seconds=60)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    gate.set()
    assert [test["status"] for test in json.loads(out)["tests"]] == ["passed", "inconclusive"]
    assert process.returncode == 1 and "Estimated cost: $" in err
    assert 'type="inconclusive"' in (folder / "r.xml").read_text()
