import json

import pytest
from msgspec.structs import replace

from tests.support.api import call
from tests.support.story import SHOP, Story, skill, tool
from workbench.analysis.context import IMAGE_TOKENS, breakdown, request_changes
from workbench.session.edits import edit_result
from workbench.session.request import Request, RequestBuilder

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}}


def request(story, spec=None):
    return RequestBuilder(story).build(story.path(), spec)


@pytest.fixture
def story():
    story = Story()
    story.invocation("status", '{"status":"shipping"}')
    return story


def test_the_breakdown_names_what_fills_the_window():
    spec = replace(SHOP, skills=(*SHOP.skills, skill("tone", "t" * 4000, "always"), skill("old", "o", "off")))
    story = Story(spec=spec)
    story.invocation("status", "s" * 8000)
    story.reply(call("load_skill", name="refunds"))
    story.result("r" * 2000)
    parts = breakdown(request(story), spec)
    assert [(part.kind, part.name, round(part.tokens, -2)) for part in parts[:3]] == [
        ("results", "status", 2000),
        ("skill", "tone", 1000),
        ("skill", "refunds", 500),
    ]
    assert {(part.kind, part.name) for part in parts[3:]} == {
        ("prompt", ""),
        ("tool", "status"),
        ("tool", "refund"),
        ("messages", "user"),
        ("messages", "assistant"),
    }
    assert sum(part.tokens for part in parts) == pytest.approx(request(story).tokens, rel=0.03)


def test_an_image_is_not_counted_by_its_bytes_and_the_first_one_breaks_the_cache(story):
    before = request(story)
    story.invocation("status", [IMAGE])
    assert breakdown(request(story), SHOP)[0].tokens == pytest.approx(IMAGE_TOKENS, abs=100)
    assert "images" in request_changes(before, request(story)).cache_break


def test_appending_changes_nothing_even_inside_the_last_message(story):
    before = request(story)
    story.user("Hurry")
    story.reply("It ships.")
    found = request_changes(before, request(story))
    assert (found.changes, found.appended, found.cache_break) == ([], 2, "")


def test_going_back_keeps_the_cache(story):
    shorter = request(story)
    story.reply("It ships.")
    found = request_changes(request(story), shorter)
    assert ([change.title for change in found.changes], found.cache_break) == (["message 4 removed"], "")


def test_an_edited_result_is_shown_as_a_diff_and_breaks_the_cache_there(story):
    before = request(story)
    edit_result(story, story.branch, story.history.invocations[0], '{"status":"lost"}')
    story.reply("It is lost.")
    found = request_changes(before, request(story))
    [change] = found.changes
    assert [line for line in change.lines if line[0] in "+-"] == ['-  "status": "shipping"', '+  "status": "lost"']
    assert found.appended == 1
    assert "message 3 changed" in found.cache_break


@pytest.mark.parametrize(
    ("fields", "titles", "cause"),
    [
        ({"model": "other"}, ["model changed"], "model changed"),
        ({"prompt": "New."}, ["prompt changed"], "prompt changed"),
        (
            {"prompt": "New.", "tools": (tool("status", "Finds it."), SHOP.tools[1])},
            ["tool status changed", "prompt changed"],
            "tool status changed",
        ),
        ({"tools": SHOP.tools[::-1]}, ["order of the tools changed"], "order of the tools"),
        ({"options": {"output_config": {"effort": "low"}}}, ["option output_config added"], "effort changed"),
        ({"options": {"max_tokens": 5}}, ["option max_tokens changed"], ""),
    ],
)
def test_the_earliest_change_is_the_one_that_broke_the_cache(story, fields, titles, cause):
    found = request_changes(request(story), request(story, replace(SHOP, **fields)))
    assert [change.title for change in found.changes] == titles
    assert cause in found.cache_break
    assert bool(found.cache_break) == bool(cause)


def test_tools_that_codex_sends_as_an_item_are_counted():
    tools = [{"type": "namespace", "name": "functions", "tools": [{"name": "exec", "description": "Run. " * 1000}]}]
    items = [{"type": "additional_tools", "role": "developer", "tools": tools}, {"role": "user", "content": "Hi"}]
    sent = Request("gpt-6", json.dumps({"input": items}).encode(), format="responses")
    largest = breakdown(sent, SHOP)[0]
    assert (largest.kind, largest.name) == ("tool", "exec") and largest.tokens == pytest.approx(sent.tokens, rel=0.1)
