"""A program resends its own unedited history, so every edit is made again in each later request."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from workbench.proxy.requests import Message, ParsedRequest, signature_of
from workbench.session.blocks import is_blank, result_block, without
from workbench.session.steps import Result, text_blocks
from workbench.util.align import gaps
from workbench.util.json_fields import Json, as_dict, as_dicts, as_id, as_text

_WORD = re.compile(r"\s*\S+|\s+")
_MOST_DRIFT = 0.25


@dataclass(frozen=True)
class Edits:
    """Those of one conversation, by call id."""

    results: dict[str, Result] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # to follow the call's result


@dataclass(frozen=True)
class PromptEdit:
    """A change to one text of the system prompt."""

    old: str
    new: str
    tools: bytes | None  # tells apart the agents that have no prompt

    def applied(self, text: str, parsed: ParsedRequest) -> str:
        """A prompt that has drifted a little, as one with the time in it does, gets the same words replaced."""
        if text == self.old:
            return self.new if text or parsed.settings.get("tools") == self.tools else text
        old, new, words = (_WORD.findall(each) for each in (self.old, self.new, text))
        drift = list(gaps(old, words))
        if sum(max(len(was), len(now)) for was, now in drift) > _MOST_DRIFT * len(old):
            return text  # another agent's

        def moved(position: int) -> int:
            return position + sum(len(now) - len(was) for was, now in drift if was.stop <= position)

        for was, now in reversed(list(gaps(old, new))):
            words[moved(was.start) : moved(was.stop)] = new[now.start : now.stop]
        return "".join(words)


@dataclass(frozen=True)
class SystemPrompt:
    """A request's system prompt after the edits."""

    value: Any = None
    edits: tuple[int, ...] = ()  # those that changed it

    @property
    def texts(self) -> list[str]:
        return [as_text(block.get("text")) for block in as_dicts(self.value)] or [as_text(self.value)]

    def with_texts(self, texts: list[str]) -> Any:
        if blocks := as_dicts(self.value):
            changed = (block | {"text": text} for block, text in zip(blocks, texts, strict=True))
            return [block for block in changed if not is_blank(block)]
        return texts[0] if texts[0].strip() else ""


class Rewriter:
    def __init__(self) -> None:
        self.prompt_edits: list[PromptEdit] = []  # they hold for every conversation that has the prompt
        self._signed_under: dict[str, tuple[int, ...]] = {}  # the prompt edits that each thinking block is bound to

    def prompt(self, parsed: ParsedRequest) -> SystemPrompt:
        prompt = SystemPrompt(parsed.field("system"))
        for number, edit in enumerate(self.prompt_edits):
            if (texts := [edit.applied(text, parsed) for text in prompt.texts]) != prompt.texts:
                prompt = SystemPrompt(prompt.with_texts(texts), (*prompt.edits, number))
        return prompt

    def note_thinking(self, reply: Message, prompt: SystemPrompt) -> None:
        if prompt.edits:
            self._signed_under |= dict.fromkeys(reply.signatures, prompt.edits)

    def body(self, parsed: ParsedRequest, edits: Edits, prompt: SystemPrompt) -> bytes:
        """The request to send: the program's own bytes, unless an edit touches it.

        A result is edited only in the request that first carries it, so all thinking after it is bound to the edit.
        A prompt edit unbinds the thinking that came before it, which then stays out.
        """
        if not (edits.results or edits.notes or self.prompt_edits):
            return parsed.body
        # Models that take a thinking budget do not check the binding, and want their last thinking back.
        checked = as_dict(parsed.field("thinking")).get("type") != "enabled"
        signatures = (signature for message in parsed.messages for signature in message.signatures if checked)
        unbound = {signature for signature in signatures if self._signed_under.get(signature, ()) != prompt.edits}
        messages = [_rewritten(message, edits, unbound) for message in parsed.messages]
        if not prompt.edits and messages == [message.raw for message in parsed.messages]:
            return parsed.body
        fields = parsed.fields | {"messages": msgspec.Raw(b"[%s]" % b",".join(filter(None, messages)))}
        if prompt.edits:
            fields["system"] = msgspec.Raw(json.dumps(prompt.value))
        return msgspec.json.encode(without(fields, "system") if prompt.edits and not prompt.value else fields)


def _rewritten(message: Message, edits: Edits, unbound: set[str]) -> bytes:
    """Empty where nothing is left of the message."""
    touched = any(call_id in edits.results or call_id in edits.notes for call_id in message.results)
    if not touched and unbound.isdisjoint(message.signatures):
        return message.raw
    data = json.loads(message.raw)
    blocks = [_edited(block, edits) for block in as_dicts(data["content"]) if signature_of(block) not in unbound]
    blocks += [block for each in message.results if each in edits.notes for block in text_blocks(edits.notes[each])]
    return json.dumps(data | {"content": blocks}).encode() if blocks else b""


def _edited(block: Json, edits: Edits) -> Json:
    call_id = as_id(block.get("tool_use_id"))
    if block.get("type") != "tool_result" or not (result := edits.results.get(call_id)):
        return block
    return without(block, "content", "is_error") | result_block(call_id, result.content, result.is_error)
