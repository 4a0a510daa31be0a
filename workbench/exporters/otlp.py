"""Spans through the OpenTelemetry SDK, to a file or to a receiver."""

import base64
import hashlib
import logging
from logging.handlers import BufferingHandler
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
from workbench.exporters.spans import Span, spans_of
from workbench.session.tree import Session

BATCH_SPANS = 256


def render(session: Session) -> str:
    """OTLP/JSON on one line, as a collector reads it from a file or a POST."""
    document = MessageToDict(encode_spans(_finished_spans(session)), use_integers_for_enums=True)
    for resource in document.get("resourceSpans", ()):
        for span in resource["scopeSpans"][0]["spans"]:
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64decode(span[key]).hex()  # where OTLP departs from protobuf's own JSON
    return msgspec.json.encode(document).decode() + "\n"


def send(session: Session, endpoint: str) -> int:
    exporter = OTLPSpanExporter(endpoint=_traces_url(endpoint))
    spans = _finished_spans(session)
    logger, log = logging.getLogger("opentelemetry"), BufferingHandler(capacity=1000)
    logger.addHandler(log)  # the SDK tells only its log why it failed
    try:
        for sent in range(0, len(spans), BATCH_SPANS):
            if exporter.export(spans[sent : sent + BATCH_SPANS]) is not SpanExportResult.SUCCESS:
                why = log.buffer[0].getMessage().partition(" encountered while")[0] if log.buffer else ""
                raise WorkbenchError(f"The OTLP receiver took {sent} of {len(spans)} spans. {why}")
    finally:
        logger.removeHandler(log)
        exporter.shutdown()  # type: ignore[no-untyped-call]
    return len(spans)


def _traces_url(endpoint: str) -> str:
    try:
        url = urlsplit(endpoint)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url._replace(path=url.path.rstrip("/") or "/v1/traces").geturl()
    except ValueError:
        pass
    raise InputError(f"The endpoint {endpoint!r} is not an HTTP address such as http://localhost:4318.")


def _finished_spans(session: Session) -> list[ReadableSpan]:
    """Made without a tracer, whose sampling and limits are for live programs and would drop parts of the record."""
    resource, scope = Resource.create({"service.name": "workbench"}), InstrumentationScope("workbench")
    contexts: dict[Span | None, SpanContext] = {}
    finished = []
    for number, span in enumerate(spans_of(session.branch.history)):
        # Ids follow from the record, so that a receiver can tell a turn that it is sent again.
        root = span.root
        trace_id = _digest(16, root.attributes["gen_ai.conversation.id"], root.attributes["workbench.step"], root.end)
        contexts[span] = SpanContext(trace_id, _digest(8, trace_id, number), False, TraceFlags(TraceFlags.SAMPLED))
        facts = span.attributes | ({"error.type": span.error} if span.error else {})
        finished.append(
            ReadableSpan(
                name=span.name,
                context=contexts[span],
                parent=contexts.get(span.parent),
                resource=resource,
                attributes={
                    key: msgspec.json.encode(value).decode() if isinstance(value, list) else value
                    for key, value in facts.items()
                },
                events=[Event(stop.code, {"message": stop.message}, _nanoseconds(stop.at)) for stop in span.stops],
                kind=SpanKind.CLIENT if facts["gen_ai.operation.name"] == "chat" else SpanKind.INTERNAL,
                status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
                start_time=_nanoseconds(span.start),
                end_time=_nanoseconds(span.end),
                instrumentation_scope=scope,
            )
        )
    return finished


def _digest(size: int, *parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:size])


def _nanoseconds(moment: float) -> int:
    return max(0, round(moment * 1e6)) * 1000
