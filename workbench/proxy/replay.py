"""Answering a program from a recording, in place of the server."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.errors import InputError
from workbench.importers.claude_code.traffic import asks_for_summary, summary_reply
from workbench.providers.formats import FORMATS, as_sent
from workbench.providers.wire_format import WireFormat
from workbench.proxy.incidentals import IncidentalsRemover
from workbench.proxy.pacing import ReplayPacer
from workbench.proxy.requests import (
    ParsedMessage,
    ParsedRequest,
    RequestParser,
    as_one_message,
    decode_entries,
    entries_in,
)
from workbench.proxy.responses import HttpResponse, ResponseHead, ResponseStream, error_response, reply_response
from workbench.session.paths import spec_in_force
from workbench.session.request import RequestBuilder
from workbench.session.spec import model_name
from workbench.session.steps import Endpoint, Notice, Reply, Step, Stop, text_blocks
from workbench.session.tree import Session
from workbench.session.wire import request_body, wire_of
from workbench.session.wrappers import SIDE_CALL_LABEL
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
        self._parsers = {name: RequestParser(each) for name, each in FORMATS.items()}
        self._builder = RequestBuilder(recording)
        self._request_count = 0
        self._match_keys: dict[tuple[int, str, bool], _MatchKey] = {}  # by step id, format, and `from_coding_agent`
        self._responses = {}  # by step id
        self._removers = {name: IncidentalsRemover(each) for name, each in FORMATS.items()}
        self._pacer = ReplayPacer(recording)
        self.unused: list[Step] = []  # the steps whose responses are still to be given
        for step in recording.steps.values():
            wire = wire_of(step)
            if wire and wire.response:
                self._responses[wire.replaces or step.id] = wire.response
            if wire and wire.request:
                self.unused.append(step)
        self._summaries: list[Notice] = []  # of a transcript's compactions that are still to come
        if not self._responses:  # a transcript, or a run of our own loop
            self._summaries = [step for step in recording.path() if isinstance(step, Notice) and step.restarts]
            replies = [step for step in recording.path() if isinstance(step, Reply)]
            self.unused = [
                reply for reply in replies if _is_exact(reply) or not (reply.scope or _is_repeat(recording, reply))
            ]
        if not self.unused:
            raise InputError("That session has no reply, so there is nothing to replay.")

    @property
    def still_expected(self) -> list[Step]:
        """The unused steps, without Claude Code's side calls, which it makes in one run and not in another."""
        forks = ((step, self._recording.branch_of(step.id).fork) for step in self.unused)
        return [step for step, fork in forks if not (fork and fork.label == SIDE_CALL_LABEL)]

    async def respond(
        self, wire_format: WireFormat, body: bytes, *, from_coding_agent: bool, is_side_call: bool
    ) -> ResponseStream:
        """The recorded response to a request, or a 400 that says how the request differs."""
        self._request_count += 1
        request = self._parsers[wire_format.name].parse(body)
        assert request
        try:
            step = self._find_step(request, from_coding_agent)
            if step is None and is_side_call and self._summaries and asks_for_summary(request.messages[-1].raw):
                response = self._take_summary(request)
            elif step is None and is_side_call:
                response = error_response(400, "invalid_request_error", "this side call is not in the recording.")
            elif step is None:
                response = self._answer_divergence(request, from_coding_agent)
            else:
                response = self._take_response(step, request)
                await self._pacer.wait_for_turn(step.id)
        except InputError as error:
            response = self._report_divergence(str(error))
        async for item in response.stream():
            yield item

    def _find_step(self, request: ParsedRequest, from_coding_agent: bool) -> Step | None:
        wanted = _key_of(self._comparable(request, from_coding_agent))
        for step in self.unused:
            key = self._match_key(step, request.format, from_coding_agent)
            if key.messages_hash == wanted.messages_hash and (key.settings == wanted.settings or not _is_exact(step)):
                return step
        return None

    def _answer_divergence(self, request: ParsedRequest, from_coding_agent: bool) -> HttpResponse:
        expected = self.still_expected
        if not expected:
            return self._report_divergence("the recording has no more replies.")
        now = self._comparable(request, from_coding_agent)
        same_settings = (
            each
            for each in expected
            if self._match_key(each, request.format, from_coding_agent).settings == now.settings
        )
        nearest = next(same_settings, expected[0])
        recorded = self._comparable(self._recorded_request(nearest, request.format), from_coding_agent)
        difference = _first_difference(recorded, now, exact=_is_exact(nearest))
        error = self._report_divergence(f"before step {reply_number(nearest)} of the recording, {difference}")
        can_answer = self._keep_going and recorded.format is request.format
        return self._take_response(nearest, request) if can_answer else error

    def _comparable(self, request: ParsedRequest, from_coding_agent: bool) -> ParsedRequest:
        return self._removers[request.format.name].comparable(request) if from_coding_agent else request

    def _match_key(self, step: Step, wire_format: WireFormat, from_coding_agent: bool) -> _MatchKey:
        key = step.id, wire_format.name, from_coding_agent
        if key not in self._match_keys:
            request = self._comparable(self._recorded_request(step, wire_format), from_coding_agent)
            self._match_keys[key] = _key_of(request)
        return self._match_keys[key]

    def _recorded_request(self, step: Step, wire_format: WireFormat) -> ParsedRequest:
        """A step's request as it was recorded or, if it was not, as a program would write it in `wire_format`."""
        if wire := wire_of(step):
            body = request_body(self._recording.steps, step.id, original=True)
            request = self._parsers[wire.format].parse(body)
        else:
            assert isinstance(step, Reply)
            server = step.endpoint.server if step.endpoint else ""
            built = as_sent(self._builder.sent_for(step), Endpoint(format=wire_format.name, server=server))
            request = self._parsers[built.format].parse(built.body)
        if not request:
            raise InputError(f"The recording has no request for step {step.number}.")
        return request

    def _take_response(self, step: Step, request: ParsedRequest) -> HttpResponse:
        """Use up a step's response, as a stream or in one piece, whichever the request asks for."""
        self.unused.remove(step)
        if isinstance(step, Reply) and step.id not in self._responses:
            return _response_with(step, request)
        response = HttpResponse.from_stored(self._responses[step.id])
        was_streamed = "event-stream" in response.head.get("content-type")
        if request.streams == was_streamed or request.streams == self._recorded_request(step, request.format).streams:
            return response
        return response.converted(request.format, streams=request.streams)

    def _take_summary(self, request: ParsedRequest) -> HttpResponse:
        notice = self._summaries.pop(0)
        content = text_blocks(summary_reply(notice.text))
        model = spec_in_force(self._recording.path(notice.id), notice.scope).model
        return _response_with(Reply(id=notice.id, content=content, model=model, stop_reason="end_turn"), request)

    def _report_divergence(self, difference: str) -> HttpResponse:
        """Returns the error for the program. The user is told only of the first."""
        message = f"The program diverged at its request {self._request_count}: {difference}"
        if not self.divergence:
            self.divergence = message
            self._pacer.give_up()
            self._on_divergence(message)
        return error_response(400, "invalid_request_error", message)


def _key_of(request: ParsedRequest) -> _MatchKey:
    return _MatchKey(request.settings, hash((request.format.name, *request.digests)))


def _is_exact(step: Step) -> bool:
    """Whether its request was recorded. A rebuilt one does not say how a program words its prompt and options."""
    return isinstance(step, Reply | Stop) and step.wire is not None and not step.wire.get("partial")


def _is_repeat(recording: Session, reply: Reply) -> bool:
    """Whether a reply is a compaction's copy of an earlier one on its branch."""
    return bool(reply.source) and recording.branch_of(reply.source) is recording.branch_of(reply.id)


def reply_number(step: Step) -> int:
    """The number of a reply in the history or, for the stop of a failed request, the one its reply would have had."""
    return step.number if step.numbered else step.number + 1


def _response_with(reply: Reply, request: ParsedRequest) -> HttpResponse:
    """The response for a reply whose own bytes were not recorded."""
    written = request.format.write_response(_stored_message(reply, request.format))
    return reply_response(request.format, written, ResponseHead(200, []), streams=request.streams)


def _stored_message(reply: Reply, wire_format: WireFormat) -> Json:
    is_same_format = reply.endpoint is not None and reply.endpoint.format == wire_format.name
    return {
        "id": f"msg_replay_{reply.id}",
        "model": model_name(reply.model),
        "content": reply.content,
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "usage": reply.usage,
        "native": reply.native if is_same_format else [],
    }


def _first_difference(recorded: ParsedRequest, request: ParsedRequest, *, exact: bool) -> str:
    if recorded.format is not request.format:
        return f"it posts to {request.format.path} in place of {recorded.format.path}."
    index = common_start(recorded.digests, request.digests)
    if index < min(len(recorded.messages), len(request.messages)):
        old, new = (
            _role_and_content(recorded, recorded.messages[index]),
            _role_and_content(request, request.messages[index]),
        )
        return _describe_change(f"message {index + 1}", old, new)
    if len(recorded.messages) != len(request.messages) or not exact:
        return f"it sent {counted(len(request.messages), 'message')} in place of {len(recorded.messages)}."
    name = min(name for name, _ in recorded.settings.items() ^ request.settings.items())
    subject = "the system prompt" if name == request.format.entries_field else f"`{name}`"
    return _describe_change(subject, _setting(recorded, name), _setting(request, name))


def _setting(request: ParsedRequest, name: str) -> Any:
    if name == request.format.entries_field:
        return [request.format.comparable_entry(entry) for entry in entries_in(request.prompt_messages)]
    return request.format.comparable_field(request.field(name))


def _role_and_content(request: ParsedRequest, message: ParsedMessage) -> Any:
    comparable = as_one_message(map(request.format.comparable_entry, decode_entries(message.raw)))
    return [comparable["role"], comparable["content"]]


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
