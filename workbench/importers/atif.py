"""ATIF, the Agent Trajectory Interchange Format. Only the file itself is read, never a path that it names."""

from itertools import takewhile

from msgspec import structs

from workbench.importers.records import skipped
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import spec_of, with_tools
from workbench.providers.content import blocks_of, usage_of
from workbench.providers.openai.chat import from_chat_tool, from_parts, reply_blocks
from workbench.session.spec import AgentSpec
from workbench.session.steps import Call, text_of
from workbench.util.json_fields import Json, as_dict, as_dicts, as_id, as_list, as_text, as_time


def is_atif(value: object) -> bool:
    document = as_dict(value)
    return as_text(document.get("schema_version")).upper().startswith("ATIF") and "steps" in document


def add_trajectory(root: StepWriter, document: Json, where: str) -> None:
    """A branch from the root. A sub-agent that answers no call gets another."""
    unplaced: dict[str, Json] = {}
    main = root.branch(where)
    _Trajectory(main, document, where, unplaced).write()
    while unplaced:
        name = next(iter(unplaced))
        writer = root.branch(f"sub-agent {name}")
        _Trajectory(writer, unplaced.pop(name), f"{where}, sub-agent {name}", unplaced).write()
    root.session.switch(root.session.branch_of(main.tip))


class _Trajectory:
    def __init__(self, writer: StepWriter, document: Json, where: str, unplaced: dict[str, Json]) -> None:
        self.writer = writer
        self.where = where
        self.agent = as_dict(document.get("agent"))
        self.unplaced = unplaced  # embedded sub-agents, by id
        for inner in as_dicts(document.get("subagent_trajectories")):
            name = _name(inner)
            unplaced[name if name not in unplaced else f"{name} ({len(unplaced)})"] = inner
        self.steps: list[Json] = []
        for n, step in enumerate(map(as_dict, as_list(document.get("steps"))), 1):
            if (source := as_text(step.get("source")).strip().lower()) in ("system", "user", "agent"):
                self.steps.append(step | {"source": source})
            else:
                writer.session.problems.append(skipped(f"{where}, step {n}", "its source is not system, user or agent"))

    def write(self) -> None:
        opening = list(takewhile(lambda step: step["source"] == "system", self.steps))
        self.writer.agent = self._blueprint("\n\n".join(text_of(_content(step.get("message"))) for step in opening))
        if not self.writer.scope:
            self.writer.set_up(at=as_time(self.steps[0].get("timestamp")) if self.steps else 0)
        elif not any(step["source"] == "user" for step in self.steps[len(opening) :][:1]):
            self.writer.say([])
        for step in self.steps[len(opening) :]:
            at = as_time(step.get("timestamp"))
            results = as_dicts(as_dict(step.get("observation")).get("results"))
            if step["source"] == "agent":
                self.writer.reply(self._reply(step), at)
            elif step["source"] == "user":
                while results and self.writer.waiting:  # a message would leave their calls unanswered
                    self._observe(results.pop(0), at)
                self.writer.say(_content(step.get("message")), at)
            else:
                boundary = as_dict(as_dict(step.get("extra")).get("context_management")).get("boundary")
                restarts = boundary == "replace" and step is not self.steps[-1]  # or the summary is in another file
                self.writer.notice(_content(step.get("message")), at, restarts=restarts)
            for result in results:
                self._observe(result, at)

    def _blueprint(self, prompt: str) -> AgentSpec:
        tools = [from_chat_tool(tool) for tool in as_dicts(self.agent.get("tool_definitions"))]
        model = next((self._model(step) for step in self.steps if step["source"] == "agent"), self._model({}))
        called = (as_text(c.get("function_name")) for step in self.steps for c in as_dicts(step.get("tool_calls")))
        spec = with_tools(spec_of({"model": model, "system": prompt, "tools": tools}), called)
        name = as_text(self.agent.get("name")) or "sub-agent"
        return structs.replace(spec, name=name) if self.writer.scope else spec

    def _model(self, step: Json) -> str:
        return as_text(step.get("model_name") or self.agent.get("model_name")).removeprefix("anthropic/")

    def _reply(self, step: Json) -> Json:
        metrics = as_dict(step.get("metrics"))
        calls = [
            {"id": call.get("tool_call_id"), "name": call.get("function_name"), "arguments": call.get("arguments")}
            for call in as_dicts(step.get("tool_calls"))
        ]
        said = {"content": step.get("message"), "reasoning": step.get("reasoning_content"), "tool_calls": calls}
        written = as_dict(metrics.get("extra")).get("cache_creation_input_tokens")
        prompt, output, cached = map(metrics.get, ("prompt_tokens", "completion_tokens", "cached_tokens"))
        return {
            "content": reply_blocks(said),
            "model": self._model(step),
            "usage": usage_of(prompt, output, cached, written),
            "cost": metrics.get("cost_usd"),
        }

    def _observe(self, result: Json, at: float) -> None:
        call_id, content = as_id(result.get("source_call_id")), result.get("content")
        call = self.writer.call_for(call_id)
        if call is None and not call_id:  # an agent that acts through its text, not through calls
            self.writer.notice(_content(content), at)
            return
        references = as_dicts(result.get("subagent_trajectory_ref"))
        if call and references:
            self._delegate(call, _name(references[0]))
        output = _content(content) if isinstance(content, list) else content
        self.writer.result({"tool_use_id": call_id, "content": output}, at)

    def _delegate(self, call: Call, name: str) -> None:
        if name in self.unplaced and (inner := self.writer.inside(call)):
            _Trajectory(inner, self.unplaced.pop(name), f"{self.where}, sub-agent {name}", self.unplaced).write()
            self.writer.tip = inner.tip


def _name(trajectory: Json) -> str:
    return as_id(trajectory.get("trajectory_id")) or as_id(trajectory.get("session_id"))


def _content(message: object) -> list[Json]:
    return blocks_of(from_parts(message), "tool")
