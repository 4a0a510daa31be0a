"""Noticing that a server has silently cut a prompt, as Ollama does with one that is longer than its context window.

The only sign is a count of input tokens that is too low for the text that was sent. Tokenizers differ, so the count is
compared with a number that none of them goes below.
"""

import re
from collections.abc import Iterable, Iterator

from workbench.session.blocks import without
from workbench.session.request import Request
from workbench.session.spend import prompt_tokens
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts

_OLLAMA_FINGERPRINT = "fp_ollama"
_SMALLEST_WINDOW = 1024  # a lower count from an unknown server is more likely made up, as a mock's is
_TOKENS_PER_WORD = 0.8  # the fewest. English takes about 1.3
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts with no spaces, of which three characters are a word
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|[^\W\d_{_UNSPACED}]+|\d{{1,3}}")
_PROMPT_FIELDS = ("system", "instructions", "messages", "input")
_TEXT_FIELDS = ("content", "text", "output")


class TruncationCheck:
    """Checks the replies that one client gets."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}  # Ollama's count for each prompt so far, by its hash

    def problem(self, sent: Request, message: Json) -> str:
        """Say that the server read only part of a request, or return "" if its reply gives no sign of that."""
        if "claude" in sent.model:  # the API refuses a long prompt, and its context editing lowers the count
            return ""
        usage = as_dict(message.get("usage"))
        counted = prompt_tokens(usage)
        if message.get("system_fingerprint") == _OLLAMA_FINGERPRINT and counted:
            fewest = self._fewest_for_ollama(sent.data, counted)
        elif _SMALLEST_WINDOW <= counted < len(sent.body) / 6:  # counting the words of every request would be slow
            # Servers disagree on whether their count includes the cached tokens, so those may be on top of it.
            cached = counted - as_count(usage.get("input_tokens"))
            fewest = _fewest_tokens(_texts_in([sent.data.get(name) for name in _PROMPT_FIELDS])) - cached
        else:
            return ""
        if counted >= fewest:
            return ""
        return (
            f"The server cut the prompt: it read {counted:,} tokens of at least {fewest:,}, so its reply is not used. "
            "Give the model a larger context window, in Ollama with OLLAMA_CONTEXT_LENGTH. "
            "If the server only miscounts, set detect_truncation = false."
        )

    def _fewest_for_ollama(self, body: Json, counted: int) -> int:
        """Ollama drops the oldest messages. That shows at once where a conversation grows and its count does not."""
        messages = as_dicts(body.get("messages"))
        known_messages = known_tokens = 0
        prefix = hash(str(without(body, "messages")))
        for length, message in enumerate(messages, 1):
            prefix = hash((prefix, str(message)))
            if prefix in self._counts and length < len(messages):
                known_messages, known_tokens = length, self._counts[prefix]
        fewest = known_tokens + _fewest_tokens(_texts_in(messages[known_messages:]))
        if counted >= fewest and not any(map(_has_thinking, messages)):  # a later prompt may leave that out
            self._counts[prefix] = counted
        return fewest


def _has_thinking(message: Json) -> bool:
    return bool(message.get("reasoning") or message.get("reasoning_content")) or "</think>" in str(message)


def _fewest_tokens(texts: Iterable[str]) -> int:
    return int(_TOKENS_PER_WORD * sum(len(_WORD.findall(text)) for text in texts))


def _texts_in(value: object) -> Iterator[str]:
    """The text in messages of any wire format, but not the model's own, from which servers strip the thinking."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, dict) and value.get("role") != "assistant" and value.get("type") != "reasoning":
        for name in _TEXT_FIELDS:
            yield from _texts_in(value.get(name))
