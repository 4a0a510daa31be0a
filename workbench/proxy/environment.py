"""The environment variables that point a program at the proxy."""

from collections.abc import Mapping

LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")

# What follows the secret in the base URL that each kind of program is given. It decides where a request may go.
OPENAI_ROUTE = "openai"
LANGCHAIN_ROUTE = "langchain"
CODEX_ROUTE = "codex"
CODEX_VARIABLE = "WORKBENCH_CODEX_URL"

# Claude Code and LangChain give up on a silent request. These are the longest waits that they can be told to accept.
_LONG_TIMEOUTS = {
    "API_TIMEOUT_MS": "86400000",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "1800000",
    "API_FORCE_IDLE_TIMEOUT": "0",
    "LANGCHAIN_OPENAI_STREAM_CHUNK_TIMEOUT_S": "0",
}
_NO_AGENTS_TRACING = "OPENAI_AGENTS_DISABLE_TRACING"
_LANGSMITH_VARIABLES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")
_HTTP_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def route_url(base_url: str, route: str) -> str:
    return f"{base_url}/{route}/v1"


def variables_for(base_url: str, environment: Mapping[str, str], *, replaying: bool = False) -> dict[str, str]:
    """The variables that point a program at `base_url`, where its environment is otherwise `environment`."""
    variables = {
        "ANTHROPIC_BASE_URL": base_url,
        "ANTHROPIC_API_URL": base_url,  # LangChain prefers this
        "OPENAI_BASE_URL": route_url(base_url, OPENAI_ROUTE),
        "OPENAI_API_BASE": route_url(base_url, LANGCHAIN_ROUTE),  # and this
        CODEX_VARIABLE: route_url(base_url, CODEX_ROUTE),
    }
    variables |= _LONG_TIMEOUTS
    # The Agents SDK sends the conversation and the key to OpenAI's own address, whichever server the key is for.
    if replaying or not environment.get(_NO_AGENTS_TRACING):
        variables[_NO_AGENTS_TRACING] = "1"
    if replaying:
        variables |= {name: "false" for name in _LANGSMITH_VARIABLES if environment.get(name)}
    if environment.get("OPENAI_WEBSOCKET_BASE_URL"):
        variables["OPENAI_WEBSOCKET_BASE_URL"] = variables["OPENAI_BASE_URL"].replace("http", "ws", 1)
    if environment.get("OPENAI_PROXY"):  # LangChain would use it even for loopback, so the proxy uses it instead
        variables["OPENAI_PROXY"] = ""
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
