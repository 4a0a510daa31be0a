"""Pointing Codex at the proxy. It reads no variable for that, only its settings, which `-c` overrides."""

import json
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.proxy.access import SECRET_HEADER
from workbench.proxy.environment import CODEX_SECRET_VARIABLE, CODEX_URL_VARIABLE
from workbench.util.json_fields import Json, as_dict, as_text

_BUILT_IN = "openai"
_PROJECT_VARIABLE = "OPENAI_PROJECT"  # which the built-in provider sends as `access.PROJECT_HEADER`
_CONFIG_OPTIONS = ("-c", "--config")
_PLAIN_KEY = re.compile(r"[\w-]+")


@dataclass(frozen=True)
class CodexSetup:
    """The provider that Codex would use, by the user's own settings and command. A project's settings choose none."""

    provider: str = _BUILT_IN
    url: str = ""  # empty for OpenAI's own
    problem: str = ""  # why it cannot come through the proxy

    @classmethod
    def read(cls, command: Sequence[str], environment: Mapping[str, str]) -> "CodexSetup":
        words = command if is_codex(command) else ()
        home = Path(environment.get("CODEX_HOME") or Path.home() / ".codex")
        names = [] if "--ignore-user-config" in words else ["config.toml"]
        names += [f"{profile}.config.toml" for _, profile in _option_values(words, ("-p", "--profile"))]
        layers = []
        for file in (home / name for name in names):
            try:
                layers.append(tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {})
            except (OSError, ValueError) as error:
                return cls(problem=f"Codex's server is not known, since {file} cannot be read: {error}")
        layers += [_override(setting) for _, setting in _option_values(words, _CONFIG_OPTIONS)]
        provider = _last_value(layers, "model_provider") or _BUILT_IN
        if provider == _BUILT_IN and "--oss" not in words:
            return cls(provider, _last_value(layers, "openai_base_url").rstrip("/"))
        url = _last_value(layers, "model_providers", provider, "base_url").rstrip("/")
        if "--oss" in words or not url or not _PLAIN_KEY.fullmatch(provider):
            return cls(problem="Codex can come through the proxy only with OpenAI, or a provider that has a base_url.")
        return cls(provider, url)

    @property
    def url_key(self) -> str:
        """The setting that redirects it."""
        return "openai_base_url" if self.provider == _BUILT_IN else f"model_providers.{self.provider}.base_url"

    @property
    def hint(self) -> str:
        """How the user starts it in a terminal that has the proxy's variables."""
        command = shlex.join(["codex", *self._fixed_options]) + f' -c {self.url_key}="${CODEX_URL_VARIABLE}"'
        if self.provider == _BUILT_IN:
            return f'{_PROJECT_VARIABLE}="${CODEX_SECRET_VARIABLE}/${_PROJECT_VARIABLE}" {command}'
        return command

    @property
    def _fixed_options(self) -> list[str]:
        options = ["-c", "features.enable_request_compression=false"]  # zstd, which the proxy cannot read
        if self.provider != _BUILT_IN:
            header_key = f"model_providers.{self.provider}.env_http_headers.{SECRET_HEADER}"
            options += ["-c", f"{header_key}={CODEX_SECRET_VARIABLE}"]
        return options

    def redirected(self, command: Sequence[str], environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Codex's command and environment, from an `environment` that has the proxy's variables."""
        # Our settings come after any of the user's own, so that ours win.
        position = max((end for end, _ in _option_values(command, _CONFIG_OPTIONS)), default=1)
        ours = [*self._fixed_options, "-c", f"{self.url_key}={json.dumps(environment[CODEX_URL_VARIABLE])}"]
        variables = dict(environment)
        if self.provider == _BUILT_IN:  # it can be given no header of ours, so the secret goes before the project
            secret = environment[CODEX_SECRET_VARIABLE]
            project = environment.get(_PROJECT_VARIABLE, "").removeprefix(f"{secret}/")  # Codex may start Codex
            variables[_PROJECT_VARIABLE] = f"{secret}/{project}"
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
