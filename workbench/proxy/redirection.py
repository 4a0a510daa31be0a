"""Pointing a program at the proxy: its variables and, for Claude Code and Codex, its command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from workbench.proxy.claude_settings import base_url_settings, takes_our_settings, upstream_with, with_base_url
from workbench.proxy.codex import CodexSetup, is_codex
from workbench.proxy.codex_stand_in import path_with_stand_in
from workbench.proxy.environment import placeholder_keys, variables_for
from workbench.proxy.routes import Routes, upstream_of


class Redirection:
    """Knows where a program would send its requests, and how to make it send them to the proxy.

    Creating one reads the programs' settings, and raises `InputError` if the command cannot be redirected safely.
    """

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], folder: Path, *, replaying: bool
    ) -> None:
        self._command = command
        self._environment = environment
        self._folder = folder
        self._replaying = replaying
        self._claude_settings = base_url_settings(folder, environment)
        self._overrides_settings = bool(self._claude_settings) and takes_our_settings(command)
        self._codex = CodexSetup.read(command, environment) if is_codex(command) else None
        self.upstream = self._choose_upstream()  # the server for the Messages API
        self.routes = Routes(self.upstream, environment, folder)

    def _choose_upstream(self) -> str:
        if self._replaying:
            return ""
        if self._overrides_settings:
            return upstream_with(self._claude_settings, self._environment)
        return upstream_of(self._environment)

    @property
    def warning(self) -> str:
        """Names the file that would take Claude Code past the proxy, if there is one."""
        return self._claude_settings[0].warning if self._claude_settings and not self._overrides_settings else ""

    @property
    def waits_for_typing(self) -> bool:
        """Whether the command is a coding agent, which in a terminal sends nothing until its user has typed."""
        return is_codex(self._command) or takes_our_settings(self._command)

    def variables(self, base_url: str) -> dict[str, str]:
        return variables_for(base_url, self._environment, replaying=self._replaying)

    def command_and_environment(self, base_url: str, private_folder: Path) -> tuple[list[str], dict[str, str]]:
        """How to start the program. Files that it needs are written into `private_folder`."""
        command = list(self._command)
        environment = {**self._environment, **self.variables(base_url)}
        if self._replaying:
            environment |= placeholder_keys(self._environment, self._folder)
        if self._overrides_settings:
            command = with_base_url(command, base_url, private_folder)
        elif self._codex:
            command, environment = self._codex.redirected(command, environment)
        elif "PATH" in environment:
            environment["PATH"] = path_with_stand_in(environment, private_folder)
        return command, environment
