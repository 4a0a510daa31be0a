"""Accumulates a Messages API response into a message as its bytes arrive. The loop and the proxy both use it."""

import json
from collections import defaultdict
from contextlib import suppress

import jiter
import msgspec

from workbench.providers.backend import ModelError, OnDelta
from workbench.providers.prices import cost_of
from workbench.session.steps import Reply
from workbench.session.values import check_nesting
from workbench.util.json_fields import Json, as_dict

# The deltas that add to a string, and the field that holds their piece of it.
_FIELD_BY_DELTA_TYPE = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
# Events are not validated, for speed. These are what reading a malformed one raises.
_MALFORMED_DATA_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_MAX_EXCERPT_BYTES = 200


class StreamAccumulator:
    """Builds a message from a response body: `feed` it the bytes as they arrive, then ask for the `message`.

    The body may be server-sent events or plain JSON, since some servers answer a streaming request in one piece.
    """

    def __init__(self, content_type: str, on_delta: OnDelta | None = None) -> None:
        self.deltas = 0  # how many have arrived
        self._is_event_stream = "event-stream" in content_type
        self._on_delta = on_delta
        self._buffer = bytearray()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        # By block index and field. They are joined once, at the end, which keeps a long reply linear.
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._error = ""

    @property
    def partial(self) -> str:
        """The reply's text so far."""
        return "".join("".join(pieces) for (_, field), pieces in self._pieces.items() if field == "text")

    def feed(self, data: bytes) -> None:
        """Take the next bytes of the body. A malformed event raises nothing here: `message` reports it."""
        self._buffer += data
        if not self._is_event_stream or b"\n" not in data:
            return
        *lines, self._buffer = self._buffer.split(b"\n")
        for line in lines:
            if self._error or not line.startswith(b"data:"):
                continue
            payload = line.removeprefix(b"data:")
            try:
                self._apply_event(json.loads(payload))
            except _MALFORMED_DATA_ERRORS:
                if bytes(payload).strip() not in (b"", b"[DONE]"):
                    self._error = f"the server sent a malformed event: {_excerpt(payload)}"

    def message(self) -> Json:
        """Return the whole message. Raises `ModelError` if the body was malformed or ended early, even cleanly."""
        with suppress(*_MALFORMED_DATA_ERRORS):
            message: Json = self._finish_stream() if self._is_event_stream else json.loads(self._buffer)
            if _is_complete_message(message):
                return message
        detail = _excerpt(self._buffer) or "its blocks are malformed."
        raise ModelError(f"The server's answer is not a message: {detail}", partial=self.partial)

    def _apply_event(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._apply_delta(event["index"], event["delta"])
            case "content_block_start":
                block = event["content_block"]
                self._blocks[event["index"]] = block
                if self._on_delta and "name" in block:
                    self._on_delta("tool_use", str(block["name"]))
                if block["type"] == "fallback":  # another model writes the rest of the reply
                    self._message["model"] = block["to"]["model"]
            case "message_start":
                self._message = dict(event["message"])
                self._blocks = dict(enumerate(self._message.get("content") or []))
            case "message_delta":
                self._message |= _without_nulls(event["delta"])
                usage = self._message.get("usage") or {}
                self._message["usage"] = usage | _without_nulls(event.get("usage") or {})
            case "error":
                self._error = f"{event['error'].get('type')}: {event['error'].get('message')}"

    def _apply_delta(self, index: int, delta: Json) -> None:
        self.deltas += 1
        if field := _FIELD_BY_DELTA_TYPE.get(delta["type"]):
            piece = delta[field]
            if not isinstance(piece, str):
                raise TypeError(f"The delta's {field} is not a string.")
            self._pieces[index, field].append(piece)
            if self._on_delta and field != "partial_json":
                self._on_delta(field, piece)
        elif delta["type"] == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        else:  # a signature, a compaction or an unknown type of delta: its fields replace the block's
            self._blocks[index] |= {key: value for key, value in delta.items() if key != "type"}

    def _finish_stream(self) -> Json:
        self.feed(b"\n")  # the last line may lack its line break
        if self._error or not self._message.get("stop_reason"):
            cause = self._error or "it ended before the reply did"
            raise ModelError(f"The stream failed: {cause}.", partial=self.partial)
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block = blocks.get(index, {})
            text = "".join(pieces)
            if field != "partial_json":
                initial_text = block.get(field) or ""
                block[field] = _join_surrogates(initial_text + text)
            elif text.strip():
                block["input"] = self._parse_arguments(text)
        return self._message | {"content": [blocks[index] for index in sorted(blocks)]}

    def _parse_arguments(self, text: str) -> object:
        """Parse a call's arguments. Incomplete JSON is accepted only in a reply that says it was cut off.

        Invalid JSON is returned as text, so that the schema check fails and tells the model. That includes NaN and
        1e999, because a tool must never get a different value from the one that the model wrote.
        """
        was_cut_off = self._message["stop_reason"] not in ("tool_use", "end_turn")
        encoded = _join_surrogates(text).encode()
        try:
            arguments = jiter.from_json(encoded, partial_mode=True) if was_cut_off else msgspec.json.decode(encoded)
            check_nesting(encoded, arguments)
        except (ValueError, RecursionError):
            return text
        return arguments


def reply_from_message(message: Json, requested_model: str = "") -> Reply:
    """Convert a complete Messages API response to a `Reply` step, with its cost."""
    model = str(message.get("model") or requested_model)
    usage = as_dict(message.get("usage"))
    stop_details = message.get("stop_details")
    return Reply(
        content=message["content"],
        stop_reason=str(message["stop_reason"]),
        stop_details=stop_details if isinstance(stop_details, dict) else None,
        model=model,
        usage=usage,
        cost=cost_of(model, usage),
        container=str(as_dict(message.get("container")).get("id", "")),
    )


def _is_complete_message(message: Json) -> bool:
    if not message["stop_reason"] or not isinstance(message["content"], list):
        return False
    return all(_is_well_formed(block) for block in message["content"])


def _is_well_formed(block: Json) -> bool:
    if block["type"] == "text":
        return isinstance(block.get("text") or "", str)
    return isinstance(block["type"], str)


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _excerpt(data: bytearray) -> str:
    return data[:_MAX_EXCERPT_BYTES].decode(errors="replace")


def _join_surrogates(text: str) -> str:
    """Rejoin characters, such as emoji, whose two UTF-16 surrogates arrived in separate deltas."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
