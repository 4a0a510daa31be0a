"""Applying the user's edits to requests. A program resends its unedited history, so each request needs them anew."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace

import msgspec

from workbench.providers.wire_format import WireFormat
from workbench.proxy.requests import ParsedMessage, ParsedRequest, decode_entries
from workbench.session.api_rules.thinking import ThinkingSignatures
from workbench.session.blocks import without
from workbench.session.steps import Result
from workbench.sources.patch import merged
from workbench.util.json_fields import Json

# A call's id, and how many of the conversation's results have it up to this call's. Some servers repeat their ids.
_ResultKey = tuple[str, int]


@dataclass(frozen=True)
class ConversationEdits:
    """The edits to one conversation's messages."""

    results: dict[_ResultKey, Result] = field(default_factory=dict)
    notes: dict[_ResultKey, str] = field(default_factory=dict)  # text to add after the result

    def with_results(self, request: ParsedRequest, results: dict[str, Result]) -> "ConversationEdits":
        """Add edits, by call id, of the last results in a request."""
        edited = {(call_id, _result_count(request, call_id)): result for call_id, result in results.items()}
        return replace(self, results=self.results | edited)

    def with_note(self, request: ParsedRequest, call_id: str, note: str) -> "ConversationEdits":
        """Add a note for a call that the reply to a request made."""
        return replace(self, notes=self.notes | {(call_id, _result_count(request, call_id) + 1): note})


def _result_count(request: ParsedRequest, call_id: str) -> int:
    return sum(message.result_ids.count(call_id) for message in request.messages)


@dataclass(frozen=True)
class PromptEdit:
    """A change to one text of the system prompt."""

    old: str
    new: str
    tools: bytes | None  # a digest of the request's tools, which tells apart agents that have no prompt

    def apply(self, text: str, request: ParsedRequest) -> str:
        """`text` with this edit made, or unchanged where it is another agent's prompt.

        A prompt that has drifted a little, as one with the time in it does, gets the same patch.
        """
        if text == self.old:
            is_same_agent = bool(text) or request.settings.get("tools") == self.tools
            return self.new if is_same_agent else text
        edited = merged(text, self.old, self.new)
        return text if edited is None else edited


@dataclass(frozen=True)
class SystemPrompt:
    """A request's system prompt after the edits."""

    texts: tuple[str, ...] = ()
    edits: tuple[int, ...] = ()  # the indexes, in `Rewriter.prompt_edits`, of those that changed it

    def part_of(self, request: ParsedRequest) -> Json:
        """`ParsedRequest.prompt_part` with these texts."""
        if not self.edits:
            return request.prompt_part
        return request.format.with_prompt(request.prompt_part, list(self.texts))


class Rewriter:
    """Builds the body that is forwarded, from the program's request and the edits."""

    def __init__(self) -> None:
        self.prompt_edits: list[PromptEdit] = []  # they apply to every conversation that has the prompt
        self._signatures = ThinkingSignatures()
        self._edited_turns: dict[str, tuple[bytes, Json]] = {}  # by response id: the request, and the edited response

    def prompt(self, request: ParsedRequest) -> SystemPrompt:
        """A request's system prompt, with all the edits made so far."""
        prompt = SystemPrompt(tuple(request.format.prompt_texts(request.prompt_part)))
        for number, edit in enumerate(self.prompt_edits):
            texts = tuple(edit.apply(text, request) for text in prompt.texts)
            if texts != prompt.texts:
                prompt = SystemPrompt(texts, (*prompt.edits, number))
        return prompt

    def note_thinking(self, reply: ParsedMessage, prompt: SystemPrompt) -> None:
        """Remember the prompt edits under which a reply's thinking was signed."""
        self._signatures.record(reply.signatures, prompt.edits)

    def note_edited_reply(self, response_id: str, sent_body: bytes, edited: Json) -> None:
        """Remember an edit of a reply that the server may keep, and would use unedited."""
        if response_id:
            self._edited_turns[response_id] = sent_body, edited

    def body(self, request: ParsedRequest, edits: ConversationEdits, prompt: SystemPrompt) -> bytes:
        """The request to send: the program's own bytes, unless an edit touches it."""
        body = self._edited_body(request, edits, prompt)
        if self._edited_turns and request.continued_id in self._edited_turns:
            earlier_body, response = self._edited_turns[request.continued_id]
            whole = request.format.with_turn_included(json.loads(body), json.loads(earlier_body), response)
            return json.dumps(whole).encode()
        return body

    def _edited_body(self, request: ParsedRequest, edits: ConversationEdits, prompt: SystemPrompt) -> bytes:
        """The request with the edits of its own results and prompt.

        A result is edited only in the request that first carries it, so all thinking after it is bound to the edit.
        A prompt edit unbinds the thinking that came before it, which then stays out.
        """
        if not (edits.results or edits.notes or self.prompt_edits):
            return request.body
        signatures = (signature for message in request.messages for signature in message.signatures)
        unbound = self._signatures.invalid(signatures, prompt.edits, request.field("thinking"))
        messages = _rewritten_messages(request, edits, unbound)
        if not prompt.edits and messages == [message.raw for message in request.messages]:
            return request.body
        history_field, prompt_field = request.format.entries_field, request.format.prompt_field
        fields = dict(request.fields)
        prompt_entries = [message.raw for message in request.prompt_messages]
        if prompt.edits:
            part = prompt.part_of(request)
            prompt_entries = [_encoded(part[history_field])]
            if prompt_field in part:
                fields[prompt_field] = msgspec.Raw(json.dumps(part[prompt_field]))
            else:
                fields = without(fields, prompt_field)
        fields[history_field] = msgspec.Raw(b"[%s]" % b",".join(filter(None, prompt_entries + messages)))
        return msgspec.json.encode(fields)


def _rewritten_messages(request: ParsedRequest, edits: ConversationEdits, unbound: set[str]) -> list[bytes]:
    """Each message with its edits, and without the thinking in `unbound`. Empty where nothing is left of it."""
    rewritten = []
    counts: Counter[str] = Counter()
    notes: list[str] = []
    for message, following in zip(request.messages, [*request.messages[1:], None], strict=True):
        results = {}
        for call_id in message.result_ids:
            counts[call_id] += 1
            key = call_id, counts[call_id]
            if key in edits.results:
                results[call_id] = edits.results[key]
            if key in edits.notes:
                notes.append(edits.notes[key])
        note = ""
        if not (following and following.result_ids):  # nothing may come between the results of one reply
            note, notes = "\n\n".join(notes), []
        if results or note:
            rewritten.append(_with_results(request.format, message, results, note))
        elif unbound.isdisjoint(message.signatures):
            rewritten.append(message.raw)
        else:
            entries = (request.format.without_thinking(entry, unbound) for entry in decode_entries(message.raw))
            rewritten.append(_encoded([entry for kept in entries for entry in kept]))
    return rewritten


def _with_results(wire_format: WireFormat, message: ParsedMessage, results: dict[str, Result], note: str) -> bytes:
    (entry,) = decode_entries(message.raw)
    for call_id, result in results.items():
        entry = wire_format.with_result(entry, call_id, result.content, result.is_error)
    return _encoded(wire_format.with_note(entry, note) if note else [entry])


def _encoded(entries: list[Json]) -> bytes:
    return b",".join(json.dumps(entry).encode() for entry in entries)
