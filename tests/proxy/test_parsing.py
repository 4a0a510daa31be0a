"""The parser skips what it has read in the request before."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.providers.formats import FORMATS
from workbench.proxy.requests import RequestParser

MESSAGES = st.builds(dict, role=st.sampled_from(["user", "assistant"]), content=st.sampled_from(["a", "a],", "é"]))
CHANGES = st.tuples(st.integers(0, 6), st.lists(MESSAGES, max_size=8), st.sampled_from([None, None, 1]))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(CHANGES, min_size=3, max_size=6))
def test_a_request_is_read_the_same_whatever_came_before(changes):
    parser, history = RequestParser(FORMATS["messages"]), []
    for dropped, added, indent in changes:
        history = history[: max(0, len(history) - dropped)] + added
        body = json.dumps({"messages": history}, indent=indent).encode()
        parsed = parser.parse(body)
        assert ([json.loads(message.raw) for message in parsed.messages] if parsed else []) == history
