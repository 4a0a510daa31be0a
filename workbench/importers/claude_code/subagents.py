"""Finds the sub-agent that answered a call, in the transcript itself or in a file beside it."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from workbench.errors import InputError
from workbench.importers.claude_code.rows import RowParser
from workbench.importers.claude_code.turns import AgentThread
from workbench.importers.records import read_records
from workbench.session.steps import Call, text_of
from workbench.session.values import parse_json
from workbench.util.json_fields import as_dict, as_text

SUBAGENT_TOOLS = ("Task", "Agent")
_SAFE_AGENT_ID = re.compile(r"[\w-]{1,100}", re.ASCII)  # it becomes part of a file name


def subagent_name(call: Call, caller_name: str) -> str:
    """Return the name of the sub-agent that a call starts, such as "checker" or "planner/checker"."""
    name = as_text(as_dict(call.input).get("subagent_type")) or call.name
    return f"{caller_name}/{name}" if caller_name else name


class SubagentFinder:
    """Matches calls to sub-agents' threads. Each thread is handed out only once."""

    def __init__(self, parsed: RowParser, transcript: Path, problems: list[str]) -> None:
        self._files = _SubagentFiles(transcript)
        self._problems = problems
        self._agent_id_by_call = parsed.agent_id_by_call
        self._unmatched = dict.fromkeys(parsed.sidechains)  # an ordered set
        self._by_call_id: defaultdict[str, list[AgentThread]] = defaultdict(list)
        self._by_agent_id: defaultdict[str, list[AgentThread]] = defaultdict(list)
        self._by_task: defaultdict[str, list[AgentThread]] = defaultdict(list)
        for thread in parsed.sidechains:
            if thread.call_id:
                self._by_call_id[thread.call_id].append(thread)
            if thread.agent_id:
                self._by_agent_id[thread.agent_id].append(thread)
            if task := text_of(thread.task):
                self._by_task[task].append(thread)

    def take_for_call(self, call: Call, ended_at: float) -> AgentThread | None:
        """Return the sub-agent that answered a call, if any. `ended_at` is the time of the call's result, or 0."""
        agent_id = self._agent_id_by_call.get(call.id, "")
        candidates = self._by_call_id.get(call.id, []) + self._by_agent_id.get(agent_id, [])
        if call.name in SUBAGENT_TOOLS:
            task = as_text(as_dict(call.input).get("prompt"))
            for thread in self._by_task.get(task, ()):
                # A call that was refused and then made again has the same task, but ended before the thread began.
                began_after_call_ended = 0 < ended_at < thread.turns[1].at
                if not began_after_call_ended:
                    candidates.append(thread)
        for thread in candidates:
            if thread in self._unmatched:
                del self._unmatched[thread]
                return thread
        path = self._files.take(call.id, agent_id)
        return self._read_file(path) if path else None

    def take_unmatched(self) -> AgentThread | None:
        """Return the next of the transcript's own sidechains that no call has taken."""
        thread = next(iter(self._unmatched), None)
        if thread:
            del self._unmatched[thread]
        return thread

    def _read_file(self, path: Path) -> AgentThread | None:
        try:
            parsed = RowParser(read_records(path, self._problems), self._problems)
        except (InputError, OSError) as error:
            self._problems.append(f"A sub-agent was left out: {error}")
            return None
        self._agent_id_by_call |= parsed.agent_id_by_call
        return max([parsed.main, *parsed.sidechains], key=lambda thread: len(thread.turns))


class _SubagentFiles:
    """The `agent-ID.jsonl` files beside a transcript. No id in the transcript can lead to any other folder."""

    def __init__(self, transcript: Path) -> None:
        self._transcript = transcript
        if transcript.parent.name == "subagents":
            self._folder = transcript.parent
        else:
            self._folder = transcript.parent / transcript.stem / "subagents"
        self._taken = {transcript}
        self._agent_id_by_call: dict[str, str] = {}
        for path in self._folder.glob("agent-*.meta.json"):
            with suppress(OSError, ValueError):
                metadata = as_dict(parse_json(path.read_bytes())) if path.is_file() else {}
                agent_id = path.name.removeprefix("agent-").removesuffix(".meta.json")
                self._agent_id_by_call[as_text(metadata.get("toolUseId"))] = agent_id

    def take(self, call_id: str, agent_id: str) -> Path | None:
        """Return the file of the sub-agent that answered a call. A resumed sub-agent goes with its first call only."""
        agent_id = self._agent_id_by_call.get(call_id, agent_id)
        if not _SAFE_AGENT_ID.fullmatch(agent_id):
            return None
        for folder in (self._folder, self._transcript.parent):
            path = folder / f"agent-{agent_id}.jsonl"
            if path not in self._taken and path.is_file():
                self._taken.add(path)
                return path
        return None
