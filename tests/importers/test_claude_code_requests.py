"""A transcript's `api-request` rows."""

import hashlib
import json

import pytest

from workbench.importers.reading import read_session
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply

MARK = {"type": "ephemeral"}
SHAPE = {"system": [{"type": "text", "text": "Be brief. " * 500}], "tools": [{"name": "Read", "input_schema": {}}]}
OPENING = {"role": "user", "content": [{"type": "text", "text": "As it was sent: é"}]}


def digest(message):
    return hashlib.sha256(json.dumps(message, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def transcript(rounds):
    """Rows, and the messages of each request."""
    rows = [
        {"type": "user", "message": {"role": "user", "content": "As it was typed"}},
        {"type": "api-request-shape", "shapeHash": "shape", "shape": SHAPE},
        {"type": "api-request-blob", "hash": "opening", "message": OPENING},
    ]
    history, tail, sent = [OPENING], ["opening"], []
    for number in range(rounds):
        marks = [{"path": ["messages", len(history) - 1, "content", 0], "value": MARK}]
        request = {"id": f"r{number}", "shapeHash": "shape", "keep": len(history) - len(tail), "tail": tail}
        request |= {"params": {"model": "claude-opus-5-6", "max_tokens": 9, "betas": ["a", "b"]}, "cacheControl": marks}
        if number:
            request["base"] = f"r{number - 1}"
        last = history[-1]
        sent.append([*history[:-1], last | {"content": [last["content"][0] | {"cache_control": MARK}]}])
        use = {"type": "tool_use", "id": f"t{number}", "name": "Read", "input": {"n": number}}
        reply = {"role": "assistant", "content": [use]}
        result = {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": f"t{number}", "content": "x" * 900}],
        }
        rows.append({"type": "api-request", **request})
        rows.append({"type": "assistant", "requestRef": f"r{number}", "message": reply | {"id": f"m{number}"}})
        rows.append({"type": "user", "message": result})
        history += [reply, result]
        tail = [digest(reply), digest(result)]
    return rows, sent


def replies_of(rows, tmp_path):
    path = tmp_path / "run.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    session = read_session(path)
    return session, [step for step in session.path() if isinstance(step, Reply)]


def test_each_request_is_as_sent_and_stores_only_what_is_new(tmp_path):
    rows, sent = transcript(5)
    session, replies = replies_of(rows, tmp_path)
    for reply, messages in zip(replies, sent, strict=True):
        request = RequestBuilder(session).sent_for(reply)
        assert (
            request.data == {"model": "claude-opus-5-6", "max_tokens": 9, "stream": True, "messages": messages} | SHAPE
        )
        assert request.betas == ("a", "b")
    assert len(json.dumps(replies[-1].wire)) < 1600


@pytest.mark.parametrize(
    ("position", "change", "have_wire"),
    [
        (2, {"hash": "other"}, [False, False, False]),
        (6, {"base": "r1"}, [True, False, False]),
        (6, {"keep": 7}, [True, False, False]),
        (6, {"cacheControl": [{"path": ["messages", 2, "content", 4]}]}, [True, False, True]),
        (8, {"message": {"role": "user", "content": "Not what was sent"}}, [True, True, False]),
    ],
)
def test_a_request_that_is_not_all_there_is_not_passed_off_as_sent(position, change, have_wire, tmp_path):
    rows, sent = transcript(3)
    rows[position] |= change
    session, replies = replies_of(rows, tmp_path)
    assert [bool(reply.wire) for reply in replies] == have_wire
    for reply, messages in zip(replies, sent, strict=True):
        assert (RequestBuilder(session).sent_for(reply).data["messages"] == messages) == bool(reply.wire)
