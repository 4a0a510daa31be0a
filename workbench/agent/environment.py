"""Environment variables: the process's own over those of .env, and which of them tools may see."""

import io
from collections.abc import Collection, Mapping

from workbench.agent.files import BrokenFile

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


def without_credentials(text: str, environment: Environment) -> str:
    """A pasted key would otherwise be kept in the session. A short one is a stand-in, and may be an ordinary word."""
    for name in MODEL_CREDENTIALS:
        if len(value := environment.get(name, "")) >= 12:
            text = text.replace(value, f"[masked: {name}]")
    return text
