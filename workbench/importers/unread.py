"""Counts the model output that a record of no fixed schema holds outside the list of messages that was read."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.importers.dialects import convert_message
from workbench.providers.content import blocks_of
from workbench.util.json_fields import Json, as_dicts, as_id, as_text

_CALL_NAME = re.compile(r"(tool|function).?(call|use|invocation)s?", re.IGNORECASE)
_OUTPUT_NAME = re.compile(
    r"((model|llm|assistant|raw).?)?(output|response|completion|generation|reply|choice|candidate)s?"
    r"(.?(body|text|message))?",
    re.IGNORECASE,
)
_MODEL_ROLES = ("assistant", "model", "ai")


@dataclass
class UnreadOutput:
    """What was seen around one conversation's messages. Some of it may turn out to be among them too."""

    replies: set[str] = field(default_factory=set)  # the `_reply_key` of each assistant message
    calls: int = 0  # how many a field such as `tool_calls` lists
    answers_last_message: bool = False  # a field such as `completion` has a value that is not a message
    records: int = 0  # that hold no messages, in the same list as the conversation's own
    ambiguous_responses: int = 0  # in that list, to requests that overlapped

    def look_at(self, name: str, value: object) -> None:
        """Note what one of a record's other fields holds."""
        if not value or not isinstance(value, str | list | dict):
            return
        replies = set(map(_reply_key, _replies_in(value)))
        self.replies |= replies
        if _CALL_NAME.fullmatch(name):
            self.calls += len(as_dicts(value))
        elif not replies and _OUTPUT_NAME.fullmatch(name):
            self.answers_last_message = True

    def extend(self, later: "UnreadOutput") -> None:
        """Merge in what was seen around the conversation's next request, which repeats the answer to this one."""
        self.replies |= later.replies
        self.calls += later.calls
        self.answers_last_message = later.answers_last_message
        self.records += later.records
        self.ambiguous_responses += later.ambiguous_responses

    def forget(self, messages: list[Json]) -> None:
        """Drop the replies and calls that these messages have."""
        if self.replies:
            self.replies -= {_reply_key(message) for message in messages if message["role"] == "assistant"}
        if self.calls:
            calls = [block for message in messages for block in message["content"] if block["type"] == "tool_use"]
            self.calls = max(0, self.calls - len(calls))

    def count(self, messages: list[Json], left_out: Counter[str]) -> None:
        """Add to `left_out` what the finished conversation lacks, and the calls in it that were not understood."""
        self.forget(messages)
        replies = len(self.replies)
        if self.answers_last_message and messages and messages[-1]["role"] != "assistant":
            replies += 1
        counts = {
            "records that hold no messages": self.records,
            "responses to overlapping requests, which cannot be told apart": self.ambiguous_responses,
            "replies outside a list of messages": replies,
            "tool calls outside a list of messages": self.calls,
            "tool calls in an unknown form": _count_unknown_calls(messages),
        }
        for what, count in counts.items():
            if count:
                left_out[what] += count


def _replies_in(value: object) -> Iterator[Json]:
    """Yield each message of a model's at any depth of a value, converted if its form is known."""
    if isinstance(value, list):
        for item in value:
            yield from _replies_in(item)
    elif isinstance(value, dict):
        if value.get("role") in _MODEL_ROLES:
            yield convert_message(value) or {"content": repr(value)}
        else:
            yield from _replies_in(list(value.values()))


def _reply_key(message: Json) -> str:
    """Identify a reply by its calls or else by its text, which stay the same wherever a log repeats it."""
    blocks = blocks_of(message.get("content"), "assistant")
    call_ids = [as_id(block.get("id")) for block in blocks if block["type"] == "tool_use"]
    return " ".join(call_ids) or "".join(as_text(block.get("text")) for block in blocks)


def _count_unknown_calls(messages: list[Json]) -> int:
    count = 0
    for message in messages:
        for block in message["content"]:
            block_type = block["type"]
            if block_type == "tool_use":
                if block["name"] == "unnamed":
                    count += 1
            elif block_type not in ("text", "tool_result") and _CALL_NAME.fullmatch(block_type):
                count += 1
        if "toolCalls" in message and message["role"] == "assistant":
            count += len(as_dicts(message["toolCalls"]))
    return count
