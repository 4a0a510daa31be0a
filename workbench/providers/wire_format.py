"""`WireFormat`: all that differs between the Messages API, Chat Completions and Responses.

Anthropic's blocks are the stored form. Here a *message* is in that form, an *entry* is one element of a request's own
list of messages or items, and a *response* is the format's own JSON for a whole reply. No method changes its arguments.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from workbench.providers.accumulator import ResponseAccumulator
from workbench.providers.backend import OnDelta
from workbench.session.request import Request
from workbench.session.spec import AgentSpec
from workbench.session.steps import Content, Endpoint, WireFormatName
from workbench.util.json_fields import Json, as_dicts

_TEXT_FIELDS = ("content", "output", "text")  # where entries and their parts hold text, or more parts


class RenderedBody(NamedTuple):
    content_type: str
    body: bytes


class WireFormat(ABC):
    name: WireFormatName
    path: str  # of its requests, after the base URL
    entries_field = "messages"
    prompt_field = ""  # the request's field for the system prompt, if it has one
    conversation_field = ""  # and for a history that the server keeps and adds to, under one id
    model_prefix = ""  # what a spec puts before a model's name to choose this API
    token_count_path = ""  # where a request's tokens are counted, if anywhere
    splits_replies = False  # one reply may be several entries
    incidental_fields: tuple[str, ...] = ()  # a request's fields that do not affect the reply
    recorded_headers: tuple[str, ...] = ()  # its headers that do, and that hold no secret

    # Writing a request

    @abstractmethod
    def encode(self, request: Request, endpoint: Endpoint) -> Request:
        """Turn a request in the stored form into the one that goes to `endpoint`.

        What a server added to its replies goes back if it is that endpoint's server, and is otherwise left out.
        """

    # Reading a request

    @abstractmethod
    def read_spec(self, body: Json) -> AgentSpec:
        """The agent that a request describes: its model, prompt, tools and options."""

    @abstractmethod
    def read_entry(self, entry: Json) -> Json:
        """One entry as a message, whose role is "user", "assistant" or "system". Results are the user's."""

    def entries(self, body: Json) -> list[Json]:
        return as_dicts(body.get(self.entries_field))

    def prompt_entries(self, body: Json) -> int:
        """How many of the first entries are part of the system prompt."""
        return 0

    def read_messages(self, body: Json) -> list[Json]:
        """A request's conversation after its prompt. Neighbouring entries of one role become one message."""
        messages: list[Json] = []
        for entry in self.entries(body)[self.prompt_entries(body) :]:
            message = self.read_entry(entry)
            if messages and messages[-1]["role"] == message["role"]:
                messages[-1]["content"] += message["content"]
            else:
                messages.append({"role": message["role"], "content": list(message["content"])})
        return messages

    def continued_id(self, field: Callable[[str], Any]) -> str:
        """The id of the history that the server keeps and a request adds to, if any. `field` gives its fields."""
        return ""

    # Comparing requests

    def comparable_entry(self, entry: Json) -> Json:
        """An entry as a message, without what clients vary from one request to the next."""
        return self.read_entry(entry)

    def comparable_field(self, value: Any) -> Any:
        """The same for any other field of a request."""
        return value

    # Patching a request. Whatever is not named stays as it is.

    @abstractmethod
    def with_result(self, entry: Json, call_id: str, content: Content, is_error: bool = False) -> Json:
        """An entry with another result for this call. One that does not answer the call is returned itself."""

    def with_note(self, entry: Json, text: str) -> list[Json]:
        """An entry that holds results, and then some text from the user."""
        return [entry, {"role": "user", "content": text}]

    def without_thinking(self, entry: Json, signatures: set[str]) -> list[Json]:
        """An entry without the thinking that has these signatures, or no entry if nothing else is in it."""
        return [entry]

    def with_turn_included(self, body: Json, earlier_body: Json, response: Json) -> Json:
        """A request that itself carries the turn which it continues, and not the server's copy of that."""
        return body

    def with_text(self, entry: Json, change: Callable[[str], str]) -> Json:
        """An entry with `change` applied to each of its texts and results, but not to reasoning or arguments."""
        changed: Json = _with_changed_text(entry, change)
        return changed

    def prompt_texts(self, body: Json) -> list[str]:
        """The texts that make up a request's system prompt. There is always one, which may be empty."""
        texts: list[str] = []

        def collect(text: str) -> str:
            texts.append(text)
            return text

        self._map_prompt(body, collect)
        return texts or [""]

    def with_prompt(self, body: Json, texts: list[str]) -> Json:
        """A request with `texts` in place of its `prompt_texts`, one for each."""
        remaining = list(texts)
        patched = self._map_prompt(body, lambda _: remaining.pop(0))
        if not any(remaining):
            return patched
        if self.prompt_field:  # it had no prompt
            return patched | {self.prompt_field: remaining[0]}
        return patched | {self.entries_field: [{"role": "system", "content": remaining[0]}, *self.entries(body)]}

    def _map_prompt(self, body: Json, change: Callable[[str], str]) -> Json:
        patched = dict(body)
        if self.prompt_field in body:
            patched[self.prompt_field] = _with_changed_text(body[self.prompt_field], change)
        if count := self.prompt_entries(body):
            entries = self.entries(body)
            patched[self.entries_field] = [self.with_text(entry, change) for entry in entries[:count]] + entries[count:]
        return patched

    # Reading a reply

    @abstractmethod
    def accumulator(self, content_type: str, on_delta: OnDelta | None = None) -> ResponseAccumulator:
        """What folds a body of this content type, streamed or not, into a response."""

    @abstractmethod
    def read_response(self, response: Json) -> Json:
        """A response as a whole message. In OpenAI's formats its "native" has the reply's own entries, verbatim."""

    # Writing a reply

    @abstractmethod
    def write_response(self, message: Json, original: Json | None = None) -> Json:
        """A message as a response. If it is an edit of the response `original`, the rest of that one is kept.

        Without one, the message's "native" is kept.
        """

    @abstractmethod
    def _stream_of(self, response: Json) -> Iterator[str]:
        """The server-sent events that add up to a response."""

    def render_response(self, response: Json, *, streams: bool) -> RenderedBody:
        if streams:
            return _event_stream("".join(self._stream_of(response)))
        return RenderedBody("application/json", json.dumps(response).encode())

    def render_error(self, kind: str, message: str, *, streams: bool = False) -> RenderedBody:
        """An error that the format's SDKs show. With `streams` it is the event that ends a stream already begun."""
        error = {"type": "error", "error": {"type": kind, "message": message}}
        if streams:
            return _event_stream(self._error_event(error))
        return RenderedBody("application/json", json.dumps(error).encode())

    def render_token_count(self, count: int) -> RenderedBody:
        return RenderedBody("application/json", json.dumps({"input_tokens": count}).encode())

    def _error_event(self, error: Json) -> str:
        return named_event(error)


def named_event(event: Json) -> str:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _event_stream(events: str) -> RenderedBody:
    return RenderedBody("text/event-stream; charset=utf-8", events.encode())


def _with_changed_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_with_changed_text(part, change) for part in value]
    if not isinstance(value, dict) or value.get("type") == "reasoning":
        return value
    return value | {name: _with_changed_text(value[name], change) for name in _TEXT_FIELDS if name in value}
