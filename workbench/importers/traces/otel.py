"""Finds the spans in OTLP/JSON, and in what Jaeger and Tempo export."""

from collections.abc import Iterator
from contextlib import suppress

from workbench.importers.meta import plain_fields
from workbench.importers.traces.conventions import read_attributes
from workbench.importers.traces.events import SpanEvent, attributes_from_events
from workbench.importers.traces.langfuse import read_sdk_attributes
from workbench.importers.traces.span import LoggedSpan
from workbench.util.json_fields import Json, as_amount, as_dict, as_dicts, as_id, as_text, as_time

_ERROR_CODES = (2, "STATUS_CODE_ERROR", "ERROR")
# Attributes under these names are the conventions' own, and say nothing that the steps do not.
_CONVENTION_PREFIXES = (
    "gen_ai.",
    "llm.",
    "input.",
    "output.",
    "openinference.",
    "workbench.",
    "otel.",
    "logfire.",
    "langfuse.observation.",
    "langfuse.internal.",
)


def is_otel_export(value: object) -> bool:
    """Return whether a JSON value holds OpenTelemetry spans."""
    document = as_dict(value)
    return bool(_resources(document) or _jaeger_traces(document))


def otel_spans(document: Json) -> Iterator[LoggedSpan]:
    """Yield every span of a document."""
    for resource in _resources(document):
        for scope in as_dicts(resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans")):
            for span in as_dicts(scope.get("spans")):
                yield _from_otlp(span)
    for trace in _jaeger_traces(document):
        for span in as_dicts(trace.get("spans")):
            yield _from_jaeger(span)


def _resources(document: Json) -> list[Json]:
    """Return OTLP's `resourceSpans`. Tempo calls them `batches` or puts them under `trace`; Jaeger, under `result`."""
    body = as_dict(document.get("trace") or document.get("result")) or document
    resources = as_dicts(body.get("resourceSpans") or body.get("batches"))
    return [resource for resource in resources if "scopeSpans" in resource or "instrumentationLibrarySpans" in resource]


def _jaeger_traces(document: Json) -> list[Json]:
    return [trace for trace in as_dicts(document.get("data")) or [document] if "traceID" in trace and "spans" in trace]


def _from_otlp(logged: Json) -> LoggedSpan:
    span = LoggedSpan(
        trace_id=as_id(logged.get("traceId")),
        id=as_id(logged.get("spanId")),
        parent_id=as_id(logged.get("parentSpanId")),
        name=as_text(logged.get("name")),
        start=_from_nanoseconds(logged.get("startTimeUnixNano")),
        end=_from_nanoseconds(logged.get("endTimeUnixNano")),
    )
    status = as_dict(logged.get("status"))
    if status.get("code") in _ERROR_CODES:
        span.error = as_text(status.get("message")) or "error"
    events = [
        (as_text(event.get("name")), _from_key_values(event.get("attributes")))
        for event in as_dicts(logged.get("events"))
    ]
    return _with_attributes(span, _from_key_values(logged.get("attributes")), events)


def _from_jaeger(logged: Json) -> LoggedSpan:
    tags = _from_tags(logged.get("tags"))
    parents = [link.get("spanID") for link in as_dicts(logged.get("references")) if link.get("refType") == "CHILD_OF"]
    start = _from_nanoseconds(logged.get("startTime"), scale=1000)
    span = LoggedSpan(
        trace_id=as_id(logged.get("traceID")),
        id=as_id(logged.get("spanID")),
        parent_id=as_id(parents[0] if parents else logged.get("parentSpanID")),
        name=as_text(logged.get("operationName")),
        start=start,
        end=start + (as_amount(logged.get("duration")) or 0) / 1e6,
    )
    if tags.get("error") in (True, "true") or tags.get("otel.status_code") in _ERROR_CODES:
        span.error = as_text(tags.get("otel.status_description")) or "error"
    logs = [_from_tags(log.get("fields")) for log in as_dicts(logged.get("logs"))]
    return _with_attributes(span, tags, [(as_text(fields.get("event")), fields) for fields in logs])


def _from_tags(tags: object) -> Json:
    return {as_text(tag.get("key")): tag.get("value") for tag in as_dicts(tags)}


def _with_attributes(span: LoggedSpan, attributes: Json, events: list[SpanEvent]) -> LoggedSpan:
    if not span.parent_id:
        own = {key: value for key, value in attributes.items() if not key.startswith(_CONVENTION_PREFIXES)}
        span.meta = plain_fields(own | {"name": span.name, "error": span.error[:200]})
    is_tool_call = attributes.get("gen_ai.operation.name") == "execute_tool"
    attributes = attributes_from_events(events, is_tool_call=is_tool_call) | attributes
    if "langfuse.observation.type" in attributes:
        read_sdk_attributes(span, attributes)
    else:
        read_attributes(span, attributes)
    return span


def _from_key_values(pairs: object) -> Json:
    return {as_text(pair.get("key")): _from_any_value(pair.get("value")) for pair in as_dicts(pairs)}


def _from_any_value(value: object) -> object:
    match value:
        case {"arrayValue": dict(array)}:
            return [_from_any_value(item) for item in as_dicts(array.get("values"))]
        case {"kvlistValue": dict(mapping)}:
            return _from_key_values(mapping.get("values"))
        case {"intValue": str(digits)}:
            with suppress(ValueError):
                return int(digits)
    return next(iter(as_dict(value).values()), None)


def _from_nanoseconds(value: object, scale: int = 1) -> float:
    """Return Unix time from a count of `scale` nanoseconds, which may be written as a string."""
    if isinstance(value, str | int | float):
        with suppress(ValueError, OverflowError):
            return as_time(int(value) * scale / 1e9)
    return 0
