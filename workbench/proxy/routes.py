"""Where each request goes: to the server that the program would have asked without the proxy, and to no other.

Each kind of program is given a base URL of its own, so the path shows whose key a request carries.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from workbench.agent.env_file import expand, parse_env
from workbench.agent.environment import DEFAULT_BASE_URLS
from workbench.agent.files import BrokenFile
from workbench.errors import InputError
from workbench.providers.formats import format_for_path
from workbench.proxy.environment import CODEX_ROUTE, LANGCHAIN_ROUTE, OPENAI_ROUTE, env_file_lines
from workbench.proxy.requests import keys_in
from workbench.util.text import one_line

ANTHROPIC = DEFAULT_BASE_URLS["ANTHROPIC_BASE_URL"]
OPENAI = DEFAULT_BASE_URLS["OPENAI_BASE_URL"]
CHATGPT = "https://chatgpt.com/backend-api/codex"  # where Codex goes after a login with ChatGPT

# By route: the variables that name its server, the one that wins first.
_URL_VARIABLES = {
    OPENAI_ROUTE: ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    LANGCHAIN_ROUTE: ("OPENAI_API_BASE", "OPENAI_BASE_URL"),
}
_ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_OPENAI_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY")
# How the keys that each provider issues begin. Others' begin with `sk-` too; OpenAI's older ones have a mark inside.
_ISSUED_BY_ANTHROPIC = re.compile(r"sk-ant-")
_ISSUED_BY_OPENAI = re.compile(r"sk-(proj-|svcacct-|admin-|.*T3BlbkFJ)")


class Destination(NamedTuple):
    url: str  # the server's base URL
    target: str  # the path after it, with the query
    http_proxy: str = ""  # one that the program would have used, where it is not the system's


class Routes:
    """`anthropic_url` is empty in a replay, which asks for no destination."""

    def __init__(self, anthropic_url: str, environment: Mapping[str, str], folder: Path) -> None:
        self._anthropic_url = anthropic_url
        self._environment = dict(environment)
        self._env_file = folder / ".env"
        self._from_env_file = _read_env_file(folder)

    @property
    def named_urls(self) -> dict[str, str]:
        """The servers that the user's variables name, by variable."""
        named = {name: _url_in(self._environment, name) for name in _URL_VARIABLES[OPENAI_ROUTE]}
        return {name: url for name, url in named.items() if _is_base_url(url)} | {
            "ANTHROPIC_BASE_URL": self._anthropic_url
        }

    def destination(self, target: str, headers: Mapping[str, str], codex_server: str = "") -> Destination:
        """Where to forward a request. Raises `InputError` if it is not known that its key is meant for that server.

        `codex_server` is the one that the settings of the Codex that sent it name, if any.
        """
        route, _, rest = target.removeprefix("/").partition("/")
        route = route.partition("?")[0]
        if route not in (OPENAI_ROUTE, LANGCHAIN_ROUTE, CODEX_ROUTE):
            if "x-claude-code-session-id" not in headers:  # Claude Code reads no .env
                self._check_env_file(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), self._anthropic_url)
            self._check_provider(target, headers, self._anthropic_url, is_openai=False)
            if self._anthropic_url == ANTHROPIC and not _url_in(self._environment, "ANTHROPIC_BASE_URL"):
                _require_issued_key(headers, _ISSUED_BY_ANTHROPIC, "ANTHROPIC_BASE_URL", ANTHROPIC)
            return Destination(self._anthropic_url, target)
        url = self._codex_url(headers, codex_server) if route == CODEX_ROUTE else self._openai_url(route, headers)
        self._check_provider(target, headers, url, is_openai=True)
        http_proxy = self._environment.get("OPENAI_PROXY", "") if route == LANGCHAIN_ROUTE else ""
        if rest.startswith("v1/"):
            return Destination(url, rest.removeprefix("v1"), http_proxy)
        return Destination(url.removesuffix("/v1"), f"/{rest}", http_proxy)

    def _openai_url(self, route: str, headers: Mapping[str, str]) -> str:
        own, other = _URL_VARIABLES[route]
        if url := _url_in(self._environment, own):
            return checked_url(own, url)
        if url := _url_in(self._environment, other):
            # Some libraries read both variables. A program that reads only its own would have gone elsewhere.
            if not self._has_users_openai_key(headers):
                raise InputError(
                    f"A request was not sent: the program reads {own}, which is not set, and its key is not "
                    f"OPENAI_API_KEY, so it may not be meant for {other}. Set {own} to the program's server, "
                    "and attach again."
                )
            return checked_url(other, url)
        self._check_env_file((own, other), OPENAI)
        _require_issued_key(headers, _ISSUED_BY_OPENAI, own, OPENAI)
        return OPENAI

    def _has_users_openai_key(self, headers: Mapping[str, str]) -> bool:
        key = self._environment.get("OPENAI_API_KEY") or self._from_env_file.get("OPENAI_API_KEY")
        return keys_in(headers) == [key]

    def _codex_url(self, headers: Mapping[str, str], server: str) -> str:
        """Codex ignores OPENAI_BASE_URL, so that counts only for the key which is set together with it."""
        if server:
            return checked_url("Codex's base URL", server)
        if "chatgpt-account-id" in headers:
            return CHATGPT
        if self._has_users_openai_key(headers) and len(self.named_urls) > 1:
            return self._openai_url(OPENAI_ROUTE, headers)
        return OPENAI

    def _check_env_file(self, names: tuple[str, ...], url: str) -> None:
        """The proxy's variables hide those of the program's .env, whose key may be meant for another server."""
        if any(_url_in(self._environment, name) for name in names):
            return
        for name in names:
            wanted = _url_in(self._from_env_file, name)
            if wanted not in ("", url):
                raise InputError(
                    f"{self._env_file} sets {name} to {one_line(_server_of(wanted))}, and a folder cannot choose where "
                    f"your key goes. Set {name} yourself, to the server that you want, and attach again."
                )

    def _check_provider(self, target: str, headers: Mapping[str, str], url: str, *, is_openai: bool) -> None:
        """Refuse a request that was sent to one provider's base URL, and has the other's format or key."""
        wire_format = format_for_path(target.partition("?")[0])
        has_other_format = wire_format is not None and (wire_format.name != "messages") != is_openai
        own, other = (_OPENAI_KEYS, _ANTHROPIC_KEYS) if is_openai else (_ANTHROPIC_KEYS, _OPENAI_KEYS)
        other_keys = set(map(self._environment.get, other)) - set(map(self._environment.get, own))
        if not has_other_format and other_keys.isdisjoint(keys_in(headers)):
            return
        used, right = "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"
        if is_openai:
            used, right = right, used
        if _server_of(url) != _server_of(self.named_urls.get(right, "")):  # one gateway may serve both
            raise InputError(
                f"A request for the other provider came through the proxy's {used}. It was not sent, since its key "
                f"would go to {_server_of(url)}. Give the program the proxy's {right}."
            )


def upstream_of(environment: Mapping[str, str]) -> str:
    """The server for the Messages API. Raises `InputError` where the environment names an unusable one."""
    url = _url_in(environment, "ANTHROPIC_BASE_URL")
    upstream = checked_url("ANTHROPIC_BASE_URL", url) if url else ANTHROPIC
    if _url_in(environment, "ANTHROPIC_API_URL") not in ("", upstream):  # its key must not go to the other server
        raise InputError(
            "ANTHROPIC_API_URL is set, but attach forwards to ANTHROPIC_BASE_URL. Set that to the same address."
        )
    return upstream


def _require_issued_key(headers: Mapping[str, str], shape: re.Pattern[str], variable: str, default_url: str) -> None:
    """With its variable unset, a program falls back on a URL of its own. Only the key can show which."""
    keys = keys_in(headers)
    if not keys or not all(map(shape.match, keys)):
        raise InputError(
            f"A request was not sent: it has no key that {_server_of(default_url)} issued, so it may be meant for "
            f"another server. Set {variable} to the program's server, and attach again."
        )


def checked_url(name: str, url: str) -> str:
    if not _is_base_url(url):
        raise InputError(f"{name} must be an address such as https://gateway.example.com/api.")
    if "@" in urlsplit(url).netloc:
        raise InputError(
            f"{name} has a user name or password in it. Remove that: attach sends only the program's own credentials."
        )
    return url


def _url_in(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name, "").strip().rstrip("/")


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_server = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_server and parts.scheme in ("http", "https") and not parts.query and not parts.fragment


def _server_of(url: str) -> str:
    """A URL's host and port, which hold no secret."""
    return urlsplit(url).netloc.rpartition("@")[2] if _is_base_url(url) else "another server"


def _read_env_file(folder: Path) -> dict[str, str]:
    """The base URLs in a program's .env, and its key for OpenAI's formats."""
    lines = [line for line in env_file_lines(folder) if re.search("_BASE|_URL|OPENAI_API_KEY", line)]
    variables: dict[str, str] = {}
    with suppress(BrokenFile):
        variables = {name: value.expanded for name, value in expand(parse_env("\n".join(lines), ".env")).items()}
    return variables
