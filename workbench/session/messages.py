"""Steps to messages. This module alone knows the API's rules for a history."""

import copy
import hashlib
from collections.abc import Iterator
from functools import partial

import msgspec

from workbench.session.blocks import (
    delimited,
    is_blank,
    map_text,
    result_block,
    safe_name,
    shortened,
    user_blocks,
    without,
)
from workbench.session.loads import SkillUpdates, files_loaded, with_new_file
from workbench.session.paths import Steps
from workbench.session.spec import MAX_RESULT_CHARS, AgentSpec
from workbench.session.steps import THINKING_TYPES, Call, Notice, Reply, Result, Step, User, text_blocks
from workbench.util.json_fields import Json

DISCARDED_STOPS = frozenset({"refusal", "schema_enforcement_failed"})
SHORTENED_CHARS = 500
UNANSWERED = '{"error":"interrupted","message":"This call was interrupted and has no result.","retry":false}'
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")

_encode = msgspec.json.Encoder().encode


def sendable(steps: Steps) -> list[Step]:
    """The steps that the model hears of, from the last compaction on."""
    kept: list[Step] = []
    cut_off: Reply | None = None  # asked for again, unless the user went on from it
    for step in steps:
        if type(step) is Result:
            kept.append(step)
        elif type(step) is Reply and step.complete:
            kept.append(step)
            cut_off = None
        elif type(step) is Reply:
            cut_off = None if step.stop_reason in DISCARDED_STOPS else step
        elif type(step) is User:
            kept += [cut_off, step] if cut_off else [step]
            cut_off = None
        elif type(step) is Notice:
            if step.restarts:
                kept.clear()
            kept.append(step)
            cut_off = None
    return kept


def abandoned_server_calls(steps: Steps) -> frozenset[str]:
    """Server calls that were still unresolved when user text came, which the API does not allow."""
    unresolved: set[str] = set()
    abandoned: set[str] = set()
    for step in steps:
        if type(step) is Reply:
            for block in step.content:
                if block.get("type") in _SERVER_CALLS:
                    unresolved.add(str(block.get("id")))
                elif unresolved:
                    unresolved.discard(str(block.get("tool_use_id")))
        if unresolved and (isinstance(step, User | Notice) or (isinstance(step, Reply) and step.tell)):
            abandoned |= unresolved
            unresolved.clear()
    return frozenset(abandoned)


def rounds(steps: Steps) -> Iterator[list[Step]]:
    """Split into runs of replies, each with what answers it. A round is encoded without looking past it."""
    current: list[Step] = []
    for step in steps:
        if isinstance(step, Reply) and current and not isinstance(current[-1], Reply):
            yield current
            current = []
        current.append(step)
    if current:
        yield current


class MessageList:
    """A valid history, encoded a round at a time."""

    def __init__(
        self, spec: AgentSpec, preamble: bytes, skills: SkillUpdates, shorten: int, abandoned: frozenset[str]
    ) -> None:
        self.spec = spec
        self.skills = skills
        self.shorten = shorten
        self.abandoned = abandoned
        self.steps: list[Step] = []
        self.repairs: list[str] = []
        self.unsigned: list[str] = []  # prefixes of the replies whose thinking was left out
        self._messages: list[msgspec.Raw] = []
        self._last_role = ""
        self._hash = hashlib.sha256(preamble)
        self._call_ids: set[str] = set()
        self._server_ids: set[str] = set()

    def copy(self) -> "MessageList":
        twin = copy.copy(self)
        for name in ("steps", "repairs", "unsigned", "_messages", "_hash", "_call_ids", "_server_ids"):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    @property
    def prefix(self) -> str:
        """A hash of the system prompt, the tools and every block so far: what a signature is bound to."""
        return self._hash.hexdigest()[:20]

    @property
    def encoded(self) -> list[msgspec.Raw]:
        return self._messages

    def add_round(self, steps: list[Step], banned: set[str]) -> None:
        """`banned` holds the prefixes of replies whose thinking must stay out even where it would fit."""
        replies = [step for step in steps if isinstance(step, Reply)]
        spoken = [step for step in steps if isinstance(step, User | Notice)]
        if replies and not self._messages:
            self._emit("user", text_blocks("(The conversation begins.)"))
            self.repairs.append("Added a first user message.")
        ids: list[str] = []
        for reply in replies:
            answerable = reply is replies[-1] and reply.complete
            blocks = self._reply_blocks(reply, answerable)
            if reply is steps[-1] and blocks and blocks[-1].get("type") == "text" and not reply.calls:
                blocks[-1] = blocks[-1] | {"text": str(blocks[-1]["text"]).rstrip()}
            blocks = self._with_valid_thinking(reply, blocks, banned)
            ids = [block["id"] for block in blocks if block.get("type") == "tool_use"]
            self._emit("assistant", blocks)
        answers = self._answers(replies[-1], ids, steps) if replies else []
        if replies and replies[-1].tell:
            answers += text_blocks(replies[-1].tell)
        for step in spoken:
            answers += user_blocks(step.content) or text_blocks("(empty)")
        self._emit("user", answers)
        self.steps += steps

    def _reply_blocks(self, reply: Reply, answerable: bool) -> list[Json]:
        blocks = []
        for block in reply.content:
            kind = block.get("type")
            if kind == "tool_use":
                if answerable:
                    blocks.append(self._call_block(block))
                else:
                    self.repairs.append(f"Left out a call of step {reply.number} that cannot be answered.")
            elif kind in _SERVER_CALLS and str(block.get("id")) in self.abandoned:
                self.repairs.append(f"Left out an unfinished server call of step {reply.number}.")
            elif "tool_use_id" in block and str(block["tool_use_id"]) not in self._server_ids:
                self.repairs.append(f"Left out a server result of step {reply.number} that has no call.")
            elif kind != "document" and not is_blank(block):
                if kind in _SERVER_CALLS:
                    self._server_ids.add(str(block.get("id")))
                blocks.append(without(block, "cache_control"))
        return blocks

    def _call_block(self, block: Json) -> Json:
        call_id = base = safe_name(str(block.get("id")))
        while call_id in self._call_ids:
            call_id = f"{base}_{len(self._call_ids)}" if call_id == base else call_id + "_"
        self._call_ids.add(call_id)
        if call_id != block.get("id"):
            self.repairs.append(f"Sent the call id {block.get('id')} as {call_id}.")
        arguments = block.get("input", {})
        return without(block, "cache_control") | {
            "id": call_id,
            "name": safe_name(str(block.get("name"))),
            "input": arguments if isinstance(arguments, dict) else {"input": arguments},
        }

    def _with_valid_thinking(self, reply: Reply, blocks: list[Json], banned: set[str]) -> list[Json]:
        """Thinking goes back only where everything before it is as the model saw it."""
        intact = reply.prefix == self.prefix and reply.prefix not in banned
        kept = []
        # The API makes blank text before thinking, and will not take it back, so no signature can rest on it.
        as_received = (block for block in reply.content if not is_blank(block))
        for block, received in zip(blocks, as_received, strict=False):
            intact = intact and block == received
            signed = block.get("signature") or block.get("data")
            if block.get("type") not in THINKING_TYPES or (intact and signed):
                kept.append(block)
        while kept and kept[-1].get("type") in THINKING_TYPES:
            kept.pop()
        if len(kept) < len(blocks):
            self.repairs.append(f"Left out thinking of step {reply.number}: its signature would not hold.")
            if not any(block.get("type") in THINKING_TYPES for block in kept):
                self.unsigned.append(reply.prefix)
        return kept

    def _answers(self, reply: Reply, ids: list[str], steps: list[Step]) -> list[Json]:
        results = {step.index: step for step in steps if isinstance(step, Result)}
        blocks = []
        for call, call_id in zip(reply.calls, ids, strict=True):
            if result := results.get(call.index):
                blocks.append(self._result_block(call, call_id, result))
            else:
                self.repairs.append(f"Marked {call.name} of step {reply.number} as interrupted: it has no result.")
                blocks.append(result_block(call_id, UNANSWERED, is_error=True))
        return blocks

    def _result_block(self, call: Call, call_id: str, result: Result) -> Json:
        content = result.content
        if result.origin != "edited":
            updated: set[str] = set()
            for file, old in files_loaded(call, result).items():
                if (new := self.spec.skill_files.get(file, old)).strip() != old:
                    content = map_text(content, partial(with_new_file, old=old, new=new))
                    updated.add(file)
            content = map_text(content, lambda text: self.skills.apply(text, updated))
            self.repairs += [f"Put today's text of {name} into step {result.number}." for name in sorted(updated)]
        tool = self.spec.tools_by_name.get(call.name)
        limit = tool.max_result_chars if tool else MAX_RESULT_CHARS
        if result.number <= self.shorten:
            limit = min(limit, SHORTENED_CHARS)
        if (short := shortened(content, limit, call.id, self.spec)) is not content:
            self.repairs.append(f"Shortened step {result.number} to {limit} characters.")
        untrusted = result.untrusted or (tool and tool.untrusted and result.outcome == "answered")
        return result_block(call_id, map_text(short, delimited) if untrusted else short, result.is_error)

    def _emit(self, role: str, blocks: list[Json]) -> None:
        if not blocks:
            return
        encoded = [_encode(block) for block in blocks]
        for block in encoded:
            self._hash.update(role.encode())
            self._hash.update(block)
        opening = b'{"role":"%s","content":[' % role.encode()
        if self._last_role == role:
            opening = bytes(self._messages.pop()).removesuffix(b"]}") + b","
        self._messages.append(msgspec.Raw(opening + b",".join(encoded) + b"]}"))
        self._last_role = role
