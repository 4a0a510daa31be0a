"""Parsing a program's request so that it can be compared with others, whatever client wrote it."""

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
_NOT_SETTINGS = frozenset({"messages", "stream", "metadata"})

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass(frozen=True, slots=True)
class ParsedMessage:
    """One entry of a request's `messages`."""

    raw: bytes
    from_model: bool
    digest: bytes  # equal for messages that say the same
    identity: bytes  # like `digest`, but also equal for a reply and a client's own rendering of it
    call_ids: tuple[str, ...]  # of the tool calls that it makes
    result_ids: tuple[str, ...]  # of the tool calls that it answers
    signatures: tuple[str, ...]  # of its thinking blocks


@dataclass(frozen=True)
class ParsedRequest:
    """A request to the Messages API. Its fields stay undecoded until one is needed."""

    body: bytes
    fields: dict[str, msgspec.Raw]
    messages: list[ParsedMessage]
    settings: dict[str, bytes]  # a digest of each field that affects the reply, besides the messages

    def field(self, name: str) -> Any:
        return json.loads(bytes(self.fields[name])) if name in self.fields else None

    @property
    def streams(self) -> bool:
        return self.field("stream") is True

    @property
    def has_tools(self) -> bool:
        """Judged by length, to save decoding: `[]` and `null` are shorter than any list with a tool in it."""
        return len(self.fields.get("tools", b"")) > len(b"null")

    @property
    def digests(self) -> list[bytes]:
        return [message.digest for message in self.messages]


class RequestParser:
    """Parses request bodies. It caches messages and settings, so each part of a growing conversation is parsed once."""

    def __init__(self) -> None:
        self._messages: dict[bytes, ParsedMessage] = {}
        self._setting_digests: dict[bytes, bytes] = {}

    def parse(self, body: bytes) -> ParsedRequest | None:
        """Returns None where the body is not a Messages API request."""
        try:
            body.decode()  # raises for bad UTF-8, which undecoded fields would let through
            fields = _decode_fields(body)
            messages = [self._message(bytes(raw)) for raw in _decode_list(fields["messages"])]
            settings = {name: self._setting(bytes(raw)) for name, raw in fields.items() if name not in _NOT_SETTINGS}
        except (ValueError, KeyError, RecursionError):
            return None
        return ParsedRequest(body, fields, messages, settings) if messages else None

    def _message(self, raw: bytes) -> ParsedMessage:
        message = self._messages.get(raw)
        if message is None:
            message = self._messages[raw] = parse_message(raw)
        return message

    def _setting(self, raw: bytes) -> bytes:
        digest = self._setting_digests.get(raw)
        if digest is None:
            digest = self._setting_digests[raw] = _digest(normalized(json.loads(raw)))
        return digest


def parse_message(raw: bytes) -> ParsedMessage:
    message = as_dict(json.loads(raw))
    role = message.get("role")
    from_model = role == "assistant"
    blocks = as_dicts(normalized(message.get("content")))
    call_ids = tuple(as_id(block.get("id")) for block in blocks if block.get("type") == "tool_use")
    digest = _digest([role, blocks])
    return ParsedMessage(
        raw=raw,
        from_model=from_model,
        digest=digest,
        identity=_reply_identity(blocks, call_ids) if from_model else digest,
        call_ids=call_ids,
        result_ids=tuple(as_id(block.get("tool_use_id")) for block in blocks if block.get("type") == "tool_result"),
        signatures=tuple(filter(None, map(signature_of, blocks))),
    )


def _reply_identity(blocks: list[Json], call_ids: tuple[str, ...]) -> bytes:
    """Clients drop, merge and reorder a reply's blocks, but they send back its call ids, or else its words."""
    if call_ids:
        return _digest(sorted(call_ids))
    text = "".join(as_text(block.get("text")) for block in blocks)
    return _digest("".join(text.split()))


def signature_of(block: Json) -> str:
    """A thinking block's signature. Empty for any other block."""
    if as_text(block.get("type")) not in THINKING_TYPES:
        return ""
    return as_text(block.get("signature") or block.get("data"))


def normalized(content: Any) -> Any:
    """Content or tools without what clients vary between requests: cache marks, nulls, and text given as a string."""
    if isinstance(content, str):
        return text_blocks(content)
    if not isinstance(content, list):
        return content
    kept = (block for block in content if not as_text(as_dict(block).get("text")).startswith(_ATTRIBUTION))
    return [_normalized_block(block) if isinstance(block, dict) else block for block in kept]


def _normalized_block(block: Json) -> Json:
    kept = {key: value for key, value in block.items() if value is not None and key != "cache_control"}
    if not kept.get("is_error"):
        kept.pop("is_error", None)
    if "content" in kept:
        kept["content"] = normalized(kept["content"])
    return kept


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


class RequestSecrets:
    """The secrets that came with a request: its API keys, and the one in the proxy's URL.

    A body may quote them, as when a tool prints its environment, so they are masked in whatever is stored.
    """

    def __init__(self, headers: Mapping[str, str], url_secret: str) -> None:
        keys = (headers.get(name, "").rpartition(" ")[2] for name in ("authorization", "x-api-key"))
        self.api_keys = tuple(key.encode(errors="surrogateescape") for key in keys)
        self._url_secret = url_secret.encode()

    def mask(self, data: bytes) -> bytes:
        return mask_api_keys(data, self.api_keys).replace(self._url_secret, b"[masked: proxy secret]")

    def mask_json(self, value: Any) -> Any:
        return json.loads(self.mask(json.dumps(value).encode()))
