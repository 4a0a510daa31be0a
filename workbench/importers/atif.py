"""Imports ATIF, the Agent Trajectory Interchange Format. Paths that a trajectory names are never opened."""

from itertools import takewhile

from msgspec import structs

from workbench.importers.records import skipped_message
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import spec_from_request, with_placeholder_tools
from workbench.providers.content import blocks_of, usage_from_totals
from workbench.providers.openai.messages import assistant_blocks, from_chat_tool, from_content_parts
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, text_of
from workbench.util.json_fields import Json, as_dict, as_dicts, as_id, as_list, as_text, as_time


def is_atif(value: object) -> bool:
    """Return whether a JSON value is an ATIF trajectory."""
    document = as_dict(value)
    return as_text(document.get("schema_version")).upper().startswith("ATIF") and "steps" in document


def add_trajectory(root: StepWriter, document: Json, location: str) -> None:
    """Add a trajectory as a new branch. An embedded sub-agent that answers no call gets a branch of its own."""
    unwritten_subagents: dict[str, Json] = {}
    main_writer = root.for_new_branch(location)
    _TrajectoryImporter(main_writer, document, location, unwritten_subagents).write()
    while unwritten_subagents:
        name = next(iter(unwritten_subagents))
        subagent = unwritten_subagents.pop(name)
        writer = root.for_new_branch(f"sub-agent {name}")
        _TrajectoryImporter(writer, subagent, f"{location}, sub-agent {name}", unwritten_subagents).write()
    root.session.switch(root.session.branch_of(main_writer.tip))


class _TrajectoryImporter:
    """Writes one trajectory. Here a "step" is ATIF's: a message together with its calls and their results."""

    def __init__(self, writer: StepWriter, document: Json, location: str, unwritten_subagents: dict[str, Json]) -> None:
        self.writer = writer
        self.location = location
        self.agent = as_dict(document.get("agent"))

        self.unwritten_subagents = unwritten_subagents  # by trajectory id; shared by all trajectories of a document
        for subagent in as_dicts(document.get("subagent_trajectories")):
            name = _trajectory_id(subagent)
            if name in unwritten_subagents:
                name = f"{name} ({len(unwritten_subagents)})"
            unwritten_subagents[name] = subagent

        self.steps: list[Json] = []
        for number, item in enumerate(as_list(document.get("steps")), 1):
            step = as_dict(item)
            source = as_text(step.get("source")).strip().lower()
            if source in ("system", "user", "agent"):
                self.steps.append(step | {"source": source})
            else:
                problem = skipped_message(f"{location}, step {number}", "its source is not system, user or agent")
                writer.session.problems.append(problem)

    def write(self) -> None:
        """Write the agent's setup and then every step. The leading system steps are the system prompt."""
        prompt_steps = list(takewhile(lambda step: step["source"] == "system", self.steps))
        later_steps = self.steps[len(prompt_steps) :]
        prompt = "\n\n".join(text_of(_to_blocks(step.get("message"))) for step in prompt_steps)
        self.writer.agent = self._agent_spec(prompt)

        if not self.writer.scope:
            started = as_time(self.steps[0].get("timestamp")) if self.steps else 0
            self.writer.set_up(at=started)
        elif not later_steps or later_steps[0]["source"] != "user":
            self.writer.user([])  # a sub-agent's steps must begin with its task

        for step in later_steps:
            self._write_step(step)

    def _write_step(self, step: Json) -> None:
        at = as_time(step.get("timestamp"))
        results = as_dicts(as_dict(step.get("observation")).get("results"))
        if step["source"] == "agent":
            self.writer.reply(self._to_assistant_message(step), at)
        elif step["source"] == "user":
            # Results go first, since a user message would leave the waiting calls unanswered.
            while results and self.writer.waiting:
                self._write_result(results.pop(0), at)
            self.writer.user(_to_blocks(step.get("message")), at)
        else:
            boundary = as_dict(as_dict(step.get("extra")).get("context_management")).get("boundary")
            # If the compaction is the last step, its summary is in another file and the history must stay.
            is_summary = boundary == "replace" and step is not self.steps[-1]
            self.writer.notice(_to_blocks(step.get("message")), at, restarts=is_summary)
        for result in results:
            self._write_result(result, at)

    def _agent_spec(self, prompt: str) -> AgentSpec:
        tools = [from_chat_tool(tool) for tool in as_dicts(self.agent.get("tool_definitions"))]
        first_reply = next((step for step in self.steps if step["source"] == "agent"), {})
        called_tools = [
            as_text(call.get("function_name")) for step in self.steps for call in as_dicts(step.get("tool_calls"))
        ]
        spec = spec_from_request({"model": self._model_of(first_reply), "system": prompt, "tools": tools})
        spec = with_placeholder_tools(spec, called_tools)
        if self.writer.scope:
            return structs.replace(spec, name=as_text(self.agent.get("name")) or "sub-agent")
        return spec

    def _model_of(self, step: Json) -> str:
        return as_text(step.get("model_name") or self.agent.get("model_name")).removeprefix("anthropic/")

    def _to_assistant_message(self, step: Json) -> Json:
        calls = [
            {"id": call.get("tool_call_id"), "name": call.get("function_name"), "arguments": call.get("arguments")}
            for call in as_dicts(step.get("tool_calls"))
        ]
        chat_message = {"content": step.get("message"), "reasoning": step.get("reasoning_content"), "tool_calls": calls}
        metrics = as_dict(step.get("metrics"))
        usage = usage_from_totals(
            total_input=metrics.get("prompt_tokens"),
            output=metrics.get("completion_tokens"),
            cache_read=metrics.get("cached_tokens"),
            cache_written=as_dict(metrics.get("extra")).get("cache_creation_input_tokens"),
        )
        return {
            "content": assistant_blocks(chat_message),
            "model": self._model_of(step),
            "usage": usage,
            "cost": metrics.get("cost_usd"),
        }

    def _write_result(self, result: Json, at: float) -> None:
        call_id = as_id(result.get("source_call_id"))
        content = result.get("content")
        call = self.writer.find_waiting_call(call_id)
        if call is None and not call_id:  # some agents write commands in their text, and make no tool calls
            self.writer.notice(_to_blocks(content), at)
            return
        subagent_references = as_dicts(result.get("subagent_trajectory_ref"))
        if call and subagent_references:
            self._write_subagent(call, _trajectory_id(subagent_references[0]))
        if isinstance(content, list):
            content = _to_blocks(content)
        self.writer.result({"tool_use_id": call_id, "content": content}, at)

    def _write_subagent(self, call: Call, name: str) -> None:
        if name not in self.unwritten_subagents:
            return
        writer = self.writer.for_subagent(call)
        if writer is None:
            return
        subagent = self.unwritten_subagents.pop(name)
        _TrajectoryImporter(writer, subagent, f"{self.location}, sub-agent {name}", self.unwritten_subagents).write()
        self.writer.tip = writer.tip


def _trajectory_id(trajectory: Json) -> str:
    return as_id(trajectory.get("trajectory_id")) or as_id(trajectory.get("session_id"))


def _to_blocks(content: object) -> list[Json]:
    return blocks_of(from_content_parts(content), "tool")
