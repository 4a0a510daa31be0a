"""OpenTelemetry spans in each convention and envelope, and Langfuse's exports. All record the same run."""

import json

import pytest

from tests.importers import test_agent_logs as agents
from tests.importers import test_inspect as inspect
from tests.importers.checks import check_every_branch, of_kind, opened, outline, write_lines
from workbench import read_runs
from workbench.analysis.differences import traits_of
from workbench.analysis.stats import collect
from workbench.errors import InputError
from workbench.exporters import export
from workbench.importers.reading import read_session
from workbench.session.steps import Notice, Reply, Result, User

START = 1_700_000_000
CITIES = {"a": "Oslo", "b": "Atlantis"}


def run(first, tool, second):
    """Spans as (id, seconds from the start, attributes, error). The second tool call starts first, and fails."""
    return [
        ("m2", 4, second, ""),
        ("tb", 2, tool("b"), "No city."),
        ("ta", 3, tool("a"), ""),
        ("m1", 1, first, ""),
        ("root", 0, {"customer": "acme"}, ""),
    ]


def genai_chat(inputs, reply):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([reply]),
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 40,
    }


def genai_tool(call_id):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather", "gen_ai.tool.call.id": call_id}


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


ASK = says("user", "Weather?")
CALL_PARTS = [{"type": "tool_call", "id": i, "name": "weather", "arguments": {"city": c}} for i, c in CITIES.items()]
CALLS = {"role": "assistant", "parts": CALL_PARTS}
RESULTS = {"role": "tool", "parts": [{"type": "tool_call_response", "id": i, "response": c} for i, c in CITIES.items()]}
GENAI = run(genai_chat([ASK], CALLS), genai_tool, genai_chat([ASK, CALLS, RESULTS], says("assistant", "Cold.")))
ONLY_NEW_MESSAGES = run(genai_chat([ASK], CALLS), genai_tool, genai_chat([RESULTS], says("assistant", "Cold.")))

CHAT_CALLS = [
    {"id": i, "function": {"name": "weather", "arguments": json.dumps({"city": c})}} for i, c in CITIES.items()
]
CHAT = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": "", "tool_calls": CHAT_CALLS},
    *({"role": "tool", "tool_call_id": i, "content": c} for i, c in CITIES.items()),
    {"role": "assistant", "content": "Cold."},
]


def flattened(prefix, messages):
    flat = {}
    for index, message in enumerate(messages):
        at = f"{prefix}.{index}.message"
        flat |= {f"{at}.{key}": value for key, value in message.items() if key != "tool_calls"}
        for number, call in enumerate(message.get("tool_calls", [])):
            flat[f"{at}.tool_calls.{number}.tool_call.id"] = call["id"]
            flat |= {f"{at}.tool_calls.{number}.tool_call.function.{k}": v for k, v in call["function"].items()}
    return flat


def openinference_chat(length):
    counts = {"llm.token_count.prompt": 100, "llm.token_count.prompt_details.cache_read": 40}
    messages = flattened("llm.input_messages", CHAT[:length]) | flattened("llm.output_messages", [CHAT[length]])
    return {"openinference.span.kind": "LLM"} | counts | messages


def openinference_tool(call_id):
    arguments = json.dumps({"city": CITIES[call_id]})
    return {"openinference.span.kind": "TOOL", "tool.name": "weather", "input.value": arguments}


OPENINFERENCE = run(openinference_chat(1), openinference_tool, openinference_chat(4))


def otlp(spans, key="resourceSpans", trace_id="t1"):
    logged = [
        {
            "traceId": trace_id,
            "spanId": span_id,
            "parentSpanId": "" if span_id == "root" else "root",
            "name": "forecast",
            "startTimeUnixNano": str((START + at) * 10**9),
            "endTimeUnixNano": str((START + at + 1) * 10**9),
            "status": {"code": 2, "message": error} if error else {},
            "attributes": [
                {"key": name, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
                for name, value in attributes.items()
            ],
        }
        for span_id, at, attributes, error in spans
    ]
    return {key: [{"scopeSpans": [{"spans": logged}]}]}


def jaeger(spans):
    logged = [
        {
            "traceID": "t1",
            "spanID": span_id,
            "references": [] if span_id == "root" else [{"refType": "CHILD_OF", "spanID": "root"}],
            "operationName": "forecast",
            "startTime": (START + at) * 10**6,
            "duration": 10**6,
            "tags": [{"key": name, "value": value} for name, value in (attributes | {"error": bool(error)}).items()],
        }
        for span_id, at, attributes, error in spans
    ]
    return {"data": [{"traceID": "t1", "spans": logged}]}


def generation(length, reply):
    usage = {"input": 60, "input_cached_tokens": 40}
    return {"type": "GENERATION", "input": json.dumps(CHAT[:length]), "output": reply, "usageDetails": usage}


def langfuse_tool(call_id):
    return {"type": "TOOL", "name": "weather", "input": {"args": [], "kwargs": {"city": CITIES[call_id]}}}


LANGCHAIN_REPLY = {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": CHAT_CALLS}}
LANGFUSE = {
    "trace": {
        "id": "t1",
        "name": "forecast",
        "metadata": '{"customer": "acme"}',
        "scores": [{"name": "ok", "value": 0}],
    },
    "observations": [
        {"id": span_id, "traceId": "t1", "type": "SPAN", "level": "ERROR" if error else "DEFAULT"}
        | {"startTime": f"2023-11-14T22:13:2{at}Z", "endTime": f"2023-11-14T22:13:2{at + 1}Z"}
        | fields
        for span_id, at, fields, error in run(generation(1, LANGCHAIN_REPLY), langfuse_tool, generation(4, "Cold."))
    ],
}


def sdk_attributes(observation):
    names = {"type": "type", "input": "input", "output": "output", "usageDetails": "usage_details"}
    fields = {names[key]: value for key, value in observation.items() if key in names}
    fields["type"] = fields["type"].lower()
    return {f"langfuse.observation.{k}": v if isinstance(v, str) else json.dumps(v) for k, v in fields.items()}


LANGFUSE_SDK = run(
    sdk_attributes(generation(1, CHAT[1])),
    lambda call_id: sdk_attributes(langfuse_tool(call_id)) | {"tool.name": "weather"},
    sdk_attributes(generation(4, "Cold.")),
)


def with_events(events_of):
    """The run, with the messages of each model call in the events that `events_of` makes of its length."""
    counts = {key: value for key, value in genai_chat([], {}).items() if not key.endswith("messages")}
    document = otlp(run(counts, genai_tool, counts))
    spans = {span["spanId"]: span for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]}
    for span_id, length in (("m1", 1), ("m2", 4)):
        spans[span_id]["events"] = [
            {"name": name, "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in fields.items()]}
            for name, fields in events_of(length)
        ]
    return document


def details_event(length):
    fields = {"gen_ai.input.messages": CHAT[:length], "gen_ai.output.messages": [CHAT[length]]}
    return [("gen_ai.client.inference.operation.details", {key: json.dumps(value) for key, value in fields.items()})]


def message_events(length):
    calls = [{"toolUse": {"toolUseId": i, "name": "weather", "input": {"city": c}}} for i, c in CITIES.items()]
    results = [{"toolResult": {"toolUseId": i, "content": [{"text": c}]}} for i, c in CITIES.items()]
    sent = {"user": [{"text": "Weather?"}], "assistant": calls, "tool": results}
    events = [(f"gen_ai.{role}.message", {"content": json.dumps(blocks)}) for role, blocks in sent.items()]
    return [*events[:length], ("gen_ai.choice", {"message": json.dumps(calls) if length == 1 else "Cold."})]


FILES = {
    "an event for each call": [with_events(details_event)],
    "an event for each message": [with_events(message_events)],
    "langfuse's sdk": [otlp(LANGFUSE_SDK)],
    "genai": [otlp(GENAI)],
    "only new messages": [otlp(ONLY_NEW_MESSAGES)],
    "openinference": [otlp(OPENINFERENCE)],
    "a span a line, one sent twice": [otlp([span]) for span in GENAI + GENAI[:1]],
    "tempo": [otlp(GENAI, "batches")],
    "tempo v2": [{"trace": otlp(GENAI)}],
    "jaeger": [jaeger(OPENINFERENCE)],
    "langfuse": [LANGFUSE],
}


@pytest.mark.parametrize("name", FILES)
def test_a_trace_has_its_calls_errors_usage_and_times(tmp_path, name):
    session = read_session(write_lines(tmp_path / "trace", FILES[name]))
    assert (session.problems, outline(session.steps.values())) == ([], "setup user reply result result reply")
    results = [(result.text, result.is_error, result.at - START, result.seconds) for result in of_kind(session, Result)]
    assert results == [("Oslo", False, 4, 1), ("Atlantis", True, 3, 1)]
    usage = {"input_tokens": 60, "output_tokens": 0, "cache_read_input_tokens": 40}
    assert [(reply.usage, reply.seconds) for reply in of_kind(session, Reply)] == [(usage, 1)] * 2
    assert session.setups[0].meta.items() >= {"name": "forecast", "customer": "acme", "trace_id": "t1"}.items()
    check_every_branch(session)


def test_each_trace_is_a_branch(tmp_path):
    session = read_session(write_lines(tmp_path / "trace", [otlp(GENAI, trace_id=name) for name in "xyz"]))
    assert (len(session.branches), [setup.meta["trace_id"] for setup in session.setups]) == (3, list("xyz"))


def test_model_calls_that_are_traces_of_their_own_make_one_run(tmp_path):
    records = [otlp([span], trace_id=span[0]) for span in GENAI if span[0].startswith("m")]
    session = read_session(write_lines(tmp_path / "trace", records))
    assert (session.problems, outline(session.steps.values())) == ([], "setup user reply result result reply")


def test_turns_that_a_later_trace_repeats_count_once(tmp_path):
    history = [ASK, CALLS, RESULTS, says("assistant", "Cold."), says("user", "Thanks.")]
    later = otlp([("m3", 9, genai_chat(history, says("assistant", "Bye.")), "")], trace_id="t2")
    both = write_lines(tmp_path / "both", [otlp(GENAI), later])
    assert [(row.calls, row.message) for row in read_runs(both).rows] == [(2, "Weather?"), (0, "Thanks.")]
    table = read_runs(both)
    for query in ["tool:weather", "Cold", "Weather?", "is:error"]:
        assert table.rows[1] not in table.matching(query)
    assert table.matching("tool:weather") == table.rows[:1]
    assert table.matching("-tool:weather") == table.matching("Bye") == table.rows[1:]
    assert [trait for trait in traits_of(table.rows[1]) if "meta." not in trait.query] == []
    stats = collect([read_session(both)])
    assert stats.tools["weather"].calls == 2
    check_every_branch(read_session(both))
    assert [row.calls for row in read_runs(write_lines(tmp_path / "alone", [later])).rows] == [2]


def test_spans_without_content_are_counted_or_refused(tmp_path):
    empty = [("m0", 0, {"gen_ai.operation.name": "chat"}, ""), ("t0", 0, genai_tool("z"), "")]
    model_calls, tool_calls = opened(tmp_path, otlp(GENAI + empty)).problems
    assert "model calls whose reply is not recorded, or is in an unknown form: 1 left out" in model_calls
    assert "tool calls that no recorded reply asks for: 1 left out" in tool_calls
    with pytest.raises(InputError, match="is an OpenTelemetry trace, but"):
        opened(tmp_path, otlp(empty))


def summary(session):
    steps = [step for step in session.path() if isinstance(step, User | Notice | Reply | Result)]
    flags = [(getattr(step, "is_error", None), getattr(step, "restarts", None)) for step in steps]
    return outline(steps), [step.text for step in steps], flags, [reply.cost for reply in of_kind(session, Reply)]


@pytest.mark.parametrize(
    "records",
    [
        [*agents.ROLLOUT, agents.said("user", "More."), agents.said("assistant", "No."), agents.said("user", "Why?")],
        [inspect.HEADER | {"samples": [inspect.SAMPLE]}],
    ],
    ids=["turns and a compaction", "a sub-agent"],
)
def test_our_own_export_reads_back(tmp_path, records):
    original = read_session(write_lines(tmp_path / "log", records))
    (tmp_path / "spans").write_text(export(original, "otlp", raw=True))
    session = read_session(tmp_path / "spans")
    assert (session.problems, len(session.branches), summary(session)) == ([], 1, summary(original))
