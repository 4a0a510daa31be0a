"""What is wrong with an agent, found without asking a model. A rule that fires on a good agent is a bug."""

from collections.abc import Iterator

from msgspec import structs

from workbench.agent.files import Problem
from workbench.lab.lint.mentions import missing_files, missing_tools
from workbench.lab.lint.settings import dangling_names
from workbench.lab.lint.skills import skill_problems
from workbench.lab.lint.tools import tool_problems
from workbench.loop.runtime import AgentRuntime


def lint(runtime: AgentRuntime) -> list[Problem]:
    """Every problem of an agent and its sub-agents, in order of file and line. Refresh the runtime first."""
    found = runtime.problems
    # The runtime holds the last good version of a broken file, so findings in it would not match what is on disk.
    broken = {problem.path for problem in found if problem.fatal}
    loaded = runtime.toolboxes.keys() & runtime.specs.keys()  # they differ while a reload is under way
    findings = (problem for name in loaded for problem in _findings(runtime, name))
    return sorted({*found, *(problem for problem in findings if problem.path not in broken)})


def _findings(runtime: AgentRuntime, name: str) -> Iterator[Problem]:
    agent, toolbox, spec = runtime.agent_named(name), runtime.toolboxes[name], runtime.specs[name]
    yield from tool_problems(agent, spec)
    yield from dangling_names(agent, toolbox, spec)
    in_text = [*skill_problems(agent), *missing_files(agent)]
    if toolbox.complete:
        in_text += missing_tools(agent, spec, runtime.specs.values())
    yield from (structs.replace(problem, path=agent.path_prefix + problem.path) for problem in in_text)
