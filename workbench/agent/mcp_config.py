""".mcp.json: the MCP servers that an agent folder names."""

import json
import re
import shlex

import msgspec
from msgspec import Struct

from workbench.agent.environment import Environment
from workbench.agent.files import BrokenFile, line_of
from workbench.util.redaction import Masker

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class ServerConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    type: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False

    def __str__(self) -> str:
        """All that the user consents to. Variables stay unexpanded, so no secret shows."""
        if self.url:
            return " ".join([self.url, *(f"[{name}: {_shown(name, value)}]" for name, value in self.headers.items())])
        return shlex.join(
            [*(f"{name}={_shown(name, value)}" for name, value in self.env.items()), self.command, *self.args]
        )

    def unset_variables(self, environment: Environment) -> list[str]:
        found = _VARIABLE.finditer(str(self))
        return sorted({each[1] for each in found if each[1] not in environment and each[2] is None})

    def expanded(self, environment: Environment) -> "ServerConfig":
        def value_of(found: re.Match[str]) -> str:
            default = found[0] if found[2] is None else found[2]
            return environment.get(found[1], default) or found[2] or ""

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


def _shown(name: str, value: str) -> str:
    return value if _VARIABLE.search(value) else Masker({name: value}).text(value)


def line_of_server(text: str, name: str) -> int:
    return line_of(text, re.compile(rf'"{re.escape(name)}"\s*:'))


def parse_servers(text: str, path: str) -> dict[str, ServerConfig]:
    try:
        config = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise BrokenFile(path, getattr(error, "lineno", 1), f"not valid JSON: {getattr(error, 'msg', error)}") from None
    entries = config.get("mcpServers") if isinstance(config, dict) else None
    if config and not isinstance(entries, dict):
        raise BrokenFile(path, 1, 'expected {"mcpServers": {NAME: {"command": ...}}}')
    servers = {}
    for name, entry in (entries or {}).items():
        try:
            servers[name] = _server(entry)
        except ValueError as error:
            reason = str(error).replace("`$.", "`")
            raise BrokenFile(path, line_of_server(text, name), f"the server {name}: {reason}") from None
    return {name: server for name, server in servers.items() if not server.disabled}


def _server(entry: object) -> ServerConfig:
    server = msgspec.convert(entry, ServerConfig)
    if bool(server.command) == bool(server.url):
        raise ValueError("it needs either a command or a url")
    if server.type.lower() not in ("", "stdio", "http", "streamable-http", "sse"):
        raise ValueError(f"the type {server.type} is not stdio, http or sse")
    return server
