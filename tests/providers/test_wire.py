"""Recorded Claude traffic, through the real loop."""

import json
import re

import anthropic
import pytest

from tests.support.api import Raw
from tests.support.corpus import CORPUS, expected, needs_corpus
from workbench.providers.anthropic.stream import StreamAccumulator
from workbench.session.api_rules.turns import DISCARDED_STOPS
from workbench.session.paths import is_answer, last_content_step
from workbench.session.steps import Reply, Stop

pytestmark = needs_corpus
FILES = expected("wire")


def exchanges_of(name):
    return json.loads((CORPUS / name).read_text(encoding="utf-8"))["exchanges"]


def calls_in(reply, kind):
    return [{key: block[key] for key in ("id", "name", "input")} for block in reply.content if block["type"] == kind]


@pytest.mark.parametrize("name", FILES)
async def test_each_response_gives_its_reply_and_goes_back_unchanged(name, api, shop):
    rig = await shop({"tools/shop.py": "", "workbench.toml": "api_retries = 0"})
    rig.runner.send("Begin.")
    for exchange, facts in zip(exchanges_of(name), FILES[name]["exchanges"], strict=True):
        api.foreign_signatures |= set(re.findall(r'"(?:signature|data)":\s*"([^"]+)"', exchange["response"]))
        api.say(Raw(exchange["response"], exchange["status"], exchange["content_type"]))
        if is_answer(last_content_step(rig.history.steps)):
            rig.runner.send("And then?")
        while api.script:
            await rig.run("action")
        step = rig.history.steps[-1]
        if facts["status"] != 200:
            assert isinstance(step, Stop) and step.failed
            assert facts["error_type"] in step.message and facts["error_message"][:200] in step.message
            continue
        assert (step.stop_reason, step.text) == (facts["stop_reason"], facts["final_text"])
        assert [block["type"] for block in step.content] == facts["block_types"]
        assert calls_in(step, "server_tool_use") == facts["server_tool_calls"]
        whole_calls = [each for each in facts["tool_calls"] if each["input"] is not None]
        assert [{"id": c.id, "name": c.name, "input": c.input} for c in step.calls] == whole_calls

    if not is_answer(last_content_step(rig.history.steps)):
        while await rig.run():
            pass
    assert await rig.ask("Thanks.") is None
    sent_back = [block for m in api.requests[-1]["messages"] if m["role"] == "assistant" for block in m["content"]]
    replies = [step for step in rig.history.steps if isinstance(step, Reply)][:-1]
    kept = [reply for reply in replies if reply.complete and reply.stop_reason not in DISCARDED_STOPS]
    assert sent_back == [block for reply in kept for block in reply.content if block.get("text", "x").strip()]


@pytest.mark.parametrize("name", [name for name, facts in FILES.items() if facts["exchanges"][0]["streamed"]])
def test_a_stream_folds_as_the_sdk_folds_it_however_it_is_cut_up(name, api):
    client = anthropic.Anthropic()
    for exchange in filter(lambda each: "event-stream" in each["content_type"], exchanges_of(name)):
        api.say(Raw(exchange["response"], 200, exchange["content_type"]))
        question = [{"role": "user", "content": "Hi"}]
        with client.beta.messages.stream(model="claude-x", max_tokens=9, messages=question) as stream:
            theirs = stream.get_final_message().to_dict()
        accumulator, data = StreamAccumulator(exchange["content_type"]), exchange["response"].encode()
        for start in range(0, len(data), 7):
            accumulator.feed(data[start : start + 7])
        ours = accumulator.message()
        assert without_nulls(ours["content"]) == without_nulls(theirs["content"])
        assert ours["stop_reason"] == theirs["stop_reason"]
        assert ours["usage"]["output_tokens"] == theirs["usage"]["output_tokens"]


def without_nulls(blocks):
    return [{key: value for key, value in block.items() if value is not None} for block in blocks]
