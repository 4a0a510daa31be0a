"""Parsing a program's request so that it can be compared with others, whatever client wrote it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile
from typing import Any

import msgspec

from workbench.providers.content import signature_of
from workbench.providers.wire_format import WireFormat
from workbench.util.json_fields import Json, as_dict, as_id, as_text
from workbench.util.redaction import mask_api_keys

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")

_UNSETTLED_ENTRIES = 4  # the last of a history, which the next request may write anew to move its cache marks

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass(frozen=True, slots=True)
class ParsedMessage:
    """One entry of a request's history or, where the format splits a reply, all the entries of that reply."""

    raw: bytes  # the entries, with commas between them
    from_model: bool
    may_be_prompt: bool  # it is part of the system prompt if nothing else comes before it
    digest: bytes  # equal for messages that say the same
    identity: bytes  # like `digest`, but also equal for a reply and a client's own rendering of it
    call_ids: tuple[str, ...]  # of the tool calls that it makes
    result_ids: tuple[str, ...]  # of the tool calls that it answers
    signatures: tuple[str, ...]  # of its thinking blocks


@dataclass(frozen=True)
class ParsedRequest:
    """A request to a model. Its fields stay undecoded until one is needed."""

    format: WireFormat
    body: bytes
    fields: dict[str, msgspec.Raw]
    prompt_messages: list[ParsedMessage]  # the first entries, where they hold the system prompt
    messages: list[ParsedMessage]  # the others
    # A digest of each field that affects the reply. That of the history's field covers only `prompt_messages`.
    settings: dict[str, bytes]

    def field(self, name: str) -> Any:
        return json.loads(bytes(self.fields[name])) if name in self.fields else None

    @property
    def model(self) -> str:
        return as_text(self.field("model"))

    @property
    def streams(self) -> bool:
        return self.field("stream") is True

    @property
    def continued_id(self) -> str:
        """The id under which the server keeps the earlier history. Empty where the request has all of it."""
        return self.format.continued_id(self.field)

    @property
    def has_tools(self) -> bool:
        """Judged by length, to save decoding: `[]` and `null` are shorter than any list with a tool in it."""
        if len(self.fields.get("tools", b"")) > len(b"null"):
            return True
        return any(b'"tools":' in message.raw for message in self.prompt_messages)

    @property
    def digests(self) -> list[bytes]:
        return [message.digest for message in self.messages]

    @cached_property
    def prompt_part(self) -> Json:
        """The request with nothing in it but its system prompt."""
        part: Json = {self.format.entries_field: entries_in(self.prompt_messages)}
        if self.format.prompt_field in self.fields:
            part[self.format.prompt_field] = self.field(self.format.prompt_field)
        return part


class RequestParser:
    """Parses request bodies. It caches messages and settings, so each part of a growing conversation is parsed once."""

    def __init__(self, wire_format: WireFormat) -> None:
        self._format = wire_format
        self._messages: dict[bytes, ParsedMessage] = {}
        self._setting_digests: dict[bytes, bytes] = {}
        # The start of the last history: its text, which ends where an entry begins, and its entries.
        self._settled_text = b"["
        self._settled_entries: list[ParsedMessage] = []

    def parse(self, body: bytes) -> ParsedRequest | None:
        """Returns None where the body is not a request in this format."""
        history_field = self._format.entries_field
        not_settings = (history_field, *self._format.incidental_fields)
        try:
            body.decode()  # raises for bad UTF-8, which undecoded fields would let through
            fields = _decode_fields(body)
            messages = self._history(fields[history_field])
            settings = {name: self._setting(bytes(raw)) for name, raw in fields.items() if name not in not_settings}
        except (ValueError, KeyError, RecursionError):
            return None
        if not messages:
            return None
        prompt = list(takewhile(lambda message: message.may_be_prompt, messages[:-1]))
        if prompt:
            settings[history_field] = b"".join(message.digest for message in prompt)
        return ParsedRequest(self._format, body, fields, prompt, messages[len(prompt) :], settings)

    def _history(self, raw: msgspec.Raw) -> list[ParsedMessage]:
        try:
            messages = self._entries(bytes(raw))
        except msgspec.ValidationError:  # a format may take plain text in place of a list
            entries = self._format.entries({self._format.entries_field: json.loads(bytes(raw))})
            messages = [self._message(json.dumps(entry).encode()) for entry in entries]
        if not self._format.splits_replies:
            return messages
        joined: list[ParsedMessage] = []
        for from_model, group in groupby(messages, lambda message: message.from_model):
            if from_model:
                joined.append(self._message(b",".join(message.raw for message in group)))
            else:
                joined += group
        return joined

    def _entries(self, history: bytes) -> list[ParsedMessage]:
        """Parse a list of entries. Where it begins as the last one did, only the rest is read."""
        known: list[ParsedMessage] = []
        unread = history
        if history.startswith(self._settled_text):
            known = self._settled_entries
            unread = b"[" + history[len(self._settled_text) :]
        entries = known + [self._message(bytes(entry)) for entry in _decode_list(unread)]

        if entries:
            end = len(history)
            for entry in reversed(entries[-_UNSETTLED_ENTRIES:]):
                end = history.rindex(entry.raw, 0, end)
            self._settled_text = history[:end]
            self._settled_entries = entries[:-_UNSETTLED_ENTRIES]
        return entries

    def _message(self, raw: bytes) -> ParsedMessage:
        message = self._messages.get(raw)
        if message is None:
            entries = decode_entries(raw)
            may_be_prompt = self._format.prompt_entries({self._format.entries_field: entries}) > 0
            comparable = as_one_message(map(self._format.comparable_entry, entries))
            message = self._messages[raw] = parse_message(comparable, raw, may_be_prompt=may_be_prompt)
        return message

    def _setting(self, raw: bytes) -> bytes:
        digest = self._setting_digests.get(raw)
        if digest is None:
            digest = self._setting_digests[raw] = _digest(self._format.comparable_field(json.loads(raw)))
        return digest


def decode_entries(raw: bytes) -> list[Json]:
    """The entries of a `ParsedMessage.raw`."""
    return [as_dict(entry) for entry in json.loads(b"[%s]" % raw)]


def entries_in(messages: Iterable[ParsedMessage]) -> list[Json]:
    return [entry for message in messages for entry in decode_entries(message.raw)]


def as_one_message(parts: Iterable[Json]) -> Json:
    first, *others = parts
    return {"role": first["role"], "content": [block for part in (first, *others) for block in part["content"]]}


def parse_message(message: Json, raw: bytes = b"", *, may_be_prompt: bool = False) -> ParsedMessage:
    """`message` is in the stored form."""
    blocks = message["content"]
    from_model = message["role"] == "assistant"
    call_ids = tuple(as_id(block.get("id")) for block in blocks if block.get("type") == "tool_use")
    digest = _digest([message["role"], blocks])
    return ParsedMessage(
        raw=raw,
        from_model=from_model,
        may_be_prompt=may_be_prompt,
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


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


def keys_in(headers: Mapping[str, str]) -> list[str]:
    """The API keys that a request carries."""
    return [headers[name].rpartition(" ")[2] for name in _KEY_HEADERS if headers.get(name)]


class RequestSecrets:
    """The secrets that came with a request: its API keys, and the one in the proxy's URL.

    A body may quote them, as when a tool prints its environment, so they are masked in whatever is stored.
    """

    def __init__(self, headers: Mapping[str, str], url_secret: str) -> None:
        self.api_keys = tuple(key.encode(errors="surrogateescape") for key in keys_in(headers))
        self._url_secret = url_secret.encode()

    def mask(self, data: bytes) -> bytes:
        return mask_api_keys(data, self.api_keys).replace(self._url_secret, b"[masked: proxy secret]")

    def mask_json(self, value: Any) -> Any:
        return json.loads(self.mask(json.dumps(value).encode()))
