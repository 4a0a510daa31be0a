"""Continuing another program's run with the current agent."""

import re

from msgspec import structs

from workbench.agent.settings import Settings
from workbench.providers.anthropic.messages import spec_from_request
from workbench.session.blocks import without
from workbench.session.spec import AgentSpec, Tool
from workbench.util.json_fields import Json

_AVAILABLE_MODEL = re.compile(r"claude-([a-z]+-([5-9]|4-[6-9])|haiku-4-5)\b")  # old transcripts name retired models
_PORTABLE_OPTIONS = ("stop_sequences", "inference_geo")  # these mean the same to every model


def merge_specs(external: AgentSpec, current: AgentSpec, model_settings: Settings | None) -> AgentSpec:
    """Fill in what the current agent lacks from the other program's: the prompt, tools and request options.

    Given `model_settings`, the other program's model is kept too, if it is still available.
    """
    if model_settings and current.model != external.model and _AVAILABLE_MODEL.match(external.model):
        current = structs.replace(current, model=external.model, options=model_settings.request_options(external.model))
    borrowed = tuple(_without_implementation(tool) for tool in external.tools if tool.name not in current.tools_by_name)
    return structs.replace(
        current,
        prompt=current.prompt if current.system else external.prompt,
        tools=current.tools + borrowed,
        options=_merge_options(external, current),
    )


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
