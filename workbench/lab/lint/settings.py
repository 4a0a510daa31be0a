"""Entries of workbench.toml and options of `@tool` that name nothing, and so would silently do nothing."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from workbench.agent.files import Problem
from workbench.agent.folder import Agent
from workbench.agent.toml import line_of_key
from workbench.lab.lint.wording import did_you_mean
from workbench.session.api_rules.blocks import safe_name
from workbench.session.spec import LOAD_SKILL, READ_RESULT, AgentSpec, Tool
from workbench.toolbox.box import Toolbox


def dangling_names(agent: Agent, toolbox: Toolbox, spec: AgentSpec) -> Iterator[Problem]:
    """Find settings that name a skill, tool or function that does not exist.

    While a skill or a tool has failed to load, names of that kind are not checked, since they may be its own.
    """
    path = agent.scan.settings or ""

    def in_settings_file(keys: tuple[str, ...], message: str) -> Problem:
        return Problem(agent.path_prefix + path, line_of_key(agent.text(path), keys), message)

    if all(skill in agent.parsed for skill in agent.scan.skills):
        for name in agent.settings.skills.keys() - spec.skills_by_name.keys():
            yield in_settings_file(
                ("skills", name), f"there is no skill {name}{did_you_mean(name, spec.skills_by_name)}"
            )
    if not toolbox.complete:
        return
    names = {LOAD_SKILL, READ_RESULT, *(tool.name for tool in toolbox.tools)}
    names.update(safe_name(inner.folder.name) for inner in agent.agents)
    names.update(str(each.get("name")) for each in agent.settings.server_tools)
    for name in agent.settings.tools.keys() - names:
        yield in_settings_file(("tools", name), f"there is no tool {name}{did_you_mean(name, names)}")
    for pattern in agent.settings.allow_tools:
        if not any(fnmatchcase(name, pattern) for name in names):
            message = f"allow_tools has {pattern}, which matches no tool{did_you_mean(pattern, names)}"
            yield in_settings_file(("allow_tools",), message)
    for tool in spec.tools:
        for key, message in _dangling_options(tool, toolbox, spec):
            if tool.name in agent.settings.tools and key in agent.settings.tools[tool.name].given:
                yield in_settings_file(("tools", tool.name, key), message)
            else:
                yield Problem(tool.path, tool.line, message)


def _dangling_options(tool: Tool, toolbox: Toolbox, spec: AgentSpec) -> Iterator[tuple[str, str]]:
    """The options of a tool that cannot work, each as its key and a message."""
    others = spec.tools_by_name.keys() - {tool.name} if tool.requires else set()
    for name in set(tool.requires) - others:
        message = f"{tool.name} can never run: it requires {name}, and the agent has no such other tool"
        yield "requires", message + did_you_mean(name, others)
    if tool.dry_run and tool.kind != "python":
        yield "dry_run", f"{tool.name} is not a Python tool, so it cannot have a dry run"
    elif tool.dry_run and tool.dry_run not in toolbox.functions:
        message = f"the dry run of {tool.name} is {tool.dry_run}, but no file in tools/ has that function"
        yield "dry_run", message + did_you_mean(tool.dry_run, toolbox.functions)
