"""The requests in a transcript are the ones that real Claude Code sent."""

from tests.programs.story import story_command, story_model
from tests.support.rules import blocks_of
from workbench.importers.reading import read_session
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply


def comparable(body):
    """Without the billing line and `metadata`, which no transcript has, and with all content as blocks."""
    messages = [message | {"content": blocks_of(message["content"])} for message in body["messages"]]
    system = [block for block in body["system"] if not block["text"].startswith("x-anthropic-billing")]
    return body | {"messages": messages, "system": system, "metadata": None}


def test_every_reply_has_the_request_that_the_model_got(claude_code):
    claude_code.api.model = story_model(claude_code)
    claude_code.execute(story_command(claude_code))
    claude_code.run("Thanks", "--continue")
    session = read_session(claude_code.transcript)
    received = [comparable(body) for body in claude_code.api.requests]
    replies = [step for step in session.path() if isinstance(step, Reply) and step.origin == "live"]
    assert len(replies) == len(received) - 1  # the request for the summary has no reply of its own
    for reply in replies:
        request = RequestBuilder(session).sent_for(reply)
        headers = claude_code.api.raw_requests[received.index(comparable(request.data))][1]
        assert ",".join(request.betas) == headers["anthropic-beta"]
