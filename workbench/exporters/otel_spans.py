"""Maps a branch to spans that follow OpenTelemetry's GenAI conventions, with one trace for each user message."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from workbench.exporters.cards import recorded_model, without_opaque_data
from workbench.session.history import History
from workbench.session.spec import AgentSpec
from workbench.session.spend import spend_of
from workbench.session.steps import (
    THINKING_TYPES,
    Call,
    Notice,
    Reply,
    Result,
    Setup,
    Step,
    Stop,
    User,
    canonical,
    text_of,
)
from workbench.util.json_fields import Json


@dataclass(eq=False)
class OtelSpan:
    """An agent's turn, a model call or a tool call. Unlike the SDK's spans, it can be changed after it is made."""

    name: str
    parent: "OtelSpan | None"
    start: float
    end: float
    attributes: dict[str, Any]  # a list is sent as a JSON string, a tuple as an array
    error: str = ""
    stops: list[Stop] = field(default_factory=list)

    @property
    def root(self) -> "OtelSpan":
        """The span at the top of its trace."""
        return self.parent.root if self.parent else self

    def extend_to(self, unix_time: float) -> None:
        """Lengthen this span and its ancestors so that they include a time."""
        self.start = min(self.start, unix_time)
        self.end = max(self.end, unix_time)
        if self.parent:
            self.parent.extend_to(unix_time)


def build_otel_spans(history: History) -> list[OtelSpan]:
    """Return a branch's spans, with parents before their children."""
    builder = _OtelSpanBuilder(history)
    for step in history.steps:
        builder.add(step)
    builder.finish()
    return builder.spans


class _OtelSpanBuilder:
    """Takes a branch's steps in order, and opens or updates a span for each."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.spans: list[OtelSpan] = []
        started = history.steps[0].at if history.steps else 0
        self.conversation_id = hashlib.sha256(repr(started).encode()).hexdigest()[:16]
        # Each of these is keyed by scope, so that a sub-agent has entries of its own.
        self.agent_spans: dict[str, OtelSpan] = {}
        self.tool_spans: dict[str, OtelSpan] = {}  # by the scope that a sub-agent answering the call would have
        self.specs: defaultdict[str, AgentSpec] = defaultdict(AgentSpec)
        self.reported_specs: dict[str, AgentSpec] = {}
        # A model call lists only the messages since the last one. Repeating the whole history would be quadratic.
        self.new_messages: defaultdict[str, list[Json]] = defaultdict(list)

    def add(self, step: Step) -> None:
        """Take the next step."""
        match step:
            case Setup():
                self.specs[step.scope] = step.spec
            case User():
                message = _to_otel_message("user", step.content)
                agent_span = self._open_agent_span(step)
                agent_span.attributes["gen_ai.input.messages"] = [message]
                if step.origin == "simulated":
                    agent_span.attributes["workbench.origin"] = step.origin
                self.new_messages[step.scope].append(message)
            case Notice():
                message = _to_otel_message("user", step.content) | {"workbench.notice": True}
                if step.restarts:
                    message["workbench.restarts"] = True
                self.new_messages[step.scope].append(message)
            case Reply():
                self._add_reply(step)
            case Result():
                if invocations := self.history.by_step.get(step.id):
                    self._add_result(step, invocations[0].call)
            case Stop():
                agent_span = self._agent_span_of(step)
                agent_span.stops.append(step)
                agent_span.error = step.code if step.failed else ""
                agent_span.extend_to(step.at)

    def finish(self) -> None:
        """Report the messages that came after the last model call, since no span lists them as its input."""
        unanswered = [message for message in self.new_messages[""] if message["role"] != "tool"]
        if unanswered and "" in self.agent_spans:
            self.agent_spans[""].attributes["workbench.unanswered.messages"] = unanswered

    def _open_span(
        self, operation: str, subject: str, parent: OtelSpan | None, step: Step, attributes: Json
    ) -> OtelSpan:
        common_attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self.conversation_id,
            "workbench.step": step.number,
            "workbench.origin": step.origin,
        }
        span = OtelSpan(f"{operation} {subject}".strip(), parent, step.at, step.at, common_attributes | attributes)
        self.spans.append(span)
        return span

    def _open_agent_span(self, step: Step) -> OtelSpan:
        """Start an agent's turn. A sub-agent's is a child of the tool call that started it."""
        tool_span = self.tool_spans.get(step.scope)
        name = tool_span.attributes["gen_ai.tool.name"] if tool_span else "agent"
        span = self._open_span("invoke_agent", name, tool_span, step, {"gen_ai.agent.name": name})
        self.agent_spans[step.scope] = span
        self.reported_specs.pop(step.scope, None)
        if tool_span:  # left over from an earlier sub-agent with the same scope
            self.new_messages.pop(step.scope, None)
        return span

    def _agent_span_of(self, step: Step) -> OtelSpan:
        return self.agent_spans.get(step.scope) or self._open_agent_span(step)

    def _add_reply(self, reply: Reply) -> None:
        agent_span = self._agent_span_of(reply)
        spec = self.specs[reply.scope]
        model = reply.model or recorded_model(spec)
        output_messages = [_to_otel_message("assistant", reply.content) | {"finish_reason": reply.stop_reason}]
        attributes: Json = {
            "gen_ai.provider.name": "anthropic" if "claude" in model else "unknown",
            "gen_ai.response.finish_reasons": (reply.stop_reason,),
            "gen_ai.input.messages": self.new_messages.pop(reply.scope, []),
            "gen_ai.output.messages": output_messages,
        }
        if model:
            attributes["gen_ai.request.model"] = model if spec.external else spec.model
            attributes["gen_ai.response.model"] = model
        # The prompt and tools are reported with a turn's first model call, and again only if they change.
        if self.reported_specs.get(reply.scope) is not spec:
            self.reported_specs[reply.scope] = spec
            attributes |= _spec_attributes(spec)
        attributes |= _usage_attributes(reply)

        span = self._open_span("chat", model, agent_span, reply, attributes)
        span.error = "" if reply.complete else reply.stop_reason
        span.extend_to(reply.at - reply.seconds)
        span.extend_to(reply.at)
        agent_span.error = span.error
        agent_span.attributes["gen_ai.output.messages"] = output_messages
        for call in reply.calls:
            self._open_tool_span(call, agent_span)

    def _open_tool_span(self, call: Call, agent_span: OtelSpan) -> None:
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": canonical(call.input).decode(),
        }
        span = self._open_span("execute_tool", call.name, agent_span, call.reply, attributes)
        self.tool_spans[call.inner_scope] = span
        self.agent_spans.pop(call.inner_scope, None)

    def _add_result(self, result: Result, call: Call) -> None:
        span = self.tool_spans[call.inner_scope]
        if call.inner_scope not in self.agent_spans:  # a sub-agent's steps have set its call's times already
            span.start = span.end = result.at - result.seconds
        span.extend_to(result.at)
        span.attributes |= {
            "gen_ai.tool.call.result": result.text,
            "workbench.step": result.number,
            "workbench.origin": result.origin,
        }
        span.error = _error_type(result)
        response = {"type": "tool_call_response", "id": call.id, "response": result.text}
        self.new_messages[result.scope].append({"role": "tool", "parts": [response]})


def _error_type(result: Result) -> str:
    if not result.is_error:
        return ""
    return "tool_error" if result.outcome == "answered" else result.outcome


def _spec_attributes(spec: AgentSpec) -> Json:
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema}
        for tool in spec.tools
    ]
    system = [{"type": "text", "content": text_of(spec.system)}] if spec.system else []
    return {"gen_ai.system_instructions": system, "gen_ai.tool.definitions": tools}


def _usage_attributes(reply: Reply) -> Json:
    spend = spend_of([reply])
    if not spend.tokens:
        return {}
    attributes: Json = {
        "gen_ai.usage.input_tokens": spend.input_tokens,
        "gen_ai.usage.output_tokens": spend.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": spend.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": reply.usage.get("cache_creation_input_tokens") or 0,
    }
    if reply.cost is not None:
        attributes["workbench.cost_usd"] = reply.cost
    return attributes


def _to_otel_message(role: str, content: list[Json]) -> Json:
    return {"role": role, "parts": [_to_otel_part(block) for block in content]}


def _to_otel_part(block: Json) -> object:
    block_type = block.get("type")
    if block_type == "text":
        return {"type": "text", "content": block.get("text", "")}
    if block_type in THINKING_TYPES:
        return {"type": "reasoning", "content": block.get("thinking", "")}
    if block_type == "tool_use":
        return {"type": "tool_call", "id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
    return without_opaque_data(block)
