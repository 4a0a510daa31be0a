"""What the wire formats' responses share: server-sent events, or else one piece of JSON."""

import json
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from contextlib import suppress

from workbench.providers.backend import ModelError, OnDelta, stream_error
from workbench.util.json_fields import Json, as_dict

# Events are not validated, for speed. These are what reading a malformed one raises.
_MALFORMED_DATA_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_MAX_EXCERPT_BYTES = 200


class ResponseAccumulator(ABC):
    """Folds a response body: `feed` it the bytes as they arrive, then ask for the whole `response`.

    The body may be server-sent events or plain JSON, since some servers answer a streaming request in one piece.
    """

    def __init__(self, content_type: str, on_delta: OnDelta | None = None) -> None:
        self.deltas = 0  # how many have arrived
        self.has_ended = False  # an event has come after which a client may act on the reply
        self._is_event_stream = "event-stream" in content_type
        self._on_delta = on_delta
        self._buffer = bytearray()
        self._saw_done = False  # the "[DONE]" with which OpenAI's streams end
        self._error: ModelError | None = None

    @property
    @abstractmethod
    def partial(self) -> str:
        """The reply's text so far."""

    @abstractmethod
    def _apply_event(self, event: Json) -> None: ...

    @abstractmethod
    def _folded(self) -> Json | None:
        """The response that the events add up to, or None if they ended before it did."""

    @abstractmethod
    def _is_reply(self, response: Json) -> bool: ...

    def feed(self, data: bytes) -> None:
        """Take the next bytes of the body. A malformed event raises nothing here: `response` reports it."""
        self._buffer += data
        if not self._is_event_stream or b"\n" not in data:
            return
        *lines, self._buffer = self._buffer.removeprefix(BOM_UTF8).split(b"\n")
        for line in lines:
            if self._error or not line.startswith(b"data:"):
                continue
            payload = line.removeprefix(b"data:")
            try:
                self._apply_event(json.loads(payload))
            except _MALFORMED_DATA_ERRORS:
                if payload.strip() == b"[DONE]":
                    self._saw_done = self.has_ended = True
                elif payload.strip():
                    problem = f"The stream failed: the server sent a malformed event: {_excerpt(payload)}."
                    self._error = ModelError(problem, partial=self.partial)

    def response(self) -> Json:
        """Return the response as the server would have sent it in one piece.

        Raises `ModelError` if the body held an error, was malformed, or ended early, even cleanly.
        """
        with suppress(*_MALFORMED_DATA_ERRORS):
            response: Json = self._finish_stream() if self._is_event_stream else json.loads(self._buffer)
            if response.get("error"):
                raise stream_error(response["error"], self.partial)
            if self._is_reply(response):
                return response
        detail = _excerpt(self._buffer) or "its blocks are malformed."
        raise ModelError(f"The server's answer is not a message: {detail}", partial=self.partial)

    def _finish_stream(self) -> Json:
        self.feed(b"\n")  # the last line may lack its line break
        if self._error:
            raise self._error
        response = self._folded()
        if response is None:
            message = "The stream failed: it ended before the reply did."
            raise ModelError(message, transient=not self.deltas, partial=self.partial)
        return response

    def _fail(self, event: Json) -> None:
        """Take an event that reports an error. Its details may be nested, or stand in the event itself."""
        self._error = stream_error(event.get("error") or event, self.partial)

    def _show(self, kind: str, text: object) -> None:
        """Pass a piece of the reply on to whoever watches it arrive."""
        if isinstance(text, str) and text:
            self.deltas += 1
            if self._on_delta:
                self._on_delta(kind, text)


def without_nulls(fields: object) -> Json:
    return {key: value for key, value in as_dict(fields).items() if value is not None}


def join_surrogates(text: str) -> str:
    """Rejoin characters, such as emoji, whose two UTF-16 surrogates arrived in separate deltas."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _excerpt(data: bytearray) -> str:
    return data[:_MAX_EXCERPT_BYTES].decode(errors="replace")
