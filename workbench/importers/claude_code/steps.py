"""Writes the turns of a Claude Code transcript as steps."""

import copy
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from workbench.importers.claude_code.requests import WireEncoder
from workbench.importers.claude_code.rows import RowParser
from workbench.importers.claude_code.subagents import SubagentFinder, subagent_name
from workbench.importers.claude_code.turns import AgentThread, TranscriptTurn
from workbench.importers.records import JsonRecord
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import with_placeholder_tools
from workbench.session.spec import DEFAULT_MODEL, AgentSpec
from workbench.session.steps import Call, Stop, User, text_of
from workbench.util.json_fields import as_dict, as_id, as_text

_UNKNOWN_SPEC = AgentSpec(external=True)  # for a transcript that records no system prompt or tools


def add_claude_code_run(root: StepWriter, records: Iterable[JsonRecord], path: Path) -> None:
    """Add a transcript with its rewinds and sub-agents, and switch to the branch that was in use last."""
    session = root.session
    parsed = RowParser(records, session.problems)
    subagents = SubagentFinder(parsed, path, session.problems)
    current_tip = _ThreadImporter(parsed.main, subagents).write_branches(root)

    # What is left are sidechains that answer no call, as in a sub-agent's own file.
    while thread := subagents.take_unmatched():
        tip = _ThreadImporter(thread, subagents).write_branches(root.for_new_branch("sub-agent"))
        current_tip = current_tip or tip
    session.switch(session.branch_of(current_tip))


class _ThreadImporter:
    """Writes the turns of one agent, and those of the sub-agents that it calls."""

    def __init__(self, thread: AgentThread, subagents: SubagentFinder, agent_name: str = "") -> None:
        self.thread = thread
        self.subagents = subagents
        self.agent_name = agent_name
        self._wires = WireEncoder(thread.requests)
        self._recorded_spec: AgentSpec | None = None
        self._completed_spec = _UNKNOWN_SPEC  # `_recorded_spec` with every tool that the thread uses
        self._step_ids_by_turn: dict[TranscriptTurn, range] = {}

    def write_branches(self, writer: StepWriter) -> int:
        """Write every branch, oldest first. Returns the tip of the one that was in use last, or 0 if there is none."""
        turns = self.thread.turns
        root = turns[0]
        if len(turns) == 1 and not root.results:
            return 0
        first_reply = next((turn for turn in turns if turn.kind == "reply"), root)
        self._set_agent(writer, first_reply)
        writer.set_up(at=turns[1].at if len(turns) > 1 else 0)

        branch_turns = _find_branch_turns(turns)
        latest_turn = next((turn for turn in reversed(turns) if turn in branch_turns), root)
        latest_tip = 0
        stack = [(root, writer)]
        while stack:
            turn, writer = stack.pop()
            writer.fork("rewind", turn.at)
            self._write_with_dead_ends(turn, writer, branch_turns)
            if turn is latest_turn:
                latest_tip = writer.tip
            for child in reversed(turn.children):
                if child in branch_turns:
                    stack.append((child, copy.copy(writer)))
        return latest_tip

    def write_as_subagent(self, writer: StepWriter, call: Call) -> None:
        """Write the thread as the answer to `call`. If it does not begin with its task, the call's prompt is used."""
        turns = self.thread.turns[1:]
        if turns and turns[0].kind in ("prompt", "notice"):
            task = turns.pop(0)
            writer.add(User(content=task.content, at=task.at))
        else:
            writer.message({"role": "user", "content": as_dict(call.input).get("prompt"), "timestamp": call.reply.at})
        for turn in turns:
            self._write_turn(turn, writer)

    def _write_with_dead_ends(
        self, turn: TranscriptTurn, writer: StepWriter, branch_turns: set[TranscriptTurn]
    ) -> None:
        """Write a turn, and after it the notices and failures that hang off it and lead nowhere."""
        stack = [turn]
        while stack:
            current = stack.pop()
            self._write_turn(current, writer)
            stack += [child for child in reversed(current.children) if child not in branch_turns]

    def _write_turn(self, turn: TranscriptTurn, writer: StepWriter) -> None:
        first_step_id = len(writer.session.steps) + 1
        self._write_message(turn, writer)
        self._write_results(turn, writer)
        self._step_ids_by_turn[turn] = range(first_step_id, len(writer.session.steps) + 1)
        for preserved in turn.preserved:
            if preserved.kind != "summary":
                for step_id in self._step_ids_by_turn.get(preserved, ()):
                    writer.repeat(writer.session.steps[step_id])

    def _write_message(self, turn: TranscriptTurn, writer: StepWriter) -> None:
        match turn.kind:
            case "prompt":
                writer.user(turn.content, turn.at)
            case "reply":
                self._set_agent(writer, turn)
                requested_at = turn.parent.ended_at if turn.parent else 0
                message = turn.metadata | {"content": turn.content}
                wire = self._wires.wire_for(turn.request_id)
                writer.reply(message, turn.at, _seconds_between(requested_at, turn.at), wire)
                if wire:
                    self._wires.stored_as(writer.tip)
            case "notice":
                writer.notice(turn.content, turn.at)
            case "summary":
                writer.notice(turn.content, turn.at, restarts=True)
            case "failure":
                reason = turn.metadata.get("reason", "api_error")
                writer.add(Stop.from_code(reason, message=text_of(turn.content), failed=True, at=turn.at))

    def _write_results(self, turn: TranscriptTurn, writer: StepWriter) -> None:
        for block, at in turn.results:
            if call := writer.find_waiting_call(as_id(block.get("tool_use_id"))):
                self._write_subagent(writer, call, ended_at=at)
            writer.result(block, at, _seconds_between(turn.at, at))
        if turn.kind == "reply":
            for call in writer.waiting:  # a sub-agent may have run although its result never came
                self._write_subagent(writer, call, ended_at=0)

    def _write_subagent(self, writer: StepWriter, call: Call, ended_at: float) -> None:
        """Write the steps of the sub-agent that answered `call`, if one did."""
        thread = self.subagents.take_for_call(call, ended_at)
        if thread is None:
            return
        subagent_writer = writer.for_subagent(call)
        if subagent_writer is None:
            return
        name = subagent_name(call, self.agent_name)
        _ThreadImporter(thread, self.subagents, name).write_as_subagent(subagent_writer, call)
        writer.tip = subagent_writer.tip

    def _set_agent(self, writer: StepWriter, reply: TranscriptTurn) -> None:
        """Give the writer the spec under which `reply` was requested."""
        if writer.agent is None or reply.spec is not self._recorded_spec:
            self._recorded_spec = reply.spec
            self._completed_spec = with_placeholder_tools(reply.spec or _UNKNOWN_SPEC, self.thread.tool_names)
        previous_model = writer.agent.model if writer.agent else DEFAULT_MODEL
        model = as_text(reply.metadata.get("model")) or previous_model
        writer.agent = structs.replace(self._completed_spec, name=self.agent_name, model=model)


def _find_branch_turns(turns: list[TranscriptTurn]) -> set[TranscriptTurn]:
    """Return the turns that can make a branch: prompts, replies and summaries, and their ancestors."""
    branch_turns: set[TranscriptTurn] = set()
    for turn in reversed(turns):
        if turn.parent and (turn in branch_turns or turn.kind in ("prompt", "reply", "summary")):
            branch_turns.update((turn, turn.parent))
    return branch_turns


def _seconds_between(start: float, end: float) -> float:
    if not start:  # the row had no time
        return 0
    return round(max(0, end - start), 3)
