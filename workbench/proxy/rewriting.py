"""Applying the user's edits to requests. A program resends its unedited history, so each request needs them anew."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from workbench.proxy.requests import ParsedMessage, ParsedRequest, signature_of
from workbench.session.api_rules.blocks import is_blank, result_block
from workbench.session.api_rules.thinking import ThinkingSignatures
from workbench.session.blocks import without
from workbench.session.steps import Result, text_blocks
from workbench.sources.patch import merged
from workbench.util.json_fields import Json, as_dicts, as_id, as_text


@dataclass(frozen=True)
class ConversationEdits:
    """The edits to one conversation's messages, by call id."""

    results: dict[str, Result] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # text to add after the call's result

    def with_results(self, results: dict[str, Result]) -> "ConversationEdits":
        return replace(self, results=self.results | results)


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

    value: Any = None  # the request's `system` field: a string or a list of blocks
    edits: tuple[int, ...] = ()  # the indexes, in `Rewriter.prompt_edits`, of those that changed it

    @property
    def texts(self) -> list[str]:
        return [as_text(block.get("text")) for block in as_dicts(self.value)] or [as_text(self.value)]

    def with_texts(self, texts: list[str]) -> Any:
        """`value` with other texts. Blank blocks are left out, since the API refuses them."""
        blocks = as_dicts(self.value)
        if blocks:
            changed = (block | {"text": text} for block, text in zip(blocks, texts, strict=True))
            return [block for block in changed if not is_blank(block)]
        return texts[0] if texts[0].strip() else ""


class Rewriter:
    """Builds the body that is forwarded, from the program's request and the edits."""

    def __init__(self) -> None:
        self.prompt_edits: list[PromptEdit] = []  # they apply to every conversation that has the prompt
        self._signatures = ThinkingSignatures()

    def prompt(self, request: ParsedRequest) -> SystemPrompt:
        """A request's system prompt, with all the edits made so far."""
        prompt = SystemPrompt(request.field("system"))
        for number, edit in enumerate(self.prompt_edits):
            texts = [edit.apply(text, request) for text in prompt.texts]
            if texts != prompt.texts:
                prompt = SystemPrompt(prompt.with_texts(texts), (*prompt.edits, number))
        return prompt

    def note_thinking(self, reply: ParsedMessage, prompt: SystemPrompt) -> None:
        """Remember the prompt edits under which a reply's thinking was signed."""
        self._signatures.record(reply.signatures, prompt.edits)

    def body(self, request: ParsedRequest, edits: ConversationEdits, prompt: SystemPrompt) -> bytes:
        """The request to send: the program's own bytes, unless an edit touches it.

        A result is edited only in the request that first carries it, so all thinking after it is bound to the edit.
        A prompt edit unbinds the thinking that came before it, which then stays out.
        """
        if not (edits.results or edits.notes or self.prompt_edits):
            return request.body
        signatures = (signature for message in request.messages for signature in message.signatures)
        unbound = self._signatures.invalid(signatures, prompt.edits, request.field("thinking"))
        messages = [_rewritten(message, edits, unbound) for message in request.messages]
        if not prompt.edits and messages == [message.raw for message in request.messages]:
            return request.body
        fields = request.fields | {"messages": msgspec.Raw(b"[%s]" % b",".join(filter(None, messages)))}
        if prompt.edits:
            fields["system"] = msgspec.Raw(json.dumps(prompt.value))
            if not prompt.value:
                del fields["system"]
        return msgspec.json.encode(fields)


def _rewritten(message: ParsedMessage, edits: ConversationEdits, unbound: set[str]) -> bytes:
    """A message with its edits, and without the thinking blocks in `unbound`. Empty where nothing is left of it."""
    touched = any(call_id in edits.results or call_id in edits.notes for call_id in message.result_ids)
    if not touched and unbound.isdisjoint(message.signatures):
        return message.raw
    data = json.loads(message.raw)
    blocks = [_edited(block, edits) for block in as_dicts(data["content"]) if signature_of(block) not in unbound]
    for call_id in message.result_ids:
        if call_id in edits.notes:
            blocks += text_blocks(edits.notes[call_id])
    return json.dumps(data | {"content": blocks}).encode() if blocks else b""


def _edited(block: Json, edits: ConversationEdits) -> Json:
    call_id = as_id(block.get("tool_use_id"))
    result = edits.results.get(call_id)
    if block.get("type") != "tool_result" or not result:
        return block
    return without(block, "content", "is_error") | result_block(call_id, result.content, result.is_error)
