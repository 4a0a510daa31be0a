"""Pointing Codex at the proxy. It reads no variable for that, only its settings, which `-c` overrides."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import InputError
from workbench.proxy.access import SECRET_HEADER, codex_token
from workbench.proxy.environment import CODEX_SECRET_VARIABLE, CODEX_URL_VARIABLE
from workbench.util.json_fields import Json, as_dict, as_text

_BUILT_IN = "openai"
_PROJECT_VARIABLE = "OPENAI_PROJECT"  # which the built-in provider sends as `access.PROJECT_HEADER`
_TOKEN_VARIABLE = "WORKBENCH_CODEX_TOKEN"
_CONFIG_OPTIONS = ("-c", "--config")
_PLAIN_KEY = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class CodexSetup:
    """The provider that Codex would use, by the user's own settings and command. A project's settings choose none."""

    provider: str = _BUILT_IN
    url: str = ""  # empty for OpenAI's own

    @classmethod
    def read(cls, words: Sequence[str], environment: Mapping[str, str]) -> "CodexSetup":
        """Read it for Codex's command line. Raises `InputError` if that Codex cannot come through the proxy."""
        home = Path(environment.get("CODEX_HOME") or Path.home() / ".codex")
        names = [] if "--ignore-user-config" in words else ["config.toml"]
        names += [f"{profile}.config.toml" for _, profile in _option_values(words, ("-p", "--profile"))]
        layers = []
        for file in (home / name for name in names):
            try:
                layers.append(tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {})
            except (OSError, ValueError) as error:
                raise InputError(f"Codex's server is not known, since {file} cannot be read: {error}") from None
        layers += [_override(setting) for _, setting in _option_values(words, _CONFIG_OPTIONS)]
        provider = _last_value(layers, "model_provider") or _BUILT_IN
        if provider == _BUILT_IN and "--oss" not in words:
            return cls(provider, _last_value(layers, "openai_base_url").rstrip("/"))
        url = _last_value(layers, "model_providers", provider, "base_url").rstrip("/")
        if "--oss" in words or not url or not _PLAIN_KEY.fullmatch(provider):
            raise InputError("Codex can come through the proxy only with OpenAI, or a provider that has a base_url.")
        return cls(provider, url)

    def redirected(self, command: Sequence[str], environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Codex's command and environment, from an `environment` that has the proxy's variables."""
        proxy_url, secret = environment[CODEX_URL_VARIABLE], environment[CODEX_SECRET_VARIABLE]
        token = codex_token(secret, self.url)
        variables = dict(environment)
        settings = ["features.enable_request_compression=false"]  # zstd, which the proxy cannot read
        if f"/{secret}/" in self.url:
            pass  # a script has given it the proxy's OPENAI_BASE_URL
        elif self.provider == _BUILT_IN:  # it can be given no header of ours, so the token goes before the project
            project = environment.get(_PROJECT_VARIABLE, "").rpartition("/")[2]  # Codex may start Codex
            variables[_PROJECT_VARIABLE] = f"{token}/{project}"
            settings.append(f"openai_base_url={json.dumps(proxy_url)}")
        else:
            variables[_TOKEN_VARIABLE] = token
            settings.append(f"model_providers.{self.provider}.env_http_headers.{SECRET_HEADER}={_TOKEN_VARIABLE}")
            settings.append(f"model_providers.{self.provider}.base_url={json.dumps(proxy_url)}")
        # Our settings come after any of the user's own, so that ours win.
        position = max((end for end, _ in _option_values(command, _CONFIG_OPTIONS)), default=1)
        ours = [word for setting in settings for word in ("-c", setting)]
        return [*command[:position], *ours, *command[position:]], variables


def is_codex(command: Sequence[str]) -> bool:
    return bool(command) and Path(command[0]).name == "codex"


def _option_values(words: Sequence[str], names: tuple[str, str]) -> Iterator[tuple[int, str]]:
    """Yield each value of an option that has a short and a long name, with the position of the word after it."""
    short, long = names
    for position, word in enumerate(words):
        if word == "--":
            return
        if word in names and position + 1 < len(words):
            yield position + 2, words[position + 1]
        elif word.startswith(f"{long}="):
            yield position + 1, word.partition("=")[2]
        elif word.startswith(short) and word != short:
            yield position + 1, word.removeprefix(short).removeprefix("=")


def _override(setting: str) -> Json:
    """A `-c KEY=VALUE` as a table. Codex takes a value that is not TOML as plain text."""
    key, _, value = setting.partition("=")
    for text in (setting, f"{key}={json.dumps(value.strip())}"):
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            continue
    return {}


def _last_value(layers: list[Json], *keys: str) -> str:
    for layer in reversed(layers):
        value: object = layer
        for key in keys:
            value = as_dict(value).get(key)
        if as_text(value):
            return as_text(value)
    return ""
