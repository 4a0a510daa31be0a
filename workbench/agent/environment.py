"""Environment variables: the process's own over those of .env, and which of them tools may see."""

import io
from collections.abc import Collection, Mapping
from typing import Any

from workbench.agent.files import BrokenFile
from workbench.util.redaction import ModelKeyMasker

Environment = Mapping[str, str]

MODEL_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "OPENAI_API_KEY",
)


def parse_env(text: str, path: str) -> dict[str, str]:
    from dotenv import dotenv_values  # an agent with no .env starts without it
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(text)):
        if binding.error:  # the line itself may hold a secret, so it is not quoted
            source = binding.original.string
            blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
            raise BrokenFile(path, binding.original.line + blank_lines, "expected NAME=value")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}


def for_tools(environment: Environment, passed: Collection[str]) -> dict[str, str]:
    """Everything but the models' credentials, unless `pass_env` names them."""
    return {name: value for name, value in environment.items() if name in passed or name not in MODEL_CREDENTIALS}


def without_credentials(value: Any, *environments: Environment) -> Any:
    """Mask the models' keys in text or JSON that a person typed, since the session would otherwise keep them."""
    credentials = ({name: each[name] for name in MODEL_CREDENTIALS if name in each} for each in environments)
    return ModelKeyMasker(*credentials).value(value)
