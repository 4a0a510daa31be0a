"""Files that earlier versions wrote. Every later version must pass with them as they are: add more, and edit none.

Beside each session, NAME.requests holds what the server received for each reply, one request on a line.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.api import call, results_in
from workbench.analysis.audit import writes
from workbench.importers.reading import read_session
from workbench.lab.evals.suite import check_locks, run_tests
from workbench.loop.runtime import AgentRuntime
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply, Stop
from workbench.session.wire import wire_of

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.mark.parametrize(("name", "steps", "branches", "head"), [("run", 62, 6, 43), ("attached", 18, 4, 14)])
def test_a_session_opens_whole_and_gives_the_same_requests(name, steps, branches, head):
    session = read_session(FORMAT_1 / f"{name}.jsonl")
    assert (len(session.steps), len(session.branches), session.head, session.problems) == (steps, branches, head, [])
    replies = [step for step in session.steps.values() if isinstance(step, Reply) and step.origin == "live"]
    requests = (FORMAT_1 / f"{name}.requests").read_bytes().splitlines()
    assert [RequestBuilder(session).sent_for(reply).body for reply in replies] == requests


@pytest.mark.parametrize("name", ["run", "attached"])
def test_no_field_of_a_step_is_dropped(name, tmp_path):
    def steps_in(path):
        return [record for record in map(json.loads, path.read_bytes().splitlines()) if "id" in record]

    session = read_session(FORMAT_1 / f"{name}.jsonl")
    session.save_to(tmp_path / "copy.jsonl")
    session.flush()
    session.close()
    assert steps_in(tmp_path / "copy.jsonl") == steps_in(FORMAT_1 / f"{name}.jsonl")


def test_an_unfinished_write_is_still_in_doubt():
    runs = writes(read_session(FORMAT_1 / "run.jsonl"))
    assert [(run.input["order_id"], run.status) for run in runs] == [("ORD-1", "done"), ("ORD-9", "may have run")]


def test_attached_responses_are_still_there():
    steps = read_session(FORMAT_1 / "attached.jsonl").steps.values()
    responses = [wire.response for step in steps if isinstance(step, Reply | Stop) and (wire := wire_of(step))]
    assert all(response.body.startswith(b"event: message_start") for response in responses)
    assert [response.dropped for response in responses] == [False] * 4 + [True]


async def test_a_pinned_test_passes_by_its_lock_and_live(api, tmp_path):
    folder = shutil.copytree(FORMAT_1 / "agent", tmp_path / "agent")
    api.say(call("load_skill", name="refunds"), call("get_order_status", order_id="ORD-1"))
    api.say(call("issue_refund", order_id="ORD-1"), "ORD-1 is refunded.")
    async with AgentRuntime(folder) as runtime:
        verdicts = check_locks(runtime)
        await runtime.refresh()
        verdicts += await run_tests(runtime)
    assert [(verdict.status, verdict.reasons) for verdict in verdicts] == [("passed", [])] * 2
    assert results_in(api.requests[-1])[-1]["content"] == "Refunded ORD-1."
