import copy
import json

import httpx2
import openai
import pytest

from tests.support.api import call, text
from tests.support.openai_api import chunk, stream
from workbench.providers.backend import ModelError
from workbench.providers.formats import FORMATS, as_sent, format_for_path
from workbench.session.request import Request
from workbench.session.steps import Endpoint

CALL = call("look", city="서울")
REPLY = {"model": "m", "content": [text("Looking."), CALL], "stop_reason": "tool_use"}
BODY = {
    "model": "m",
    "system": "Be brief.",
    "tools": [{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}],
    "messages": [
        {"role": "user", "content": [text("Weather?")]},
        {"role": "assistant", "content": REPLY["content"]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": CALL["id"], "content": "Rain."}]},
    ],
}
every_format = pytest.mark.parametrize("wire_format", FORMATS.values(), ids=FORMATS)


def fold(wire_format, content_type, body):
    accumulator = wire_format.accumulator(content_type)
    for start in range(0, len(body), 7):
        accumulator.feed(body[start : start + 7])
    return wire_format.read_response(accumulator.response())


def fold_chat(*events, done=True):
    return fold(FORMATS["chat"], "text/event-stream", stream(*events, done=done).body.encode())


def calling(arguments, name=None, **fields):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}} | fields]})


@every_format
def test_a_request_is_read_back_and_patched_in_place(wire_format):
    request = as_sent(Request("m", json.dumps(BODY).encode()), Endpoint(format=wire_format.name))
    body = request.data | {"novel": [1]}
    before = copy.deepcopy(body)
    spec = wire_format.read_spec(body)
    assert (spec.prompt, [tool.definition for tool in spec.tools]) == ("Be brief.", BODY["tools"])
    assert wire_format.read_messages(body)[:2] == BODY["messages"][:2]
    assert format_for_path(f"/secret{wire_format.path}") is wire_format

    patched = wire_format.with_prompt(body, ["Be long."])
    entries = [wire_format.with_result(entry, CALL["id"], "Sun.") for entry in wire_format.entries(patched)]
    entries = [wire_format.with_text(entry, lambda words: words.replace("Weather", "Time")) for entry in entries]
    expected = json.dumps(body).replace("brief", "long").replace("Rain", "Sun").replace("Weather", "Time")
    assert patched | {wire_format.entries_field: entries} == json.loads(expected)
    assert body == before
    assert wire_format.prompt_texts(wire_format.with_prompt({"model": "m"}, ["New."])) == ["New."]


@every_format
@pytest.mark.parametrize("streams", [True, False])
def test_a_rendered_reply_or_error_folds_back(wire_format, streams):
    original = wire_format.write_response(REPLY) | {"novel": "kept"}
    edited = wire_format.write_response(REPLY | {"content": [text("No."), CALL | {"input": {}}]}, original)
    message = fold(wire_format, *wire_format.render_response(edited, streams=streams))
    assert message["content"] == [text("No."), CALL | {"input": {}}] and edited["novel"] == "kept"
    with pytest.raises(ModelError, match="Too busy") as failure:
        fold(wire_format, *wire_format.render_error("overloaded_error", "Too busy", streams=streams))
    assert failure.value.transient


def test_openais_own_accumulators_take_the_rendered_streams():
    def answer(request):
        wire_format = format_for_path(request.url.path)
        content_type, body = wire_format.render_response(wire_format.write_response(REPLY), streams=True)
        return httpx2.Response(200, headers={"content-type": content_type}, content=body)

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = openai.OpenAI(api_key="none", base_url="http://127.0.0.1:9/v1", http_client=http_client)
    with client.chat.completions.stream(model="m", messages=[]) as events:
        said = events.get_final_completion().choices[0].message
    assert (said.content, json.loads(said.tool_calls[0].function.arguments)) == ("Looking.", CALL["input"])
    with client.responses.stream(model="m", input="Hi") as events:
        response = events.get_final_response()
    assert (response.output_text, json.loads(response.output[1].arguments)) == ("Looking.", CALL["input"])


TWO_CALLS = {
    "one index": [calling('{"n":1}', "f", index=0, id="a"), calling('{"n":2}', "f", index=0, id="b")],
    "no index": [calling('{"n"', "f", id="a"), calling(":1}"), calling('{"n":2}', "f", id="b")],
    "no index or id": [calling('{"n":1}', "f", id=""), calling('{"n":2}', "f", id="")],
    "interleaved, with names and ids repeated": [
        calling('{"n"', "f", index=0, id="a"),
        calling('{"n"', "f", index=1, id="b"),
        calling(":1}", "f", index=0, id="a"),
        calling(":2}", index=1, id="changed"),
    ],
}


@pytest.mark.parametrize("events", TWO_CALLS.values(), ids=TWO_CALLS)
def test_calls_are_told_apart_without_a_finish_reason(events):
    message = fold_chat(*events)
    assert [(block["name"], block["input"]) for block in message["content"]] == [("f", {"n": 1}), ("f", {"n": 2})]
    assert message["stop_reason"] == "tool_use"


def test_reasoning_details_are_joined_and_encrypted_ones_stay_whole():
    step = {"type": "reasoning.text", "index": 0, "format": "v1"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xx"}
    details = [step | {"text": "Let "}, step | {"text": "me."}, step | {"signature": "s"}, sealed, sealed]
    message = fold_chat(*(chunk({"reasoning_details": [each], "token_id": 5}) for each in details))
    joined = [step | {"text": "Let me.", "signature": "s"}, sealed, sealed]
    assert message["native"] == [{"role": "assistant", "content": None, "reasoning_details": joined}]
    assert message["content"][0]["thinking"] == "Let me."


def test_content_that_begins_as_parts_and_an_emoji_in_two_halves():
    thought = {"content": [{"type": "thinking", "thinking": [text("Hm")]}]}
    message = fold_chat(chunk(thought), chunk(thought), chunk({"content": "\ud83d"}), chunk({"content": "\ude42"}))
    assert message["content"] == [{"type": "thinking", "thinking": "HmHm", "signature": ""}, text("🙂")]


def test_usage_is_found_where_groq_puts_it_and_a_key_of_ones_own_costs_both_bills():
    counts = {"prompt_tokens": 5, "completion_tokens": 2}
    assert fold_chat(chunk({}, "stop", x_groq={"usage": counts}))["usage"] == {"input_tokens": 5, "output_tokens": 2}
    billed = counts | {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    assert fold_chat(chunk({}, "stop", usage=billed))["usage"]["cost"] == 5.25


def test_items_count_that_the_last_event_leaves_out():
    item = {"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "ls -l"}
    events = [{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": {}}]
    message = fold(FORMATS["responses"], "text/event-stream", stream(*events).body.encode())
    assert message["native"] == [item] and message["content"][0]["input"] == {"input": "ls -l"}
    assert FORMATS["responses"].write_response(message, {"output": [item]})["output"][0]["input"] == "ls -l"


def test_a_search_that_the_server_ran_itself_is_no_call():
    items = [
        {"type": kind, "call_id": None, "execution": "server"} for kind in ("tool_search_call", "tool_search_output")
    ]
    message = FORMATS["responses"].read_response({"output": items})
    assert message["stop_reason"] == "end_turn" and [block["type"] for block in message["content"]] == ["thinking"] * 2
