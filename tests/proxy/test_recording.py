"""Traffic becomes ordinary steps."""

import asyncio
import json
import random
import resource

import pytest
from msgspec import structs

from tests.proxy.rig import TOOLS, body, kinds
from tests.support.api import call, error, results_in, thinking
from tests.support.rules import check_request
from workbench.analysis.stats import collect
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply
from workbench.session.tree import Session
from workbench.session.wire import RecordedBody, RecordedResponse, Wire, pieces_of, request_body

ADAPTIVE = {"type": "adaptive"}


def sent(session):
    replies = (step for step in session.steps.values() if isinstance(step, Reply) and step.wire)
    return [RequestBuilder(session).sent_for(reply).body for reply in replies]


def loops(times):
    return lambda request: call("look", n=n) if (n := len(results_in(request))) < times else "Done."


def like_claude_code(request):
    """Moves the cache mark, flips text between a string and a list, and varies the attribution block."""
    last = request["messages"][-1]
    if isinstance(last["content"], str):
        last["content"] = [{"type": "text", "text": last["content"]}]
    last["content"][-1]["cache_control"] = {"type": "ephemeral"}
    thinks = request.get("thinking")  # the strict server binds thinking to this block too
    attribution = {"type": "text", "text": f"x-anthropic-billing-header: cch={1 if thinks else random.random()}"}
    system = [attribution, {"type": "text", "text": request["system"]}]
    return request | {"system": system, "metadata": {"user_id": str(random.random())}, "stream": True}


def like_a_framework(request):
    """Writes blocks in its own way, as LangChain and pydantic-ai do: other key order, results as lists."""
    for message in request["messages"][1:]:
        for block in message["content"]:
            if block["type"] == "tool_result":
                block |= {"is_error": False, "content": [{"text": block["content"], "type": "text"}]}
        message["content"] = [dict(sorted(block.items())) for block in message["content"]]
    return request | {"stream": True, "tool_choice": {"type": "auto"}}


@pytest.mark.parametrize("shape", [dict, like_claude_code, like_a_framework])
async def test_a_loop_is_one_branch_with_its_exact_requests(shape, api, attach):
    api.say([thinking(), "Both.", call("look", n=1), call("look", n=2)], call("look", n="한"), "Done.")
    rig = await attach()
    await rig.run(shape=shape, thinking=ADAPTIVE)
    session = Session.read(rig.session.file)
    assert kinds(session.steps.values()) == "User Setup Reply Result Result Reply Result Reply"
    assert [each.result.text for each in session.branch.history.invocations] == ["found 1", "found 2", "found 한"]
    assert session.external.tools[0].name == "look"
    assert session.branch.history.spend.cost > 0
    assert collect([session]).tools["look"].calls == 3
    assert sent(session) == [raw for _, _, raw in api.raw_requests]
    check_request(RequestBuilder(session).build(session.path()[:-1]).data)


async def test_a_retry_stays_on_its_branch(api, attach):
    api.say(error(529, "overloaded_error", "Overloaded"), "Here.", "Here again.")
    rig = await attach()
    for _ in range(3):
        await rig.exchange(body("Hi"))
    assert [kinds(branch.steps) for branch in rig.session.branches] == ["User Setup Stop Reply", "Fork Setup Reply"]
    assert rig.session.branches[1].fork.label == "asked again"


async def test_side_calls_and_concurrent_conversations_are_branches(api, attach):
    api.model = lambda request: loops(int(request["messages"][0]["content"]))(request)
    rig = await attach()
    api.say("Fine.")
    await rig.ask(body("Is there quota?"))
    await asyncio.gather(rig.run("1"), rig.run("3"), rig.run("5", headers={"x-claude-code-agent-id": "a1"}))
    api.say("A title.")
    await rig.ask(body("Name this chat."))
    await rig.close()
    session = Session.read(rig.session.file)
    found = {
        b.history.messages[0].text: (b.fork and b.fork.label, len(b.history.invocations)) for b in session.branches
    }
    assert len(session.branches) == 5
    assert found == {
        "Is there quota?": (None, 0),
        "1": ("conversation", 1),
        "3": ("conversation", 3),
        "5": ("sub-agent a1", 5),
        "Name this chat.": ("side call", 0),
    }
    assert session.branch.history.messages[0].text == "3"
    assert sorted(sent(session)) == sorted(raw for _, _, raw in api.raw_requests)


async def test_the_same_request_made_twice_at_once_is_asked_twice(api, attach):
    api.model = loops(1)
    rig = await attach()
    await asyncio.gather(rig.run(), rig.run())
    assert len(api.requests) == 4
    assert [kinds(s for s in b.path() if s.numbered) for b in rig.session.branches] == ["User Reply Result Reply"] * 2


async def test_a_program_that_trims_its_history_stays_on_one_branch(api, attach):
    api.say(*(call("look", n=n) for n in range(4)), "Done.")
    rig = await attach()
    await rig.run(shape=lambda request: request | {"messages": request["messages"][:1] + request["messages"][1:][-2:]})
    assert kinds(rig.session.steps.values()) == "User Setup" + " Reply Result" * 4 + " Reply"


async def test_history_from_before_we_looked_is_shown_but_not_counted(api, attach):
    earlier = call("look", n=1)
    result = {"type": "tool_result", "tool_use_id": earlier["id"], "content": "lost", "is_error": True}
    messages = ["Hi", {"role": "assistant", "content": [earlier]}, {"role": "user", "content": [result]}]
    rig = await attach()
    await rig.ask(body(*messages, {"role": "system", "content": "Hurry."}, tools=TOOLS))
    assert kinds(rig.session.path()) == "User Reply Result Notice Setup Reply"
    assert rig.session.branch.history.invocations[0].result.is_error
    assert rig.session.branch.history.spend.model_calls == 1


@pytest.mark.parametrize("shape", [dict, like_claude_code])
async def test_the_file_grows_with_what_is_new(shape, api, attach):
    api.model = loops(30)
    rig = await attach()
    await rig.run("Long. " * 5000, system="Rules. " * 5000, shape=shape)
    assert max(map(len, rig.session.file.read_bytes().splitlines()[-50:])) < 2000
    assert sent(rig.session) == [raw for _, _, raw in api.raw_requests]


async def test_a_full_disk_loses_nothing_and_does_not_stop_the_program(api, attach):
    rig = await attach()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        await rig.ask(body("Hi"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await rig.close()
    assert len(rig.notices) == 1
    assert "Cannot save" in rig.notices[0]
    assert kinds(Session.read(rig.session.file).path()) == "User Setup Reply"


async def test_a_damaged_recording_falls_back_to_the_steps_and_says_so(api, attach):
    api.model = loops(1)
    rig = await attach()
    await rig.run()
    first, last = (step for step in rig.session.path() if isinstance(step, Reply))
    rig.session.steps[first.id] = structs.replace(first, wire=None)
    request = RequestBuilder(rig.session).sent_for(last)
    assert "damaged" in request.repairs[0]
    assert results_in(request.data)[0]["content"] == "found 0"


def test_any_chain_of_requests_is_given_back_exactly():
    chance = random.Random(5)
    words = ["한글", "한국", "a" * 40, "b" * 1500, '",', "", "😀", "😁"]
    bodies, steps, texts = {0: b""}, {}, []
    for step_id in range(1, 200):
        at = chance.randint(0, len(texts))
        texts[at : at + chance.randint(0, 2)] = chance.choices(words, k=chance.randint(0, 4))
        base = chance.randrange(max(0, step_id - 3), step_id)
        bodies[step_id] = json.dumps(texts, ensure_ascii=False).encode()
        wire = Wire(RecordedResponse(200, {}, b""), RecordedBody(pieces_of(bodies[step_id], bodies[base]), base))
        steps[step_id] = Reply(content=[], stop_reason="end_turn", wire=wire.stored())
        assert request_body(steps, step_id) == bodies[step_id]
