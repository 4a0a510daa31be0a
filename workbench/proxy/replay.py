"""Answering a program from a recording, in place of the server."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.errors import InputError
from workbench.proxy.requests import ParsedMessage, ParsedRequest, RequestParser, normalized
from workbench.proxy.responses import HttpResponse, ResponseHead, error_response, message_response
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply, Step
from workbench.session.tree import Session
from workbench.session.wire import request_body, wire_of
from workbench.util.align import common_start
from workbench.util.json_fields import Json
from workbench.util.text import counted, visible

_EXCERPT_CHARS = 120
_CHARS_BEFORE_DIFFERENCE = 30


class _MatchKey(NamedTuple):
    """What a request is matched by."""

    settings: dict[str, bytes]
    messages_hash: int


class ServerReplay:
    """Gives each recorded response once, failures included, to the request that matches its own.

    Order does not matter, since concurrent requests may come in any.
    """

    def __init__(self, recording: Session, on_divergence: Callable[[str], None], *, keep_going: bool = False) -> None:
        self.divergence = ""  # how the program first differed from the recording
        self._recording = recording
        self._on_divergence = on_divergence
        self._keep_going = keep_going
        self._parser = RequestParser()
        self._builder = RequestBuilder(recording)
        self._request_count = 0
        self._match_keys: dict[int, _MatchKey] = {}  # by step id
        self._responses = {}  # by step id
        self.unused: list[Step] = []  # the steps whose responses are still to be given
        for step in recording.steps.values():
            wire = wire_of(step)
            if wire and wire.response:
                self._responses[wire.replaces or step.id] = wire.response
                if wire.request:
                    self.unused.append(step)
        # A transcript, or a run of our own loop, does not say how a program words its prompt and options.
        self._has_exact_requests = bool(self._responses)
        if not self.unused:
            self.unused = [step for step in recording.path() if isinstance(step, Reply) and not step.scope]
        if not self.unused:
            raise InputError("That session has no reply, so there is nothing to replay.")

    def respond(self, body: bytes) -> HttpResponse:
        """The recorded response to a request, or a 400 that says how the request differs."""
        self._request_count += 1
        request = self._parser.parse(body)
        assert request
        try:
            return self._find_response(request)
        except InputError as error:
            return self._report_divergence(str(error))

    def _find_response(self, request: ParsedRequest) -> HttpResponse:
        messages_hash = hash(tuple(request.digests))
        for step in self.unused:
            key = self._match_key(step)
            if key.messages_hash == messages_hash and (
                key.settings == request.settings or not self._has_exact_requests
            ):
                return self._take_response(step, request)
        if not self.unused:
            return self._report_divergence("the recording has no more replies.")
        same_settings = (step for step in self.unused if self._match_key(step).settings == request.settings)
        nearest = next(same_settings, self.unused[0])
        difference = _first_difference(self._recorded_request(nearest), request, exact=self._has_exact_requests)
        error = self._report_divergence(f"before step {reply_number(nearest)} of the recording, {difference}")
        return self._take_response(nearest, request) if self._keep_going else error

    def _match_key(self, step: Step) -> _MatchKey:
        if step.id not in self._match_keys:
            request = self._recorded_request(step)
            self._match_keys[step.id] = _MatchKey(request.settings, hash(tuple(request.digests)))
        return self._match_keys[step.id]

    def _recorded_request(self, step: Step) -> ParsedRequest:
        if isinstance(step, Reply) and not self._has_exact_requests:
            body = self._builder.sent_for(step).body
        else:
            body = request_body(self._recording.steps, step.id, original=True)
        request = self._parser.parse(body)
        if not request:
            raise InputError(f"The recording has no request for step {step.number}.")
        return request

    def _take_response(self, step: Step, request: ParsedRequest) -> HttpResponse:
        """Use up a step's response, as a stream or in one piece, whichever the request asks for."""
        self.unused.remove(step)
        if isinstance(step, Reply) and not self._has_exact_requests:
            return message_response(_api_message(step), ResponseHead(200, []), streams=request.streams)
        response = HttpResponse.from_stored(self._responses[step.id])
        was_streamed = "event-stream" in response.head.get("content-type")
        if request.streams == was_streamed or request.streams == self._recorded_request(step).streams:
            return response
        return response.converted(streams=request.streams)

    def _report_divergence(self, difference: str) -> HttpResponse:
        """Returns the error for the program. The user is told only of the first."""
        message = f"The program diverged at its request {self._request_count}: {difference}"
        if not self.divergence:
            self.divergence = message
            self._on_divergence(message)
        return error_response(400, "invalid_request_error", message)


def reply_number(step: Step) -> int:
    """The number of a reply in the history or, for the stop of a failed request, the one its reply would have had."""
    return step.number if step.numbered else step.number + 1


def _api_message(reply: Reply) -> Json:
    return {
        "id": f"msg_replay_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": reply.content,
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0} | reply.usage,
    }


def _first_difference(recorded: ParsedRequest, request: ParsedRequest, *, exact: bool) -> str:
    index = common_start(recorded.digests, request.digests)
    if index < min(len(recorded.messages), len(request.messages)):
        old, new = _role_and_content(recorded.messages[index]), _role_and_content(request.messages[index])
        return _describe_change(f"message {index + 1}", old, new)
    if len(recorded.messages) != len(request.messages) or not exact:
        return f"it sent {counted(len(request.messages), 'message')} in place of {len(recorded.messages)}."
    name = min(name for name, _ in recorded.settings.items() ^ request.settings.items())
    return _describe_change(f"`{name}`", normalized(recorded.field(name)), normalized(request.field(name)))


def _role_and_content(message: ParsedMessage) -> Any:
    data = json.loads(message.raw)
    return [data.get("role"), normalized(data.get("content"))] if isinstance(data, dict) else data


def _describe_change(subject: str, old: Any, new: Any) -> str:
    """Quote two values around the point where they first differ."""
    old_text = json.dumps(old, ensure_ascii=False, sort_keys=True)
    new_text = json.dumps(new, ensure_ascii=False, sort_keys=True)
    start = max(0, common_start(old_text, new_text) - _CHARS_BEFORE_DIFFERENCE)
    return f"{subject} differs.\n  recorded: {_excerpt(old_text, start)}\n  now:      {_excerpt(new_text, start)}"


def _excerpt(text: str, start: int) -> str:
    end = start + _EXCERPT_CHARS
    before = "…" if start > 0 else ""
    after = "…" if end < len(text) else ""
    return before + visible(text[start:end]) + after
