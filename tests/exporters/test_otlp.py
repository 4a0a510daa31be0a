import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from workbench.errors import InputError, WorkbenchError
from workbench.exporters import export, send_otlp


def spans_in(session):
    [resource] = json.loads(export(session, "otlp", raw=False))["resourceSpans"]
    spans = resource["scopeSpans"][0]["spans"]
    return [span | {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]} for span in spans]


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.spans += ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_spans_nest_as_the_run_did(story):
    spans = spans_in(story)
    by_id = {span["spanId"]: span for span in spans}
    parents = [by_id.get(span.get("parentSpanId")) for span in spans]
    assert [(span["name"], parent and parent["name"]) for span, parent in zip(spans, parents, strict=True)][:8] == [
        ("invoke_agent agent", None),
        ("chat claude-sonnet-5-6", "invoke_agent agent"),
        ("execute_tool status", "invoke_agent agent"),
        ("chat claude-sonnet-5-6", "invoke_agent agent"),
        ("execute_tool billing", "invoke_agent agent"),
        ("invoke_agent billing", "execute_tool billing"),
        ("chat claude-sonnet-5-6", "invoke_agent billing"),
        ("execute_tool ledger", "invoke_agent billing"),
    ]
    for span, parent in zip(spans[1:], parents[1:], strict=True):
        moments = [parent["startTimeUnixNano"], span["startTimeUnixNano"], span["endTimeUnixNano"]]
        assert sorted(moments) == moments
        assert span["endTimeUnixNano"] <= parent["endTimeUnixNano"]
    assert [span["name"] for span in spans if span["status"].get("code") == 2] == ["execute_tool ledger"]


def test_spans_carry_the_genai_attributes(story):
    _, first, status, second, *_, last = spans_in(story)
    assert (first["gen_ai.usage.input_tokens"], first["workbench.cost_usd"]) == ("100", 0.01)
    assert int(first["endTimeUnixNano"]) - int(first["startTimeUnixNano"]) == 2 * 10**9
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"][1]["arguments"] == {"order": "ORD-7"}
    assert (status["gen_ai.tool.call.result"], status["workbench.origin"]) == ('{"status":"lost"}', "edited")
    assert json.loads(second["gen_ai.input.messages"])[0]["parts"][0]["id"] == status["gen_ai.tool.call.id"]
    assert "workbench.cost_usd" not in last


def test_each_message_is_a_trace_whose_ids_hold_from_one_export_to_the_next(story):
    before = spans_in(story)
    story.user("Thanks")
    *same, new = spans_in(story)
    assert same == before
    assert len(bytes.fromhex(new["traceId"])) == 16
    assert new["traceId"] != before[0]["traceId"]


def test_a_receiver_gets_every_span_masked(story, receiver):
    for _ in range(150):
        story.invocation("status", "ada@example.com")
    assert send_otlp(story, receiver.url, raw=False) == len(receiver.spans) == 311
    assert "[masked: e-mail 1]" in str(receiver.spans[-1])


def test_a_refusal_is_reported_with_its_cause(story, receiver):
    with pytest.raises(WorkbenchError, match=r"took 0 of 11 spans.*404"):
        send_otlp(story, f"{receiver.url}/elsewhere", raw=False)


@pytest.mark.parametrize("endpoint", ["", "127.0.0.1:9", "http://", "http://127.0.0.1:port"])
def test_an_endpoint_must_be_an_http_address(story, endpoint):
    with pytest.raises(InputError, match="not an HTTP address"):
        send_otlp(story, endpoint, raw=False)


def test_a_missing_extra_says_how_to_install_it(story, monkeypatch):
    monkeypatch.delitem(sys.modules, "workbench.exporters.otlp", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(InputError, match=r"uv sync --extra otlp"):
        export(story, "otlp", raw=False)
