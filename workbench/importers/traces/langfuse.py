"""Finds the spans in a Langfuse export: a trace with its observations, or observations alone."""

from collections.abc import Iterator

from workbench.importers.meta import plain_fields
from workbench.importers.traces.conventions import decoded, read_attributes
from workbench.importers.traces.span import LoggedSpan
from workbench.providers.content import usage_from_totals
from workbench.providers.openai.messages import from_chat_usage
from workbench.util.json_fields import Json, as_amount, as_count, as_dict, as_dicts, as_id, as_text, as_time

_SPAN_KINDS = {"GENERATION": "LLM", "TOOL": "TOOL"}
# An observation's fields, with the names that they have after "langfuse.observation." on their way to the server.
_SDK_ATTRIBUTES = {
    "type": "type",
    "level": "level",
    "statusMessage": "status_message",
    "model": "model.name",
    "input": "input",
    "output": "output",
    "usageDetails": "usage_details",
    "costDetails": "cost_details",
}
_TRACE_FIELDS = ("name", "userId", "sessionId", "release", "version", "environment")


def is_langfuse_export(value: object) -> bool:
    """Return whether a JSON value holds Langfuse's observations."""
    return bool(_observations(as_dict(value)))


def langfuse_spans(document: Json) -> Iterator[LoggedSpan]:
    """Yield a span for each observation. Each carries its trace's fields."""
    trace = as_dict(document.get("trace")) or document
    meta = plain_fields(as_dict(decoded(trace.get("metadata")))) if "startTime" not in trace else {}
    scores = {
        as_text(score.get("name")): score.get("stringValue") or score.get("value")
        for score in as_dicts(trace.get("scores") or document.get("scores"))
    }
    meta |= plain_fields(scores, "score.")
    if "startTime" not in trace:  # otherwise the document is an observation
        meta |= plain_fields({key: trace.get(key) for key in _TRACE_FIELDS})
    for observation in _observations(document):
        span = _from_observation(observation)
        span.meta = meta or plain_fields({"name": observation.get("traceName")})
        yield span


def _observations(document: Json) -> list[Json]:
    listed = document.get("observations") or as_dict(document.get("trace")).get("observations") or document.get("data")
    return [item for item in as_dicts(listed) or [document] if {"traceId", "startTime", "type"} <= item.keys()]


def _from_observation(observation: Json) -> LoggedSpan:
    span = LoggedSpan(
        trace_id=as_id(observation.get("traceId")),
        id=as_id(observation.get("id")),
        parent_id=as_id(observation.get("parentObservationId")),
        name=as_text(observation.get("name")),
        start=as_time(observation.get("startTime")),
        end=as_time(observation.get("endTime")),
    )
    _read_observation(span, observation)
    return span


def read_sdk_attributes(span: LoggedSpan, attributes: Json) -> None:
    """Fill in a span as Langfuse's SDK sends it, with the observation's fields among its attributes."""
    fields = {field: attributes.get(f"langfuse.observation.{name}") for field, name in _SDK_ATTRIBUTES.items()}
    _read_observation(span, fields | {"metadata": {"attributes": attributes}})


def _read_observation(span: LoggedSpan, observation: Json) -> None:
    if observation.get("level") == "ERROR":
        span.error = as_text(observation.get("statusMessage")) or span.error or "error"

    # An observation that arrived over OpenTelemetry keeps the attributes that it came with.
    attributes = as_dict(decoded(as_dict(decoded(observation.get("metadata"))).get("attributes")))
    fields = {
        "openinference.span.kind": _SPAN_KINDS.get(as_text(observation.get("type")).upper()),
        "llm.model_name": observation.get("model") or observation.get("providedModelName"),
        "input.value": observation.get("input"),
        "output.value": observation.get("output"),
    }
    read_attributes(span, attributes | {key: value for key, value in fields.items() if value is not None})
    span.conversation_id = ""  # a trace has scores of its own, so it stays a run of its own

    match span.arguments:
        case {"args": [], "kwargs": dict(arguments)}:  # as the `observe` decorator records a call
            span.arguments = arguments
    if span.reply:
        span.reply["usage"] = span.reply["usage"] or _usage(
            as_dict(decoded(observation.get("usageDetails") or observation.get("usage")))
        )
        cost = as_dict(decoded(observation.get("costDetails"))).get("total") or observation.get("calculatedTotalCost")
        span.reply["cost"] = as_amount(cost) or span.reply["cost"]


def _usage(details: Json) -> Json:
    """Convert Langfuse's counts, in which each token is under one name, such as `input` or `input_cached_tokens`."""
    if "prompt_tokens" in details:
        return from_chat_usage(details)
    inputs = {name: as_count(count) for name, count in details.items() if "input" in name}
    return usage_from_totals(
        total_input=sum(inputs.values()),
        output=sum(as_count(count) for name, count in details.items() if "output" in name),
        cache_read=sum(count for name, count in inputs.items() if "cache_read" in name or "cached" in name),
        cache_written=sum(count for name, count in inputs.items() if "cache_creation" in name),
    )
