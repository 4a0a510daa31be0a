"""Going on from another program's run with today's agent."""

import re
from collections.abc import Callable

from msgspec import structs

from workbench.providers.anthropic.messages import spec_of
from workbench.session.blocks import without
from workbench.session.spec import AgentSpec, Tool
from workbench.util.json_fields import Json

_IN_SERVICE = re.compile(r"claude-([a-z]+-([5-9]|4-[6-9])|haiku-4-5)\b")  # old transcripts name retired models
_PORTABLE = ("stop_sequences", "inference_geo")  # options that mean the same to every model


def merge_specs(external: AgentSpec, current: AgentSpec, options_for: Callable[[str], Json] | None) -> AgentSpec:
    """What today's agent lacks comes from the other program. With `options_for`, so may the model."""
    if options_for and current.model != external.model and _IN_SERVICE.match(external.model):
        current = structs.replace(current, model=external.model, options=options_for(external.model))
    borrowed = tuple(_inert(tool) for tool in external.tools if tool.name not in current.tools_by_name)
    prompt = current.prompt if current.system else external.prompt
    return structs.replace(current, prompt=prompt, tools=current.tools + borrowed, options=_options(external, current))


def _options(external: AgentSpec, current: AgentSpec) -> Json:
    theirs = usable_options(external, current.options)
    if current.model == external.model and theirs:
        return theirs
    return current.options | {name: theirs[name] for name in _PORTABLE if name in theirs}


def usable_options(recorded: AgentSpec, ours: Json) -> Json:
    """The harmless ones: a file must not name a URL for the API to call.

    A thinking budget wants back thinking that cannot be sent, so our own kind of thinking takes its place.
    """
    options = spec_of(recorded.options).options
    if options.get("thinking", {}).get("type") != "enabled":
        return options
    return without(options, "thinking") | {name: ours[name] for name in ours.keys() & {"thinking"}}


def _inert(tool: Tool) -> Tool:
    """A file may say what the model was told of a tool, but never that something here runs it."""
    return tool if tool.kind == "server" else structs.replace(tool, kind="external")
