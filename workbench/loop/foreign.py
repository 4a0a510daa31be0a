"""Going on from another program's run with today's agent."""

import re
from collections.abc import Callable

from msgspec import structs

from workbench.formats.anthropic_messages import blueprint_of
from workbench.session.blocks import without
from workbench.session.blueprint import Blueprint, Json, Tool

_IN_SERVICE = re.compile(r"claude-([a-z]+-([5-9]|4-[6-9])|haiku-4-5)\b")  # old transcripts name retired models
_PORTABLE = ("stop_sequences", "inference_geo")  # options that mean the same to every model


def adopt(foreign: Blueprint, today: Blueprint, options_for: Callable[[str], Json] | None) -> Blueprint:
    """What today's agent lacks comes from the other program. With `options_for`, so may the model."""
    if options_for and today.model != foreign.model and _IN_SERVICE.match(foreign.model):
        today = structs.replace(today, model=foreign.model, options=options_for(foreign.model))
    borrowed = tuple(_inert(tool) for tool in foreign.tools if tool.name not in today.tools_by_name)
    prompt = today.prompt if today.system else foreign.prompt
    return structs.replace(today, prompt=prompt, tools=today.tools + borrowed, options=_options(foreign, today))


def _options(foreign: Blueprint, today: Blueprint) -> Json:
    theirs = usable_options(foreign, today.options)
    if today.model == foreign.model and theirs:
        return theirs
    return today.options | {name: theirs[name] for name in _PORTABLE if name in theirs}


def usable_options(recorded: Blueprint, ours: Json) -> Json:
    """The harmless ones: a file must not name a URL for the API to call.

    A thinking budget wants back thinking that cannot be sent, so our own kind of thinking takes its place.
    """
    options = blueprint_of(recorded.options).options
    if options.get("thinking", {}).get("type") != "enabled":
        return options
    return without(options, "thinking") | {name: ours[name] for name in ours.keys() & {"thinking"}}


def _inert(tool: Tool) -> Tool:
    """A file may say what the model was told of a tool, but never that something here runs it."""
    return tool if tool.kind == "server" else structs.replace(tool, kind="external")
