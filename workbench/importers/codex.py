"""Imports a Codex rollout: lines of `{type, payload}`, some of which hold the Responses API's items."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from workbench.importers.codex_requests import RolloutRequests, server_of
from workbench.importers.conversation_steps import add_conversations
from workbench.importers.conversations import LoggedConversation, is_assistant_message
from workbench.importers.details import MessageDetails, failure_message, with_details
from workbench.importers.dialects import convert_message, convert_request_setup
from workbench.importers.injected import CODEX_PREFIXES
from workbench.importers.meta import plain_fields
from workbench.importers.records import JsonRecord, left_out_messages
from workbench.importers.writer import StepWriter
from workbench.providers.content import blocks_of, has_block, tool_result_content, usage_from_totals
from workbench.session.spec import RESPONSES_PREFIX
from workbench.session.steps import text_blocks, text_of
from workbench.util.json_fields import Json, as_count, as_dict, as_dicts, as_id, as_text, as_time

# These repeat what other rows say, or hold Codex's own state.
_IGNORED_TYPES = ("token_usage_record", "world_state", "ghost_snapshot")
# Items have no error flag. Codex says that a call failed in the header that it puts before the tool's output.
FAILURE_HEADER = re.compile(
    r"(Chunk ID: .*\n)?(Wall time: .*\n)?(Process exited with code|Exit code:) -?[1-9]"
    r"|Script failed\n|apply_patch verification failed"
    r'|\{"output":.*"metadata": ?\{"exit_code": ?-?[1-9][^{}]*\}\}$'
)


def is_rollout_row(value: object) -> bool:
    """Return whether a JSON value is a line that only a Codex rollout has."""
    row = as_dict(value)
    return row.get("type") in ("session_meta", "response_item") and isinstance(row.get("payload"), dict)


def add_rollout(root: StepWriter, records: Iterable[JsonRecord], name: str) -> None:
    """Add a rollout as a branch."""
    rollout = _Rollout()
    for _, value in records:
        rollout.add_row(as_dict(value))
    root.session.problems += left_out_messages(name, rollout.left_out)
    if rollout.messages:
        add_conversations(root, [rollout.conversation(name)])


class _Rollout:
    """Takes a rollout's rows in order, and collects its messages."""

    def __init__(self) -> None:
        self.header: Json = {}
        self.prompts: list[str] = []
        self.tools: list[Json] = []
        self.model = ""
        self.effort = ""
        self.messages: list[Json] = []
        self.left_out: Counter[str] = Counter()
        self.failed_call_ids: set[str] = set()
        self.last_reply: Json | None = None
        self.reply_is_open = False  # the next item from the model is part of `last_reply`
        self.requests = RolloutRequests()
        self.turn_starts: list[Callable[[], RolloutRequests]] = []  # of the turns that have not been rolled back
        self.native: list[Json] = []  # the items of `last_reply`
        self.total_usage: object = None
        self.unassigned_usage: Counter[str] = Counter()  # older versions count tokens before they write the reply

    def add_row(self, row: Json) -> None:
        """Take the next row."""
        payload = as_dict(row.get("payload"))
        at = as_time(row.get("timestamp"))
        match row.get("type"):
            case "session_meta":
                self.header = self.header or payload  # a forked session repeats its parent's header
            case "turn_context":
                self.model = as_text(payload.get("model")) or self.model
                self.effort = as_text(payload.get("effort"))
            case "response_item":
                self._add_item(payload, at)
                if payload.get("type") not in _IGNORED_TYPES:
                    self.requests.add_item(payload)
            case "event_msg":
                self._add_event(payload, at)
            case "compacted":
                self._add_summary(payload, at)
            case other if other not in _IGNORED_TYPES:
                self.left_out[f"rows of the unknown type {as_text(other)!r}"] += 1

    def conversation(self, location: str) -> LoggedConversation:
        """Return the run, once every row has been added."""
        self._assign_usage()
        for message in self.messages:
            for block in message["content"]:
                if block["type"] == "tool_result" and self._has_failed(block):
                    block["is_error"] = True
        base_prompt = as_text(as_dict(self.header.get("base_instructions")).get("text"))
        prompts = dict.fromkeys(prompt for prompt in [base_prompt, *self.prompts] if prompt)
        model = next((message["model"] for message in self.messages if message.get("model")), self.model)
        prefix = RESPONSES_PREFIX if self.tools and model else ""  # without its tools, it cannot be asked as it was
        spec = convert_request_setup({"model": prefix + model, "system": "\n\n".join(prompts), "tools": self.tools})
        return LoggedConversation(location, spec, self.messages, meta=plain_fields(self.header), model_prefix=prefix)

    def _has_failed(self, result: Json) -> bool:
        if as_id(result.get("tool_use_id")) in self.failed_call_ids:
            return True
        return bool(FAILURE_HEADER.match(text_of(tool_result_content(result.get("content")))))

    def _add_item(self, item: Json, at: float) -> None:
        item_type = as_text(item.get("type"))
        if item_type in _IGNORED_TYPES:
            return
        if item_type == "additional_tools":
            groups = as_dicts(item.get("tools"))
            tools = [tool for group in groups for tool in as_dicts(group.get("tools")) or [group]]
            self.tools = [_without_grammar(tool) for tool in tools]
            return
        if item_type == "tool_search_output":
            item = {"type": "function_call_output", "call_id": item.get("call_id"), "output": item.get("tools")}
        converted = convert_message(item)
        if converted is None:
            self.left_out[f"items of the unknown type {item_type!r}"] += 1
        elif is_assistant_message(converted):
            self._add_to_reply(blocks_of(converted["content"], "assistant"), at)
            self.native.append(item)
        else:
            self._add_input(converted["role"], blocks_of(converted["content"], "user"), at)

    def _add_input(self, role: str, blocks: list[Json], at: float) -> None:
        self.reply_is_open = False
        if role == "system" and not self.messages:
            self.prompts.append(text_of(blocks))
            return
        if all(as_text(block.get("text")).lstrip().startswith(CODEX_PREFIXES) for block in blocks):
            role = "system"
        if role == "user" and not has_block(blocks, "tool_result"):
            self.turn_starts.append(self.requests.checkpoint())
        self.messages.append({"role": role, "content": blocks, "timestamp": at})

    def _add_to_reply(self, blocks: list[Json], at: float) -> None:
        if self.last_reply is None or not self.reply_is_open:
            self.last_reply = {"role": "assistant", "content": [], "model": self.model, "usage": {}}
            self.native = []
            if wire := self.requests.next_request(self.model, self.header, self.effort):
                details = MessageDetails(wire=wire, native=self.native, server=server_of(self.header))
                self.last_reply = with_details(self.last_reply, details)
            self.messages.append(self.last_reply)
            self.reply_is_open = True
            self._assign_usage()
        self.last_reply["content"] += blocks
        self.last_reply["timestamp"] = at

    def _add_event(self, event: Json, at: float) -> None:
        match event:
            case {"type": "token_count", "info": dict(counts)}:
                self._count_tokens(counts)
            case {"type": "error", "message": str(text)} | {"type": "task_complete", "error": {"message": str(text)}}:
                self.messages.append(failure_message(text, at))
                self.reply_is_open = False
            case {"type": "thread_rolled_back"}:
                self._roll_back(as_count(event.get("num_turns")), at)
            case {"item": {"id": str(call_id), "status": "failed" | "declined"}}:
                self.failed_call_ids.add(call_id)
            case {"call_id": str(call_id)} if _is_failure_event(event):
                self.failed_call_ids.add(call_id)

    def _roll_back(self, turns: int, at: float) -> None:
        """Undo the last turns. They stay in the session, as a branch that was left."""
        turns = min(turns, len(self.turn_starts))
        if not turns:
            return
        self.requests = self.turn_starts[-turns]()
        del self.turn_starts[-turns:]
        rollback = {"role": "system", "content": [], "timestamp": at}
        self.messages.append(with_details(rollback, MessageDetails(undone_turns=turns)))
        self.reply_is_open = False

    def _count_tokens(self, counts: Json) -> None:
        total = counts.get("total_token_usage")
        if total is not None and total == self.total_usage:  # the same count is written again with new rate limits
            return
        self.total_usage = total
        last = as_dict(counts.get("last_token_usage"))
        usage = usage_from_totals(
            total_input=last.get("input_tokens"),
            output=last.get("output_tokens"),
            cache_read=last.get("cached_input_tokens"),
            cache_written=last.get("cache_write_input_tokens"),
        )
        self.unassigned_usage.update(usage)
        if usage and self.last_reply and not self.last_reply["usage"]:
            self._assign_usage()
            self.reply_is_open = False

    def _assign_usage(self) -> None:
        if self.last_reply:
            self.unassigned_usage.update(self.last_reply["usage"])
            self.last_reply["usage"] = dict(self.unassigned_usage)
            self.unassigned_usage.clear()

    def _add_summary(self, compaction: Json, at: float) -> None:
        """Add one notice with all that takes the place of the history, apart from the prompt."""
        self.requests.restart(as_dicts(compaction.get("replacement_history")))
        blocks = []
        for item in as_dicts(compaction.get("replacement_history")):
            if "encrypted_content" in item:
                blocks += text_blocks("[An encrypted summary of the conversation so far]")
            elif message := convert_message(item):
                text = text_of(blocks_of(message["content"], "user"))
                if text and text not in self.prompts:
                    blocks += text_blocks(text)
        blocks = blocks or text_blocks(as_text(compaction.get("message")) or "[The history was compacted]")
        summary = {"role": "system", "content": blocks, "timestamp": at}
        self.messages.append(with_details(summary, MessageDetails(restarts=True)))
        self.reply_is_open = False
        self._assign_usage()


def _is_failure_event(event: Json) -> bool:
    """Return whether the event that ends a command, a patch or an MCP call says that it failed."""
    result = as_dict(event.get("result"))
    if "Err" in result or as_dict(result.get("Ok")).get("isError") is True:
        return True
    return bool(event.get("exit_code")) or event.get("success") is False


def _without_grammar(tool: Json) -> Json:
    """Reduce a tool that takes free text to its name and description, since only OpenAI knows its grammar."""
    if tool.get("type") == "custom":
        return {"name": tool.get("name"), "description": tool.get("description")}
    return tool
