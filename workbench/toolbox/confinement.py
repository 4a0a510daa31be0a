"""Which of an agent's tools its settings put in the sandbox."""

from msgspec import structs

from workbench.agent.folder import Agent
from workbench.session.spec import Tool
from workbench.toolbox.shell_tools import is_shell_tool, shell_tools_of


def asks_for_sandbox(agent: Agent) -> bool:
    """Whether any of its tools should be confined."""
    settings = agent.settings
    return settings.sandbox or any(each.sandbox for each in settings.tools.values()) or bool(shell_tools_of(agent))


def confines_every_tool(agent: Agent) -> bool:
    """Whether no Python tool may run outside, so that even listing them should happen in the sandbox."""
    return agent.settings.sandbox and not any(each.sandbox is False for each in agent.settings.tools.values())


def wants_sandbox(agent: Agent, tool: Tool) -> bool:
    if tool.kind != "python":
        return False
    if is_shell_tool(tool):
        return True
    own = agent.settings.tools.get(tool.name)
    return agent.settings.sandbox if own is None or own.sandbox is None else own.sandbox


def with_confinement(agent: Agent, tool: Tool, *, has_sandbox: bool) -> Tool:
    """Settle where a tool runs. If it should be confined and cannot be, none of its code runs without approval."""
    if not wants_sandbox(agent, tool):
        return structs.replace(tool, sandbox=False) if tool.sandbox else tool
    if not has_sandbox:
        return structs.replace(tool, sandbox=False, lacks_sandbox=True, read_only=False, dry_run="")
    return structs.replace(tool, sandbox=True)


def settings_without_effect(agent: Agent, tools: list[Tool]) -> list[str]:
    """A message for each `tools.NAME.sandbox` that cannot be followed."""
    messages = []
    for tool in tools:
        own = agent.settings.tools.get(tool.name)
        if own and own.sandbox is not None and own.sandbox != wants_sandbox(agent, tool):
            reason = "only Python tools can be sandboxed" if own.sandbox else "built-in tools are always sandboxed"
            messages.append(f"tools.{tool.name}.sandbox has no effect: {reason}")
    return messages
