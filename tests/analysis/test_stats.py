import time

import msgspec
import pytest

from tests.support.api import call
from tests.support.story import SHOP, Story
from workbench.analysis.stats import collect
from workbench.session.edits import edit_arguments, edit_result, write_reply
from workbench.session.steps import Stop
from workbench.session.tree import Session


def test_nothing_gives_a_document_without_rates():
    document = msgspec.json.decode(msgspec.json.encode(collect([])))
    assert (document["tools"], document["abort_rate"], document["usage"]["cache_hit_rate"]) == ({}, None, None)


def test_calls_are_counted_with_rejected_ones_and_sub_agents():
    story = Story()
    story.reply(call("stauts"), call("billing"), call("refund"))
    story.result("No such tool", 0, is_error=True, outcome="rejected")
    story.user("Find it", scope="/1")
    story.reply(call("ledger"), scope="/1")
    story.result("Down", scope="/1", is_error=True)
    story.result("Not found", 1)
    tools = msgspec.json.decode(msgspec.json.encode(collect([story])))["tools"]
    assert {name: (each["calls"], each["errors"], each["success_rate"]) for name, each in tools.items()} == {
        "stauts": (1, 1, 0),
        "billing": (1, 0, 1),
        "ledger": (1, 1, 0),
        "refund": (1, 0, None),
    }
    assert tools["stauts"]["rejected"] == 1


def test_forks_edits_and_reuses_count_nothing_again():
    story = Story()
    story.invocation("status")
    story.reply("It ships.")
    before = collect([story])
    story.rerun_recorded()
    edit_result(story, story.branch, story.history.invocations[0], "Timed out", is_error=True)
    write_reply(story, story.branch, "", [("refund", {})])
    edit_arguments(story, story.branch, story.history.invocations[0].call, {"id": 1})
    assert collect([story]) == before
    story.fork_after(story.history.messages[0])
    story.reply(call("status"))
    after = collect([story])
    assert (after.tools["status"].calls, after.usage.input_tokens, after.depths) == (2, 300, {1: 1, 2: 1})


def test_a_session_continued_in_a_copy_counts_once_in_either_order(tmp_path):
    story = Story()
    story.save_to(tmp_path / "first.jsonl")
    story.invocation("status")
    story.save_to(tmp_path / "second.jsonl")
    story.invocation("status")
    story.reply("Done.")
    story.close()
    for names in (("first", "second"), ("second", "first", "second")):
        stats = collect(Session.read(tmp_path / f"{name}.jsonl") for name in names)
        assert (stats.tools["status"].calls, stats.usage.model_calls, stats.depths) == (2, 3, {3: 1})


def test_times_are_those_of_real_runs():
    story = Story()
    for seconds in range(1, 21):
        story.reply(call("status"))
        story.result("ok", seconds=seconds)
    story.reply(call("status"))
    story.result("ok", origin="cached", seconds=0.001)
    status = collect([story]).tools["status"]
    assert (status.p50_seconds, status.p95_seconds, status.cached) == (10, 19, 1)


def test_aborts_go_by_cause_and_pauses_are_none():
    stories = []
    for reasons in (["api_error", "api_error"], ["repeats"], ["breakpoint", "approval", "thinking_rejected"], []):
        stories.append(story := Story())
        story.invocation("status")
        for reason in reasons:
            story.add(Stop(reason=reason, message=""))
    stats = collect(stories)
    assert stats.abort_rate == 0.5
    assert {cause: (a.count, a.rate) for cause, a in stats.aborts.items()} == {
        "api_error": (2, 0.25),
        "repeats": (1, 0.25),
    }


def test_an_unknown_price_is_never_zero():
    story = Story()
    story.reply("Hi.", usage={"input_tokens": 10, "cache_read_input_tokens": 90}, cost=0.25)
    story.user("Again")
    story.reply("Hi.", model="local", cost=None)
    stats = collect([story])
    assert (stats.models["local"].cost, stats.models["local"].dollars) == (None, "unknown")
    assert (stats.usage.dollars, stats.usage.cache_hit_rate) == ("$0.25 + unknown", pytest.approx(0.45))


def test_skill_loads_count_the_tool_and_the_habit_of_reading_the_file():
    story = Story()
    story.reply(call("load_skill", name="refunds"), call("load_skill", name="missing"))
    story.result(SHOP.skills[0].body, 0)
    story.result("No such skill", 1, is_error=True)
    story.invocation("read_file", SHOP.skills[0].body, path="notes.md")
    story.rerun_recorded()
    assert collect([story]).skill_loads == {"refunds": 2}


def test_a_rise_shows_by_day():
    story = Story()
    for day, failed in ((2, True), (1, False)):
        noon = time.mktime((2027, 1, day, 12, 0, 0, 0, 0, -1))
        story.user("Again", at=noon)
        story.reply(call("status"), at=noon)
        story.result("?", is_error=failed, at=noon)
    days = collect([story]).days
    assert [(date, day.runs, day.error_rate, day.usage.cost) for date, day in days.items()] == [
        ("2027-01-01", 1, 0, 0.01),
        ("2027-01-02", 1, 1, 0.01),
    ]
