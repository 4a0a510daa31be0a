"""Claude Code's rows, gathered into turns.

The rows' own tree is not the conversation's: each block of a reply is a row, each parallel result hangs off its own
call, and bookkeeping rows are links in the chain. Among turns, two children mean a rewind.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from workbench.importers.records import Record, skipped
from workbench.importers.writer import command_for_model, is_injected
from workbench.providers.anthropic.messages import spec_of, tools_named
from workbench.providers.content import blocks_of
from workbench.providers.prices import cost_of
from workbench.session.spec import AgentSpec
from workbench.session.steps import text_blocks
from workbench.util.json_fields import Json, as_amount, as_dict, as_dicts, as_list, as_text, as_time

Kind = Literal["root", "prompt", "reply", "notice", "summary", "failure"]

_SYNTHETIC = "<synthetic>"  # the model named on a reply that Claude Code wrote itself
_REPLY_FIELDS = ("model", "usage", "stop_reason", "stop_details")


@dataclass(eq=False, slots=True)
class Turn:
    kind: Kind
    content: list[Json] = field(default_factory=list)
    at: float = 0
    parent: "Turn | None" = None
    children: list["Turn"] = field(default_factory=list)
    fields: Json = field(default_factory=dict)  # a reply's model, usage and the like, or a failure's reason
    typed: bool = False  # by a person, as a prompt or as a command
    # Of a reply:
    shape: AgentSpec | None = None  # the system prompt and tools, where the file has them
    results: list[tuple[Json, float]] = field(default_factory=list)  # each with its time
    # Of a summary:
    preserved: list["Turn"] = field(default_factory=list)

    @property
    def ended(self) -> float:
        return max([self.at, *(at for _, at in self.results)])


@dataclass(eq=False)
class Chain:
    """One agent's turns, in the order of the file."""

    agent_id: str = ""
    call_id: str = ""  # of the call that started it, where its rows say
    turns: list[Turn] = field(default_factory=lambda: [Turn("root")])
    tools: dict[str, None] = field(default_factory=dict)
    open_reply: tuple[object, Turn] | None = None  # the reply that more rows may add to, with its id
    compaction: Json = field(default_factory=dict)  # the last boundary's metadata, until its summary comes

    @property
    def task(self) -> list[Json]:
        return self.turns[1].content if len(self.turns) > 1 else []


def is_row(value: object) -> bool:
    row = as_dict(value)
    return row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)


class Rows:
    """One file's rows."""

    def __init__(self, records: Iterable[Record], problems: list[str], *, only_opening: bool = False) -> None:
        self.main = Chain()
        self.sidechains: list[Chain] = []
        self.agent_ids: dict[str, str] = {}  # by the id of the call that each answered
        self.first_prompt: Turn | None = None
        self._unbilled: list[Turn] = []  # the replies since the last `result` row
        self._billed: dict[str, float] = {}  # by session id
        self._named: dict[str, Chain] = {}
        self._places: dict[str, tuple[Chain, Turn]] = {}  # by row id
        self._calls: dict[str, Turn] = {}
        self._moved: dict[Turn, Turn] = {}  # what follows a preserved turn now follows the summary
        self._shape: AgentSpec | None = None
        for where, value in records:
            if reason := _damage(value):
                problems.append(skipped(where, reason))
            else:
                self._take(as_dict(value))
            if only_opening and self.first_prompt:
                break

    def _take(self, row: Json) -> None:
        uuid = as_text(row.get("uuid"))
        if row.get("type") == "api-request-shape":
            shape = spec_of(as_dict(row.get("shape")))
            if shape.tools or not self._shape:  # a side call, such as the one for a title, has none
                self._shape = shape
        elif row.get("type") == "result":
            self._result(row)
        elif (uuid or is_row(row)) and uuid not in self._places:
            chain, turn = self._before(row)
            match row.get("type"):
                case "assistant":
                    turn = self._assistant(row, chain, turn)
                case "user":
                    turn = self._user(row, chain, turn)
                case "attachment":
                    turn = self._attachment(row, chain, turn)
                case "system":
                    turn = self._system(row, chain, turn)
            if turn.kind == "prompt":
                self.first_prompt = self.first_prompt or turn
            if uuid:
                self._places[uuid] = chain, turn

    def _before(self, row: Json) -> tuple[Chain, Turn]:
        """The turn that a row follows. Where its parent is lost, that is the latest one."""
        known = self._places.get(as_text(row.get("parentUuid") or row.get("logicalParentUuid")))
        begins = row.get("parentUuid", "") is None and row.get("subtype") != "compact_boundary"
        call_id = as_text(row.get("parent_tool_use_id"))
        if not row.get("isSidechain") and not call_id:
            if known and known[0] is self.main:
                return self.main, self._moved.get(known[1], known[1])
            return self.main, self.main.turns[0 if begins else -1]
        agent_id = as_text(row.get("agentId"))
        chain = known[0] if known and known[0] is not self.main else self._named.get(call_id or agent_id)
        if chain is None or (begins and not agent_id):
            chain = self._named[call_id or agent_id] = Chain(agent_id, call_id)
            self.sidechains.append(chain)
        return chain, chain.turns[-1]  # nobody rewinds a sub-agent

    def _assistant(self, row: Json, chain: Chain, before: Turn) -> Turn:
        message = row["message"]
        blocks = blocks_of(message["content"], "assistant")
        if row.get("isApiErrorMessage") or message.get("model") != _SYNTHETIC:
            self._find_command(before)
        if row.get("isApiErrorMessage"):
            return _grow(chain, before, "failure", blocks, row)
        identity = message.get("id"), row.get("requestId")
        if identity[0] and chain.open_reply and chain.open_reply[0] == identity:
            turn = chain.open_reply[1]
            turn.at = as_time(row.get("timestamp"))
        else:
            turn = _grow(chain, before, "reply", [], row)
            turn.shape = self._shape
            self._unbilled.append(turn)
            chain.open_reply = identity, turn
        for block in blocks:
            if block["type"] == "tool_use":
                if self._calls.get(call_id := as_text(block.get("id"))) is turn:
                    continue
                self._calls[call_id] = turn
            turn.content.append(block)
        chain.tools.update(dict.fromkeys(tools_named(blocks)))
        if message.get("model") == _SYNTHETIC:
            turn.fields["cost"] = 0
        else:  # each row repeats the usage so far
            turn.fields |= {key: message[key] for key in _REPLY_FIELDS if message.get(key)}
        return turn

    def _find_command(self, before: Turn) -> None:
        """Only an answer from the model shows that a slash command was a prompt, and not one for Claude Code itself."""
        if before.kind != "notice":
            return
        notices = list(_notices_up_from(before))
        if command := command_for_model(block for turn in notices for block in reversed(turn.content)):
            turn = next(turn for turn in notices if command in turn.content)
            if turn.typed:
                turn.kind = "prompt"
                self.first_prompt = self.first_prompt or turn

    def _result(self, row: Json) -> None:
        """How `claude -p` ends a turn. Its cost is a running total."""
        run, last = as_text(row.get("session_id")), self.main.turns[-1]
        if (total := as_amount(row.get("total_cost_usd"))) is not None:
            billed = self._billed.get(run, 0)
            _share(total - billed if total >= billed else total, self._unbilled)
            self._billed[run] = total
        self._unbilled = []
        subtype = as_text(row.get("subtype"))
        if (subtype.startswith("error") or row.get("is_error") is True) and last.kind != "failure":
            said = as_text(row.get("result")) or " ".join(map(as_text, as_list(row.get("errors"))))
            failure = _grow(self.main, last, "failure", text_blocks(said or f"Claude Code ended with {subtype}."), row)
            failure.fields = {"reason": subtype.removeprefix("error_")} if subtype.startswith("error_") else {}

    def _user(self, row: Json, chain: Chain, before: Turn) -> Turn:
        blocks = blocks_of(row["message"]["content"], "user")
        spoken = [block for block in blocks if block["type"] != "tool_result"]
        chain.tools.update(dict.fromkeys(tools_named(blocks)))
        for block in blocks:
            if block["type"] == "tool_result":
                call_id = as_text(block.get("tool_use_id"))
                self._calls.get(call_id, before).results.append((block, as_time(row.get("timestamp"))))
                if agent_id := as_text(as_dict(row.get("toolUseResult")).get("agentId")):
                    self.agent_ids[call_id] = agent_id
        if row.get("isCompactSummary"):
            return self._summary(row, chain, before, spoken)
        if not spoken:
            return before
        typed = len(spoken) == len(blocks) and _was_typed(row)
        turn = _grow(chain, before, "prompt" if typed and not all(map(is_injected, spoken)) else "notice", spoken, row)
        turn.typed = typed
        return turn

    def _attachment(self, row: Json, chain: Chain, before: Turn) -> Turn:
        """A message typed in mid-turn, or text that the model was shown. Other attachments only record state."""
        attachment = as_dict(row.get("attachment"))
        if attachment.get("type") == "queued_command":
            blocks = blocks_of(attachment.get("prompt"), "tool")
            typed = attachment.get("commandMode", "prompt") == "prompt" and _was_typed(attachment)
            if typed and not all(map(is_injected, blocks)):
                return _grow(chain, before, "prompt", blocks, row)
        elif attachment.get("type") in ("hook_additional_context", "hook_success"):
            blocks = blocks_of(attachment.get("content"), "tool")
        else:
            blocks = []
        rendered = [b for part in as_dicts(row.get("rendered")) for b in blocks_of(part.get("content"), "tool")]
        return _grow(chain, before, "notice", rendered or blocks, row) if rendered or blocks else before

    def _system(self, row: Json, chain: Chain, before: Turn) -> Turn:
        if row.get("subtype") == "compact_boundary":
            chain.compaction = as_dict(row.get("compactMetadata"))
            # The logical parent may lie before the preserved turns, which is no rewind.
            return chain.turns[-1] if self._preserved(chain) else before
        if row.get("subtype") == "local_command" and as_text(row.get("content")):
            return _grow(chain, before, "notice", blocks_of(row["content"], "user"), row)
        return before

    def _summary(self, row: Json, chain: Chain, before: Turn, blocks: list[Json]) -> Turn:
        summary = _grow(chain, before, "summary", blocks, row)
        summary.preserved = self._preserved(chain)
        self._moved |= dict.fromkeys(summary.preserved, summary)
        chain.compaction = {}
        return summary

    def _preserved(self, chain: Chain) -> list[Turn]:
        """The turns that the last compaction kept word for word: a list of rows, or in older files a span."""
        if listed := as_list(as_dict(chain.compaction.get("preservedMessages")).get("uuids")):
            return list(dict.fromkeys(turn for uuid in listed if (turn := self._turn_of(uuid))))
        segment = as_dict(chain.compaction.get("preservedSegment"))
        head, turn = (self._turn_of(segment.get(end)) for end in ("headUuid", "tailUuid"))
        span = []
        while turn:
            span.append(turn)
            if turn is head:
                return span[::-1]
            turn = turn.parent
        return []

    def _turn_of(self, uuid: object) -> Turn | None:
        place = self._places.get(as_text(uuid))
        return place[1] if place else None


def _damage(value: object) -> str:
    if not isinstance(value, dict):
        return "it is not a JSON object"
    if value.get("type") in ("user", "assistant") and "content" not in as_dict(value.get("message")):
        return "it has no message"
    return ""


def _was_typed(row: Json) -> bool:
    """Whether a person wrote this, and not a hook, a finished task or another agent."""
    return as_dict(row.get("origin")).get("kind", "human") == "human" and not row.get("isMeta")


def _notices_up_from(turn: Turn | None) -> Iterator[Turn]:
    while turn and turn.kind == "notice":
        yield turn
        turn = turn.parent


def _share(cost: float, replies: list[Turn]) -> None:
    """Divide a cost among replies, by their prices where any is known."""
    prices = [cost_of(as_text(turn.fields.get("model")), as_dict(turn.fields.get("usage"))) or 0 for turn in replies]
    whole = sum(prices)
    for turn, price in zip(replies, prices, strict=True):
        turn.fields["cost"] = cost * (price / whole if whole else 1 / len(replies))


def _grow(chain: Chain, before: Turn, kind: Kind, content: list[Json], row: Json) -> Turn:
    turn = Turn(kind, content, as_time(row.get("timestamp")), before)
    before.children.append(turn)
    chain.turns.append(turn)
    if kind in ("prompt", "summary"):
        chain.open_reply = None
    return turn
