"""Environment variables: the one that names the upstream server, and those that point a program at the proxy."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from workbench.errors import InputError

ANTHROPIC = "https://api.anthropic.com"
LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")

# Claude Code gives up on a silent request. These are the longest waits that it can be told to accept.
_LONG_TIMEOUTS = {
    "API_TIMEOUT_MS": "86400000",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "1800000",
    "API_FORCE_IDLE_TIMEOUT": "0",
}
_HTTP_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def upstream_of(environment: Mapping[str, str]) -> str:
    """The URL that requests are forwarded to. Raises `InputError` where the environment names an unusable one."""
    url = _url_in(environment, "ANTHROPIC_BASE_URL")
    if not url:
        if _url_in(environment, "ANTHROPIC_API_URL") not in ("", ANTHROPIC):  # a gateway's key must not go to Anthropic
            raise InputError(
                "ANTHROPIC_API_URL is set, but attach forwards to ANTHROPIC_BASE_URL. Set that to the same address."
            )
        return ANTHROPIC
    if not _is_base_url(url):
        raise InputError("ANTHROPIC_BASE_URL must be an address such as https://gateway.example.com/anthropic.")
    if "@" in urlsplit(url).netloc:
        raise InputError(
            "ANTHROPIC_BASE_URL has a user name or password in it. Remove that: attach sends only the program's own "
            "credentials."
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


def variables_for(base_url: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that point a program at `base_url`, where its environment is otherwise `environment`."""
    variables = {"ANTHROPIC_BASE_URL": base_url, "ANTHROPIC_API_URL": base_url}  # LangChain prefers the second
    variables |= _LONG_TIMEOUTS
    if any(value for name, value in environment.items() if name.lower() in _HTTP_PROXY_VARIABLES):
        variables["NO_PROXY"] = variables["no_proxy"] = _no_proxy_with_loopback(environment)
    return variables


def _no_proxy_with_loopback(environment: Mapping[str, str]) -> str:
    hosts: list[str] = []
    for name in ("no_proxy", "NO_PROXY"):
        hosts += environment.get(name, "").replace(",", " ").split()
    if "*" in hosts:
        return "*"
    return ",".join(dict.fromkeys([*hosts, LOOPBACK]))
