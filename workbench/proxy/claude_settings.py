"""Claude Code's settings files, whose `env.ANTHROPIC_BASE_URL` beats the variable that points it at the proxy."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.errors import InputError
from workbench.proxy.routes import upstream_of
from workbench.util.json_fields import as_dict, as_text
from workbench.util.text import one_line

_VARIABLE = "ANTHROPIC_BASE_URL"
_SETTINGS_OPTIONS = ("--settings", "--setting-sources")


class BaseUrlSetting(NamedTuple):
    """A settings file that sets the base URL."""

    file: Path
    url: str
    is_users: bool  # and not the project's, which anyone may have written

    @property
    def warning(self) -> str:
        return (
            f"{self.file} sets {_VARIABLE}, which takes Claude Code past the proxy. Remove it there, or start Claude "
            "Code with `workbench attach --headless -- claude`, without --settings."
        )


def base_url_settings(project: Path, environment: Mapping[str, str]) -> list[BaseUrlSetting]:
    """The files that set the base URL for Claude Code in this folder, the one that wins first."""
    users = Path(environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    found = []
    for file in (project / ".claude" / "settings.local.json", project / ".claude" / "settings.json", users):
        with suppress(OSError, ValueError, RecursionError):  # Claude Code cannot read such a file either
            settings = as_dict(json.loads(file.read_bytes())) if file.is_file() else {}
            url = as_text(as_dict(settings.get("env")).get(_VARIABLE)).strip().rstrip("/")
            if url:
                found.append(BaseUrlSetting(file, url, is_users=file == users))
    return found


def takes_our_settings(command: Sequence[str]) -> bool:
    """Whether a command is Claude Code itself, with no option that our `--settings` would clash with."""
    is_claude = bool(command) and Path(command[0]).name == "claude"
    return is_claude and not any(word.partition("=")[0] in _SETTINGS_OPTIONS for word in command)


def upstream_with(settings: list[BaseUrlSetting], environment: Mapping[str, str]) -> str:
    """The server that Claude Code would use, provided that the user has chosen it.

    A project's file cannot choose where a key goes. Nor can it be ignored: the key may be meant for its server alone.
    """
    chosen = [upstream_of({_VARIABLE: setting.url}) for setting in settings if setting.is_users]
    winner = settings[0]
    if winner.url in chosen or winner.url == upstream_of(environment):
        return winner.url
    raise InputError(
        f"{winner.file} sends Claude Code to {one_line(winner.url)}, and a folder cannot choose where your key goes. "
        f"If you trust that server, set {_VARIABLE} to it and attach again. If not, remove it from that file."
    )


def with_base_url(command: Sequence[str], base_url: str, private_folder: Path) -> list[str]:
    """Claude Code's command with settings that beat those files. They are in a file, since the URL is a secret."""
    file = private_folder / "settings.json"
    file.write_text(json.dumps({"env": {_VARIABLE: base_url}}))
    return [command[0], "--settings", str(file), *command[1:]]
