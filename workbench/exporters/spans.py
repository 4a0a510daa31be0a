"""A branch as spans of the OpenTelemetry GenAI conventions: a trace for each user message."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from workbench.exporters.cards import legible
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
class Span:
    name: str
    parent: "Span | None"
    start: float
    end: float
    attributes: dict[str, Any]  # a list is sent as JSON, a tuple as an array
    error: str = ""
    stops: list[Stop] = field(default_factory=list)

    @property
    def root(self) -> "Span":
        return self.parent.root if self.parent else self

    def cover(self, moment: float) -> None:
        self.start, self.end = min(self.start, moment), max(self.end, moment)
        if self.parent:
            self.parent.cover(moment)


def spans_of(history: History) -> list[Span]:
    """Parents come before their children."""
    walk = _Walk(history)
    for step in history.steps:
        walk.add(step)
    return walk.spans


class _Walk:
    def __init__(self, history: History) -> None:
        self.history = history
        self.spans: list[Span] = []
        first = history.steps[0].at if history.steps else 0
        self.conversation = hashlib.sha256(repr(first).encode()).hexdigest()[:16]
        # All by scope:
        self.agents: dict[str, Span] = {}
        self.calls: dict[str, Span] = {}
        self.specs: defaultdict[str, AgentSpec] = defaultdict(AgentSpec)
        self.described: dict[str, AgentSpec] = {}
        self.unheard: defaultdict[str, list[Json]] = defaultdict(list)  # the whole history each time would be quadratic

    def add(self, step: Step) -> None:
        match step:
            case Setup():
                self.specs[step.scope] = step.spec
            case User() | Notice():
                message = _message("user", step.content)
                if isinstance(step, User):
                    self._begin_agent(step).attributes["gen_ai.input.messages"] = [message]
                self.unheard[step.scope].append(message)
            case Reply():
                self._add_reply(step)
            case Result() if invocations := self.history.by_step.get(step.id):
                self._add_result(step, invocations[0].call)
            case Stop():
                agent = self._agent(step)
                agent.stops.append(step)
                agent.error = step.code * step.failed
                agent.cover(step.at)

    def _open(self, operation: str, subject: str, parent: Span | None, step: Step, facts: Json) -> Span:
        shared = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": self.conversation,
            "workbench.step": step.number,
            "workbench.origin": step.origin,
        }
        self.spans.append(span := Span(f"{operation} {subject}".strip(), parent, step.at, step.at, shared | facts))
        return span

    def _begin_agent(self, step: Step) -> Span:
        caller = self.calls.get(step.scope)
        name = caller.attributes["gen_ai.tool.name"] if caller else "agent"
        self.agents[step.scope] = self._open("invoke_agent", name, caller, step, {"gen_ai.agent.name": name})
        self.described.pop(step.scope, None)
        if caller:
            self.unheard.pop(step.scope, None)
        return self.agents[step.scope]

    def _agent(self, step: Step) -> Span:
        return self.agents.get(step.scope) or self._begin_agent(step)

    def _add_reply(self, reply: Reply) -> None:
        agent, spec = self._agent(reply), self.specs[reply.scope]
        model = reply.model or spec.model
        output = [_message("assistant", reply.content) | {"finish_reason": reply.stop_reason}]
        facts: Json = {
            "gen_ai.provider.name": "anthropic" if "claude" in model else "unknown",
            "gen_ai.request.model": model if spec.external else spec.model,
            "gen_ai.response.model": model,
            "gen_ai.response.finish_reasons": (reply.stop_reason,),
            "gen_ai.input.messages": self.unheard.pop(reply.scope, []),
            "gen_ai.output.messages": output,
        }
        if self.described.get(reply.scope) is not spec:
            self.described[reply.scope] = spec
            facts |= _setup_facts(spec)
        span = self._open("chat", model, agent, reply, facts | _usage_facts(reply))
        span.error = "" if reply.complete else reply.stop_reason
        span.cover(reply.at - reply.seconds)
        span.cover(reply.at)
        agent.error = span.error
        agent.attributes["gen_ai.output.messages"] = output
        for call in reply.calls:
            facts = {
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.call.id": call.id,
                "gen_ai.tool.call.arguments": canonical(call.input).decode(),
            }
            self.calls[call.inner_scope] = self._open("execute_tool", call.name, agent, reply, facts)
            self.agents.pop(call.inner_scope, None)

    def _add_result(self, result: Result, call: Call) -> None:
        span = self.calls[call.inner_scope]
        if call.inner_scope not in self.agents:  # a sub-agent's call lasts as long as its steps
            span.start = span.end = result.at - result.seconds
        span.cover(result.at)
        span.attributes |= {
            "gen_ai.tool.call.result": result.text,
            "workbench.step": result.number,
            "workbench.origin": result.origin,
        }
        span.error = "" if not result.is_error else "tool_error" if result.outcome == "answered" else result.outcome
        response = {"type": "tool_call_response", "id": call.id, "response": result.text}
        self.unheard[result.scope].append({"role": "tool", "parts": [response]})


def _setup_facts(spec: AgentSpec) -> Json:
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema}
        for tool in spec.tools
    ]
    system = [{"type": "text", "content": text_of(spec.system)}] if spec.system else []
    return {"gen_ai.system_instructions": system, "gen_ai.tool.definitions": tools}


def _usage_facts(reply: Reply) -> Json:
    spend = spend_of([reply])
    if not spend.tokens:
        return {}
    return {
        "gen_ai.usage.input_tokens": spend.input_tokens,
        "gen_ai.usage.output_tokens": spend.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": spend.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": reply.usage.get("cache_creation_input_tokens") or 0,
    } | ({} if reply.cost is None else {"workbench.cost_usd": reply.cost})


def _message(role: str, content: list[Json]) -> Json:
    return {"role": role, "parts": [_part(block) for block in content]}


def _part(block: Json) -> object:
    kind = block.get("type")
    if kind == "text":
        return {"type": "text", "content": block.get("text", "")}
    if kind in THINKING_TYPES:
        return {"type": "reasoning", "content": block.get("thinking", "")}
    if kind == "tool_use":
        return {"type": "tool_call", "id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
    return legible(block)
