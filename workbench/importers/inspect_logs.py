"""Imports Inspect's logs, as `.eval` archives or as JSON. Each sample is a branch.

A sample's `messages` are the run. Its `events` add usage, times, tools, and the sub-agents that tools ran.
"""

import mmap
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from workbench.errors import InputError
from workbench.importers.conversation_steps import add_conversations
from workbench.importers.conversations import LoggedConversation, is_assistant_message, split_system_prompt
from workbench.importers.details import MessageDetails, failure_message, with_details
from workbench.importers.dialects import convert_request_setup
from workbench.importers.inspect_messages import from_inspect_message
from workbench.importers.meta import plain_fields
from workbench.importers.records import MAX_FILE_BYTES, JsonRecord, left_out_messages, skipped_message
from workbench.importers.writer import MAX_AGENT_DEPTH, StepWriter
from workbench.providers.anthropic.messages import merge_split_replies
from workbench.session.values import parse_json
from workbench.util.json_fields import Json, as_amount, as_count, as_dict, as_dicts, as_id, as_list, as_text

_HEADER_NAMES = ("header.json", "_journal/start.json")  # a log that is still being written has only the second
_OPENING_BYTES = 1000  # of a log in JSON, within which its "eval" field begins
_SAMPLE_NAME = re.compile(r"samples/.*_epoch_\d+\.json")
_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "",
    "unknown": "",
    "model_length": "model_context_window_exceeded",
    "content_filter": "refusal",
}
_USAGE_FIELDS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "input_tokens_cache_read": "cache_read_input_tokens",
    "input_tokens_cache_write": "cache_creation_input_tokens",
}


def is_inspect_log(value: object) -> bool:
    """Return whether a JSON value is an Inspect log."""
    log = as_dict(value)
    return "task" in as_dict(log.get("eval")) and ("plan" in log or "status" in log)


def is_model_event(value: object) -> bool:
    """Return whether a JSON value is Inspect's event for a model call."""
    event = as_dict(value)
    return event.get("event") == "model" and "choices" in as_dict(event.get("output"))


def split_json_log(path: Path) -> tuple[Json, list[msgspec.Raw]] | None:
    """Return a log's header and its samples, still unparsed. None unless the file is one log in strict JSON."""
    with path.open("rb") as file:
        if b'"eval"' not in file.read(_OPENING_BYTES):
            return None
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)  # unmapped with its last view
    try:
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        samples = msgspec.json.decode(fields.pop("samples", b"[]"), type=list[msgspec.Raw])
        header = {name: parse_json(bytes(value)) for name, value in fields.items()}
    except (ValueError, RecursionError):
        return None
    return (header, samples) if is_inspect_log(header) else None


def add_split_log(root: StepWriter, header: Json, samples: list[msgspec.Raw], name: str) -> None:
    """Add what `split_json_log` gave. Only one sample is parsed at a time."""

    def parsed_samples() -> Iterator[JsonRecord]:
        for number, sample in enumerate(samples, 1):
            location = f"{name}, item {number}"
            try:
                yield location, parse_json(bytes(sample))
            except ValueError as error:
                root.session.problems.append(skipped_message(location, str(error)))

    _add_samples(root, header, parsed_samples(), name)


def add_json_logs(root: StepWriter, records: Iterable[JsonRecord], name: str) -> None:
    """Add the samples of logs that had to be parsed whole."""
    for location, value in records:
        if is_inspect_log(value):
            log = as_dict(value)
            samples = [(f"{location}, item {n}", sample) for n, sample in enumerate(as_list(log.get("samples")), 1)]
            _add_samples(root, log, samples, name)
        else:
            root.session.problems.append(skipped_message(location, "it is not an Inspect log"))


def add_archive(root: StepWriter, path: Path) -> None:
    """Add the samples of a `.eval` file. Only one of them is unpacked at a time."""
    from workbench.importers.archives import open_archive, read_member  # zipfile is slow to import

    def read_members(names: Iterable[str]) -> Iterator[JsonRecord]:
        for name in names:
            try:
                yield f"{path.name}, {name}", read_member(archive, name)
            except ValueError as error:
                root.session.problems.append(skipped_message(f"{path.name}, {name}", str(error)))

    with open_archive(path) as archive:
        names = dict.fromkeys(archive.namelist())  # a sample that was written again counts once
        if not any(name in names for name in _HEADER_NAMES):
            raise InputError(f"{path} is a ZIP archive, but not an Inspect log. Unpack it, and open a file from it.")
        _, header = next(read_members(name for name in _HEADER_NAMES if name in names), ("", {}))
        sample_names = [name for name in names if _SAMPLE_NAME.fullmatch(name)]
        unknown = sum(name.startswith("samples/") and not name.endswith("/") for name in names) - len(sample_names)
        root.session.problems += left_out_messages(path.name, Counter({"sample files of an unknown layout": unknown}))
        _add_samples(root, as_dict(header), read_members(sample_names), path.name)


def _add_samples(root: StepWriter, header: Json, samples: Iterable[JsonRecord], name: str) -> None:
    left_out: Counter[str] = Counter()
    references = _ReferenceResolver(name)
    for location, value in samples:
        sample = as_dict(value)
        if "messages" not in sample and "input" not in sample:
            root.session.problems.append(skipped_message(location, "it is not a sample"))
            continue
        reader = _SampleReader(sample, as_dict(header.get("eval")), references)
        add_conversations(root, [reader.read(name)])
        left_out["model calls outside the samples' messages, such as a scorer's"] += reader.unused_model_calls
    root.session.problems += left_out_messages(name, left_out)


class _ReferenceResolver:
    """Puts back the long texts that a sample stores once. What they add up to counts towards the size limit."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.bytes_left = MAX_FILE_BYTES

    def resolve(self, value: Any, attachments: Json) -> Any:
        """Return the value with each `attachment://` replaced by its text."""
        if isinstance(value, dict):
            self._spend(len(value))
            return {key: self.resolve(item, attachments) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item, attachments) for item in value]
        if isinstance(value, str):
            if value.startswith(("attachment://", "tc://")):
                value = as_text(attachments.get(value.partition("://")[2])) or value
            self._spend(len(value))
        return value

    def _spend(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise InputError(
                f"{self.name} holds more than {MAX_FILE_BYTES // 10**6} MB once its attachments are filled in."
            )


class _SampleReader:
    """Reads one sample."""

    def __init__(self, sample: Json, task: Json, references: _ReferenceResolver) -> None:
        self.sample = sample
        self.task = task
        self.references = references
        self.tool_events: defaultdict[str, deque[Json]] = defaultdict(deque)  # by call id
        self.model_events: defaultdict[str, list[Json]] = defaultdict(list)  # by the call they ran in; "" for none
        self.events_by_reply: defaultdict[str, deque[Json]] = defaultdict(deque)  # those not yet given to a reply
        self._index_events(as_dicts(sample.get("events")), "")

    @property
    def unused_model_calls(self) -> int:
        """After `read`, how many of the model's replies are in no conversation."""
        return sum(len(events) for events in self.events_by_reply.values())

    def read(self, file_name: str) -> LoggedConversation:
        """Return the sample's run."""
        sample = self.sample
        messages = sample.get("messages") or sample.get("input")
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        location = f"{file_name}, sample {as_id(sample.get('id'))}, epoch {as_id(sample.get('epoch'))}"
        conversation = self._conversation(location, as_dicts(messages), self.model_events[""], depth=0)
        if conversation.messages:
            conversation.messages[0].setdefault("timestamp", sample.get("started_at"))
        if error := as_dict(sample.get("error")):
            text = as_text(error.get("message"))
            conversation.messages.append(failure_message(text, sample.get("completed_at"), "sample_error"))
        conversation.meta = self._meta()
        return conversation

    def _meta(self) -> Json:
        fields = {key: self.sample.get(key) for key in ("id", "epoch", "target")}
        fields["task"] = self.task.get("task")
        fields["model"] = self.task.get("model")
        fields["limit"] = as_dict(self.sample.get("limit")).get("type")
        scores = {name: as_dict(score).get("value") for name, score in as_dict(self.sample.get("scores")).items()}
        fields["score"] = next(iter(scores.values()), None)
        for name, value in scores.items():
            if isinstance(value, dict):
                fields |= plain_fields(value, f"score.{name}.")
            elif len(scores) > 1:
                fields[f"score.{name}"] = value
        return plain_fields(as_dict(self.sample.get("metadata"))) | plain_fields(fields)

    def _index_events(self, events: list[Json], outer_call_id: str) -> None:
        """Sort events by the tool call that they ran in. Newer logs nest them by spans, and older ones in lists."""
        tool_span_of: dict[str, str] = {}  # for each span, the nearest one of a tool: itself or an ancestor
        spans_without_call: defaultdict[str, deque[str]] = defaultdict(deque)  # by the tool's name
        call_id_of: dict[str, str] = {}  # by the tool's span
        for event in events:
            event_id = as_id(event.get("id"))
            if event.get("event") == "span_begin" and event.get("type") == "tool":
                tool_span_of[event_id] = event_id
                spans_without_call[as_text(event.get("name"))].append(event_id)
            elif event.get("event") == "span_begin":
                tool_span_of[event_id] = tool_span_of.get(as_id(event.get("parent_id")), "")
            elif event.get("event") == "tool":
                self.tool_events[event_id].append(event)
                self._index_events(as_dicts(event.get("events")), event_id)
                if spans := spans_without_call[as_text(event.get("function"))]:
                    call_id_of[spans.popleft()] = event_id
        for event in events:
            if event.get("event") == "model" and _reply_of(event) and not event.get("error"):
                tool_span = tool_span_of.get(as_id(event.get("span_id")), "")
                self.model_events[call_id_of.get(tool_span, outer_call_id)].append(event)
                self.events_by_reply[_reply_key(self._resolve(_reply_of(event)))].append(event)

    def _resolve(self, value: Any) -> Any:
        return self.references.resolve(value, as_dict(self.sample.get("attachments")))

    def _conversation(self, location: str, logged: list[Json], events: list[Json], depth: int) -> LoggedConversation:
        logged = self._resolve(logged)
        messages = [self._convert(message) for message in logged]
        # Sub-agents come second: a handoff's replies are among the caller's messages, and must not be repeated.
        for position, message in enumerate(logged):
            if message.get("role") == "tool":
                messages[position] = self._with_tool_event(messages[position], message, depth)
        first_event = events[0] if events else {}
        model = next((message["model"] for message in messages if message.get("model")), self.task.get("model"))
        spec = convert_request_setup({"model": _model_name(model), "tools": self._resolve(first_event.get("tools"))})
        return LoggedConversation(location, *split_system_prompt(spec, messages))

    def _convert(self, message: Json) -> Json:
        [converted] = merge_split_replies([from_inspect_message(message)])
        events = self.events_by_reply.get(_reply_key(message))
        if not is_assistant_message(converted) or not events:
            return converted
        event = events.popleft()
        output = as_dict(event.get("output"))
        usage = as_dict(output.get("usage"))
        stop_reason = as_text(as_dicts(output.get("choices"))[0].get("stop_reason"))
        converted |= {
            "model": _model_name(event.get("model")),
            "stop_reason": _STOP_REASONS.get(stop_reason, stop_reason),
            "usage": {ours: usage[theirs] for theirs, ours in _USAGE_FIELDS.items() if as_count(usage.get(theirs))},
            "cost": usage.get("total_cost"),
            "timestamp": event.get("completed") or event.get("timestamp"),
        }
        return with_details(converted, MessageDetails(seconds=as_amount(event.get("working_time")) or 0))

    def _with_tool_event(self, converted: Json, message: Json, depth: int) -> Json:
        call_id = as_id(message.get("tool_call_id"))
        if not call_id or not self.tool_events[call_id]:
            return converted
        event = self.tool_events[call_id].popleft()
        details = MessageDetails(seconds=as_amount(event.get("working_time")) or 0, call_id=call_id)
        inner_events = self.model_events.pop(call_id, [])
        if inner_events and depth < MAX_AGENT_DEPTH:
            last_reply = _reply_of(inner_events[-1])
            if self.events_by_reply[_reply_key(self._resolve(last_reply))]:
                messages = [*self._input_of(inner_events[-1]), last_reply]
                subagent = self._conversation(call_id, messages, inner_events, depth + 1)
                subagent.spec = structs.replace(subagent.spec, name=as_text(event.get("function")))
                details.subagents.append(subagent)
        return with_details(converted | {"timestamp": event.get("completed") or event.get("timestamp")}, details)

    def _input_of(self, event: Json) -> list[Json]:
        """Return a model call's messages, which newer logs give as ranges of a list that all calls share."""
        pool = as_list(as_dict(self.sample.get("events_data")).get("messages"))
        messages = as_dicts(event.get("input"))
        for reference in as_list(event.get("input_refs")):
            match reference:
                case [int(start), int(end)]:
                    messages += self._resolve(as_dicts(pool[start:end]))
        return messages


def _reply_of(event: Json) -> Json:
    choices = as_dicts(as_dict(event.get("output")).get("choices"))
    return as_dict(choices[0].get("message")) if choices else {}


def _reply_key(message: Json) -> str:
    """Identify a reply, both among a sample's messages and in its event. Old logs give messages no id."""
    call_ids = [as_id(call.get("id")) for call in as_dicts(message.get("tool_calls"))]
    return as_id(message.get("id")) or " ".join(call_ids) or repr(message.get("content"))


def _model_name(model: object) -> str:
    return as_text(model).removeprefix("anthropic/").removeprefix("openai/")
