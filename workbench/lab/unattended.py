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
    if requests := runtime.trust_requests:
        raise InputError(f"{requests[0].message} Allow it first, with --approve {requests[0].token}.")
    return replace(runtime.policy(), breakpoints=(), consent=Consent())


def recorded_policy(runtime: AgentRuntime, history: History, start: Step) -> Policy:
    """The agent as it was when `start` happened."""
    recorded: dict[str, AgentSpec] = {}
    for step in history.steps:
        if isinstance(step, Setup) and (step.id < start.id or step.spec.name not in recorded):
            recorded[step.spec.name] = step.spec
    for load in history.file_loads:  # a load reads today's file, so the old text has to be put in its place
        for file, text in files_loaded(load.call, load.result).items():
            if (old := recorded.get(load.spec.name)) and runtime.skill_file(old.name, file).strip() != text:
                recorded[old.name] = structs.replace(old, skill_files={file: text} | old.skill_files)
    current = runtime.specs
    specs = current | {name: _runnable(old, current.get(name), runtime) for name, old in recorded.items()}
    return Policy(specs, runtime.agent.settings.limits, merges_external=False)


def _runnable(old: AgentSpec, current: AgentSpec | None, runtime: AgentRuntime) -> AgentSpec:
    tools = tuple(
        _with_todays_code(tool, current.tools_by_name.get(tool.name) if current else None) for tool in old.tools
    )
    of_another_maker = old.external and "claude" not in old.model
    options = usable_options(old, runtime.agent.settings.request_options(old.model))
    old = structs.replace(old, tools=tools, options=options, external=False)
    if of_another_maker or missing_credentials(old.model, runtime.agent.environment):
        return structs.replace(old, model=runtime.model, options=runtime.specs[""].options)
    return old


def _with_todays_code(old: Tool, current: Tool | None) -> Tool:
    """What the model is told comes from the session. Whether a tool may run comes only from today's files."""
    if current is None:
        return old if old.kind in ("builtin", "server") else structs.replace(old, kind="external")
    sent = {"definition": old.definition, "max_result_chars": old.max_result_chars, "untrusted": old.untrusted}
    return structs.replace(current, version=old.version or current.version, **sent)
