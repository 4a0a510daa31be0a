"""Where Chat Completions servers disagree. Behind a gateway no URL tells which kind answers, but its refusal does."""

import re

from workbench.session.blocks import without
from workbench.util.json_fields import Json

_NEW_LIMIT_NAME = "max_completion_tokens"  # OpenAI's reasoning models want it, and many other servers ignore it
_REASONING_REQUIRED = "reasoning_content"  # DeepSeek wants the field even on replies that it did not write
_SIGNATURE_REQUIRED = "thought_signature"  # and Gemini a signature, for which it documents this stand-in:
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_WITHOUT = "without "  # and the name of a field that the server refuses

_REFUSED_FIELD = re.compile(r"unsupported|not supported|not permitted|not allowed|unknown|unrecogni[sz]ed|extra_forb")
_MISSING_FIELD = re.compile(r"must be passed back|is missing a")  # a gateway may call that an "unknown_error"
_ESSENTIAL_FIELDS = {"role", "content", "tool_calls", "tool_call_id"}


def quirk_shown_by(refusal: str, body: Json) -> str | None:
    """The quirk that would answer a server's refusal of this request, if there is one."""
    if "max_tokens" in body and _NEW_LIMIT_NAME in refusal and _REFUSED_FIELD.search(refusal.lower()):
        return _NEW_LIMIT_NAME
    if _REFUSED_FIELD.search(refusal.lower()) and not _MISSING_FIELD.search(refusal):
        optional = {name for message in body["messages"] for name in message} - _ESSENTIAL_FIELDS
        for name in ["stream_options", *sorted(optional)]:
            if re.search(rf"['\"`./]{re.escape(name)}\b|: {re.escape(name)}\b", refusal):
                return _WITHOUT + name
        return None
    return next((name for name in (_REASONING_REQUIRED, _SIGNATURE_REQUIRED) if name in refusal), None)


def with_quirks(body: Json, quirks: tuple[str, ...]) -> Json:
    """A request as a server with these quirks takes it."""
    if not quirks:
        return body
    refused = [quirk.removeprefix(_WITHOUT) for quirk in quirks if quirk.startswith(_WITHOUT)]
    messages = []
    for message in body["messages"]:
        if message["role"] == "assistant" and _REASONING_REQUIRED in quirks:
            message = {"reasoning_content": ""} | message
        if "tool_calls" in message and _SIGNATURE_REQUIRED in quirks:
            first, *others = message["tool_calls"]
            message = message | {"tool_calls": [{"extra_content": _NO_SIGNATURE} | first, *others]}
        messages.append(without(message, *refused))
    if _NEW_LIMIT_NAME in quirks and "max_tokens" in body:
        body = without(body, "max_tokens") | {_NEW_LIMIT_NAME: body["max_tokens"]}
    return without(body, *refused) | {"messages": messages}
