"""Puts spans together into conversations: model calls give the messages, and tool calls their errors and times."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from msgspec import structs

from workbench.importers.conversation_steps import add_conversations
from workbench.importers.conversations import LoggedConversation, is_assistant_message
from workbench.importers.details import MessageDetails, details_of, failure_message, with_details
from workbench.importers.dialects import convert_request_setup
from workbench.importers.meta import plain_fields
from workbench.importers.records import JsonRecord, left_out_messages
from workbench.importers.traces.langfuse import is_langfuse_export, langfuse_spans
from workbench.importers.traces.otel import is_otel_export, otel_spans
from workbench.importers.traces.span import LoggedSpan
from workbench.importers.traces.tool_spans import ToolSpans
from workbench.importers.writer import MAX_AGENT_DEPTH, StepWriter
from workbench.util.json_fields import Json, as_dict, as_id

_MAX_INTERLEAVED = 50  # how many other conversations may come between two model calls of the same one


def add_traces(root: StepWriter, records: Iterable[JsonRecord], name: str) -> None:
    """Add a branch for each conversation in the traces. A trace's spans may be spread over many records."""
    left_out: Counter[str] = Counter()
    traces: defaultdict[str, dict[str, LoggedSpan]] = defaultdict(dict)
    for _, value in records:
        spans: Iterable[LoggedSpan] = ()
        if is_otel_export(value):
            spans = otel_spans(as_dict(value))
        elif is_langfuse_export(value):
            spans = langfuse_spans(as_dict(value))
        else:
            left_out["records that hold no spans"] += 1
        for span in spans:
            trace = traces[span.trace_id]
            trace[span.id or f"without id {len(trace)}"] = span  # a span that was sent twice counts once

    replies = {repr(_outline(span.reply)) for trace in traces.values() for span in trace.values() if span.reply}
    for run in _group_into_runs(traces.values()):
        add_conversations(root, _RunBuilder(run, replies, left_out).build(name))
    root.session.problems += left_out_messages(name, left_out)


def _group_into_runs(traces: Iterable[dict[str, LoggedSpan]]) -> Iterable[list[dict[str, LoggedSpan]]]:
    """Group the traces that share a conversation id, or of which one answers a call that another ended on.

    The second happens wherever only the model's client is instrumented: each model call is then a trace of its own.
    """
    runs: defaultdict[str, list[dict[str, LoggedSpan]]] = defaultdict(list)
    run_by_open_call: dict[tuple[str, str], str] = {}
    for trace in sorted(traces, key=lambda trace: min(span.start for span in trace.values())):
        spans = sorted(trace.values(), key=lambda span: span.order)
        run_id = next((span.conversation_id for span in spans if span.conversation_id), spans[0].trace_id)
        model_calls = [span for span in spans if span.kind == "model" and span.inputs]
        if model_calls:
            first, last = model_calls[0], model_calls[-1]
            for key in _call_keys(first, first.inputs[-1], "tool_use_id"):
                run_id = run_by_open_call.pop(key, run_id)
            run_by_open_call |= dict.fromkeys(_call_keys(last, last.reply or {}, "id"), run_id)
        runs[run_id].append(trace)
    return runs.values()


def _call_keys(span: LoggedSpan, message: Json, id_field: str) -> list[tuple[str, str]]:
    """Identify the calls that a message makes or answers. Ids may repeat, so the opening message is part of a key."""
    opening = repr(_outline(span.inputs[0]))
    return [(opening, as_id(block[id_field])) for block in message.get("content", []) if block.get(id_field)]


@dataclass
class _Thread:
    """A conversation that is being put together."""

    conversation: LoggedConversation
    sent: list[object] = field(default_factory=list)  # the outline of the messages of its last model call
    answered: bool = False  # that call gave a reply
    waiting: list[tuple[Json, LoggedSpan | None]] = field(default_factory=list)  # that reply's calls and their spans


class _RunBuilder:
    """Builds the conversations of one trace, or of the traces that share a conversation id."""

    def __init__(self, traces: list[dict[str, LoggedSpan]], replies: set[str], left_out: Counter[str]) -> None:
        self.replies = replies  # the outline of each one that a model call in the file gave
        self.left_out = left_out
        self.first_trace = list(traces[0].values())
        self.unanswered = [message for span in traces[-1].values() if span.kind == "other" for message in span.inputs]
        # Model and tool calls, by the tool call that they ran in. The main agent's are under None.
        self.spans_in: defaultdict[LoggedSpan | None, list[LoggedSpan]] = defaultdict(list)
        for trace in traces:
            self._index(trace)

    def _index(self, trace: dict[str, LoggedSpan]) -> None:
        children: defaultdict[str, list[LoggedSpan]] = defaultdict(list)
        for span in trace.values():
            children[span.parent_id if span.parent_id in trace else ""].append(span)
        unplaced = {span for span in trace.values() if span.kind != "other"}
        wrappers = set()  # model calls that two layers of instrumentation both recorded, by the span that is not used
        placed = []
        stack: list[tuple[LoggedSpan, LoggedSpan | None, LoggedSpan | None]] = [
            (span, None, None) for span in reversed(children.pop("", []))
        ]
        while stack:
            span, tool, model = stack.pop()
            unplaced.discard(span)
            if span.kind == "model" and not _says_less(span, model):
                placed.append((tool, span))
                wrappers.add(model)
                model = span
            elif span.kind == "tool":
                placed.append((tool, span))
                tool, model = span, None
            stack += [(child, tool, model) for child in reversed(children.pop(span.id, []))]
        for tool, span in placed:
            if span not in wrappers:
                self.spans_in[tool].append(span)
        self.left_out["spans that are their own ancestors"] += len(unplaced)

    def build(self, file_name: str) -> Iterator[LoggedConversation]:
        """Yield the main agent's conversations, and then those of sub-agents whose calls are not in the trace."""
        trace_id = self.first_trace[0].trace_id
        meta = next((span.meta for span in self.first_trace if span.meta), {}) | plain_fields({"trace_id": trace_id})
        if not self.spans_in:
            self.left_out["traces without a model call"] += 1
        conversations = self._conversations(None, depth=0)
        if conversations:
            conversations[-1].messages += self.unanswered
        while self.spans_in:
            conversations += self._conversations(next(iter(self.spans_in)), depth=0)
        for conversation in conversations:
            conversation.location = f"{file_name}, {meta.get('name', 'trace')} {trace_id[:8]}"
            conversation.meta = meta
            yield conversation

    def _conversations(self, owner: LoggedSpan | None, depth: int) -> list[LoggedConversation]:
        spans = sorted(self.spans_in.pop(owner, []), key=lambda span: span.order)
        tools = ToolSpans([span for span in spans if span.kind == "tool"])
        model_calls = [span for span in spans if span.kind == "model"]
        threads: list[_Thread] = []
        for span, next_span in zip_longest(model_calls, model_calls[1:]):
            self.left_out["messages in an unknown form"] += span.unread_messages
            if not span.reply and not span.error:
                self.left_out["model calls whose reply is not recorded, or is in an unknown form"] += 1
                continue
            thread, new_messages = _find_thread(threads, span)
            if thread is None:
                thread = _Thread(LoggedConversation("", span.spec or convert_request_setup({}), []))
                threads.append(thread)
                new_messages = self._with_repeats_marked(new_messages)
            self._add_inputs(thread, new_messages, span.start, depth)
            _add_outcome(thread, span)
            calls = [block for block in as_dict(span.reply).get("content", []) if block["type"] == "tool_use"]
            thread.waiting = list(zip(calls, tools.claim(calls, span, next_span), strict=True))
        for thread in threads:
            self._add_inputs(thread, [], 0, depth)
            missing_calls = _count_results_without_calls(thread.conversation.messages)
            self.left_out["tool calls of which only the result could be read"] += missing_calls
        self.left_out["tool calls that no recorded reply asks for"] += len(tools.unclaimed)
        return [thread.conversation for thread in threads]

    def _with_repeats_marked(self, history: list[Json]) -> list[Json]:
        """Mark the replies that other model calls in the file gave, and what led to them, so that they count once."""
        marked = []
        is_repeat = False
        for message in reversed(history):
            if is_assistant_message(message):
                is_repeat = repr(_outline(message)) in self.replies
            if is_repeat and not details_of(message):
                message = with_details(message, MessageDetails(is_repeat=True))
            marked.append(message)
        return marked[::-1]

    def _add_inputs(self, thread: _Thread, messages: list[Json], at: float, depth: int) -> None:
        """Add the results of the waiting calls, and then the other messages that came before a model call."""
        if not thread.waiting:
            thread.conversation.messages += [message | {"timestamp": at} for message in messages]
            return
        sent_results: defaultdict[str, deque[Json]] = defaultdict(deque)
        others = []
        for message in messages:
            blocks = [block for block in message["content"] if block["type"] != "tool_result"]
            for block in message["content"]:
                if block["type"] == "tool_result":
                    sent_results[as_id(block.get("tool_use_id"))].append(block)
            if blocks:
                role = message["role"] if len(blocks) == len(message["content"]) else "system"
                others.append(message | {"role": role, "content": blocks, "timestamp": at})
        for call, span in thread.waiting:
            candidates = sent_results[as_id(call.get("id"))] or sent_results[""]
            sent = candidates.popleft() if candidates else None
            if result := self._result_message(call, sent, span, depth):
                thread.conversation.messages.append(result)
        strays = [{"role": "user", "content": list(blocks)} for blocks in sent_results.values() if blocks]
        thread.conversation.messages += strays + others
        thread.waiting = []

    def _result_message(self, call: Json, sent: Json | None, span: LoggedSpan | None, depth: int) -> Json | None:
        """Make a call's result from what the model was sent, from the tool's span, or from both."""
        if span is None:
            return {"role": "user", "content": [sent | {"tool_use_id": call.get("id")}]} if sent else None
        details = MessageDetails(seconds=span.seconds, call_id=as_id(call.get("id")))
        if depth < MAX_AGENT_DEPTH:
            details.subagents = self._conversations(span, depth + 1)
        for subagent in details.subagents:
            subagent.spec = structs.replace(subagent.spec, name=span.name)
        message: Json = {"role": "user", "content": [], "timestamp": span.end}
        if sent or span.result is not None or span.error:
            block = sent or {"type": "tool_result", "content": span.error if span.result is None else span.result}
            is_error = bool(span.error) or block.get("is_error") is True
            message["content"] = [block | {"tool_use_id": call.get("id"), "is_error": is_error}]
        return with_details(message, details)


def _says_less(inner: LoggedSpan, outer: LoggedSpan | None) -> bool:
    """Return whether the span around a model call's has the better record of it."""
    if outer is None or outer.reply is None:
        return False
    return inner.reply is None or len(inner.inputs) < len(outer.inputs)


def _count_results_without_calls(messages: list[Json]) -> int:
    block_types = Counter(block["type"] for message in messages for block in message["content"])
    return max(0, block_types["tool_result"] - block_types["tool_use"])


def _add_outcome(thread: _Thread, span: LoggedSpan) -> None:
    """Add a model call's reply, or its failure."""
    conversation = thread.conversation
    if span.spec and span.spec != conversation.spec:
        conversation.earlier_specs[len(conversation.messages) - 1] = conversation.spec
        conversation.spec = span.spec
    if span.reply:
        reply = span.reply | {"timestamp": span.end}
        conversation.messages.append(with_details(reply, MessageDetails(seconds=span.seconds)))
    else:
        conversation.messages.append(failure_message(span.error, span.end))
    thread.sent = [_outline(message) for message in span.inputs]
    thread.answered = span.reply is not None


def _find_thread(threads: list[_Thread], span: LoggedSpan) -> tuple[_Thread | None, list[Json]]:
    """Return the conversation that a model call continues, if any, and those of its messages that are new there."""
    inputs = span.inputs
    if span.step_number and threads:
        return threads[-1], inputs
    recent = threads[-_MAX_INTERLEAVED:][::-1]
    outline = [_outline(message) for message in inputs]
    last_reply = max((index for index, message in enumerate(inputs) if is_assistant_message(message)), default=-1)
    # A result names its call, so it finds the conversation even if the span lists only part of the history.
    latest = inputs[last_reply + 1 :]
    answered_ids = {as_id(block.get("tool_use_id")) for message in latest for block in message["content"]} - {""}
    by_result = [
        thread for thread in recent if any(as_id(call.get("id")) in answered_ids for call, _ in thread.waiting)
    ]

    for thread in by_result or recent:
        known = len(thread.sent)
        if not known or outline[:known] != thread.sent:
            continue
        if not thread.answered:  # a retry
            return thread, inputs[known:]
        if len(inputs) > known and is_assistant_message(inputs[known]):
            return thread, inputs[known + 1 :]
    if by_result:
        return by_result[0], latest
    return None, inputs


def _outline(message: Json) -> object:
    """Return what stays the same about a message each time that it is sent."""
    parts = [block.get("text") or block.get("id") or block.get("tool_use_id") for block in message["content"]]
    return message["role"], [part for part in parts if part]
