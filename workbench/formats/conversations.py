"""Lists of Anthropic, OpenAI or LangChain messages, bare or anywhere inside a record."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from msgspec import structs

from workbench.formats import langchain
from workbench.formats.anthropic_messages import blueprint_of, joined, tools_named, with_tools
from workbench.formats.fields import as_dict, as_dicts, as_time
from workbench.formats.openai_chat import from_chat_message, from_chat_tool, from_response_item
from workbench.formats.records import Record, skipped
from workbench.formats.writer import Writer
from workbench.session.blocks import without
from workbench.session.blueprint import Blueprint, Json
from workbench.session.steps import text_of
from workbench.session.tree import Session

_SPEAKERS = ("user", "assistant")
_CHAT_FIELDS = frozenset({"tool_calls", "function_call", "reasoning_content", "reasoning", "refusal"})
_CHAT_PARTS = ("image_url", "input_audio", "file", "input_text", "input_image", "input_file", "output_text", "refusal")


@dataclass
class Conversation:
    where: str
    blueprint: Blueprint
    messages: list[Json]  # in the Messages API's form
    problems: list[str]

    def continues(self, earlier: "Conversation") -> bool:
        """Whether it begins with all of `earlier`, as each request in a log begins with the one before."""
        pairs = zip(earlier.messages, self.messages, strict=False)
        return len(earlier.messages) <= len(self.messages) and all(_said(old) == _said(new) for old, new in pairs)


def _said(message: Json) -> list[object]:
    return [message["role"], *(without(block, "cache_control") for block in message["content"])]


def conversations_in(records: list[Record], where: str, holder: Json) -> list[Conversation]:
    """The records as one conversation if they are messages, or else the conversations inside them."""
    if any(message["role"] in _SPEAKERS for _, item in records if (message := _native(item))):
        return [_conversation(records, where, holder)]
    found: list[Conversation] = []
    for place, item in records:
        for conversation in _search(item, place, holder):
            if found and conversation.continues(found[-1]):
                conversation.problems[:0] = found.pop().problems
            found.append(conversation)
    return found


def _search(value: object, where: str, holder: Json) -> list[Conversation]:
    """Where a record has messages under several keys, the longest list is the run and the others are parts of it."""
    if isinstance(value, list):
        return conversations_in([(f"{where}, item {n}", item) for n, item in enumerate(value, 1)], where, holder)
    found = (_search(item, where, as_dict(value)) for item in as_dict(value).values() if isinstance(item, dict | list))
    return max(found, key=lambda some: (max((len(one.messages) for one in some), default=0), -len(some)), default=[])


def _native(item: object) -> Json | None:
    """A message of any of the formats in the Messages API's form, or None for anything else."""
    message = as_dict(item)
    if fields := langchain.fields_of(message):
        return langchain.from_langchain(fields)
    if chat := from_response_item(message):
        return from_chat_message(chat)
    has_chat_fields = not _CHAT_FIELDS.isdisjoint(message)
    if not isinstance(message.get("role"), str) or not (has_chat_fields or "content" in message):
        return None
    is_chat = (
        has_chat_fields
        or message["role"] not in _SPEAKERS
        or "prompt_tokens" in as_dict(message.get("usage"))
        or any(part.get("type") in _CHAT_PARTS for part in as_dicts(message["content"]))
    )
    return from_chat_message(message) if is_chat else message


def _conversation(records: list[Record], where: str, holder: Json) -> Conversation:
    converted = [(place, _native(item)) for place, item in records]
    problems = [skipped(place, "it is not a message") for place, message in converted if message is None]
    messages = joined(message for _, message in converted if message)
    tools = as_dicts(holder.get("tools")) or as_dicts(holder.get("functions"))
    model = next((message["model"] for message in messages if message.get("model")), holder.get("model"))
    blueprint = blueprint_of(holder | {"model": model, "tools": [from_chat_tool(tool) for tool in tools]})
    if opening := list(takewhile(lambda message: message["role"] == "system", messages)):
        prompts = [text_of(blueprint.prompt), *(text_of(message["content"]) for message in opening)]
        blueprint = structs.replace(blueprint, prompt="\n\n".join(filter(None, prompts)))
    named = tools_named(block for message in messages for block in message["content"])
    return Conversation(where, with_tools(blueprint, named), messages[len(opening) :], problems)


def add_conversations(session: Session, conversations: Iterable[Conversation]) -> None:
    """Each one is a branch from the root."""
    for conversation in conversations:
        began = as_time(conversation.messages[0].get("timestamp")) if conversation.messages else 0
        writer = Writer(session)
        writer.fork(conversation.where, began)
        writer.agent = conversation.blueprint
        writer.set_up(at=began)
        for message in conversation.messages:
            writer.message(message)
        session.problems += conversation.problems
        session.switch(session.branch_of(writer.tip))
