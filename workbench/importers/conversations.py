"""Lists of messages, bare or anywhere inside a record, and logs of the requests and responses that they grew in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from msgspec import structs

from workbench.importers.dialects import agent_of, message_of, response_of
from workbench.importers.records import Record, skipped
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import joined, tools_named, with_tools
from workbench.session.blocks import without
from workbench.session.spec import AgentSpec
from workbench.session.steps import THINKING_TYPES, text_of
from workbench.util.json_fields import Json, as_dict, as_time

_CONCURRENT = 50  # how many side calls and other conversations may come between two requests of one


@dataclass
class Conversation:
    where: str
    spec: AgentSpec
    messages: list[Json]  # in the Messages API's form
    problems: list[str] = field(default_factory=list)
    # The setups of the requests that it grew from, each by the position of the reply to that request.
    earlier: dict[int, AgentSpec] = field(default_factory=dict)
    answered: bool = False  # its last message is a logged response

    @property
    def waits(self) -> bool:
        return not self.messages or not _is_reply(self.messages[-1])

    def continues(self, old: "Conversation") -> bool:
        """Whether it is the request after `old` in a log, or a retry, and not another run that went the same way."""
        same_setup = self.spec == old.spec
        if len(self.messages) > len(old.messages):
            may_follow = same_setup or old.waits or old.answered
        else:
            is_request = old.waits and (bool(old.earlier) or not any(map(_is_reply, old.messages)))
            may_follow = same_setup and is_request and len(self.messages) == len(old.messages)
        return may_follow and all(
            a == b or _said(a) == _said(b) for a, b in zip(old.messages, self.messages, strict=False)
        )

    def go_on(self, later: "Conversation") -> None:
        known = len(self.messages)
        self.earlier[known if self.waits else known - 1] = self.spec
        self.earlier |= {position: setup for position, setup in later.earlier.items() if position > known}
        self.messages += later.messages[known:]
        self.problems += later.problems
        self.where, self.spec, self.answered = later.where, later.spec, later.answered

    def setups(self) -> dict[int, AgentSpec]:
        """Each by the position of the first message that it holds for."""
        starts = [0, *(position + 1 for position in self.earlier)]
        return dict(zip(starts, [*self.earlier.values(), self.spec], strict=True))

    def answer(self, response: list[Json]) -> None:
        self.messages += response
        self.answered = True


def _is_reply(message: Json) -> bool:
    return bool(message["role"] == "assistant")


def _said(message: Json) -> list[object]:
    """Without what a program adds or drops when it sends a message again."""
    blocks = (block for block in message["content"] if block["type"] not in THINKING_TYPES)
    return [message["role"], *(without(b, "cache_control", "citations", "caller", "parsed_output") for b in blocks)]


def conversations_in(records: list[Record], where: str, holder: Json) -> list[Conversation]:
    """The records as one conversation if they are messages, or else the conversations inside them."""
    invocations: list[_Exchange] = []
    has_reply = False
    for place, item in records:
        if (message := message_of(item)) and message["role"] == "user":
            return [_conversation(records, where, holder)]
        has_reply |= message is not None and _is_reply(message)
        invocations.append((place, [], response_of(item)) if message else _exchange(place, item, holder))
    if has_reply and not any(requests for _, requests, _ in invocations):
        return [_conversation(records, where, holder)]
    return _log(invocations)


_Exchange = tuple[str, list[Conversation], list[Json]]  # a record's place, its conversations and its response


def _exchange(where: str, item: object, holder: Json) -> _Exchange:
    record = as_dict(item)
    if response := response_of(record.get("response")):
        return where, _search(without(record, "response"), where, holder), response
    response = response_of(record)
    return where, _search(without(record, "output") if response else item, where, holder), response


def _log(invocations: list[_Exchange]) -> list[Conversation]:
    found: list[Conversation] = []
    for where, conversations, response in invocations:
        for conversation in conversations:
            recent = reversed(range(len(found))[-_CONCURRENT:])
            if (n := next((n for n in recent if conversation.continues(found[n])), None)) is None:
                found.append(conversation)
            else:
                found.append(found.pop(n))
                found[-1].go_on(conversation)
        if response and found and found[-1].waits:
            found[-1].answer(response)
        elif response and not conversations:  # its request is missing
            found.append(Conversation(where, agent_of(response[0]), response))
    return found


def _search(value: object, where: str, holder: Json) -> list[Conversation]:
    """Where a record has messages under several keys, the longest list is the run and the others are parts of it."""
    if isinstance(value, list):
        return conversations_in([(f"{where}, item {n}", item) for n, item in enumerate(value, 1)], where, holder)
    found = (_search(item, where, as_dict(value)) for item in as_dict(value).values() if isinstance(item, dict | list))
    return max(found, key=lambda some: (max((len(one.messages) for one in some), default=0), -len(some)), default=[])


def _conversation(records: list[Record], where: str, holder: Json) -> Conversation:
    converted = [(place, message_of(item)) for place, item in records]
    problems = [skipped(place, "it is not a message") for place, message in converted if message is None]
    messages = joined(message for _, message in converted if message)
    model = next((message["model"] for message in messages if message.get("model")), holder.get("model"))
    spec = agent_of(holder | {"model": model})
    if opening := list(takewhile(lambda message: message["role"] == "system", messages)):
        prompts = [text_of(spec.prompt), *(text_of(message["content"]) for message in opening)]
        spec = structs.replace(spec, prompt="\n\n".join(filter(None, prompts)))
    return Conversation(where, spec, messages[len(opening) :], problems)


def add_conversations(root: StepWriter, conversations: Iterable[Conversation]) -> None:
    """Each one is a branch from the root."""
    for conversation in conversations:
        messages = list(_results_first(conversation.messages))
        named = dict.fromkeys(tools_named(block for message in messages for block in message["content"]))
        began = as_time(messages[0].get("timestamp")) if messages else 0
        writer = root.branch(conversation.where, began)
        setups = conversation.setups()
        writer.agent = with_tools(setups.pop(0), named)
        writer.set_up(at=began)
        for position, message in enumerate(messages):
            if position in setups:
                writer.agent = with_tools(setups[position], named)
            writer.message(message)
        writer.set_up()  # that of a last request without a response
        root.session.problems += conversation.problems
        root.session.switch(root.session.branch_of(writer.tip))


def _results_first(messages: list[Json]) -> Iterator[Json]:
    """A message that was typed while tools ran goes after their results, where the API wants it."""
    called = False
    for from_model, run in groupby(messages, _is_reply):
        turn = list(run)
        yield from sorted(turn, key=lambda message: not _holds(message, "tool_result")) if called else turn
        called = from_model and _holds(turn[-1], "tool_use")


def _holds(message: Json, kind: str) -> bool:
    return any(block["type"] == kind for block in message["content"])
