"""Exports the current branch as OTLP with the OpenTelemetry SDK, to a file or to a receiver."""

import base64
import hashlib
import logging
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import urlsplit

import msgspec
from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from workbench.errors import InputError, WorkbenchError
from workbench.exporters.otel_spans import OtelSpan, build_otel_spans
from workbench.session.tree import Session

SPANS_PER_REQUEST = 256


def render(session: Session) -> str:
    """Render the spans as OTLP/JSON on one line, which a collector can read from a file or a POST."""
    document = MessageToDict(encode_spans(_build_sdk_spans(session)), use_integers_for_enums=True)
    # OTLP/JSON wants ids in hexadecimal, where protobuf's own JSON has base64.
    for resource in document.get("resourceSpans", ()):
        for span in resource["scopeSpans"][0]["spans"]:
            for key in ("traceId", "spanId", "parentSpanId"):
                if key in span:
                    span[key] = base64.b64decode(span[key]).hex()
    return msgspec.json.encode(document).decode() + "\n"


def send(session: Session, endpoint: str) -> int:
    """Send the spans to an OTLP/HTTP receiver, and return how many there were. Raises if it refuses any."""
    exporter = OTLPSpanExporter(endpoint=_traces_url(endpoint))
    spans = _build_sdk_spans(session)
    # The SDK reports the cause of a failure only to its log.
    sdk_logger = logging.getLogger("opentelemetry")
    sdk_log = BufferingHandler(capacity=1000)
    sdk_logger.addHandler(sdk_log)
    try:
        for sent in range(0, len(spans), SPANS_PER_REQUEST):
            if exporter.export(spans[sent : sent + SPANS_PER_REQUEST]) is not SpanExportResult.SUCCESS:
                raise WorkbenchError(f"The OTLP receiver took {sent} of {len(spans)} spans. {_failure_cause(sdk_log)}")
    finally:
        sdk_logger.removeHandler(sdk_log)
        exporter.shutdown()  # type: ignore[no-untyped-call]
    return len(spans)


def _failure_cause(sdk_log: BufferingHandler) -> str:
    if not sdk_log.buffer:
        return ""
    cause, _, _ = sdk_log.buffer[0].getMessage().partition(" encountered while")
    return cause


def _traces_url(endpoint: str) -> str:
    """Check an endpoint, and add the standard path if it has none."""
    with suppress(ValueError):
        url = urlsplit(endpoint)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url._replace(path=url.path.rstrip("/") or "/v1/traces").geturl()
    raise InputError(f"The endpoint {endpoint!r} is not an HTTP address such as http://localhost:4318.")


def _build_sdk_spans(session: Session) -> list[ReadableSpan]:
    """Build the SDK's spans directly. A tracer's sampling and size limits would drop parts of the recording."""
    resource = Resource.create({"service.name": "workbench"})
    scope = InstrumentationScope("workbench")
    contexts: dict[OtelSpan, SpanContext] = {}
    sdk_spans = []
    for position, span in enumerate(build_otel_spans(session.branch.history)):
        contexts[span] = _span_context(span, position)
        is_model_call = span.attributes["gen_ai.operation.name"] == "chat"
        sdk_span = ReadableSpan(
            name=span.name,
            context=contexts[span],
            parent=contexts[span.parent] if span.parent else None,
            resource=resource,
            attributes=_sdk_attributes(span),
            events=[Event(stop.code, {"message": stop.message}, _nanoseconds(stop.at)) for stop in span.stops],
            kind=SpanKind.CLIENT if is_model_call else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
            start_time=_nanoseconds(span.start),
            end_time=_nanoseconds(span.end),
            instrumentation_scope=scope,
        )
        sdk_spans.append(sdk_span)
    return sdk_spans


def _span_context(span: OtelSpan, position: int) -> SpanContext:
    """Derive a span's ids from the recording, so that a receiver recognises a trace that is sent twice."""
    root = span.root
    trace_id = _hash_id(root.attributes["gen_ai.conversation.id"], root.attributes["workbench.step"], root.end, size=16)
    span_id = _hash_id(trace_id, position, size=8)
    return SpanContext(trace_id, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _sdk_attributes(span: OtelSpan) -> dict[str, Any]:
    attributes = {
        key: msgspec.json.encode(value).decode() if isinstance(value, list) else value
        for key, value in span.attributes.items()
    }
    if span.error:
        attributes["error.type"] = span.error
    return attributes


def _hash_id(*parts: object, size: int) -> int:
    """Hash the parts to an id of `size` bytes."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:size])


def _nanoseconds(unix_time: float) -> int:
    microseconds = max(0, round(unix_time * 1e6))
    return microseconds * 1000
