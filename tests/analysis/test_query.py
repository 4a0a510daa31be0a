import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.api import call
from tests.support.story import Story
from workbench.analysis.query import Query, word_for
from workbench.errors import InputError


@pytest.fixture(scope="module")
def story():
    story = Story()  # step 1
    story.invocation("load_skill", "Check the order.\nThen refund it.")
    story.reply(call("status", id="ORD-17", where={"city": "Seoul"}, rush=True))
    story.result("Not FOUND: see https://example.com", is_error=True, seconds=3)  # 5
    story.invocation("status", "찾았습니다", id="ORD-17", where={"city": "Seoul"}, rush=True)  # 7
    story.reply("Refunding.", call("refund", id="ORD-2"))  # 8, with no result yet
    return story


@pytest.mark.parametrize(
    ("query", "steps"),
    [
        ("tool:stat*", [5, 7]),
        ("tool:stat", []),
        ("Tool:status -is:error", [7]),
        ("input.id:ORD-1*", [5, 7]),
        ("input.where.city:Seoul input.rush:true", [5, 7]),
        ("is:write", [8]),
        ("repeat:>1", [7]),
        ("cost:>=$0.03", [7, 8]),
        ("time:>2", [5]),
        ("'not found'", [5]),
        ("not*example", [5]),
        ("found\\\\:", [5]),
        ("https://example.com", [5]),
        ("찾았", [7]),
        ("ord-7", [1]),
    ],
)
def test_search(story, query, steps):
    assert [step.number for step in Query.parse(query).search(story, story.history)] == steps


@pytest.mark.parametrize("word", ["tol:status", "is:broken", "repeat:many", "tool:"])
def test_a_bad_query_names_the_word_and_the_keys(word):
    with pytest.raises(InputError, match=f"{word}.*input.NAME"):
        Query.parse(f"fine {word}")


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("tool:input.is-*\\'\" >=1a\n한", max_size=20) | st.text())
def test_any_text_is_a_query_or_a_clear_error(story, text):
    try:
        found = Query.parse(text).search(story, story.history)
    except InputError as error:
        assert "query" in str(error)
    else:
        assert all(step in story.history.steps for step in found)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("a*\\:'\" \n#-", max_size=8))
def test_the_word_for_a_value_matches_that_value_alone(value):
    story = Story()
    story.reply(call("status", id=value), call("status", id=value + "a"))
    assert [each.call.index for each in Query.parse(word_for("input.id", value)).calls(story, story.history)] == [0]
