"""What is wrong with an agent, found without asking a model. A rule that fires on a good agent is a bug."""

from collections.abc import Iterator

from msgspec import structs

from workbench.agent.files import Problem
from workbench.lab.lint.mentions import missing_files, missing_tools
from workbench.lab.lint.settings import dangling_names
from workbench.lab.lint.skills import skill_problems
from workbench.lab.lint.tools import tool_problems
from workbench.loop.bench import Bench


def lint(bench: Bench) -> list[Problem]:
    """Every finding in a refreshed bench and its sub-agents, in order of file and line."""
    found = bench.problems
    broken = {problem.path for problem in found if problem.fatal}  # their last good version is not what is on disk
    loaded = bench.toolboxes.keys() & bench.blueprints.keys()  # they differ while a reload is under way
    findings = (problem for name in loaded for problem in _findings(bench, name))
    return sorted({*found, *(problem for problem in findings if problem.path not in broken)})


def _findings(bench: Bench, name: str) -> Iterator[Problem]:
    agent, toolbox, blueprint = bench.agent_named(name), bench.toolboxes[name], bench.blueprints[name]
    yield from tool_problems(agent, blueprint)
    yield from dangling_names(agent, toolbox, blueprint)
    in_text = [*skill_problems(agent), *missing_files(agent)]
    if toolbox.complete:
        in_text += missing_tools(agent, blueprint, bench.blueprints.values())
    yield from (structs.replace(problem, path=agent.place + problem.path) for problem in in_text)
