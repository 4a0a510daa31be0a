"""Odd values come back as they were or are spelled out, and what is past a limit is refused by name."""

import json
import math
import os
import resource
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import COMMAND
from tests.support.api import Raw, Say, call, events_of, sse, text
from tests.support.story import Story
from workbench.errors import InputError, StorageError
from workbench.providers import network
from workbench.session import file, values
from workbench.session.edits import edit_arguments, shorten_oldest_results
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply, Result, User
from workbench.session.tree import Session
from workbench.session.values import MAX_NESTING, Unstorable

ECHO = '''
from workbench import tool

@tool(read_only=True)
def echo(value=None):
    """Say what arrived."""
    return repr(value)
'''


def nested(depth):
    return "[" * depth + "]" * depth


def message_with(content, **fields):
    return {"model": "claude-sonnet-5-6", "content": content, "stop_reason": "end_turn", "usage": {}} | fields


def stream_of(*events):
    return Raw(b"".join(map(sse, events)), content_type="text/event-stream")


def calling_echo_with(value):
    first, start, *_, stop, delta, last = events_of(message_with([call("echo")], stop_reason="tool_use"))
    arguments = {"type": "input_json_delta", "partial_json": f'{{"value": {value}}}'}
    return stream_of(first, start, {"type": "content_block_delta", "index": 0, "delta": arguments}, stop, delta, last)


def assert_reopens_equal(session):
    again = Session.read(session.file)
    assert (again.steps, again.problems) == (session.steps, [])


async def test_a_tool_gets_the_models_very_arguments_or_is_not_run(api, shop):
    rig = await shop({"tools/echo.py": ECHO})
    for value in ["9" * 400, "-0.0", "1e+308", r'"\u0000\u2028\ud83d\ude00"', nested(MAX_NESTING - 1)]:
        api.say(calling_echo_with(value))
        assert await rig.ask() is None
        assert rig.results[-1].text == repr(json.loads(value))
    for value in ["NaN", "-Infinity", "1e999", "9" * 5000, nested(MAX_NESTING), nested(100_000)]:
        api.say(calling_echo_with(value))
        assert await rig.ask() is None
        assert (rig.results[-1].outcome, rig.invocations[-1].call.input) == ("rejected", f'{{"value": {value}}}')
    assert_reopens_equal(rig.session)


def with_block(block, *deltas):
    first, *last = events_of(message_with([]))
    start = {"type": "content_block_start", "index": 0, "content_block": block}
    return stream_of(first, start, *({"type": "content_block_delta", "index": 0, "delta": d} for d in deltas), *last)


async def test_a_malformed_reply_fails_the_call_and_poisons_nothing(api, shop):
    rig = await shop()
    contents = ["", {}, ["words"], [None], [{}], [{"type": ["text"]}], [{"type": "text", "text": 5}]]
    contents.append([{"type": "novel", "value": json.loads(nested(500))}])
    answers = [Raw(json.dumps(message_with(content))) for content in contents]
    answers += [stream_of({"type": "message_start", "message": message_with(each)}) for each in contents[2:]]
    answers += [with_block(text(""), {"type": "text_delta", "text": odd}) for odd in (5, None, [])]
    answers.append(with_block({"type": "text", "text": 5}, {"type": "text_delta", "text": "a"}))
    for answer in answers:
        api.say(answer)
        assert (await rig.ask()).failed
    assert await rig.run() is None
    assert_reopens_equal(rig.session)


async def test_odd_usage_does_not_cost_the_reply(api, shop):
    rig = await shop()
    for count in [10**400, -1, math.nan, "many", None, [], True]:
        api.say(Say([text("Fine.")], usage={"input_tokens": count, "output_tokens": 1}))
        assert await rig.ask() is None
    assert math.isfinite(rig.history.spend.cost) and 0 < rig.history.spend.tokens < 100
    assert_reopens_equal(rig.session)


async def test_settings_that_json_lacks_are_recorded_once_and_sent_as_recorded(api, shop):
    server_tools = 'server_tools = [{ type = "novel", name = "novel", since = 2030-01-31, most = inf }]'
    rig = await shop({"workbench.toml": f"{server_tools}\n[tools.get_order_status]\ntimeout = inf\ncache_ttl = inf"})
    api.say(call("get_order_status", order_id="A"))
    assert await rig.ask() is None
    rig.reopen()
    assert (len(rig.session.setups), rig.session.problems) == (1, [])
    assert rig.runner.requests.sent_for(rig.history.steps[-1]).body == api.raw_requests[-1][2]


async def test_a_write_whose_result_cannot_be_kept_is_known_to_have_run(api, shop, monkeypatch):
    rig = await shop(
        {"tools/big.py": 'from workbench import tool\n@tool\ndef big():\n    return "x" * 20_000'}, ["all"]
    )
    monkeypatch.setattr(values, "MAX_RECORD_BYTES", 10_000)
    api.say(call("big"))
    assert await rig.ask() is None
    assert "big ran. The result cannot be kept" in rig.results[0].text
    assert not rig.session.writes.unfinished


leaves = st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters()) | st.binary() | st.dates()
anything = st.recursive(
    leaves | st.sampled_from([10**400, "\udc80", object()]),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(st.characters()) | st.integers(), inner),
    max_leaves=6,
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(value=anything, place=st.integers(0, 3))
def test_a_step_is_refused_or_read_back_just_as_it_is_held(tmp_path_factory, value, place):
    story = Story()
    story.save_to(tmp_path_factory.mktemp("odd") / "s.jsonl")
    steps = [
        Reply(content=[call("status", value=value)], stop_reason="tool_use"),
        Reply(content=[value], stop_reason="end_turn", cost=value if isinstance(value, float) else None),
        Result(content=value),
        User(content=[{"type": value}]),
    ]
    try:
        story.add(steps[place])
    except Unstorable as error:
        assert "cannot be kept in a session" in str(error) and len(story.steps) == 2
    assert_reopens_equal(story)
    assert RequestBuilder(story).build(story.path()).data["messages"]


def test_numbers_that_json_lacks_are_spelled_out_and_never_null():
    story = Story()
    story.invocation("status")
    edited = edit_arguments(
        story, story.branch, story.history.invocations[0].call, {"values": [math.nan, -math.inf, "\udc80"]}
    )
    assert edited.calls[0].input == {"values": ["NaN", "-Infinity", "\\udc80"]}


def test_an_edit_that_is_refused_leaves_no_branch():
    story = Story()
    story.invocation("status")
    with pytest.raises(InputError, match="nested more than"):
        edit_arguments(story, story.branch, story.history.invocations[0].call, {"value": json.loads(nested(200))})
    assert len(story.branches) == 1


def test_a_line_that_is_nested_too_deep_is_skipped_by_name(tmp_path):
    story = Story()
    story.save_to(tmp_path / "s.jsonl")
    story.flush()
    with story.file.open("a") as saved:
        for depth in (200, 100_000):
            print(f'{{"kind":"user","id":9,"content":[{{"type":"text","x":{nested(depth)}}}]}}', file=saved)
        print(json.dumps({"kind": "user", "id": 9, "content": [], "scope": "/0" * 5000}), file=saved)
    again = Session.read(story.file)
    assert (again.steps, len(again.problems)) == (story.steps, 3)


async def test_a_request_over_32_mb_is_not_sent_and_can_be_shortened(api, shop):
    rig = await shop({"workbench.toml": "[tools.get_order_status]\nmax_result_chars = 50_000_000"})
    api.say(call("get_order_status", order_id="A"))
    await rig.ask(mode="action")
    rig.session.add(Result(content="x" * 2**25))
    stop = await rig.run()
    assert (stop.reason, len(api.requests)) == ("prompt_too_long", 1) and "the API takes 32" in stop.message
    shorten_oldest_results(rig.session, rig.session.branch)
    assert await rig.run() is None


async def test_a_stream_without_end_is_cut_off(api, shop, monkeypatch):
    monkeypatch.setattr(network, "MAX_BODY_BYTES", 10_000)
    rig = await shop()
    api.say("word " * 2000)
    assert "went on past" in (await rig.ask()).message


async def test_a_full_session_begins_nothing_and_never_grows_past_what_can_be_opened(api, shop, monkeypatch):
    rig = await shop(approve=["all"])
    api.say(call("issue_refund", order_id="A"))
    await rig.ask(mode="action")
    monkeypatch.setattr(file, "FULL_BYTES", 100)
    monkeypatch.setattr(file, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="is full"):
        await rig.run()
    with pytest.raises(StorageError, match="limit"):
        rig.runner.send("x" * 10_000)
    assert (rig.ledger, Session.read(rig.session.file).problems) == ([], [])


@pytest.mark.parametrize(("size", "said"), [(10**11, "The limit is 1000 MB"), (9 * 10**8, "line of more than 320 MB")])
def test_a_huge_file_or_line_is_refused_within_a_cap_on_memory_and_time(size, said, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (8 * 10**8,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    story = Story()
    story.save_to(tmp_path / "s.jsonl")
    story.flush()
    os.truncate(story.file, size)  # sparse, so it takes no room
    done = subprocess.run([COMMAND, "replay", story.file], capture_output=True, text=True, preexec_fn=cap)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
