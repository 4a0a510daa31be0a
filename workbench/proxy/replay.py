"""Answering a program from a recording."""

import json
from collections.abc import Callable
from typing import Any

from workbench.errors import InputError
from workbench.proxy.requests import ParsedRequest, Reader, plain
from workbench.proxy.responses import HttpResponse, ResponseHead, refusal, written
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply, Step
from workbench.session.tree import Session
from workbench.session.wire import request_body, wire_of
from workbench.util.align import common_start
from workbench.util.text import visible

_QUOTED_CHARS = 60


class Replay:
    """Each recorded exchange answers once, failures included, in any order that concurrent requests may take."""

    def __init__(self, recording: Session, on_divergence: Callable[[str], None], *, keep_going: bool = False) -> None:
        self.divergence = ""
        self._recording = recording
        self._on_divergence = on_divergence
        self._keep_going = keep_going
        self._reader = Reader()
        self._builder = RequestBuilder(recording)
        self._requests = 0
        self._outlines: dict[int, tuple[dict[str, bytes], int]] = {}
        wires = [(step, wire) for step in recording.steps.values() if (wire := wire_of(step))]
        self._responses = {wire.replaces or step.id: wire.response for step, wire in wires}
        # A transcript, or a run of our own, does not say how a program words its prompt and options.
        self._exact = bool(wires)
        self.unused: list[Step] = [step for step, wire in wires if wire.request] or [
            step for step in recording.path() if isinstance(step, Reply) and not step.scope
        ]
        if not self.unused:
            raise InputError("That session holds no reply, so there is nothing to replay.")

    def answer(self, body: bytes) -> HttpResponse:
        self._requests += 1
        parsed = self._reader.read(body)
        assert parsed
        try:
            return self._answer(parsed)
        except InputError as error:
            return self._diverge(str(error))

    def _answer(self, parsed: ParsedRequest) -> HttpResponse:
        digests = hash(tuple(parsed.digests))
        for step in self.unused:
            settings, recorded_history = self._outline(step)
            if digests == recorded_history and (settings == parsed.settings or not self._exact):
                return self._use(step, parsed)
        if not self.unused:
            return self._diverge("the recording has no more replies.")
        nearest = max(self.unused, key=lambda step: self._outline(step)[0] == parsed.settings)
        number = nearest.number + (not nearest.numbered)
        difference = _difference(self._asked(nearest), parsed, exact=self._exact)
        refused = self._diverge(f"before step {number} of the recording, {difference}")
        return self._use(nearest, parsed) if self._keep_going else refused

    def _outline(self, step: Step) -> tuple[dict[str, bytes], int]:
        if step.id not in self._outlines:
            parsed = self._asked(step)
            self._outlines[step.id] = parsed.settings, hash(tuple(parsed.digests))
        return self._outlines[step.id]

    def _asked(self, step: Step) -> ParsedRequest:
        if isinstance(step, Reply) and not self._exact:
            body = self._builder.sent_for(step).body
        else:
            body = request_body(self._recording.steps, step.id, original=True)
        if parsed := self._reader.read(body):
            return parsed
        raise InputError(f"The recording has no request for step {step.number}.")

    def _use(self, step: Step, parsed: ParsedRequest) -> HttpResponse:
        self.unused.remove(step)
        if isinstance(step, Reply) and not self._exact:
            message = {"id": f"msg_replay_{step.id}", "type": "message", "role": "assistant", "model": step.model}
            usage = {"input_tokens": 0, "output_tokens": 0} | step.usage
            ending = {"content": step.content, "stop_reason": step.stop_reason, "stop_sequence": None, "usage": usage}
            return written(message | ending, ResponseHead(200, []), streams=parsed.streams)
        answer = HttpResponse.recorded(self._responses[step.id])
        streamed = "event-stream" in answer.head.get("content-type")
        same_form = parsed.streams == streamed or parsed.streams == self._asked(step).streams
        return answer if same_form else answer.recast(streams=parsed.streams)

    def _diverge(self, how: str) -> HttpResponse:
        message = f"The program diverged at its request {self._requests}: {how}"
        if not self.divergence:
            self.divergence = message
            self._on_divergence(message)
        return refusal(400, "invalid_request_error", message)


def _difference(recorded: ParsedRequest, parsed: ParsedRequest, *, exact: bool) -> str:
    alike = common_start(recorded.digests, parsed.digests)
    if alike < min(len(recorded.messages), len(parsed.messages)):
        old, new = (json.loads(each.messages[alike].raw) for each in (recorded, parsed))
        return _contrast(f"message {alike + 1}", [_said(old)], [_said(new)])
    if len(recorded.messages) != len(parsed.messages) or not exact:
        return f"it sent {len(parsed.messages)} messages in place of {len(recorded.messages)}."
    name = min(name for name, _ in recorded.settings.items() ^ parsed.settings.items())
    return _contrast(f"`{name}`", plain(recorded.field(name)), plain(parsed.field(name)))


def _said(message: Any) -> Any:
    return [message.get("role"), plain(message.get("content"))] if isinstance(message, dict) else message


def _contrast(what: str, old: Any, new: Any) -> str:
    texts = [json.dumps(value, ensure_ascii=False, sort_keys=True) for value in (old, new)]
    start = max(0, common_start(*texts) - _QUOTED_CHARS // 2)
    end = start + 2 * _QUOTED_CHARS
    was, now = ("…" * (start > 0) + visible(text[start:end]) + "…" * (end < len(text)) for text in texts)
    return f"{what} differs.\n  recorded: {was}\n  now:      {now}"
