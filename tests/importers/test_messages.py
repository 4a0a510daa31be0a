"""Anthropic, OpenAI and LangChain messages."""

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from tests.importers.checks import check_every_branch, continued, list_price, of_kind, opened, outline, write_lines
from workbench.importers.reading import read_session
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import spec_from_request
from workbench.providers.prices import cost_of
from workbench.session.paths import pending_calls
from workbench.session.steps import Notice, Reply, Result, text_of
from workbench.session.tree import Session

ASK = {"role": "user", "content": "Weather?"}
ANSWER = {"role": "assistant", "content": "Sunny."}


def uses(*ids):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": i, "name": "look", "input": {}} for i in ids]}


def results(*ids):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": i, "content": i} for i in ids]}


def test_a_blueprint_keeps_what_a_later_request_may_hold():
    tools = [
        {"name": "look", "input_schema": {"type": "object"}},
        {"name": "web_search", "type": "web_search_20250305"},
        {"name": "bash", "type": "bash_20250124"},
        {"type": "mcp_toolset", "mcp_server_name": "theirs"},
    ]
    kept = {"max_tokens": 99, "thinking": {"type": "adaptive"}}
    dropped = {"stream": True, "top_k": 1, "metadata": {"a": 1}, "tool_choice": {"type": "any"}, "mcp_servers": [{}]}
    spec = spec_from_request({"model": "m", "system": "Be brief.", "tools": tools} | kept | dropped)
    assert (spec.model, spec.prompt, spec.options, spec.external) == ("m", "Be brief.", kept, True)
    assert [tool.definition for tool in spec.tools] == tools[:3]
    assert [tool.kind for tool in spec.tools] == ["external", "server", "external"]


def add_messages(session, messages, parent, scope):
    writer = StepWriter(session, parent, scope, pending_calls(session.path(parent), scope))
    for message in messages:
        writer.message(message)
    return writer.tip


@pytest.mark.parametrize("scope", ["", "/0"])
def test_results_answer_a_reply_that_was_added_earlier(scope):
    session = Session()
    asked = add_messages(session, [ASK, uses("a", "b")], 0, scope)
    tip = add_messages(session, [results("b", "a"), ANSWER], asked, scope)
    assert [(result.index, result.text) for result in of_kind(session, Result)] == [(1, "b"), (0, "a")]
    assert {step.scope for step in session.path(tip)} == {scope}
    assert outline(session.path(add_messages(session, [results("a")], asked, scope))).count("fork") == 1


def test_injected_text_and_a_result_without_a_call_are_notices(tmp_path):
    answered = results("a", "stray")
    answered["content"].append({"type": "text", "text": "Two tries left."})
    session = opened(tmp_path, [ASK, uses("a"), answered, {"role": "system", "content": "Hurry."}, ANSWER])
    assert outline(session.path()) == "setup user reply result notice notice notice reply"
    assert "stray" in of_kind(session, Notice)[0].text
    check_every_branch(session)


def test_a_reply_in_pieces_keeps_all_its_calls(tmp_path):
    session = opened(tmp_path, [ASK, uses("a"), uses("a"), results("a"), results("a")])
    assert [result.index for result in of_kind(session, Result)] == [0, 1]


def test_unknown_blocks_stay_and_malformed_ones_become_text(tmp_path):
    session = opened(tmp_path, [ASK, {"role": "assistant", "content": [{"type": "new", "x": 1}, {"text": 5}, "hi"]}])
    assert of_kind(session, Reply)[0].content == [
        {"type": "new", "x": 1},
        {"type": "text", "text": '{"text": 5}'},
        {"type": "text", "text": "hi"},
    ]


def test_a_paused_turn_continues_and_a_server_call_has_one_result(tmp_path):
    call = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    session = opened(tmp_path, [ASK, ANSWER | {"content": [call]}, ANSWER | {"content": [found, call, found, found]}])
    assert [reply.stop_reason for reply in of_kind(session, Reply)] == ["pause_turn", "end_turn"]
    assert continued(session)["messages"][1]["content"][:4] == [call, found, call, found]


def test_an_openai_request_continues_as_a_messages_request(tmp_path):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    call = {"id": "functions.look:0", "type": "function", "function": {"name": "look", "arguments": '{"city": "서울"}'}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [picture]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "functions.look:0", "content": [{"type": "cloud"}]},
        {"role": "assistant", "content": None, "function_call": {"name": "old", "arguments": "{oops"}},
        {"role": "function", "name": "old", "content": "bad"},
    ]
    tools = [{"type": "function", "function": {"name": "look", "parameters": schema}}]
    record = {"id": 7, "log": {"anything": messages, "tools": tools, "tool_choice": "auto", "model": "gpt-4o"}}
    body = continued(opened(tmp_path, record))
    first = [message["content"][0] for message in body["messages"]]
    assert (body["model"], body["system"], "tool_choice" in body) == ("gpt-4o", "Be brief.", False)
    assert body["tools"] == [
        {"name": "look", "input_schema": schema},
        {"name": "old", "input_schema": {"type": "object"}},
    ]
    assert first[0]["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert (first[1]["input"], first[2]["content"]) == ({"city": "서울"}, '[{"type": "cloud"}]')
    assert (first[3]["input"], first[4]["content"]) == ({"input": "{oops"}, "bad")


def test_items_of_the_responses_api(tmp_path):
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "sun"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Sunny."}]},
    ]
    session = opened(tmp_path, items)
    assert outline(session.path()) == "setup user reply result reply"
    assert [step.text for step in session.path()[1:]] == ["Weather?", "", "sun", "Sunny."]


@pytest.mark.parametrize(
    "save", [messages_to_dict, lambda all: [one.model_dump() for one in all], dumpd], ids=["data", "flat", "lc"]
)
def test_langchain_messages_in_each_shape(tmp_path, save):
    reply = AIMessage(
        [
            {"type": "text", "text": "Looking.", "index": 0},
            {"type": "tool_use", "id": "a", "name": "look", "input": {}},
        ],
        tool_calls=[{"id": "a", "name": "look", "args": {"city": "Oslo"}}],
        invalid_tool_calls=[{"id": "b", "name": "look", "args": "{oops", "error": None}],
        response_metadata={"model_name": "some-model"},
        usage_metadata={
            "input_tokens": 10,
            "output_tokens": 2,
            "total_tokens": 12,
            "input_token_details": {"cache_read": 6},
        },
    )
    failed = ToolMessage("No such city.", tool_call_id="a", status="error")
    session = opened(tmp_path, save([SystemMessage("Be brief."), HumanMessage("Weather?"), reply, failed]))
    setup, asked, called, result = session.path()
    assert (setup.spec.prompt, setup.spec.model, asked.text) == ("Be brief.", "some-model", "Weather?")
    assert called.content[0] == {"type": "text", "text": "Looking."}
    assert [call.input for call in called.calls] == [{"city": "Oslo"}, "{oops"]
    assert called.usage == {"input_tokens": 4, "output_tokens": 2, "cache_read_input_tokens": 6}
    assert (result.text, result.is_error) == ("No such city.", True)
    check_every_branch(session)


def test_a_log_of_requests_has_one_branch_for_each_conversation(tmp_path):
    other = [{"role": "user", "content": "Time?"}]
    requests = [{"request": {"messages": messages}} for messages in ([ASK], [ASK, uses("a"), results("a")], other)]
    session = read_session(write_lines(tmp_path / "log.jsonl", requests))
    assert [outline(branch.path()) for branch in session.branches] == ["setup user reply result", "fork setup user"]
    assert session.branch.fork.label == "log.jsonl, line 3"


def test_the_longest_list_in_a_record_is_the_run(tmp_path):
    session = opened(tmp_path, {"prompt": [ASK], "history": [ASK, ANSWER], "staff": [{"role": "user"}] * 3})
    assert outline(session.steps.values()) == "setup user reply"


def test_an_item_that_is_no_message_is_named(tmp_path):
    session = opened(tmp_path, [ASK, {"content": "whose?"}, ANSWER])
    assert session.problems == ["run.json, item 2 is damaged and was skipped: it is not a message"]
    assert outline(session.path()) == "setup user reply"


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-sonnet-5-6", "gpt-4o", "nobody-knows"])
@pytest.mark.parametrize("prompt", [1000, 200_000, 200_001, 900_000])
def test_remembered_rates_give_the_exact_price(model, prompt):
    usage = {
        "input_tokens": 100,
        "cache_creation_input_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300},
        "cache_read_input_tokens": prompt - 600,
        "output_tokens": 77,
        "server_tool_use": {"web_search_requests": 2},
    }
    assert cost_of(model, usage) == pytest.approx(list_price(model, usage))


def test_a_result_after_an_interposed_message_answers_its_call(tmp_path):
    session = opened(tmp_path, [ASK, uses("a", "b"), results("a"), ASK, results("b"), ANSWER])
    assert outline(session.path()) == "setup user reply result result user reply"
    assert [invocation.result.text for invocation in session.branch.history.invocations] == ["a", "b"]


def test_a_responses_body_keeps_its_instructions_and_built_in_tools(tmp_path):
    items = [
        ASK,
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "select 1"},
        {"type": "local_shell_call", "call_id": "b", "action": {"command": ["ls"]}},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "1"},
        {"type": "local_shell_call_output", "call_id": "b", "output": "x"},
        {"type": "web_search_call", "id": "ws", "status": "completed"},
        ANSWER,
    ]
    session = opened(tmp_path, {"instructions": "Be brief.", "input": items})
    assert (session.problems, outline(session.path())) == ([], "setup user reply result result reply")
    assert [call.name for call in session.path()[2].calls] == ["sql", "local_shell"]
    assert (session.path()[-1].text, continued(session)["system"]) == ("Sunny.", "Be brief.")


VERCEL = {
    "system": "Be brief.",
    "messages": [
        ASK,
        ANSWER | {"content": [{"type": "tool-call", "toolCallId": "a", "toolName": "look", "input": {"n": 1}}]},
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "a", "output": {"type": "error-text", "value": "No."}}],
        },
    ],
}
BEDROCK = {
    "system": [{"text": "Be brief."}],
    "toolConfig": {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": {"type": "object"}}}}]},
    "messages": [
        ASK | {"content": [{"text": "Weather?"}, {"cachePoint": {"type": "default"}}]},
        ANSWER | {"content": [{"toolUse": {"toolUseId": "a", "name": "look", "input": {"n": 1}}}]},
        ASK | {"content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "No."}], "status": "error"}}]},
    ],
}


@pytest.mark.parametrize("body", [VERCEL, BEDROCK], ids=["vercel", "bedrock"])
def test_parts_of_other_sdks_become_calls_and_results(tmp_path, body):
    session = opened(tmp_path, body)
    setup, asked, called, result = session.path()
    assert (text_of(setup.spec.prompt), asked.text) == ("Be brief.", "Weather?")
    assert (called.calls[0].name, called.calls[0].input, result.text, result.is_error) == (
        "look",
        {"n": 1},
        "No.",
        True,
    )
    check_every_branch(session)
