"""Who may use the proxy: only a program that was given its whole base URL, whose path is a secret.

Codex sends the same secret in a header. Any local process can reach a port on loopback, and if no secret were asked
for, it could read a replay's recording, or write into the session.
"""

import fcntl
import hmac
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from workbench.errors import InputError
from workbench.util.state import state_folder

SECRET_HEADER = "X-Workbench-Secret"
PROJECT_HEADER = "OpenAI-Project"  # it can carry the secret too, as TOKEN/PROJECT

_SECRET_BYTES = 16
_USER_KEY_BYTES = 32


def url_secret(port: int) -> str:
    """The secret for a proxy on this port: new each time for port 0, and otherwise the same from run to run."""
    if port == 0:
        return secrets.token_hex(_SECRET_BYTES)
    path = state_folder() / "attach.key"
    try:
        user_key = _read_or_create_key(path)
    except OSError as error:
        raise InputError(
            f"--port needs a key in {path}, which cannot be opened: {error.strerror}. "
            "Leave out --port, or set XDG_STATE_HOME to a folder that you can write to."
        ) from None
    return hmac.digest(user_key, f"port {port}".encode(), "sha256")[:_SECRET_BYTES].hex()


def _read_or_create_key(path: Path) -> bytes:
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # two runs that start together must end up with the same key
        if os.fstat(file.fileno()).st_mode & 0o077:
            raise InputError(f"{path} is open to other users. Delete it, and the next run makes a new key.")
        key = file.read()
        if len(key) < _USER_KEY_BYTES:  # a new file, or one whose write was cut short
            key = secrets.token_bytes(_USER_KEY_BYTES)
            file.seek(0)
            file.write(key)
        return key


def strip_secret(target: str, secret: str) -> str | None:
    """A request's path and query without the leading secret, or None if they do not begin with it."""
    prefix = f"/{secret}/"
    given = target[: len(prefix)].encode(errors="replace")
    if not hmac.compare_digest(given, prefix.encode()):
        return None
    return "/" + target.removeprefix(prefix)


def codex_token(secret: str, server: str) -> str:
    """What Codex sends in a header: the secret, and the server that it would have asked, if its settings name one."""
    return f"{secret}:{quote(server, safe='')}"


class CodexAccess(NamedTuple):
    headers: list[tuple[str, str]]  # as they would be without the proxy
    server: str


def strip_secret_header(headers: Mapping[str, str], secret: str) -> CodexAccess | None:
    """Take a `codex_token` out of a request's headers. Returns None if none has the secret."""
    kept = []
    server = None
    for name, value in headers.items():
        token, _, own_value = value.partition("/")
        given, _, quoted_server = token.partition(":")
        may_carry_it = name.lower() in (SECRET_HEADER.lower(), PROJECT_HEADER.lower())
        if may_carry_it and hmac.compare_digest(given.encode(errors="replace"), secret.encode()):
            server = unquote(quoted_server)
            if own_value:
                kept.append((name, own_value))
        else:
            kept.append((name, value))
    return None if server is None else CodexAccess(kept, server)
