"""Finds the conversations in JSON records of no fixed schema.

A conversation is a list of messages: the records themselves, or a list anywhere inside a record. In a log of requests
and responses each request repeats the messages of the one before, so such requests are merged into one conversation.
"""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from msgspec import structs

from workbench.importers.dialects import convert_message, convert_request_setup, convert_response
from workbench.importers.meta import plain_fields, verdict_fields
from workbench.importers.records import JsonRecord, skipped_message
from workbench.importers.unread import UnreadOutput
from workbench.providers.anthropic.messages import merge_split_replies
from workbench.session.blocks import without
from workbench.session.spec import AgentSpec
from workbench.session.steps import THINKING_TYPES, text_of
from workbench.util.json_fields import Json, as_dict

# How many other conversations may come between two requests of the same one in a log.
MAX_INTERLEAVED = 50
# Fields of a block that programs add or drop when they send a message again.
_UNSTABLE_FIELDS = ("cache_control", "citations", "caller", "parsed_output")


@dataclass
class LoggedConversation:
    """One conversation from a file, with its messages in the Messages API's form."""

    location: str
    spec: AgentSpec  # of its latest request
    messages: list[Json]
    problems: list[str] = field(default_factory=list)
    # The specs of its earlier requests, each by the position of the reply to that request.
    earlier_specs: dict[int, AgentSpec] = field(default_factory=dict)
    ends_in_response: bool = False  # its last message comes from a logged response
    meta: Json = field(default_factory=dict)  # the plain fields of the record that holds it
    model_prefix: str = ""  # chooses the API of the models that its replies name
    unread: UnreadOutput = field(default_factory=UnreadOutput)

    @property
    def awaits_reply(self) -> bool:
        """Whether it is the model's turn."""
        return not self.messages or not is_assistant_message(self.messages[-1])

    def continues(self, earlier: "LoggedConversation") -> bool:
        """Return whether this is the next request of `earlier` or a retry, and not a separate run that looks alike."""
        same_spec = self.spec == earlier.spec
        if len(self.messages) > len(earlier.messages):
            may_continue = same_spec or earlier.awaits_reply or earlier.ends_in_response
        else:
            may_continue = (
                same_spec and earlier._is_unanswered_request() and len(self.messages) == len(earlier.messages)
            )
        if not may_continue:
            return False
        pairs = zip(earlier.messages, self.messages, strict=False)
        return all(old == new or _stable_content(old) == _stable_content(new) for old, new in pairs)

    def _is_unanswered_request(self) -> bool:
        """Tell a request that may be retried from the record of a finished run that ends with a user message."""
        if not self.awaits_reply:
            return False
        return bool(self.earlier_specs) or not any(is_assistant_message(message) for message in self.messages)

    def extend(self, later: "LoggedConversation") -> None:
        """Merge in a later request that `continues` this conversation."""
        known_messages = len(self.messages)
        reply_position = known_messages if self.awaits_reply else known_messages - 1
        self.earlier_specs[reply_position] = self.spec
        for position, spec in later.earlier_specs.items():
            if position > known_messages:
                self.earlier_specs[position] = spec
        self.messages += later.messages[known_messages:]
        self.problems += later.problems
        self.unread.extend(later.unread)
        self.location = later.location
        self.meta = self.meta | later.meta
        self.spec = later.spec
        self.ends_in_response = later.ends_in_response

    def add_response(self, response: list[Json]) -> None:
        """Append the messages of a logged response."""
        self.messages += response
        self.ends_in_response = True

    def specs_by_position(self) -> dict[int, AgentSpec]:
        """Return every request's spec, by the position of the first message that it applies to."""
        starts = [0, *(position + 1 for position in self.earlier_specs)]
        specs = [*self.earlier_specs.values(), self.spec]
        return dict(zip(starts, specs, strict=True))


class _LogEntry(NamedTuple):
    """One record of a log: a request, a response, or both."""

    location: str
    conversations: list[LoggedConversation]
    response: list[Json]


def is_assistant_message(message: Json) -> bool:
    """Return whether the model wrote this message."""
    return bool(message["role"] == "assistant")


def find_conversations(records: list[JsonRecord], location: str, container: Json) -> list[LoggedConversation]:
    """Return the records as one conversation if they are messages, or else the conversations inside them.

    `container` is the JSON object that holds the records. It may name the model, the system prompt and the tools.
    """
    entries: list[_LogEntry] = []
    has_reply = False
    for record_location, value in records:
        message = convert_message(value)
        if message is None:
            entries.append(_read_log_entry(record_location, value, container))
            continue
        if message["role"] == "user":
            return [_read_conversation(records, location, container)]
        # An assistant message alone settles nothing: it may be a response in a log.
        if is_assistant_message(message):
            has_reply = True
        entries.append(_LogEntry(record_location, [], convert_response(value)))
    if has_reply and not any(entry.conversations for entry in entries):
        return [_read_conversation(records, location, container)]
    ambiguous = _ambiguous_responses(entries)
    conversations = _merge_log([entry for position, entry in enumerate(entries) if position not in ambiguous])
    if conversations:
        empty = [entry for entry in entries if not entry.conversations and not entry.response]
        conversations[-1].unread.records += len(empty)
        conversations[-1].unread.ambiguous_responses += len(ambiguous)
    return conversations


def _read_conversation(records: list[JsonRecord], location: str, container: Json) -> LoggedConversation:
    """Read records that are messages. The leading system messages become the system prompt."""
    converted = []
    problems = []
    for record_location, value in records:
        message = convert_message(value)
        if message is None:
            problems.append(skipped_message(record_location, "it is not a message"))
        else:
            converted.append(message)
    messages = merge_split_replies(converted)

    model = next((message["model"] for message in messages if message.get("model")), container.get("model"))
    spec = convert_request_setup(container | {"model": model})
    spec, messages = split_system_prompt(spec, messages)
    return LoggedConversation(location, spec, messages, problems)


def split_system_prompt(spec: AgentSpec, messages: list[Json]) -> tuple[AgentSpec, list[Json]]:
    """Move the leading system messages into the spec's prompt. Returns the spec and the other messages."""
    system_messages = list(takewhile(lambda message: message["role"] == "system", messages))
    if system_messages:
        prompts = [text_of(spec.prompt), *(text_of(message["content"]) for message in system_messages)]
        spec = structs.replace(spec, prompt="\n\n".join(prompt for prompt in prompts if prompt))
    return spec, messages[len(system_messages) :]


def _read_log_entry(location: str, value: object, container: Json) -> _LogEntry:
    record = as_dict(value)
    if response := convert_response(record.get("response")):
        value = without(record, "response")
    elif response := convert_response(record):
        value = without(record, "output")  # where the Responses API lists the reply's items
    return _LogEntry(location, _search_value(value, location, container), response)


def _search_value(value: object, location: str, container: Json) -> list[LoggedConversation]:
    """Search a JSON value for conversations.

    If an object has messages under several keys, the longest list is taken for the run. What the model wrote in the
    other fields is noted as unread.
    """
    if isinstance(value, list):
        records = [(f"{location}, item {number}", item) for number, item in enumerate(value, 1)]
        return find_conversations(records, location, container)
    record = as_dict(value)
    found = {
        key: _search_value(item, location, record) for key, item in record.items() if isinstance(item, dict | list)
    }
    if not any(found.values()):
        return []
    chosen = max(found, key=lambda key: _longest_then_fewest(found[key]))
    conversations = found[chosen]
    unread = conversations[-1].unread
    for key, item in record.items():
        if key != chosen:
            unread.look_at(key, item)
    for other in conversations[:-1]:
        unread.forget(other.messages)
    if len(conversations) == 1:
        metadata = as_dict(record.get("metadata"))
        verdicts = verdict_fields(metadata | without(record, chosen, "metadata"))
        conversations[0].meta = plain_fields(metadata) | plain_fields(record) | verdicts | conversations[0].meta
    return conversations


def _longest_then_fewest(conversations: list[LoggedConversation]) -> tuple[int, int]:
    if not conversations:
        return -1, 0
    longest = max(len(conversation.messages) for conversation in conversations)
    return longest, -len(conversations)


def _ambiguous_responses(entries: list[_LogEntry]) -> set[int]:
    """The positions of the responses that came while several requests were open, so that any of those may be theirs.

    A request that is never answered is taken to have failed, and overlaps with nothing.
    """
    open_requests: list[int] = []
    newest_request = -1
    certain: list[int] = []
    ambiguous: set[int] = set()
    for position, entry in enumerate(entries):
        if entry.conversations and not entry.response and entry.conversations[-1].awaits_reply:
            open_requests.append(position)
            newest_request = position
        elif entry.response and not entry.conversations and open_requests:
            request = open_requests.pop()
            # Earlier responses that came after this one's request could have been for that request.
            while certain and certain[-1] > request:
                ambiguous.add(certain.pop())
            if request == newest_request:
                certain.append(position)
            else:
                ambiguous.add(position)
    return ambiguous


def _merge_log(entries: list[_LogEntry]) -> list[LoggedConversation]:
    """Merge a log's requests and responses into conversations, with the most recently active one last."""
    merged: list[LoggedConversation] = []
    for entry in entries:
        for conversation in entry.conversations:
            position = _find_continued(merged, conversation)
            if position is None:
                merged.append(conversation)
            else:
                earlier = merged.pop(position)
                earlier.extend(conversation)
                merged.append(earlier)
        if not entry.response:
            continue
        if merged and merged[-1].awaits_reply:
            merged[-1].add_response(entry.response)
        elif not entry.conversations:  # a response whose request is not in the log
            spec = convert_request_setup(entry.response[0])
            merged.append(LoggedConversation(entry.location, spec, entry.response))
    return merged


def _find_continued(merged: list[LoggedConversation], conversation: LoggedConversation) -> int | None:
    """Return the position of the most recent conversation that `conversation` continues."""
    oldest = max(0, len(merged) - MAX_INTERLEAVED)
    for position in reversed(range(oldest, len(merged))):
        if conversation.continues(merged[position]):
            return position
    return None


def _stable_content(message: Json) -> tuple[str, list[Json]]:
    """Return the parts of a message that stay the same when a program sends it again."""
    blocks = [without(block, *_UNSTABLE_FIELDS) for block in message["content"] if block["type"] not in THINKING_TYPES]
    return message["role"], blocks
