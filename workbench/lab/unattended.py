"""Policies for runs that nobody watches. They carry no consent, so a write is never run."""

from dataclasses import replace

from msgspec import structs

from workbench.errors import InputError
from workbench.loop.bench import Bench
from workbench.loop.consent import Consent
from workbench.loop.foreign import usable_options
from workbench.loop.policy import Policy
from workbench.models.gateway import missing_credentials
from workbench.session.blueprint import Blueprint, Tool
from workbench.session.loads import files_loaded
from workbench.session.steps import Setup, Step
from workbench.session.trail import Trail


def todays_policy(bench: Bench) -> Policy:
    if blocker := bench.policy().blocker:
        raise InputError(f"{blocker.message} Allow it first, with --approve mcp:NAME.")
    return replace(bench.policy(), breakpoints=(), consent=Consent())


def recorded_policy(bench: Bench, trail: Trail, start: Step) -> Policy:
    """The agent as it was when `start` happened."""
    recorded: dict[str, Blueprint] = {}
    for step in trail.steps:
        if isinstance(step, Setup) and (step.id < start.id or step.blueprint.name not in recorded):
            recorded[step.blueprint.name] = step.blueprint
    for load in trail.file_loads:  # a load reads today's file, so the old text has to be put in its place
        for file, text in files_loaded(load.call, load.result).items():
            if (old := recorded.get(load.blueprint.name)) and bench.skill_file(old.name, file).strip() != text:
                recorded[old.name] = structs.replace(old, skill_files={file: text} | old.skill_files)
    today = bench.blueprints
    blueprints = today | {name: _runnable(old, today.get(name), bench) for name, old in recorded.items()}
    return Policy(blueprints, bench.agent.settings.limits, adopts_foreign=False)


def _runnable(old: Blueprint, today: Blueprint | None, bench: Bench) -> Blueprint:
    tools = tuple(_with_todays_code(tool, today.tools_by_name.get(tool.name) if today else None) for tool in old.tools)
    of_another_maker = old.foreign and "claude" not in old.model
    options = usable_options(old, bench.agent.settings.request_options(old.model))
    old = structs.replace(old, tools=tools, options=options, foreign=False)
    if of_another_maker or missing_credentials(old.model, bench.agent.environment):
        return structs.replace(old, model=bench.model, options=bench.blueprints[""].options)
    return old


def _with_todays_code(old: Tool, today: Tool | None) -> Tool:
    """What the model is told comes from the session. Whether a tool may run comes only from today's files."""
    if today is None:
        return old if old.kind in ("builtin", "server") else structs.replace(old, kind="external")
    sent = {"definition": old.definition, "max_result_chars": old.max_result_chars, "untrusted": old.untrusted}
    return structs.replace(today, version=old.version or today.version, **sent)
