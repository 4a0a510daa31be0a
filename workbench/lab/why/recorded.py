"""The request that a reply answered, and the steps and files that its texts came from."""

import re
from collections import defaultdict

from msgspec import structs

from workbench.errors import InputError
from workbench.lab.unattended import recorded_specs
from workbench.lab.why.request_texts import EditableRequest, JsonPath, RequestText
from workbench.loop.external import unreachable_model, usable_options
from workbench.loop.runtime import AgentRuntime
from workbench.providers.formats import as_sent
from workbench.session.api_rules.turns import sendable
from workbench.session.history import History, ToolInvocation
from workbench.session.paths import conversation, spec_in_force
from workbench.session.request import RequestBuilder
from workbench.session.spec import AgentSpec
from workbench.session.steps import Notice, Reply, Step, User, text_of
from workbench.session.tree import Session
from workbench.sources.agents import RequestSource, sources_of_request
from workbench.sources.finder import texts_in

# How the prompts of ready-made agents begin. Any other program's prompt is taken for the user's own.
_VENDORS_PROMPT = re.compile(
    r"x-anthropic-billing|You are Claude Code|You are a Claude agent|You are Codex|Codex CLI|You are opencode"
    r"|You are Gemini CLI|You are an interactive CLI",
    re.IGNORECASE,
)
_OPENING_CHARS = 500
_CLAUDE_CODE_TOOLS = {"Bash", "Read"}


class RecordedRequest:
    """It needs no tool to be loaded, since their definitions come from the session."""

    def __init__(self, session: Session, runtime: AgentRuntime, reply: Reply) -> None:
        # Any removal invalidates earlier thinking. Clearing `prefix` leaves it out of the unchanged request too.
        self.path = [
            structs.replace(step, prefix="") if isinstance(step, Reply) else step for step in session.path(reply.parent)
        ]
        runtime.span_finder(session).catch_up()
        self.spec = _spec_to_send(session, runtime, self.path, reply)
        request = RequestBuilder(session, keep_thinking=False).build(self.path, self.spec, reply.scope)
        if request.program:  # it is the program's own request that has to be cut
            request = as_sent(request, runtime.model_client.endpoint(request.model))
        self.editable = EditableRequest(request)
        sources = sources_of_request(session, self.path, reply.scope)
        self.sources = [source for source in sources if source.text.strip() and source.span.form != "output"]

        sent = sendable(conversation(self.path, reply.scope))
        self.is_vendors = _is_vendors(session, self.spec, sent)
        sent_ids = {step.id for step in sent}
        invocations = [each for each in History(self.path).invocations if each.call.reply.id in sent_ids]
        self.tools_called = {each.call.name for each in invocations}
        self._current_tools = runtime.specs[self.spec.name].tools_by_name if self.spec.name in runtime.specs else {}
        self._steps = _steps_by_path(self.editable.texts, sent)
        self._invocations = _invocations_by_path(self.editable.texts, invocations)
        self._texts_by_step: defaultdict[int, list[RequestText]] = defaultdict(list)
        for text in self.editable.texts:
            if step := self.step_of(text):
                self._texts_by_step[step.id].append(text)

    def step_of(self, text: RequestText) -> Step | None:
        invocation = self.invocation_of(text)
        return invocation.result if invocation else self._steps.get(text.path)

    def invocation_of(self, text: RequestText) -> ToolInvocation | None:
        return self._invocations.get(text.path)

    def texts_that_may_hold(self, source: RequestSource) -> list[RequestText]:
        """The texts of a span's own step, and then the others of its kind: a splice may have changed a message."""
        own = self._texts_by_step[source.step.id]
        if own and source.span.place == "result":
            return own
        return own + [text for text in self.editable.texts if text.role == source.span.place]

    def is_vendors_tool(self, name: str) -> bool:
        """Whether it comes with the program, be it another vendor's or the workbench."""
        tool = self.spec.tools_by_name.get(name)
        if tool and tool.kind != "external":
            return tool.kind == "builtin"
        return self.is_vendors and not name.startswith("mcp__")

    def place_of_tool(self, name: str) -> tuple[str, int]:
        """Its file and line, or "" and 0. It may have moved since the recording."""
        if self.spec.external:
            return "", 0
        for tool in (self._current_tools.get(name), self.spec.tools_by_name.get(name)):
            if tool and tool.path:
                return tool.path, tool.line or 1
        return "", 0


def _spec_to_send(session: Session, runtime: AgentRuntime, path: list[Step], reply: Reply) -> AgentSpec:
    in_force = spec_in_force(path, reply.scope)
    spec = recorded_specs(runtime, session.branch_of(reply.id).history, reply).get(in_force.name)
    chosen_model = runtime.policy().chosen_model
    if spec is None:  # the session has no setup, and so no tool definitions either
        return structs.replace(runtime.specs[in_force.name], tools=())
    if chosen_model and chosen_model != spec.model:
        spec = structs.replace(spec, model=runtime.model, options=runtime.specs[""].options)
    if not spec.external:
        return spec
    if not chosen_model and unreachable_model(session, spec.model):
        raise InputError(unreachable_model(session, spec.model))
    options = usable_options(spec, runtime.agent.settings.request_options(spec.model))
    return structs.replace(in_force, model=spec.model, as_sent=True, options=options)


def _is_vendors(session: Session, spec: AgentSpec, sent: list[Step]) -> bool:
    if session.external is None:
        return False
    if _VENDORS_PROMPT.search(text_of(spec.prompt)[:_OPENING_CHARS]):
        return True
    # A transcript may lack the prompt.
    has_reminders = any(isinstance(step, Notice) and "<system-reminder>" in step.text for step in sent)
    return not spec.prompt and (has_reminders or spec.tools_by_name.keys() >= _CLAUDE_CODE_TOOLS)


def _steps_by_path(texts: list[RequestText], sent: list[Step]) -> dict[JsonPath, Step]:
    """Match messages and replies to the request's texts by their words. Equal ones are matched in order."""
    waiting: defaultdict[tuple[bool, str], list[Step]] = defaultdict(list)
    for step in reversed(sent):
        if isinstance(step, User | Notice | Reply):
            for words in texts_in(step.content):
                waiting[isinstance(step, Reply), words.strip()].append(step)
    found = {}
    for text in texts:
        steps = waiting.get((text.role == "reply", text.text.strip()))
        if steps and text.role in ("message", "reply"):
            found[text.path] = steps.pop()
    return found


def _invocations_by_path(texts: list[RequestText], invocations: list[ToolInvocation]) -> dict[JsonPath, ToolInvocation]:
    """Match results to the request's texts by their call's id. Real transcripts repeat ids, so also by order."""
    waiting: defaultdict[str, list[ToolInvocation]] = defaultdict(list)
    for invocation in reversed(invocations):
        waiting[invocation.call.id].append(invocation)
    by_block: dict[JsonPath, ToolInvocation] = {}
    found = {}
    for text in texts:
        block = text.result
        if text.role == "result" and block not in by_block and waiting[text.owner]:
            by_block[block] = waiting[text.owner].pop()
        if text.role == "result" and block in by_block:
            found[text.path] = by_block[block]
    return found
