"""Claude Code's turns, written as steps."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from workbench.errors import InputError
from workbench.importers.claude_code.files import SubagentFiles
from workbench.importers.claude_code.rows import Chain, Rows, Turn
from workbench.importers.records import Record, read_records
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import with_tools
from workbench.session.spec import DEFAULT_MODEL, AgentSpec
from workbench.session.steps import Call, Notice, Reply, Result, Step, Stop, User, text_of
from workbench.util.json_fields import as_dict, as_id, as_text

_AGENT_TOOLS = ("Task", "Agent")
_NO_SHAPE = AgentSpec(external=True)


def add_run(root: StepWriter, records: Iterable[Record], path: Path) -> None:
    session = root.session
    rows = Rows(records, session.problems)
    subagents = _Subagents(rows, SubagentFiles(path), session.problems)
    tips = [_Agent(rows.main, subagents).write_tree(root)]
    while subagents.unplaced:  # a sub-agent's own file, or a sidechain that answers no call
        writer = root.branch("sub-agent")
        tips.append(_Agent(subagents.take(next(iter(subagents.unplaced))), subagents).write_tree(writer))
    session.switch(session.branch_of(next(filter(None, tips), 0)))


class _Subagents:
    """Finds the chain that answered a call: among the file's own sidechains, or in a file beside it."""

    def __init__(self, rows: Rows, files: SubagentFiles, problems: list[str]) -> None:
        self.files = files
        self.problems = problems
        self.agent_ids = rows.agent_ids
        self.unplaced = dict.fromkeys(rows.sidechains)
        self._by_clue: defaultdict[tuple[str, str], list[Chain]] = defaultdict(list)
        for chain in rows.sidechains:
            for kind, clue in (("call", chain.call_id), ("agent", chain.agent_id), ("task", text_of(chain.task))):
                if clue:
                    self._by_clue[kind, clue].append(chain)

    def take(self, chain: Chain) -> Chain:
        del self.unplaced[chain]
        return chain

    def answering(self, call: Call, ended: float) -> Chain | None:
        agent_id = self.agent_ids.get(call.id, "")
        task = as_text(as_dict(call.input).get("prompt")) if call.name in _AGENT_TOOLS else ""
        for kind, clue in {"call": call.id, "agent": agent_id, "task": task}.items():
            for chain in self._by_clue.get((kind, clue), ()):
                # A call that was refused and then made again has the same task, but ended before the chain began.
                too_late = kind == "task" and 0 < ended < chain.turns[1].at
                if chain in self.unplaced and not too_late:
                    return self.take(chain)
        path = self.files.take(call.id, agent_id)
        return self._read(path) if path else None

    def _read(self, path: Path) -> Chain | None:
        try:
            rows = Rows(read_records(path, self.problems), self.problems)
        except (InputError, OSError) as error:
            self.problems.append(f"A sub-agent was left out: {error}")
            return None
        self.agent_ids |= rows.agent_ids
        return max([rows.main, *rows.sidechains], key=lambda chain: len(chain.turns))


class _Agent:
    def __init__(self, chain: Chain, subagents: _Subagents, name: str = "") -> None:
        self.chain = chain
        self.subagents = subagents
        self.name = name
        self._shape: AgentSpec | None = None  # the one that `_blueprint` was made from
        self._blueprint = _NO_SHAPE
        self._written: dict[Turn, range] = {}  # the ids of each turn's steps

    def write_tree(self, writer: StepWriter) -> int:
        """Write every branch, the oldest first. Returns the tip of the one that was in use last."""
        turns = self.chain.turns
        if len(turns) == 1 and not turns[0].results:
            return 0
        self._choose_agent(writer, next((turn for turn in turns if turn.kind == "reply"), turns[0]))
        writer.set_up(at=turns[1].at if turns[1:] else 0)
        leading = _leading_somewhere(turns)
        latest = next((turn for turn in reversed(turns) if turn in leading), turns[0])
        stack, tip = [(turns[0], writer)], 0
        while stack:
            turn, writer = stack.pop()
            writer.fork("rewind", turn.at)
            asides = [turn]  # text that no later turn follows is no branch of its own
            while asides:
                self._write(aside := asides.pop(), writer)
                asides += [child for child in reversed(aside.children) if child not in leading]
            stack += [(child, copy.copy(writer)) for child in reversed(turn.children) if child in leading]
            tip = writer.tip if turn is latest else tip
        return tip

    def write_inside(self, writer: StepWriter, call: Call) -> None:
        """Write a sub-agent's turns, beginning with its task."""
        turns = self.chain.turns[1:]
        if turns and turns[0].kind in ("prompt", "notice"):
            turns[0].kind = "prompt"
        else:
            writer.message({"role": "user", "content": as_dict(call.input).get("prompt"), "timestamp": call.reply.at})
        for turn in turns:
            self._write(turn, writer)

    def _choose_agent(self, writer: StepWriter, reply: Turn) -> None:
        if writer.agent is None or reply.shape is not self._shape:
            self._shape = reply.shape
            self._blueprint = with_tools(reply.shape or _NO_SHAPE, self.chain.tools)
        model = as_text(reply.fields.get("model")) or (writer.agent.model if writer.agent else DEFAULT_MODEL)
        writer.agent = structs.replace(self._blueprint, name=self.name, model=model)

    def _write(self, turn: Turn, writer: StepWriter) -> None:
        first = len(writer.session.steps) + 1
        match turn.kind:
            case "prompt":
                writer.say(turn.content, turn.at)
            case "reply":
                self._choose_agent(writer, turn)
                began = turn.parent.ended if turn.parent else 0
                writer.reply(turn.fields | {"content": turn.content}, turn.at, _seconds(began, turn.at))
            case "notice" | "summary":
                writer.notice(turn.content, turn.at, restarts=turn.kind == "summary")
            case "failure":
                reason = turn.fields.get("reason", "api_error")
                writer.add(Stop.from_code(reason, message=text_of(turn.content), failed=True, at=turn.at))
        for block, at in turn.results:
            if call := writer.call_for(as_id(block.get("tool_use_id"))):
                self._delegate(writer, call, at)
            writer.result(block, at, _seconds(turn.at, at))
        for call in writer.waiting if turn.kind == "reply" else ():
            self._delegate(writer, call, 0)
        self._written[turn] = range(first, len(writer.session.steps) + 1)
        for kept in turn.preserved:
            if kept.kind != "summary":
                for step_id in self._written.get(kept, ()):
                    _repeat(writer.session.steps[step_id], writer)

    def _delegate(self, writer: StepWriter, call: Call, ended: float) -> None:
        if (chain := self.subagents.answering(call, ended)) and (inner := writer.inside(call)):
            kind = as_text(as_dict(call.input).get("subagent_type")) or call.name
            _Agent(chain, self.subagents, f"{self.name}/{kind}" if self.name else kind).write_inside(inner, call)
            writer.tip = inner.tip


def _leading_somewhere(turns: list[Turn]) -> set[Turn]:
    """Prompts, replies and summaries, and every turn on the way to one."""
    leading: set[Turn] = set()
    for turn in reversed(turns):
        if turn.parent and (turn in leading or turn.kind in ("prompt", "reply", "summary")):
            leading.update((turn, turn.parent))
    return leading


def _repeat(step: Step, writer: StepWriter) -> None:
    """Put a preserved step after the summary, as a reuse, so that it is sent but not counted again."""
    if step.scope == writer.scope and isinstance(step, User | Notice | Reply | Result):
        again = structs.replace(step, origin="recorded", source=step.id)
        writer.add(structs.replace(again, usage={}, cost=None) if isinstance(again, Reply) else again)


def _seconds(began: float, ended: float) -> float:
    return round(max(0, ended - began), 3) if began else 0
