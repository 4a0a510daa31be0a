"""Parses the rows (lines) of a Claude Code transcript into turns.

Rows link to their parents, but that tree is not the conversation's: each block of a reply is a row, each parallel
result is a child of its own call, and bookkeeping rows sit in between. Only among turns does a fork mean a rewind.
"""

from collections.abc import Iterable

from workbench.importers.claude_code.requests import RequestLog
from workbench.importers.claude_code.turns import AgentThread, TranscriptTurn
from workbench.importers.injected import continues_command, find_unanswered_command, is_injected
from workbench.importers.records import JsonRecord, skipped_message
from workbench.providers.anthropic.messages import spec_from_request, tool_names_in
from workbench.providers.content import blocks_of
from workbench.providers.prices import cost_of
from workbench.session.spec import AgentSpec
from workbench.session.steps import text_blocks
from workbench.util.json_fields import Json, as_amount, as_dict, as_dicts, as_list, as_text, as_time

_SYNTHETIC_MODEL = "<synthetic>"  # the model named on a reply that Claude Code wrote itself
_REPLY_METADATA = ("model", "usage", "stop_reason", "stop_details")


def is_message_row(value: object) -> bool:
    """Return whether a JSON value is a row of Claude Code's that holds a user or an assistant message."""
    row = as_dict(value)
    return row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)


class RowParser:
    """Parses one file's rows into a `main` thread and `sidechains`. Damaged rows are reported in `problems`.

    Each `_parse_*` method that takes a `parent` returns the turn that the row's children will follow: a new turn,
    or an existing one if the row starts none.
    """

    def __init__(
        self, records: Iterable[JsonRecord], problems: list[str], *, stop_at_first_prompt: bool = False
    ) -> None:
        self._requests = RequestLog()
        self.main = AgentThread(self._requests)
        self.sidechains: list[AgentThread] = []
        self.agent_id_by_call: dict[str, str] = {}
        self.first_prompt: TranscriptTurn | None = None
        self._sidechain_by_id: dict[str, AgentThread] = {}  # by call id or agent id
        self._position_by_row: dict[str, tuple[AgentThread, TranscriptTurn]] = {}
        self._reply_by_call: dict[str, TranscriptTurn] = {}
        self._summary_by_preserved_turn: dict[TranscriptTurn, TranscriptTurn] = {}
        self._last_attachment: TranscriptTurn | None = None
        self._spec: AgentSpec | None = None
        self._replies_since_result: list[TranscriptTurn] = []
        self._total_cost_by_session: dict[str, float] = {}

        for location, row in records:
            if not isinstance(row, dict):
                problems.append(skipped_message(location, "it is not a JSON object"))
            elif row.get("type") in ("user", "assistant") and "content" not in as_dict(row.get("message")):
                problems.append(skipped_message(location, "it has no message"))
            else:
                self._parse_row(row)
            if stop_at_first_prompt and self.first_prompt:
                break

    def _parse_row(self, row: Json) -> None:
        uuid = as_text(row.get("uuid"))
        if uuid in self._position_by_row:  # a duplicate
            return
        self._requests.add_row(row)
        row_type = row.get("type")
        if row_type == "api-request-shape":
            spec = spec_from_request(as_dict(row.get("shape")))
            if spec.tools or not self._spec:  # a side request, such as the one for a title, has no tools
                self._spec = spec
            return
        if row_type == "result":
            self._parse_result(row)
            return

        if not uuid and not is_message_row(row):  # bookkeeping that no row can link to
            return

        thread, turn = self._find_parent(row)
        match row_type:
            case "assistant":
                turn = self._parse_assistant(row, thread, turn)
            case "user":
                turn = self._parse_user(row, thread, turn)
            case "attachment":
                turn = self._parse_attachment(row, thread, turn)
            case "system":
                turn = self._parse_system(row, thread, turn)
        if turn.kind == "prompt" and self.first_prompt is None:
            self.first_prompt = turn
        if uuid:
            self._position_by_row[uuid] = thread, turn

    def _find_parent(self, row: Json) -> tuple[AgentThread, TranscriptTurn]:
        """Return a row's thread and the turn that it follows. If its parent is missing, that is the latest turn."""
        parent_uuid = as_text(row.get("parentUuid") or row.get("logicalParentUuid"))
        thread, parent = self._position_by_row.get(parent_uuid, (None, None))
        has_null_parent = "parentUuid" in row and row["parentUuid"] is None
        starts_thread = has_null_parent and row.get("subtype") != "compact_boundary"
        call_id = as_text(row.get("parent_tool_use_id"))

        if not row.get("isSidechain") and not call_id:
            if parent and thread is self.main:
                # What follows a turn that compaction preserved comes after the summary.
                return self.main, self._summary_by_preserved_turn.get(parent, parent)
            if starts_thread:
                return self.main, self.main.turns[0]
            return self.main, self.main.turns[-1]

        agent_id = as_text(row.get("agentId"))
        if thread is None or thread is self.main:
            thread = self._sidechain_by_id.get(call_id or agent_id)
        if thread is None or (starts_thread and not agent_id):
            thread = AgentThread(self._requests, agent_id, call_id)
            self._sidechain_by_id[call_id or agent_id] = thread
            self.sidechains.append(thread)
        return thread, thread.turns[-1]  # a sub-agent cannot be rewound

    def _parse_assistant(self, row: Json, thread: AgentThread, parent: TranscriptTurn) -> TranscriptTurn:
        """Start a reply, or add this row's blocks to the reply that it is a part of."""
        message = row["message"]
        blocks = blocks_of(message["content"], "assistant")
        if row.get("isApiErrorMessage"):
            self._promote_command_to_prompt(parent)
            return thread.add_turn(parent, "failure", blocks, row)
        is_synthetic = message.get("model") == _SYNTHETIC_MODEL
        if not is_synthetic:
            self._promote_command_to_prompt(parent)

        message_id = message.get("id")
        reply_ids = (message_id, row.get("requestId"))
        if message_id and thread.open_reply and thread.open_reply_ids == reply_ids:
            reply = thread.open_reply
            reply.at = as_time(row.get("timestamp"))
        else:
            reply = thread.add_turn(parent, "reply", [], row)
            reply.spec = self._spec
            reply.request_id = as_text(row.get("requestRef"))
            self._replies_since_result.append(reply)
            thread.open_reply = reply
            thread.open_reply_ids = reply_ids

        for block in blocks:
            if block["type"] == "tool_use":
                call_id = as_text(block.get("id"))
                if self._reply_by_call.get(call_id) is reply:  # an earlier row had this call already
                    continue
                self._reply_by_call[call_id] = reply
            reply.content.append(block)
        thread.tool_names.update(dict.fromkeys(tool_names_in(blocks)))

        if is_synthetic:
            reply.metadata["cost"] = 0
        else:  # each row has the usage so far, so the last row wins
            reply.metadata |= {key: message[key] for key in _REPLY_METADATA if message.get(key)}
        return reply

    def _promote_command_to_prompt(self, parent: TranscriptTurn) -> None:
        """Turn a slash command in the notices just before a reply into a prompt.

        Only the model's reply shows that a command was meant for the model, and not for Claude Code itself.
        """
        if parent.kind != "notice":
            return
        notices = []  # newest first
        turn: TranscriptTurn | None = parent
        while turn and turn.kind == "notice":
            notices.append(turn)
            turn = turn.parent
        command = find_unanswered_command(block for notice in notices for block in reversed(notice.content))
        if command is None:
            return
        command_turn = next(notice for notice in notices if command in notice.content)
        if command_turn.typed_by_user:
            command_turn.kind = "prompt"
            self.first_prompt = self.first_prompt or command_turn

    def _parse_result(self, row: Json) -> None:
        """Take the cost and any error from the row with which `claude -p` ends each answer."""
        total_cost = as_amount(row.get("total_cost_usd"))
        if total_cost is not None:
            # The cost is a running total for the session. If it fell, the count has started again.
            session_id = as_text(row.get("session_id"))
            previous_total = self._total_cost_by_session.get(session_id, 0)
            new_cost = total_cost - previous_total if total_cost >= previous_total else total_cost
            _distribute_cost(new_cost, self._replies_since_result)
            self._total_cost_by_session[session_id] = total_cost
        self._replies_since_result = []

        subtype = as_text(row.get("subtype"))
        failed = subtype.startswith("error") or row.get("is_error") is True
        last_turn = self.main.turns[-1]
        if failed and last_turn.kind != "failure":
            errors = " ".join(as_text(error) for error in as_list(row.get("errors")))
            text = as_text(row.get("result")) or errors or f"Claude Code ended with {subtype}."
            failure = self.main.add_turn(last_turn, "failure", text_blocks(text), row)
            if subtype.startswith("error_"):
                failure.metadata["reason"] = subtype.removeprefix("error_")

    def _parse_user(self, row: Json, thread: AgentThread, parent: TranscriptTurn) -> TranscriptTurn:
        """Attach tool results to their replies. Any other content is a prompt, a notice or a summary."""
        blocks = blocks_of(row["message"]["content"], "user")
        thread.tool_names.update(dict.fromkeys(tool_names_in(blocks)))
        other_blocks = []
        for block in blocks:
            if block["type"] != "tool_result":
                other_blocks.append(block)
                continue
            call_id = as_text(block.get("tool_use_id"))
            reply = self._reply_by_call.get(call_id, parent)
            reply.results.append((block, as_time(row.get("timestamp"))))
            if agent_id := as_text(as_dict(row.get("toolUseResult")).get("agentId")):
                self.agent_id_by_call[call_id] = agent_id

        if row.get("isCompactSummary"):
            return self._add_summary(row, thread, parent, other_blocks)
        if not other_blocks:
            return parent
        if parent.kind == "notice" and parent is thread.turns[-1] and continues_command(parent.content, other_blocks):
            parent.content += other_blocks
            parent.typed_by_user = parent.typed_by_user or _is_from_user(row)
            return parent
        has_results = len(other_blocks) < len(blocks)
        typed_by_user = not has_results and _is_from_user(row)
        is_prompt = typed_by_user and not all(is_injected(block) for block in other_blocks)
        turn = thread.add_turn(parent, "prompt" if is_prompt else "notice", other_blocks, row)
        turn.typed_by_user = typed_by_user
        return turn

    def _parse_attachment(self, row: Json, thread: AgentThread, parent: TranscriptTurn) -> TranscriptTurn:
        """Add a message typed while the agent worked, or text that the model saw. Other attachments are ignored."""
        attachment = as_dict(row.get("attachment"))
        if attachment.get("type") == "queued_command":
            blocks = blocks_of(attachment.get("prompt"), "tool")
            typed_by_user = attachment.get("commandMode", "prompt") == "prompt" and _is_from_user(attachment)
            if typed_by_user and not all(is_injected(block) for block in blocks):
                return thread.add_turn(parent, "prompt", blocks, row)
        elif attachment.get("type") in ("hook_additional_context", "hook_success"):
            blocks = blocks_of(attachment.get("content"), "tool")
        else:
            blocks = []

        rendered: list[Json] = []  # the attachment as it was sent, if the file records that
        for part in as_dicts(row.get("rendered")):
            rendered += blocks_of(part.get("content"), "tool")
        content = rendered or blocks
        if not content:
            return parent
        if parent is self._last_attachment and parent is thread.turns[-1]:  # a run of them is one notice
            parent.content += content
            return parent
        self._last_attachment = thread.add_turn(parent, "notice", list(content), row)
        return self._last_attachment

    def _parse_system(self, row: Json, thread: AgentThread, parent: TranscriptTurn) -> TranscriptTurn:
        """Note the start of a compaction, or add a local command as a notice."""
        if row.get("subtype") == "compact_boundary":
            thread.pending_compaction = as_dict(row.get("compactMetadata"))
            if self._preserved_turns(thread):
                return thread.turns[-1]  # the row's parent may lie before the preserved turns, but this is no rewind
        elif row.get("subtype") == "local_command" and as_text(row.get("content")):
            return thread.add_turn(parent, "notice", blocks_of(row["content"], "user"), row)
        return parent

    def _add_summary(
        self, row: Json, thread: AgentThread, parent: TranscriptTurn, blocks: list[Json]
    ) -> TranscriptTurn:
        summary = thread.add_turn(parent, "summary", blocks, row)
        summary.preserved = self._preserved_turns(thread)
        for turn in summary.preserved:
            self._summary_by_preserved_turn[turn] = summary
        thread.pending_compaction = {}
        return summary

    def _preserved_turns(self, thread: AgentThread) -> list[TranscriptTurn]:
        """Return the turns that the pending compaction keeps word for word."""
        if uuids := as_list(as_dict(thread.pending_compaction.get("preservedMessages")).get("uuids")):
            turns = [self._turn_of_row(uuid) for uuid in uuids]
            return list(dict.fromkeys(turn for turn in turns if turn))

        # Older files name only the first and the last row.
        segment = as_dict(thread.pending_compaction.get("preservedSegment"))
        first = self._turn_of_row(segment.get("headUuid"))
        turn = self._turn_of_row(segment.get("tailUuid"))
        newest_first = []
        while turn:
            newest_first.append(turn)
            if turn is first:
                return newest_first[::-1]
            turn = turn.parent
        return []

    def _turn_of_row(self, uuid: object) -> TranscriptTurn | None:
        _, turn = self._position_by_row.get(as_text(uuid), (None, None))
        return turn


def _is_from_user(row: Json) -> bool:
    """Return whether a person wrote this, and not a hook, a finished task or another agent."""
    return as_dict(row.get("origin")).get("kind", "human") == "human" and not row.get("isMeta")


def _distribute_cost(cost: float, replies: list[TranscriptTurn]) -> None:
    """Divide a cost among replies in proportion to their list prices, or equally if none is known."""
    prices = [
        cost_of(as_text(reply.metadata.get("model")), as_dict(reply.metadata.get("usage"))) or 0 for reply in replies
    ]
    total_price = sum(prices)
    for reply, price in zip(replies, prices, strict=True):
        share = price / total_price if total_price else 1 / len(replies)
        reply.metadata["cost"] = cost * share
