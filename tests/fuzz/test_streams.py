"""The three stream folders, on streams from the test servers' own writers."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import strategies as st

from tests.fuzz.seeded import fuzz, mangle, randoms
from tests.importers.checks import continued
from tests.support.api import Say, events_of, text
from tests.support.openai_api import OpenAIApi
from tests.support.story import Story
from workbench.errors import WorkbenchError
from workbench.providers.anthropic.stream import reply_from_message
from workbench.providers.backend import ModelError
from workbench.providers.formats import FORMATS

PIECES = ["a", " ", "\n", "\r", "é", "😀", "\u2028", '"', "\\", "{", "}", "data: ", "[DONE]"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
arguments = st.dictionaries(texts, texts | st.integers() | st.dictionaries(texts, texts, max_size=1), max_size=2)
calls = st.lists(st.tuples(st.sampled_from(["look", "pay"]), arguments), max_size=3)
replies = st.tuples(texts.map(lambda said: f"So {said}."), calls)
each_format = pytest.mark.parametrize("name", FORMATS)


@pytest.fixture(scope="module")
def events_for():
    """A function from a format and a reply to the events of its stream."""
    server = OpenAIApi()

    def events(name, reply):
        said, made = reply
        uses = [{"type": "tool_use", "id": f"t{n}", "name": tool, "input": it} for n, (tool, it) in enumerate(made)]
        say = Say([text(said), *uses])
        if name == "messages":
            message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": say.content}
            return list(events_of(message | {"stop_reason": "tool_use" if uses else "end_turn", "usage": say.usage}))
        server.say(say)
        body = {"model": "m", "stream": True, FORMATS[name].entries_field: [{"role": "user", "content": "Hi"}]}
        raw = server.answer(FORMATS[name].path, {}, json.dumps(body)).body
        lines = (raw if isinstance(raw, str) else raw.decode()).split("\n")
        return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]

    yield events
    server.stop()


def stream_of(events, random):
    """Server-sent events in any of the spellings that servers use."""
    ending, space = random.choice(["\n", "\r\n"]), random.choice(["", " "])
    escapes = random.choice([True, False])
    lines = random.choice([[], [], [": a comment", ""], ["retry: 5", ""]])
    for event in events:
        lines += [f"data:{space}{json.dumps(event, ensure_ascii=escapes)}", ""]
    return (random.choice(["", "\ufeff"]) + ending.join(lines) + ending).encode(errors="surrogatepass")


def fold(name, body, random):
    """The message of a body that arrives in random pieces, and the text that was shown on the way."""
    shown = []
    folder = FORMATS[name].accumulator("text/event-stream", lambda kind, piece: shown.append((kind, piece)))
    cuts = random.choices(range(len(body) + 1), k=random.choice([0, 3, 300]))
    for start, end in pairwise([0, *sorted(cuts), len(body)]):
        folder.feed(body[start:end])
    message = FORMATS[name].read_response(folder.response())
    return message, "".join(piece for kind, piece in shown if kind == "text")


def reply_in(message):
    blocks = message["content"]
    said = "".join(block["text"] for block in blocks if block["type"] == "text")
    return said, [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]


@each_format
@fuzz(30, reply=replies, random=randoms)
def test_any_spelling_and_any_chunking_give_the_reply(events_for, name, reply, random):
    message, shown = fold(name, stream_of(events_for(name, reply), random), random)
    assert (reply_in(message), shown) == (reply, reply[0])
    rendered = FORMATS[name].render_response(FORMATS[name].write_response(message), streams=True)
    assert reply_in(fold(name, rendered.body, random)[0]) == reply


@each_format
@fuzz(30, reply=replies, random=randoms)
def test_a_stream_that_breaks_off_never_passes_for_a_shorter_reply(events_for, name, reply, random):
    body = stream_of(events_for(name, reply), random)
    with suppress(ModelError):
        assert reply_in(fold(name, body[: random.randrange(len(body))], random)[0]) == reply


@each_format
@fuzz(100, random=randoms)
def test_a_mangled_stream_is_an_error_of_ours_or_a_reply_that_can_be_sent_back(events_for, name, random):
    events = json.loads(json.dumps(events_for(name, ("So.", [("look", {"a": 1})]))))
    mangle(events, random)
    with suppress(WorkbenchError):
        message, _ = fold(name, stream_of(events, random), random)
        story = Story()
        story.add(reply_from_message(message), story.head)
        continued(story)
