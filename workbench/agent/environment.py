"""Environment variables: the process's own over those of .env, and which of them tools may see."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from workbench.util.redaction import ModelKeyMasker

Environment = Mapping[str, str]

MODEL_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "OPENAI_ADMIN_KEY",
    "OPENAI_API_KEY",
    "OPENAI_CUSTOM_HEADERS",
)
DEFAULT_BASE_URLS = {"ANTHROPIC_BASE_URL": "https://api.anthropic.com", "OPENAI_BASE_URL": "https://api.openai.com/v1"}
# These tell the Anthropic SDK where to find a login, which it uses when there is no key.
ANTHROPIC_LOGIN_VARIABLES = (
    "ANTHROPIC_CONFIG_DIR",
    "ANTHROPIC_FEDERATION_RULE_ID",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "ANTHROPIC_PROFILE",
)


def with_process_environment(from_files: Environment) -> dict[str, str]:
    """The variables of .env files, with the process's own laid over them. A blank one overrides nothing."""
    not_blank = {name: value for name, value in os.environ.items() if value}
    return {**os.environ, **from_files, **not_blank}


def base_url(environment: Environment, variable: str) -> str | None:
    """The base URL to give an SDK, or None to let it choose. Left to itself, it would take a blank one as the URL."""
    if environment.get(variable):
        return environment[variable]
    return DEFAULT_BASE_URLS[variable] if variable in os.environ else None


def has_anthropic_key(environment: Environment) -> bool:
    return bool(environment.get("ANTHROPIC_API_KEY") or environment.get("ANTHROPIC_AUTH_TOKEN"))


def uses_anthropic_login(environment: Environment) -> bool:
    """Whether there is no key, so that the Anthropic SDK would use a profile or an identity federation."""
    if has_anthropic_key(environment):
        return False
    if environment.get("ANTHROPIC_PROFILE") or environment.get("ANTHROPIC_FEDERATION_RULE_ID"):
        return True
    # The SDK takes the directory from the process, so a .env that names another must not hide the profiles there.
    return _has_profile(environment) or _has_profile(os.environ)


def _has_profile(environment: Environment) -> bool:
    directory = Path(environment.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config" / "anthropic")
    return any((directory / "configs").glob("*.json"))


def for_tools(environment: Environment, passed: Collection[str]) -> dict[str, str]:
    """The variables that tools get: all but the models' credentials, unless `pass_env` names those."""
    return {name: value for name, value in environment.items() if name in passed or name not in MODEL_CREDENTIALS}


def without_credentials(value: Any, *environments: Environment) -> Any:
    """Mask the models' keys in text or JSON that a person typed, since the session would otherwise keep them."""
    credentials = ({name: each[name] for name in MODEL_CREDENTIALS if name in each} for each in environments)
    return ModelKeyMasker(*credentials).value(value)
