"""Builds a request on the one that another program really sent, so that only the edit differs."""

import hashlib
import json
from dataclasses import dataclass, field

from workbench.session.api_rules.blocks import is_blank, result_block, tool_definitions, user_blocks
from workbench.session.api_rules.turns import rounds, sendable
from workbench.session.blocks import map_text, without
from workbench.session.paths import Steps, conversation, spec_in_force
from workbench.session.recorded_requests import RecordedRequests
from workbench.session.spans import spliced_json
from workbench.session.spec import AgentSpec
from workbench.session.steps import (
    THINKING_TYPES,
    Notice,
    Reply,
    Result,
    Step,
    Stop,
    User,
    canonical,
    text_blocks,
    text_of,
)
from workbench.session.tree import Session
from workbench.session.wire import betas_of, wire_format_of, wire_of
from workbench.session.wrappers import TASK_NOTIFICATION
from workbench.util.json_fields import Json, as_dict, as_dicts

_MODEL_OPTIONS = ("max_tokens", "thinking", "output_config", "context_management")  # another model may refuse them
_UNSAFE_FIELDS = ("mcp_servers",)  # a session file must not name a URL for the API to call


@dataclass
class ProgramRequest:
    """A request's body, and what `Request` says about it."""

    body: Json
    betas: tuple[str, ...]
    prefix: str = ""
    repairs: list[str] = field(default_factory=list)


class ProgramRequests:
    """Finds the recorded request that a path leads up to, and adds what has happened since."""

    def __init__(self, session: Session, recorded: RecordedRequests) -> None:
        self._session = session
        self._recorded = recorded

    def build(self, path: Steps, spec: AgentSpec, scope: str, *, keep_thinking: bool) -> ProgramRequest | None:
        """Return the request that follows `path`, or None if this conversation has no recorded Messages request."""
        steps = conversation(path, scope)
        all_rounds = list(rounds(sendable(steps)))
        shared, base = self._recorded.longest_recorded_start(all_rounds)
        latest = base or self._recorded.first_related(all_rounds)
        if latest is None or wire_format_of(latest) != "messages":
            return None
        recorded_spec = spec_in_force(self._session.path(latest.id), latest.scope)
        messages = list(self._recorded.body(base)["messages"]) if base else []
        recorded_count = len(messages)
        prefixes: dict[int, str] = {}  # by position in `messages`: the prefix that its thinking is bound to
        rejected_at = max((s.id for s in steps if isinstance(s, Stop) and s.reason == "thinking_rejected"), default=0)

        for steps_of_round in all_rounds[shared:]:
            messages = [_without_cache_marks(message) for message in messages]
            replies = [step for step in steps_of_round if isinstance(step, Reply)]
            if replies:
                prefixes[len(messages)] = replies[0].prefix if replies[0].id > rejected_at else ""
                messages.append(_assistant_message(replies))
            inputs = steps_of_round[len(replies) :]
            if recorded := self._recorded.reply_to_same_inputs(inputs):
                latest = recorded
                messages += _with_notifications_of(inputs, self._recorded_inputs(recorded, replies))
            else:
                messages += _with_notifications_of(inputs, self._new_inputs(inputs, replies))
                mark = _last_cache_mark(self._recorded.body(latest))
                if mark and inputs and _blocks(messages[-1]):
                    *blocks, last = _blocks(messages[-1])
                    messages[-1] = messages[-1] | {"content": [*blocks, last | {"cache_control": mark}]}

        recorded_body = without(self._recorded.body(latest), *_UNSAFE_FIELDS) | {"messages": messages, "stream": True}
        files: set[str] = set()
        body = _with_spec(recorded_body, recorded_spec, spec)
        body = with_splices(body, spec, files)
        wire = wire_of(latest)
        betas = betas_of(wire.headers) if wire else ()
        request = ProgramRequest(body, betas, repairs=[f"Put the current text of {file} in." for file in sorted(files)])
        as_signed = self._recorded.body(base) if base and keep_thinking and not rejected_at else None
        _drop_unbound_thinking(request, as_signed, recorded_count, prefixes)
        return request

    def _last_messages(self, reply: Reply) -> list[Json]:
        """Return the messages of a recorded request that follow the model's last one."""
        messages = as_dicts(self._recorded.body(reply)["messages"])
        start = max((count for count, each in enumerate(messages, 1) if each.get("role") == "assistant"), default=0)
        return messages[start:]

    # The messages that follow a reply

    def _recorded_inputs(self, recorded: Reply, replies: list[Reply]) -> list[Json]:
        """Return them as the program wrote them, with the ids of the new calls."""
        new_calls = replies[-1].calls if replies else []
        new_ids = {}
        for step in self._recorded.inputs[recorded.id]:
            call = self._session.call_of(step) if isinstance(step, Result) else None
            if call and call.index < len(new_calls):
                new_ids[call.id] = new_calls[call.index].id
        encoded = json.dumps(self._last_messages(recorded))
        for old_id, new_id in new_ids.items():
            encoded = encoded.replace(f'"tool_use_id": {json.dumps(old_id)}', f'"tool_use_id": {json.dumps(new_id)}')
        return as_dicts(json.loads(encoded))

    def _new_inputs(self, inputs: list[Step], replies: list[Reply]) -> list[Json]:
        """Make them from the steps. Text that the program sent with the role `system` keeps that role."""
        results = {step.index: step for step in inputs if isinstance(step, Result)}
        blocks = []
        for call in replies[-1].calls if replies else []:
            result = results.get(call.index) or Result(content="This call was interrupted.", is_error=True)
            blocks.append(result_block(call.id, result.content, result.is_error))
        if replies and replies[-1].tell:
            blocks += text_blocks(replies[-1].tell)
        system_messages: list[Json] = []
        has_user_turn = bool(blocks) or any(isinstance(step, User) for step in inputs)  # which those must follow
        for step in inputs:
            if isinstance(step, User | Notice):
                message = self._system_message_with(step) if has_user_turn else None
                if message is None:
                    blocks += user_blocks(step.content)
                elif message not in system_messages:
                    system_messages.append(message)
        return [{"role": "user", "content": blocks}, *system_messages] if blocks else []

    def _system_message_with(self, step: User | Notice) -> Json | None:
        original = self._recorded.original(step)
        reply = self._recorded.answered_by.get(original.id)
        if reply is None or not isinstance(original, Notice) or not self._recorded.is_unchanged(step):
            return None
        for message in self._last_messages(reply):
            if message.get("role") == "system" and original.text.strip() in text_of(message.get("content") or ""):
                return message
        return None


def _with_notifications_of(inputs: list[Step], messages: list[Json]) -> list[Json]:
    """Put each background task's notification in as the steps have it, with a fork's own call id and answer."""
    texts = [step.text for step in inputs if isinstance(step, User | Notice) and step.source]
    by_task = {found["task"]: found[0] for text in texts for found in TASK_NOTIFICATION.finditer(text)}
    if not by_task:
        return messages

    def updated(text: str) -> str:
        return TASK_NOTIFICATION.sub(lambda found: by_task.get(found["task"], found[0]), text)

    return [message | {"content": map_text(message["content"], updated)} for message in messages]


def with_splices(body: Json, spec: AgentSpec, files: set[str]) -> Json:
    """Return a request's body with the spec's splices made everywhere but in what the model itself wrote."""
    fields = {name: spliced_json(body[name], spec.splices, files) for name in ("system", "tools") if name in body}
    messages = []
    for message in body["messages"]:
        if spec.splices and message.get("role") != "assistant":
            message = _without_blank_text(spliced_json(message, spec.splices, files), message)
        messages.append(message)
    if isinstance(fields.get("system"), list):
        fields["system"] = [block for block in fields["system"] if not is_blank(block)]
    return body | fields | {"messages": messages}


def _without_blank_text(message: Json, original: Json) -> Json:
    """A splice may have emptied a text, which the API refuses."""
    if message == original:
        return original
    blocks = [block for block in _blocks(message) if not is_blank(block)]
    if len(blocks) == len(_blocks(message)):
        return message
    return message | {"content": blocks or text_blocks("(empty)")}


def _with_spec(body: Json, recorded: AgentSpec, spec: AgentSpec) -> Json:
    """Put in whatever an experiment or `--model` has changed in the recorded agent."""
    if spec.model != recorded.model:
        body = without(body, *_MODEL_OPTIONS) | {"max_tokens": body.get("max_tokens")} | spec.options
        body["model"] = spec.model
    if spec.prompt != recorded.prompt:
        body = without(body, "system") | ({"system": spec.prompt} if spec.prompt else {})
    if [tool.definition for tool in spec.tools] != [tool.definition for tool in recorded.tools]:
        body = body | {"tools": tool_definitions(spec, [])}
    return body


def _assistant_message(replies: list[Reply]) -> Json:
    blocks = []
    for reply in replies:
        keeps_calls = reply is replies[-1] and reply.complete
        blocks += [b for b in reply.content if not is_blank(b) and (keeps_calls or b.get("type") != "tool_use")]
    return {"role": "assistant", "content": blocks}


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return text_blocks(content) if isinstance(content, str) else as_dicts(content)


def _last_cache_mark(body: Json) -> Json:
    blocks = [block for message in as_dicts(body["messages"])[-1:] for block in _blocks(message)]
    return as_dict(blocks[-1].get("cache_control")) if blocks else {}


def _without_cache_marks(message: Json) -> Json:
    """A program marks the end of its history, and the API allows only four marks."""
    if not any("cache_control" in block for block in _blocks(message)):
        return message
    blocks = [without(block, "cache_control") for block in _blocks(message)]
    if message.get("role") == "system" and len(blocks) == 1 and blocks[0].keys() == {"type", "text"}:
        return message | {"content": blocks[0]["text"]}  # it was a block only to carry the mark
    return message | {"content": blocks}


def _drop_unbound_thinking(
    request: ProgramRequest, as_signed: Json | None, recorded_count: int, prefixes: dict[int, str]
) -> None:
    """Leave out the thinking whose signature would not hold, and set the request's prefix.

    Recorded thinking holds up to the first difference from `as_signed`. Later thinking holds if its prefix does.
    """
    body = request.body
    takes_any = as_dict(body.get("thinking")).get("type") == "enabled"  # a model with a budget checks no prefix
    unchanged = as_signed is not None and all(body.get(name) == as_signed.get(name) for name in ("system", "tools"))
    digest = hashlib.sha256(canonical([body.get("system"), body.get("tools")]))
    messages = []
    dropped = False
    for position, message in enumerate(body["messages"]):
        if position < recorded_count:
            unchanged = (
                unchanged and as_signed is not None and _signed(message) == _signed(as_signed["messages"][position])
            )
            holds = unchanged
        else:
            holds = prefixes.get(position) == digest.hexdigest()[:20]
        if message.get("role") == "assistant" and not holds and not takes_any:
            blocks = [block for block in _blocks(message) if block.get("type") not in THINKING_TYPES]
            if len(blocks) < len(_blocks(message)):
                dropped = True
                message = message | {"content": blocks}
        if message.get("role") != "assistant" or message.get("content"):
            digest.update(canonical(_signed(message)))
            messages.append(message)
    if dropped:
        request.repairs.append("Left out earlier thinking: its signature would not hold.")
    request.body = body | {"messages": messages}
    request.prefix = digest.hexdigest()[:20]


def _signed(message: Json) -> list[Json]:
    """The part of a message that a signature covers."""
    return [without(block, "cache_control") for block in _blocks(message)]
