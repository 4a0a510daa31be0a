"""The environment variables that point a program at the proxy."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from workbench.agent.env_file import parse_env
from workbench.agent.environment import MODEL_CREDENTIALS
from workbench.agent.files import BrokenFile, read_text

LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")

# What follows the secret in the base URL that each kind of program is given. It decides where a request may go.
OPENAI_ROUTE = "openai"
LANGCHAIN_ROUTE = "langchain"
CODEX_ROUTE = "codex"
# Codex takes its URL as an argument, which any user can see. So that URL lacks the secret, which comes in a header.
CODEX_URL_VARIABLE = "WORKBENCH_CODEX_URL"
CODEX_SECRET_VARIABLE = "WORKBENCH_CODEX_SECRET"

PLACEHOLDER_KEY = "no-key-in-a-workbench-replay"
_MODEL_KEYS = (
    *(name for name in MODEL_CREDENTIALS if name.endswith(("_KEY", "_TOKEN"))),
    *("CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "AZURE_OPENAI_API_KEY"),
    *("DEEPSEEK_API_KEY", "GEMINI_API_KEY", "GROQ_API_KEY", "OPENROUTER_API_KEY"),
)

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
    origin, _, secret = base_url.rpartition("/")
    variables = {
        "ANTHROPIC_BASE_URL": base_url,
        "ANTHROPIC_API_URL": base_url,  # LangChain prefers this
        "OPENAI_BASE_URL": route_url(base_url, OPENAI_ROUTE),
        "OPENAI_API_BASE": route_url(base_url, LANGCHAIN_ROUTE),  # and this
        CODEX_URL_VARIABLE: route_url(origin, CODEX_ROUTE),
        CODEX_SECRET_VARIABLE: secret,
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


def placeholder_keys(environment: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Variables that take the place of the models' keys, so that a request past the proxy is refused, and not paid.

    They also hide those of the folder's .env, from a program that lets its environment win, as most do.
    """
    names = {name for name, value in environment.items() if value}
    for line in env_file_lines(folder):
        with suppress(BrokenFile):
            names.update(name for name, _ in parse_env(line, ".env"))
    return {name: PLACEHOLDER_KEY for name in _MODEL_KEYS if name in names}


def env_file_lines(folder: Path) -> list[str]:
    """The lines of a program's .env. It may have some that we cannot parse, so the caller picks those that it needs."""
    with suppress(BrokenFile):
        if (folder / ".env").is_file():
            return read_text(folder, ".env").splitlines()
    return []


def _no_proxy_with_loopback(environment: Mapping[str, str]) -> str:
    hosts: list[str] = []
    for name in ("no_proxy", "NO_PROXY"):
        hosts += environment.get(name, "").replace(",", " ").split()
    if "*" in hosts:
        return "*"
    return ",".join(dict.fromkeys([*hosts, LOOPBACK]))
