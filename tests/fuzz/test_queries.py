"""The query language: any text is a query or a clear error, and a query means what it says."""

import re
import shlex
from contextlib import suppress

from hypothesis import strategies as st

from tests.fuzz.seeded import fuzz
from tests.support.api import call
from tests.support.story import Story
from workbench.analysis.query import Query, word_for
from workbench.errors import InputError

KEYS = ["tool:", "input.", "input.a:", "meta.", "meta.a:", "skill:", "said:", "repeat:", "cost:", "time:", "is:"]
MARKS = [*"-*:\\'\" .,[]{}<>=$#\n\0", "é", "e\u0301", "ß", "İ", "²", "\ud83d", "1", "1e999", "a", "error", "null"]
queries = st.lists(st.sampled_from(KEYS + MARKS), max_size=12).map("".join)
texts = st.lists(st.sampled_from([mark for mark in MARKS if mark != "\ud83d"]), max_size=6).map("".join)
plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(plain, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2))


def matches(query, value):
    story = Story()
    story.reply(call("look", a=value))
    parsed = Query.parse(query)
    parsed.search(story, story.branch.history)
    parsed.unknown_names([])
    return bool(parsed.calls(story, story.branch.history))


@fuzz(200, query=queries, value=values)
def test_any_text_is_a_query_or_is_refused(query, value):
    with suppress(InputError):
        matches(query, value)


@fuzz(150, value=values)
def test_the_word_written_for_a_value_matches_it_and_its_negation_does_not(value):
    word = word_for("input.a", value)
    assert matches(word, value) and matches(f"tool:look {word} {word}", value)
    assert not matches(f"-{word}", value)
    assert not matches(word, [value, "more"])


@fuzz(150, pattern=st.text("ab*", min_size=1, max_size=6), value=st.text("ab", max_size=6))
def test_a_wildcard_matches_as_a_regular_expression_would(pattern, value):
    expected = re.fullmatch(pattern.replace("*", ".*"), value) is not None
    assert matches(shlex.quote(f"input.a:{pattern}"), value) == expected
