"""Imports a pi session: a header, and then entries that form a tree by `id` and `parentId`."""

import copy
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from workbench.importers.dialects import convert_request_setup
from workbench.importers.meta import plain_fields
from workbench.importers.pi_messages import from_pi_message
from workbench.importers.records import JsonRecord, left_out_messages
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import tool_names_in, with_placeholder_tools
from workbench.providers.content import blocks_of
from workbench.session.steps import Notice, Reply, Result, Setup, Step, Stop, User, text_blocks, text_of
from workbench.util.json_fields import Json, as_amount, as_dict, as_dicts, as_id, as_text, as_time

_IGNORED_TYPES = ("session", "model_change", "thinking_level_change", "custom", "label", "session_info", "usage")
# Compactions repeat the steps that they keep. This bounds the copies, so that memory stays in step with the file.
_MAX_REPEATS_PER_ENTRY = 10


def is_session_header(value: object) -> bool:
    """Return whether a JSON value is the first line of a pi session."""
    row = as_dict(value)
    return row.get("type") == "session" and {"id", "cwd", "timestamp"} <= row.keys()


def add_pi_session(root: StepWriter, records: Iterable[JsonRecord], name: str) -> None:
    """Add a session with all its branches. The one that was written to last is in view."""
    entries = [as_dict(value) for _, value in records]
    if not any(entry.get("type") == "message" for entry in entries):
        return
    importer = _PiImporter(root, entries)
    for index, entry in enumerate(entries):
        # The oldest format has no ids, and names an entry by its index.
        importer.add({"id": index, "firstKeptEntryId": entry.get("firstKeptEntryIndex")} | entry)
    root.session.switch(root.session.branch_of(importer.latest.writer.tip))
    importer.left_out["tokens and cost of model calls after the last reply, such as a summary's"] += len(
        importer.side_calls
    )
    root.session.problems += left_out_messages(name, importer.left_out)


@dataclass
class _PiPosition:
    """Where the steps stand after an entry, and the prompt and tools that are in force there."""

    writer: StepWriter
    sections: Json = field(default_factory=dict)
    tools: Json = field(default_factory=dict)
    step_before: int = 0  # the id of the last step before the entry's own


class _PiImporter:
    """Writes each entry after its parent."""

    def __init__(self, root: StepWriter, entries: list[Json]) -> None:
        messages = [as_dict(entry.get("message")) for entry in entries]
        replies = [from_pi_message(message) for message in messages if message.get("role") == "assistant"]
        blocks = (block for reply in replies for block in blocks_of(reply["content"], "assistant"))
        self.called_tools = list(dict.fromkeys(tool_names_in(blocks)))
        self.first_model = replies[0]["model"] if replies else None
        self.meta = plain_fields({key: entries[0].get(key) for key in ("id", "cwd")})
        self.start = self.latest = _PiPosition(root)
        self.positions: dict[str, _PiPosition] = {}
        self.repeats_left = _MAX_REPEATS_PER_ENTRY * len(entries)
        self.left_out: Counter[str] = Counter()
        self.side_calls: list[Json] = []  # model calls that are no reply, such as a summary's, since the last reply

    def add(self, entry: Json) -> None:
        """Write an entry. One whose parent is missing, as in the oldest format, follows the entry before it."""
        parent = self.positions.get(as_id(entry.get("parentId")) or "no parent", self.latest)
        if entry.get("parentId", "") is None:
            parent = self.start
        position = _PiPosition(copy.copy(parent.writer), parent.sections, parent.tools, parent.writer.tip)
        at = as_time(entry.get("timestamp"))
        if as_dict(entry.get("usage")):
            self.side_calls.append(from_pi_message({"role": "assistant", "usage": entry["usage"]}))
        match entry.get("type"):
            case "message":
                self._add_message(position, as_dict(entry.get("message")), at)
            case "custom_message":
                self._add_message(position, entry | {"role": "custom"}, at)
            case "branch_summary":
                self._add_message(position, {"role": "custom", "content": entry.get("summary")}, at)
            case "compaction":
                summary = text_blocks(as_text(entry.get("summary")) or "[The history was compacted]")
                position.writer.notice(summary, at, restarts=True)
                if first_kept := self.positions.get(as_id(entry.get("firstKeptEntryId")) or "none kept"):
                    self._repeat_kept_steps(position, first_kept.step_before)
            case "context_edit" if as_id(entry.get("targetId")) in self.positions:
                self._add_context_edit(position, entry, at)
            case other if other not in _IGNORED_TYPES:
                self.left_out[f"entries of the type {as_text(other)!r}"] += 1
        self.positions[as_id(entry.get("id"))] = self.latest = position

    def _add_message(self, position: _PiPosition, message: Json, at: float) -> None:
        writer = position.writer
        if message.get("role") == "system":
            self._change_agent(position, message)
            return
        if writer.agent is None:
            self._change_agent(position, {})
        if writer.agent and not writer.in_force:
            writer.add(Setup(spec=writer.agent, at=at, meta=self.meta))
            writer.in_force = writer.agent

        converted = from_pi_message(message)
        seconds = (as_amount(message.get("durationMs")) or 0) / 1000
        match message.get("role"):
            case "user":
                writer.user(blocks_of(converted["content"], "user"), at)
            case "assistant":
                if converted["content"] or converted["usage"]:
                    writer.reply(self._with_side_calls(converted), at, seconds)
                if message.get("stopReason") == "error":
                    writer.add(
                        Stop(reason="api_error", message=as_text(message.get("errorMessage")), failed=True, at=at)
                    )
            case "toolResult":
                writer.result(converted["content"][0], at, seconds)
            case "bashExecution":
                if not message.get("excludeFromContext"):
                    text = f"$ {as_text(message.get('command'))}\n{as_text(message.get('output'))}"
                    writer.notice(text_blocks(text), at)
            case "custom" | "hookMessage":
                writer.notice(blocks_of(converted["content"], "user"), at)
            case other:
                self.left_out[f"messages with the role {as_text(other)!r}"] += 1

    def _add_context_edit(self, position: _PiPosition, entry: Json, at: float) -> None:
        """Replace what an earlier entry adds to later requests or, where the replacement is null, leave it out."""
        target = self.positions[as_id(entry.get("targetId"))]
        steps = position.writer.session.steps
        own_steps: list[Step] = []
        step_id = target.writer.tip
        while step_id > target.step_before:
            if isinstance(steps[step_id], User | Notice | Reply | Result) and not steps[step_id].source:
                own_steps.insert(0, steps[step_id])
            step_id = steps[step_id].parent
        replacement = as_dict(entry.get("replacement")).get("content")
        for step in own_steps:
            blocks: list[Json] = []
            if replacement is not None and step is own_steps[0]:
                role = "assistant" if isinstance(step, Reply) else "user"
                blocks = blocks_of(from_pi_message({"role": role, "content": replacement})["content"], role)
            position.writer.add(Notice(content=blocks, revises=step.id, at=at))

    def _with_side_calls(self, reply: Json) -> Json:
        """Add their tokens and cost to a reply, as the Messages API does for a compaction of its own."""
        side_calls, self.side_calls = self.side_calls, []
        if not side_calls:
            return reply
        iterations = [call["usage"] | {"type": "compaction"} for call in side_calls]
        costs = [as_amount(call["cost"]) or 0 for call in [reply, *side_calls]]
        return reply | {"usage": reply["usage"] | {"iterations": iterations}, "cost": sum(costs) or None}

    def _change_agent(self, position: _PiPosition, message: Json) -> None:
        """Apply a system message, which patches the prompt's sections and the tools by name."""
        position.sections = position.sections | as_dict(message.get("sections"))
        if text := text_of(blocks_of(message.get("content"), "user")):
            position.sections = {text: text} | position.sections
        removed = [tool.get("name") for tool in as_dicts(message.get("toolsRemoved"))]
        position.tools = {name: tool for name, tool in position.tools.items() if name not in removed}
        position.tools |= {as_text(tool.get("name")): tool for tool in as_dicts(message.get("toolsAdded"))}

        agent = position.writer.agent
        request = {
            "model": agent.model if agent else self.first_model,
            "system": "\n\n".join(text for text in position.sections.values() if as_text(text)),
            "tools": list(position.tools.values()),
        }
        position.writer.agent = with_placeholder_tools(convert_request_setup(request), self.called_tools)

    def _repeat_kept_steps(self, position: _PiPosition, after_step: int) -> None:
        """Copy the steps that a compaction kept, which are those between `after_step` and its summary."""
        steps = position.writer.session.steps
        kept = []
        step_id = position.step_before
        while step_id > after_step:
            step = steps[step_id]
            is_summary = isinstance(step, Notice) and step.restarts
            if not step.source and not is_summary:
                kept.append(step)
            step_id = step.parent
            self.repeats_left -= 1
            if self.repeats_left < 0:
                self.left_out["copies of the messages that a compaction kept"] += 1
                return
        for step in reversed(kept):
            position.writer.repeat(step)
