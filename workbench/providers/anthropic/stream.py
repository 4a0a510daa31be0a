"""Accumulates a Messages API response into a message as its bytes arrive. The loop and the proxy both use it."""

from collections import defaultdict

import jiter
import msgspec

from workbench.providers.accumulator import ResponseAccumulator, join_surrogates, without_nulls
from workbench.providers.backend import OnDelta
from workbench.providers.prices import cost_of
from workbench.session.steps import MISSING_CALL, Reply
from workbench.session.values import check_nesting
from workbench.util.json_fields import Json, as_dict

# The deltas that add to a string, and the field that holds their piece of it.
_FIELD_BY_DELTA_TYPE = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class StreamAccumulator(ResponseAccumulator):
    """Folds the Messages API's events into a message."""

    def __init__(self, content_type: str, on_delta: OnDelta | None = None) -> None:
        super().__init__(content_type, on_delta)
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        # By block index and field. They are joined once, at the end, which keeps a long reply linear.
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    @property
    def partial(self) -> str:
        """The reply's text so far."""
        return "".join("".join(pieces) for (_, field), pieces in self._pieces.items() if field == "text")

    def message(self) -> Json:
        """Return the whole message, which in this format is the `response`."""
        return self.response()

    def _is_reply(self, response: Json) -> bool:
        if not response["stop_reason"] or not isinstance(response["content"], list):
            return False
        return all(_is_well_formed(block) for block in response["content"])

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
                self._message |= without_nulls(event["delta"])
                usage = self._message.get("usage") or {}
                self._message["usage"] = usage | without_nulls(event.get("usage") or {})
            case "message_stop":
                self.has_ended = True
            case "error":
                self._fail(event)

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

    def _folded(self) -> Json | None:
        if not self._message.get("stop_reason"):
            return None
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block = blocks.get(index, {})
            text = "".join(pieces)
            if field != "partial_json":
                initial_text = block.get(field) or ""
                block[field] = join_surrogates(initial_text + text)
            elif text.strip():
                block["input"] = self._parse_arguments(text)
        return self._message | {"content": [blocks[index] for index in sorted(blocks)]}

    def _parse_arguments(self, text: str) -> object:
        """Parse a call's arguments. Incomplete JSON is accepted only in a reply that says it was cut off.

        Invalid JSON is returned as text, so that the schema check fails and tells the model. That includes NaN and
        1e999, because a tool must never get a different value from the one that the model wrote.
        """
        was_cut_off = self._message["stop_reason"] not in ("tool_use", "end_turn")
        encoded = join_surrogates(text).encode()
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
    stop_reason = str(message["stop_reason"])
    if stop_reason == "tool_use" and not any(block["type"] == "tool_use" for block in message["content"]):
        stop_reason = MISSING_CALL
    return Reply(
        content=message["content"],
        stop_reason=stop_reason,
        stop_details=stop_details if isinstance(stop_details, dict) else None,
        model=model,
        usage=usage,
        cost=cost_of(model, usage),
        container=str(as_dict(message.get("container")).get("id", "")),
    )


def _is_well_formed(block: Json) -> bool:
    if block["type"] == "text":
        return isinstance(block.get("text") or "", str)
    return isinstance(block["type"], str)
