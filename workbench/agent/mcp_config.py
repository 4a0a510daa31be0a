""".mcp.json: the MCP servers that an agent folder names, and whether the user has let them start."""

import hashlib
import json
import os
import re
import shlex
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.agent.environment import Environment
from workbench.agent.files import BrokenFile, line_of
from workbench.errors import WorkbenchError

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class Server(Struct, frozen=True, kw_only=True, omit_defaults=True):
    type: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}

    def __str__(self) -> str:
        """All that the user consents to. Variables stay unexpanded, so no secret shows."""
        if self.url:
            return " ".join([self.url, *(f"[{name}: {value}]" for name, value in self.headers.items())])
        return shlex.join([*(f"{name}={value}" for name, value in self.env.items()), self.command, *self.args])

    def unset_variables(self, environment: Environment) -> list[str]:
        found = _VARIABLE.finditer(str(self))
        return sorted({each[1] for each in found if each[1] not in environment and each[2] is None})

    def expanded(self, environment: Environment) -> "Server":
        def value_of(found: re.Match[str]) -> str:
            default = found[0] if found[2] is None else found[2]
            return environment.get(found[1], default) or found[2] or ""

        def expand(text: str) -> str:
            return _VARIABLE.sub(value_of, text)

        return Server(
            type=self.type,
            command=expand(self.command),
            args=tuple(map(expand, self.args)),
            env={name: expand(value) for name, value in self.env.items()},
            url=expand(self.url),
            headers={name: expand(value) for name, value in self.headers.items()},
        )


class _Config(Struct, rename="camel"):
    mcp_servers: dict[str, Server]


def parse_servers(text: str, path: str) -> dict[str, Server]:
    try:
        servers = msgspec.convert(json.loads(text), _Config).mcp_servers if text.strip() else {}
    except json.JSONDecodeError as error:
        raise BrokenFile(path, error.lineno, f"not valid JSON: {error.msg}") from None
    except (msgspec.ValidationError, RecursionError) as error:
        raise BrokenFile(path, 1, str(error)) from None
    for name, server in servers.items():
        if bool(server.command) == bool(server.url):
            raise BrokenFile(path, line_of(text, f'"{name}"'), f"the server {name} needs either a command or a url")
        if server.type.lower() not in ("", "stdio", "http", "streamable-http", "sse"):
            raise BrokenFile(path, line_of(text, server.type), f"the type {server.type} is not stdio, http or sse")
    return servers


def _trust_mark(folder: Path, server: Server) -> Path:
    """Kept outside the agent folder, which could otherwise arrive already trusted."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    digest = hashlib.sha256(json.dumps([str(folder), msgspec.to_builtins(server)]).encode()).hexdigest()
    return home / "workbench" / "trusted" / digest


def is_trusted(folder: Path, server: Server) -> bool:
    return _trust_mark(folder, server).exists()


def trust(folder: Path, server: Server) -> None:
    """Remember that this very entry may start in this folder."""
    mark = _trust_mark(folder, server)
    try:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:
        raise WorkbenchError(f"Cannot remember that in {mark.parent}: {error.strerror}.") from error
