"""Policies for runs that nobody watches. They carry no consent, so a write is never run."""

from dataclasses import replace

from msgspec import structs

from workbench.errors import InputError
from workbench.loop.consent import Consent
from workbench.loop.external import usable_options
from workbench.loop.policy import Policy
from workbench.loop.runtime import AgentRuntime
from workbench.providers.client import missing_credentials
from workbench.session.history import History
from workbench.session.loads import files_loaded
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import Setup, Step


def current_policy(runtime: AgentRuntime) -> Policy:
    """The current agent, with no breakpoints and no consent. Raises InputError if it still needs the user's trust."""
    if requests := runtime.trust_requests:
        raise InputError(f"{requests[0].message} Allow it first, with --approve {requests[0].token}.")
    return replace(runtime.policy(), breakpoints=(), consent=Consent())


def recorded_policy(runtime: AgentRuntime, history: History, start: Step) -> Policy:
    """The agent as it was when `start` happened, with its tools run by their current code."""
    specs = dict(runtime.specs)
    for name, recorded in recorded_specs(runtime, history, start).items():
        current_tools = runtime.specs[name].tools_by_name if name in runtime.specs else {}
        tools = tuple(_with_current_code(tool, current_tools.get(tool.name)) for tool in recorded.tools)
        specs[name] = structs.replace(recorded, tools=tools)
    return Policy(specs, runtime.agent.settings.limits, merges_external=False)


def recorded_specs(runtime: AgentRuntime, history: History, start: Step) -> dict[str, AgentSpec]:
    """Each agent's spec as it was when `start` happened, ready to send. The runtime's tools need not be loaded."""
    recorded: dict[str, AgentSpec] = {}
    for step in history.steps:
        if isinstance(step, Setup) and (step.id < start.id or step.spec.name not in recorded):
            recorded[step.spec.name] = step.spec
    for load in history.file_loads:  # a new load would read the current file, so the spec carries the old text
        for file, text in files_loaded(load.call, load.result).items():
            spec = recorded.get(load.spec.name)
            if spec and runtime.skill_file(spec.name, file).strip() != text:
                recorded[spec.name] = structs.replace(spec, skill_files={file: text} | spec.skill_files)
    return {name: _with_reachable_model(spec, runtime) for name, spec in recorded.items()}


def _with_reachable_model(spec: AgentSpec, runtime: AgentRuntime) -> AgentSpec:
    """Keep the recorded model if we can call it, and otherwise use the current agent's."""
    from_another_provider = spec.external and "claude" not in spec.model
    if from_another_provider or missing_credentials(spec.model, runtime.agent.environment):
        return structs.replace(spec, model=runtime.model, options=runtime.specs[""].options, external=False)
    options = usable_options(spec, runtime.agent.settings.request_options(spec.model))
    return structs.replace(spec, options=options, external=False)


def _with_current_code(recorded: Tool, current: Tool | None) -> Tool:
    """What the model is told comes from the session. Whether a tool may run comes only from the current files."""
    if current is None:
        if recorded.kind in ("builtin", "server"):
            return recorded
        return structs.replace(recorded, kind="external")
    return structs.replace(
        current,
        version=recorded.version or current.version,
        definition=recorded.definition,
        max_result_chars=recorded.max_result_chars,
        untrusted=recorded.untrusted,
    )
