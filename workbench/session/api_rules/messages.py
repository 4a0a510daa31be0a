"""Encodes steps as messages that the API accepts: roles alternate, ids are unique, and every call has its result."""

import copy
import hashlib

import msgspec

from workbench.session.api_rules.blocks import call_block, is_blank, result_block, safe_name, user_blocks
from workbench.session.api_rules.thinking import with_valid_thinking
from workbench.session.api_rules.turns import SERVER_CALL_TYPES
from workbench.session.blocks import without
from workbench.session.results import ResultFormatter
from workbench.session.steps import THINKING_TYPES, Notice, Reply, Result, Step, User, text_blocks
from workbench.util.json_fields import Json

_MISSING_RESULT = '{"error":"interrupted","message":"This call was interrupted and has no result.","retry":false}'

_encode = msgspec.json.Encoder().encode


class MessageList:
    """The `messages` of a request, encoded one round at a time, with a record of what had to be repaired."""

    def __init__(self, preamble: bytes, formatter: ResultFormatter, abandoned_server_calls: frozenset[str]) -> None:
        """Start an empty list. `preamble` is the encoded system prompt and tools, which signatures cover too."""
        self.steps: list[Step] = []  # those encoded so far
        self.encoded: list[msgspec.Raw] = []  # one item for each message
        self.repairs: list[str] = []  # how the messages differ from the steps, in sentences
        self.dropped_thinking: list[str] = []  # prefixes of the replies whose thinking was left out
        self.replies: dict[int, Reply] = {}  # those with something that only their server takes, by message
        self._formatter = formatter
        self._abandoned_server_calls = abandoned_server_calls
        self._last_role = ""
        self._hash = hashlib.sha256(preamble)
        self._call_ids: set[str] = set()
        self._server_call_ids: set[str] = set()

    def copy(self) -> "MessageList":
        """Return a list that can grow without changing this one."""
        duplicate = copy.copy(self)
        duplicate.steps = self.steps.copy()
        duplicate.encoded = self.encoded.copy()
        duplicate.repairs = self.repairs.copy()
        duplicate.dropped_thinking = self.dropped_thinking.copy()
        duplicate.replies = self.replies.copy()
        duplicate._hash = self._hash.copy()
        duplicate._call_ids = self._call_ids.copy()
        duplicate._server_call_ids = self._server_call_ids.copy()
        return duplicate

    @property
    def prefix(self) -> str:
        """A hash of the system prompt, the tools and every block so far: what a thinking signature covers."""
        return self._hash.hexdigest()[:20]

    def add_round(self, steps: list[Step], banned: set[str]) -> None:
        """Encode one of the `rounds` of a history.

        `banned` holds the prefixes of replies whose thinking must stay out even where its signature would hold.
        """
        replies = [step for step in steps if isinstance(step, Reply)]
        user_content: list[Json] = []
        if replies:
            call_ids = self._add_replies(replies, steps[-1], banned)
            user_content = self._result_blocks(replies[-1], call_ids, steps)  # results must come before any text
            if replies[-1].tell:
                user_content += text_blocks(replies[-1].tell)
        for step in steps:
            if isinstance(step, (User, Notice)):
                user_content += user_blocks(self._formatter.message(step, self.repairs)) or text_blocks("(empty)")
        self._append("user", user_content)
        self.steps += steps

    def _add_replies(self, replies: list[Reply], last_step: Step, banned: set[str]) -> list[str]:
        """Encode consecutive replies, and return the ids under which the last one's calls were sent."""
        if not self.encoded:
            self._append("user", text_blocks("(The conversation begins.)"))
            self.repairs.append("Added a first user message.")
        blocks: list[Json] = []
        for reply in replies:
            blocks = self._reply_blocks(reply, keep_calls=reply is replies[-1] and reply.complete)
            if reply is last_step and blocks and blocks[-1].get("type") == "text" and not reply.calls:
                # A final assistant message cannot end in white space.
                blocks[-1] = blocks[-1] | {"text": str(blocks[-1]["text"]).rstrip()}
            blocks = self._drop_invalid_thinking(reply, blocks, banned)
            self._append("assistant", blocks)
            if blocks and reply.endpoint and reply.prefix and reply.prefix not in banned:
                self.replies[len(self.encoded) - 1] = reply
        return [block["id"] for block in blocks if block.get("type") == "tool_use"]

    def _reply_blocks(self, reply: Reply, keep_calls: bool) -> list[Json]:
        """Return a reply's content without blank text, documents, and calls or server results that lack a partner."""
        blocks = []
        for block in reply.content:
            kind = block.get("type")
            if kind == "tool_use":
                if keep_calls:
                    blocks.append(call_block(block, self._unique_call_id(block.get("id"))))
                else:
                    self.repairs.append(f"Left out a call of step {reply.number} that cannot be answered.")
            elif kind in SERVER_CALL_TYPES and str(block.get("id")) in self._abandoned_server_calls:
                self.repairs.append(f"Left out an unfinished server call of step {reply.number}.")
            elif "tool_use_id" in block and str(block["tool_use_id"]) not in self._server_call_ids:
                self.repairs.append(f"Left out a server result of step {reply.number} that has no call.")
            elif kind != "document" and not is_blank(block):
                if kind in SERVER_CALL_TYPES:
                    self._server_call_ids.add(str(block.get("id")))
                blocks.append(without(block, "cache_control"))
        return blocks

    def _unique_call_id(self, recorded_id: object) -> str:
        call_id = safe_name(str(recorded_id))
        if call_id in self._call_ids:
            call_id = f"{call_id}_{len(self._call_ids)}"
        while call_id in self._call_ids:
            call_id += "_"
        self._call_ids.add(call_id)
        if call_id != recorded_id:
            self.repairs.append(f"Sent the call id {recorded_id} as {call_id}.")
        return call_id

    def _drop_invalid_thinking(self, reply: Reply, blocks: list[Json], banned: set[str]) -> list[Json]:
        kept = with_valid_thinking(reply, blocks, self.prefix, banned)
        if len(kept) < len(blocks) and not reply.native:  # OpenAI's formats send that, and not these blocks
            self.repairs.append(f"Left out thinking of step {reply.number}: its signature would not hold.")
            if not any(block.get("type") in THINKING_TYPES for block in kept):
                self.dropped_thinking.append(reply.prefix)
        return kept

    def _result_blocks(self, reply: Reply, call_ids: list[str], steps: list[Step]) -> list[Json]:
        """Return one `tool_result` for each call of `reply`, in the order of the calls."""
        results = {step.index: step for step in steps if isinstance(step, Result)}
        blocks = []
        for call, call_id in zip(reply.calls, call_ids, strict=True):
            if result := results.get(call.index):
                content = self._formatter.format(call, result, self.repairs)
                blocks.append(result_block(call_id, content, result.is_error))
            else:
                self.repairs.append(f"Marked {call.name} of step {reply.number} as interrupted: it has no result.")
                blocks.append(result_block(call_id, _MISSING_RESULT, is_error=True))
        return blocks

    def _append(self, role: str, blocks: list[Json]) -> None:
        """Add a message or, if the last one has the same role, extend that."""
        if not blocks:
            return
        encoded_role = role.encode()
        encoded_blocks = [_encode(block) for block in blocks]
        for block in encoded_blocks:
            self._hash.update(encoded_role)
            self._hash.update(block)
        if self._last_role == role:
            opening = bytes(self.encoded.pop()).removesuffix(b"]}") + b","
        else:
            opening = b'{"role":"%s","content":[' % encoded_role
        self.encoded.append(msgspec.Raw(opening + b",".join(encoded_blocks) + b"]}"))
        self._last_role = role
