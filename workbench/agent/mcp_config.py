""".mcp.json: the MCP servers that an agent folder names."""

import json
import re
import shlex
from typing import NamedTuple

import msgspec
from msgspec import Struct

from workbench.agent.environment import Environment
from workbench.agent.files import BrokenFile, Problem, line_of
from workbench.util.redaction import Masker

_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
_COMMENT_OR_LAST_COMMA = re.compile(r"(?:^|\s)(?://|/\*|#)|,\s*[}\]]")


class ServerConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One entry of .mcp.json: a command to start, or a URL to connect to."""

    type: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False

    def __str__(self) -> str:
        """The entry as the user is asked to agree to it. Variables stay unexpanded, so no secret shows."""
        if self.url:
            return " ".join([self.url, *(f"[{name}: {_shown(name, value)}]" for name, value in self.headers.items())])
        return shlex.join(
            [*(f"{name}={_shown(name, value)}" for name, value in self.env.items()), self.command, *self.args]
        )

    @property
    def variables(self) -> set[str]:
        """The names of the variables that the entry refers to."""
        return variables_in(str(self))

    def unset_variables(self, environment: Environment) -> list[str]:
        """The variables that the entry refers to which have neither a value nor a default."""
        references = _VARIABLE.finditer(str(self))
        required = {reference["name"] for reference in references if reference["default"] is None}
        return sorted(name for name in required if name not in environment)

    def expanded(self, environment: Environment) -> "ServerConfig":
        """A copy with its variables filled in. A reference with no value and no default stays as it is written."""

        def value_of(reference: re.Match[str]) -> str:
            if reference["default"] is None:
                return environment.get(reference["name"], reference[0])
            return environment.get(reference["name"]) or reference["default"]

        def expand(text: str) -> str:
            return _VARIABLE.sub(value_of, text)

        return ServerConfig(
            type=self.type,
            command=expand(self.command),
            args=tuple(map(expand, self.args)),
            env={name: expand(value) for name, value in self.env.items()},
            url=expand(self.url),
            headers={name: expand(value) for name, value in self.headers.items()},
        )


def variables_in(text: str) -> set[str]:
    return {reference["name"] for reference in _VARIABLE.finditer(text)}


def _shown(name: str, value: str) -> str:
    """A header's or variable's value, masked if it is a secret that the file spells out."""
    return value if _VARIABLE.search(value) else Masker({name: value}).text(value)


def line_of_server(text: str, name: str) -> int:
    return line_of(text, re.compile(rf'"{re.escape(name)}"\s*:'))


class ServerFile(NamedTuple):
    """What a .mcp.json holds."""

    servers: dict[str, ServerConfig]  # the enabled ones, by name
    problems: tuple[Problem, ...] = ()  # one for each entry that cannot be run


def parse_servers(text: str, path: str) -> ServerFile:
    """Read a .mcp.json, with or without its "mcpServers" wrapper, which a plugin's leaves out."""
    try:
        config = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        message = f"not valid JSON: {getattr(error, 'msg', error)}"
        if _COMMENT_OR_LAST_COMMA.search(text):
            message += ". JSON allows no comment, and no comma before } or ]"
        raise BrokenFile(path, getattr(error, "lineno", 1), message) from None
    entries = config.get("mcpServers", config) if isinstance(config, dict) else None
    if not isinstance(entries, dict):
        raise BrokenFile(path, 1, 'expected {"mcpServers": {NAME: {"command": ...}}}')
    servers = {}
    problems = []
    for name, entry in entries.items():
        if name == "$schema" or (isinstance(entry, dict) and entry.get("disabled") is True):
            continue
        try:
            servers[name] = _server(entry)
        except ValueError as error:
            reason = str(error).replace("`$.", "`")
            problems.append(Problem(path, line_of_server(text, name), f"the server {name}: {reason}. It is left out"))
    return ServerFile(servers, tuple(problems))


def _server(entry: object) -> ServerConfig:
    server = msgspec.convert(entry, ServerConfig)
    if bool(server.command) == bool(server.url):
        raise ValueError("it needs either a command or a url")
    if server.type.lower() not in ("", "stdio", "http", "streamable-http", "sse"):
        raise ValueError(f"the type {server.type} is not stdio, http or sse")
    return server
