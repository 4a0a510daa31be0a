"""The copy of a coding agent's request that a replay compares, without what changes by itself from run to run."""

import json

from workbench.importers.incidentals import comparable_message, text_without_incidentals, without_incidentals
from workbench.providers.wire_format import WireFormat
from workbench.proxy.requests import ParsedRequest, RequestParser, decode_entries


class IncidentalsRemover:
    """Makes the copy of a request that a replay compares. It caches, so each message is worked on once."""

    def __init__(self, wire_format: WireFormat) -> None:
        self._format = wire_format
        self._parser = RequestParser(wire_format)
        self._messages: dict[bytes, bytes] = {}

    def comparable(self, request: ParsedRequest) -> ParsedRequest:
        messages = request.prompt_messages + request.messages
        for message in messages:
            if message.raw not in self._messages:
                self._messages[message.raw] = self._comparable_entries(message.raw)
        kept = filter(None, (self._messages[message.raw] for message in messages))
        fields = {name: bytes(raw) for name, raw in request.fields.items()}
        fields[self._format.entries_field] = b"[%s]" % b",".join(kept)
        prompt_field = self._format.prompt_field
        if prompt_field in fields:
            prompt = self._format.comparable_field(request.field(prompt_field))
            fields[prompt_field] = json.dumps(without_incidentals(prompt)).encode()
        body = b",".join(b"%s:%s" % (json.dumps(name).encode(), value) for name, value in fields.items())
        return self._parser.parse(b"{%s}" % body) or request

    def _comparable_entries(self, raw: bytes) -> bytes:
        entries = decode_entries(raw)
        if self._format.name == "messages":
            return comparable_message(self._format.comparable_entry(entries[0]))
        return b",".join(
            json.dumps(self._format.with_text(entry, text_without_incidentals)).encode() for entry in entries
        )
