"""Another program's agent in our loop: as it was, for a rerun, or merged with the current agent, to continue."""

import re

from msgspec import structs

from workbench.agent.settings import Settings
from workbench.providers.anthropic.messages import spec_from_request
from workbench.providers.backend import OFFLINE
from workbench.session.blocks import without
from workbench.session.spec import OPENAI_PREFIXES, AgentSpec, Tool
from workbench.session.tree import Session
from workbench.util.json_fields import Json

_AVAILABLE_MODEL = re.compile(r"claude-([a-z]+-([5-9]|4-[6-9])|haiku-4-5)\b")  # old transcripts name retired models
_PORTABLE_OPTIONS = ("stop_sequences", "inference_geo")  # these mean the same to every model


def merge_specs(
    external: AgentSpec, current: AgentSpec, model_settings: Settings | None, *, can_ask_openai: bool
) -> AgentSpec:
    """Fill in what the current agent lacks from the other program's: the prompt, tools and request options.

    Given `model_settings`, the other program's model is kept too, if it is still available.
    """
    is_available = (
        can_ask_openai if external.model.startswith(OPENAI_PREFIXES) else _AVAILABLE_MODEL.match(external.model)
    )
    if model_settings and current.model != external.model and is_available:
        current = structs.replace(current, model=external.model, options=model_settings.request_options(external.model))
    borrowed = tuple(_without_implementation(tool) for tool in external.tools if tool.name not in current.tools_by_name)
    return structs.replace(
        current,
        prompt=current.prompt if current.system else external.prompt,
        tools=current.tools + borrowed,
        options=_merge_options(external, current),
    )


def as_program(recorded: AgentSpec, current: AgentSpec, *, runs_tools: bool) -> AgentSpec:
    """Another program's agent for a rerun. With `runs_tools`, the folder's tools of the same names answer calls."""
    tools = tuple(
        with_current_code(tool, current.tools_by_name.get(tool.name)) if runs_tools else _without_implementation(tool)
        for tool in recorded.tools
    )
    return structs.replace(recorded, tools=tools, as_sent=True)


def with_current_code(recorded: Tool, current: Tool | None) -> Tool:
    """What the model is told comes from the session. Whether a tool may run comes only from the current files."""
    if current is None:
        if recorded.kind in ("builtin", "server"):
            return recorded
        return structs.replace(recorded, kind="external")
    return structs.replace(
        current,
        version=recorded.version or current.version,
        definition=recorded.definition,
        server_instructions=recorded.server_instructions,
        max_result_chars=recorded.max_result_chars,
        untrusted=recorded.untrusted,
    )


def unreachable_model(session: Session, model: str) -> str:
    """Say why a transcript's model cannot be asked. Empty if it can, as one that a recorded request names may be."""
    is_ours = model == OFFLINE or model.startswith("openai")
    if session.has_recorded_requests or is_ours or _AVAILABLE_MODEL.match(model):
        return ""
    return f"This run used the model {model}, which cannot be reached from here. Choose another with --model."


def usable_options(recorded: AgentSpec, ours: Json) -> Json:
    """Return the recorded request options that are safe to send. A file must not name a URL for the API to call.

    With a thinking budget the API demands earlier thinking that we cannot send, so our thinking option replaces it.
    """
    options = spec_from_request(recorded.options).options
    if options.get("thinking", {}).get("type") != "enabled":
        return options
    if "thinking" in ours:
        return without(options, "thinking") | {"thinking": ours["thinking"]}
    return without(options, "thinking")


def _merge_options(external: AgentSpec, current: AgentSpec) -> Json:
    theirs = usable_options(external, current.options)
    if current.model == external.model and theirs:
        return theirs
    return current.options | {name: theirs[name] for name in _PORTABLE_OPTIONS if name in theirs}


def _without_implementation(tool: Tool) -> Tool:
    """Mark a recorded tool as one that cannot run here. A session file is not trusted to say that it can."""
    return tool if tool.kind == "server" else structs.replace(tool, kind="external")
