"""Where traffic goes, and the variables that send a program's traffic to us."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from workbench.errors import InputError

ANTHROPIC = "https://api.anthropic.com"
LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")

# Claude Code gives up on a silent request. These are the longest waits that it can be told to accept.
_PATIENCE = {"API_TIMEOUT_MS": "86400000", "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "1800000", "API_FORCE_IDLE_TIMEOUT": "0"}


def upstream_of(environment: Mapping[str, str]) -> str:
    url = environment.get("ANTHROPIC_BASE_URL", "").strip().rstrip("/")
    if not url and environment.get("ANTHROPIC_API_URL", "").strip().rstrip("/") not in ("", ANTHROPIC):
        raise InputError(  # or a gateway's key would go to Anthropic
            "ANTHROPIC_API_URL is set, but attach forwards to ANTHROPIC_BASE_URL. Set that to the same address."
        )
    try:
        parts = urlsplit(url or ANTHROPIC)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment:
        raise InputError("ANTHROPIC_BASE_URL must be an address such as https://gateway.example.com/anthropic.")
    if "@" in parts.netloc:
        raise InputError("ANTHROPIC_BASE_URL holds a login, and attach adds no credential of its own. Leave it out.")
    return url or ANTHROPIC


def variables_for(url: str, environment: Mapping[str, str]) -> dict[str, str]:
    """What to set for a program whose environment is otherwise `environment`."""
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_URL": url} | _PATIENCE  # LangChain prefers the second
    if any(value for name, value in environment.items() if name.lower() in ("http_proxy", "https_proxy", "all_proxy")):
        direct = ",".join(environment.get(name, "") for name in ("no_proxy", "NO_PROXY")).replace(",", " ").split()
        listed = "*" if "*" in direct else ",".join(dict.fromkeys([*direct, LOOPBACK]))
        variables |= {"NO_PROXY": listed, "no_proxy": listed}
    return variables
