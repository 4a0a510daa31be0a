"""A Messages API response, folded into a message as its bytes arrive. The loop and the proxy share it."""

import json
from collections import defaultdict

import jiter
import msgspec

from workbench.providers.backend import ModelError, OnDelta
from workbench.providers.prices import cost_of
from workbench.session.steps import Reply
from workbench.session.values import check_nesting
from workbench.util.json_fields import Json

_TEXT_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_NONSENSE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class StreamFolder:
    def __init__(self, content_type: str, on_delta: OnDelta | None = None) -> None:
        self.deltas = 0
        self._streamed = "event-stream" in content_type  # some servers answer a streamed request in one piece
        self._on_delta = on_delta
        self._unread = bytearray()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._error = ""

    @property
    def partial(self) -> str:
        return "".join("".join(pieces) for (_, field), pieces in self._pieces.items() if field == "text")

    def feed(self, data: bytes) -> None:
        self._unread += data
        if not self._streamed or b"\n" not in data:
            return
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and not self._error:
                try:
                    self._take(json.loads(line[5:]))
                except _NONSENSE:
                    if bytes(line[5:]).strip() not in (b"", b"[DONE]"):
                        self._error = f"it sent an event that makes no sense: {line[5:200].decode(errors='replace')}"

    def _take(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._take_delta(event["index"], event["delta"])
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                if self._on_delta and "name" in block:
                    self._on_delta("tool_use", str(block["name"]))
                if block["type"] == "fallback":
                    self._message["model"] = block["to"]["model"]
            case "message_start":
                self._message = dict(event["message"])
                self._blocks = dict(enumerate(self._message.get("content") or []))
            case "message_delta":
                self._message |= _given(event["delta"])
                self._message["usage"] = (self._message.get("usage") or {}) | _given(event.get("usage") or {})
            case "error":
                self._error = f"{event['error'].get('type')}: {event['error'].get('message')}"

    def _take_delta(self, index: int, delta: Json) -> None:
        self.deltas += 1
        if field := _TEXT_FIELDS.get(delta["type"]):
            self._pieces[index, field].append(delta[field] + "")  # which only text survives
            if self._on_delta and field != "partial_json":
                self._on_delta(field, delta[field])
        elif delta["type"] == "citations_delta":
            self._blocks[index]["citations"] = [*(self._blocks[index].get("citations") or []), delta["citation"]]
        else:  # a signature, a compaction, or a kind that is newer than we are
            self._blocks[index] |= {key: value for key, value in delta.items() if key != "type"}

    def message(self) -> Json:
        """The whole message. A stream that broke off, even cleanly, is an error."""
        try:
            message: Json = self._folded() if self._streamed else json.loads(self._unread)
            if (
                message["stop_reason"]
                and isinstance(message["content"], list)
                and all(map(_is_block, message["content"]))
            ):
                return message
        except _NONSENSE:
            pass
        sample = self._unread[:200].decode(errors="replace") or "its blocks are malformed."
        raise ModelError(f"The server's answer is not a message: {sample}", partial=self.partial)

    def _folded(self) -> Json:
        self.feed(b"\n")
        if self._error or not self._message.get("stop_reason"):
            cause = self._error or "it ended before the reply did"
            raise ModelError(f"The stream failed: {cause}.", partial=self.partial)
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block, text = blocks.get(index, {}), "".join(pieces)
            if field != "partial_json":
                block[field] = _rejoined((block.get(field) or "") + text)
            elif text.strip():
                block["input"] = self._arguments(text)
        return self._message | {"content": [blocks[index] for index in sorted(blocks)]}

    def _arguments(self, text: str) -> object:
        """Only a reply that says it was cut off may have half its arguments."""
        cut_off = self._message["stop_reason"] not in ("tool_use", "end_turn")
        encoded = _rejoined(text).encode()
        try:
            arguments = jiter.from_json(encoded, partial_mode=True) if cut_off else msgspec.json.decode(encoded)
            check_nesting(encoded, arguments)
        except (ValueError, RecursionError):  # NaN and 1e999 too: no tool may get another value than the model gave
            return text  # the schema check tells the model
        return arguments


def _is_block(block: Json) -> bool:
    return isinstance(block["type"], str) and (block["type"] != "text" or isinstance(block.get("text") or "", str))


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _rejoined(text: str) -> str:
    """A server may split an emoji's two surrogates between deltas."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def reply_of(message: Json, requested_model: str = "") -> Reply:
    model, usage = str(message.get("model") or requested_model), message.get("usage")
    details, container = message.get("stop_details"), message.get("container")
    usage = usage if isinstance(usage, dict) else {}
    return Reply(
        content=message["content"],
        stop_reason=str(message["stop_reason"]),
        stop_details=details if isinstance(details, dict) else None,
        model=model,
        usage=usage,
        cost=cost_of(model, usage),
        container=str(container.get("id", "")) if isinstance(container, dict) else "",
    )
