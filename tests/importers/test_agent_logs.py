"""Codex rollouts and pi sessions."""

import json

import pytest

from tests.importers.checks import check_every_branch, continued, of_kind, opened, outline, write_lines
from workbench import read_runs
from workbench.analysis.stats import collect
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.session.steps import Reply, Result, Stop
from workbench.session.wire import request_body

TIME = "2026-01-02T03:04:05Z"


def row(row_type, **payload):
    return {"timestamp": TIME, "type": row_type, "payload": payload}


def said(role, text):
    return row("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def call(call_id):
    return row("response_item", type="function_call", name="shell", arguments='{"cmd": "ls"}', call_id=call_id)


def output(call_id, text):
    return row("response_item", type="function_call_output", call_id=call_id, output=text)


def tokens(total):
    last = {"input_tokens": 100, "cached_input_tokens": 40, "output_tokens": 7}
    return row("event_msg", type="token_count", info={"total_token_usage": {"n": total}, "last_token_usage": last})


ROLLOUT = [
    row("session_meta", id="s1", base_instructions={"text": "Be brief."}),
    row("response_item", type="additional_tools", tools=[{"tools": [{"type": "custom", "name": "exec"}]}]),
    said("developer", "Be brief."),
    said("user", "<environment_context>bash</environment_context>"),
    row("turn_context", model="gpt-5"),
    said("user", "Tidy up."),
    *(call("a"), call("b"), output("a", "Exit code: 0\nOutput:\nExit code: 1"), output("b", "No.")),
    row("event_msg", type="exec_command_end", call_id="b", exit_code=3),
    *(tokens(1), tokens(1)),
    row("compacted", replacement_history=[said("user", "So far: two calls.")["payload"]]),
    *(call("c"), output("c", "Wall time: 1 seconds\nProcess exited with code 2\n"), tokens(2)),
    *(said("assistant", "Done."), tokens(3)),
]


def test_a_compacted_rollout_keeps_every_call(tmp_path):
    session = read_session(write_lines(tmp_path / "log", ROLLOUT))
    assert outline(session.path()) == "setup notice user reply result result notice reply result reply"
    assert [result.is_error for result in of_kind(session, Result)] == [False, True, True]
    usage = {"input_tokens": 60, "output_tokens": 7, "cache_read_input_tokens": 40}
    assert [(reply.model, reply.usage) for reply in of_kind(session, Reply)] == [("gpt-5", usage)] * 3
    assert (session.problems, session.setups[0].meta, session.setups[0].spec.prompt) == ([], {"id": "s1"}, "Be brief.")
    sent = json.dumps(continued(session))
    assert "So far" in sent
    assert "Tidy up" not in sent


def test_unknown_rows_are_counted(tmp_path):
    session = read_session(write_lines(tmp_path / "log", [*ROLLOUT, row("novel"), row("novel")]))
    assert session.problems == ["log was read without its rows of the unknown type 'novel': 2 left out."]


def entry(entry_id, parent, role, content, **fields):
    message = {"role": role, "content": content} | fields
    return {"type": "message", "id": entry_id, "parentId": parent, "timestamp": TIME, "message": message}


PI_CALL = [{"type": "toolCall", "id": "a", "name": "bash", "arguments": {"command": "ls"}}]
PI_USAGE = {"input": 60, "output": 7, "cost": {"total": 0.5}}
PI_SESSION = [
    {"type": "session", "version": 3, "id": "s1", "timestamp": TIME, "cwd": "/shop"},
    entry("0", None, "system", "", sections={"a": "Be brief."}, toolsAdded=[{"name": "bash", "parameters": {}}]),
    entry("1", "0", "user", "Hello."),
    entry("2", "1", "assistant", [], stopReason="error", errorMessage="Overloaded."),
    entry("3", "1", "user", "Tidy up."),
    entry("4", "3", "assistant", PI_CALL, stopReason="toolUse", model="m", usage=PI_USAGE),
    entry("5", "4", "toolResult", [{"type": "text", "text": "No."}], toolCallId="a", isError=True, durationMs=20),
    {"type": "compaction", "id": "6", "parentId": "5", "summary": "A greeting.", "firstKeptEntryId": "3"},
]


def test_a_pi_session_keeps_its_branches_and_what_compaction_kept(tmp_path):
    session = read_session(write_lines(tmp_path / "log", PI_SESSION))
    assert [stop.message for stop in of_kind(session, Stop)] == ["Overloaded."]
    assert (len(session.branches), session.problems) == (2, [])
    assert outline(session.path()).endswith("reply result notice user reply result")
    assert {(result.is_error, result.seconds) for result in of_kind(session, Result)} == {(True, 0.02)}
    assert [reply.cost for reply in of_kind(session, Reply)] == [0.5, None]
    assert collect([session]).tools["bash"].calls == 1
    body = continued(session)
    assert body["system"] == "Be brief."
    assert "Hello." not in json.dumps(body)
    check_every_branch(session)


def context_edit(entry_id, parent, target, content):
    replacement = None if content is None else {"content": content}
    return {"type": "context_edit", "id": entry_id, "parentId": parent, "targetId": target, "replacement": replacement}


@pytest.mark.parametrize("last", ["5", "6"], ids=["plain", "after a compaction"])
@pytest.mark.parametrize(
    ("target", "content", "sent"),
    [
        ("5", [{"type": "text", "text": "Hidden."}], ["Tidy up.", "ls", "Hidden."]),
        ("3", "Clean up.", ["Clean up.", "ls", "No."]),
        ("4", None, ["Tidy up."]),
        ("4", "I looked.", ["Tidy up.", "I looked."]),
    ],
)
def test_a_context_edit_changes_later_requests_and_not_the_history(tmp_path, last, target, content, sent):
    rows = [*PI_SESSION, context_edit("7", last, target, "Overruled."), context_edit("8", "7", target, content)]
    session = read_session(write_lines(tmp_path / "log", rows))
    messages = json.dumps(continued(session)["messages"])
    words = ["Tidy up.", "Clean up.", "ls", "I looked.", "No.", "Hidden.", "Overruled."]
    assert [each for each in words if f'"{each}"' in messages] == sent
    assert session.problems == [] and {result.text for result in of_kind(session, Result)} == {"No."}
    check_every_branch(session)


def test_pi_messages_outside_a_session_keep_their_calls(tmp_path):
    session = opened(tmp_path, {"messages": [each["message"] for each in PI_SESSION[4:7]]})
    assert outline(session.path()) == "setup user reply result"


@pytest.mark.parametrize(("rows", "name"), [(ROLLOUT[:1], "a Codex rollout"), (PI_SESSION[:1], "a pi session")])
def test_a_log_without_messages_is_refused_by_name(tmp_path, rows, name):
    with pytest.raises(InputError, match=f"is {name}, but"):
        read_session(write_lines(tmp_path / "log", rows))


def test_a_rollback_leaves_its_turns_on_a_branch_and_out_of_later_requests(tmp_path):
    rows = ROLLOUT[:5]
    for text in ("Kept.", "Undone.", "Also undone."):
        rows += [said("user", text), said("assistant", f"After {text}")]
    rows += [row("event_msg", type="thread_rolled_back", num_turns=2), said("user", "New."), said("assistant", "Yes.")]
    session = read_session(write_lines(tmp_path / "log", rows))
    messages = [[message.text for message in branch.history.messages] for branch in session.branches]
    assert (messages, session.problems) == ([["Kept.", "Undone.", "Also undone."], ["Kept.", "New."]], [])
    assert session.branch is session.branches[1]
    sent = [item["content"][0]["text"] for item in json.loads(request_body(session.steps, session.head))["input"][3:]]
    assert sent == ["Kept.", "After Kept.", "New."]


def test_a_summary_is_paid_for_and_the_calls_that_it_kept_count_once(tmp_path):
    rows = [*PI_SESSION[:-1], PI_SESSION[-1] | {"usage": {"input": 1000, "cost": {"total": 2}}}]
    assert "such as a summary's: 1 left out" in read_session(write_lines(tmp_path / "log", rows)).problems[0]
    file = write_lines(tmp_path / "log", [*rows, entry("7", "6", "assistant", "Done.", model="m", usage=PI_USAGE)])
    assert read_session(file).branch.history.spend.input_tokens == 1120
    run = read_runs(file).rows[-1]
    assert (run.calls, run.errors, run.cost) == (1, 1, 3)
