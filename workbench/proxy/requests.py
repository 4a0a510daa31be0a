"""A program's request, read so that it can be compared with others whatever client wrote it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from workbench.session.steps import THINKING_TYPES, text_blocks
from workbench.util.json_fields import Json, as_dict, as_dicts, as_id, as_text
from workbench.util.redaction import mask_api_keys

_ATTRIBUTION = "x-anthropic-billing-header:"  # Claude Code's first system block, which can differ on every request
_INCIDENTAL = frozenset({"messages", "stream", "metadata"})

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass(frozen=True, slots=True)
class Message:
    raw: bytes
    from_model: bool
    digest: bytes  # equal for messages that say the same
    identity: bytes  # also equal for a reply and a client's own rendering of it
    calls: tuple[str, ...]  # these two are call ids
    results: tuple[str, ...]
    signatures: tuple[str, ...]


@dataclass(frozen=True)
class ParsedRequest:
    body: bytes
    fields: dict[str, msgspec.Raw]
    messages: list[Message]
    settings: dict[str, bytes]  # a digest of each field that bears on the answer, besides the messages

    def field(self, name: str) -> Any:
        return json.loads(bytes(self.fields[name])) if name in self.fields else None

    @property
    def streams(self) -> bool:
        return self.field("stream") is True

    @property
    def has_tools(self) -> bool:
        return len(self.fields.get("tools", b"")) > len(b"null")

    @property
    def digests(self) -> list[bytes]:
        return [message.digest for message in self.messages]


class Reader:
    """Remembers what it has read, so a growing conversation is parsed once."""

    def __init__(self) -> None:
        self._messages: dict[bytes, Message] = {}
        self._settings: dict[bytes, bytes] = {}

    def read(self, body: bytes) -> ParsedRequest | None:
        """None where the body is no Messages API request."""
        try:
            body.decode()
            fields = _decode_fields(body)
            messages = [self._message(bytes(raw)) for raw in _decode_list(fields["messages"])]
            settings = {name: self._setting(bytes(raw)) for name, raw in fields.items() if name not in _INCIDENTAL}
        except (ValueError, KeyError, RecursionError):
            return None
        return ParsedRequest(body, fields, messages, settings) if messages else None

    def _message(self, raw: bytes) -> Message:
        if not (message := self._messages.get(raw)):
            message = self._messages[raw] = message_of(raw)
        return message

    def _setting(self, raw: bytes) -> bytes:
        if not (digest := self._settings.get(raw)):
            digest = self._settings[raw] = _digest(plain(json.loads(raw)))
        return digest


def message_of(raw: bytes) -> Message:
    message = as_dict(json.loads(raw))
    role, blocks = message.get("role"), as_dicts(plain(message.get("content")))
    calls = tuple(as_id(block.get("id")) for block in blocks if block.get("type") == "tool_use")
    digest = _digest([role, blocks])
    # Clients drop, merge and reorder a reply's blocks, but its call ids, or else its words, come back.
    words = "".join("".join(as_text(b.get("text")).split()) for b in blocks) if role == "assistant" else ""
    return Message(
        raw=raw,
        from_model=role == "assistant",
        digest=digest,
        identity=_digest(sorted(calls) or words) if role == "assistant" else digest,
        calls=calls,
        results=tuple(as_id(block.get("tool_use_id")) for block in blocks if block.get("type") == "tool_result"),
        signatures=tuple(filter(None, map(signature_of, blocks))),
    )


def signature_of(block: Json) -> str:
    thinks = as_text(block.get("type")) in THINKING_TYPES
    return as_text(block.get("signature") or block.get("data")) if thinks else ""


def plain(content: Any) -> Any:
    """Content or tools without what clients vary from turn to turn: cache marks, nulls, and text given as a string."""
    if isinstance(content, str):
        return text_blocks(content)
    if not isinstance(content, list):
        return content
    kept = (block for block in content if not as_text(as_dict(block).get("text")).startswith(_ATTRIBUTION))
    return [_plain_block(block) if isinstance(block, dict) else block for block in kept]


def _plain_block(block: Json) -> Json:
    return {
        key: plain(value) if key == "content" else value
        for key, value in block.items()
        if value is not None and key != "cache_control" and (key != "is_error" or value)
    }


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


class Keys:
    """A request's credentials. They pass through, and are taken out of whatever is stored."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        given = (headers.get(name, "").rpartition(" ")[2] for name in ("authorization", "x-api-key"))
        self.values = tuple(value.encode(errors="surrogateescape") for value in given)

    def hidden(self, data: bytes) -> bytes:
        return mask_api_keys(data, self.values)

    def hidden_in(self, value: Any) -> Any:
        return json.loads(self.hidden(json.dumps(value).encode()))
