"""Overwriting the secrets in a sandbox's copy of the folder.

Masking what a tool returns is not enough there, since a script can print a file in any encoding.
"""

import os
import re
from pathlib import PurePosixPath

from workbench.agent.environment import MODEL_CREDENTIALS
from workbench.agent.folder import Agent
from workbench.util.redaction.shapes import replace_shapes
from workbench.util.redaction.variables import is_secret, secrets_in, spellings

_KEY_VARIABLES = [name for name in MODEL_CREDENTIALS if name.endswith(("_KEY", "_TOKEN"))]
_LONGER_THAN_A_WORD = 20
_BYTES_AS_TEXT = "ascii", "surrogateescape"  # one character for each byte, so that any file comes back as it was

# Files in which a value is a secret if its name says so. Elsewhere, a "password" is as likely to be test data.
_SETTINGS_FILE = re.compile(
    r"(?<![a-z])(secrets?|credentials?|creds|tokens?|keys|config|settings|compose|service.?account)(?![a-z])"
    r"|(^|/)(\.[^/]+|auth\.json|kubeconfig|env)$|\.(ini|cfg|cnf|conf|properties|tfvars)$"
)
_ONE_WORD = re.compile(r"\s*(\S+)\s*")
_NOT_SYNTAX = re.compile(r"""\\.|[^\s"']""", re.ASCII)


class SecretEraser:
    """Overwrites one agent's secrets. With `mask_secrets = false`, that is only the models' keys."""

    def __init__(self, agent: Agent) -> None:
        self._erases_all = agent.settings.mask_secrets
        secrets: set[str] = set()
        for variables in agent.variables:
            for name, value in variables.items():
                if self._erases_all or name in _KEY_VARIABLES:
                    secrets.update(filter(_is_distinctive, secrets_in(name, value.strip())))
        spelled = {os.fsencode(text).decode(*_BYTES_AS_TEXT) for secret in secrets for text in spellings(secret)}
        self._longest_first = sorted(spelled, key=len, reverse=True)

    def erased(self, path: str, content: bytes) -> bytes:
        """Return a file's content without its secrets. `path` is from the agent folder."""
        text = content.decode(*_BYTES_AS_TEXT)
        for secret in self._longest_first:
            text = text.replace(secret, _overwritten(secret))
        if self._erases_all:
            text = _without_named_secrets(path, replace_shapes(text, _overwritten))
        return text.encode(*_BYTES_AS_TEXT)


def _without_named_secrets(path: str, text: str) -> str:
    """Overwrite what a key's name, or the file's own name, shows to be a secret."""
    from workbench.util.redaction.named import replace_named_secrets  # kept out of the launch

    file = PurePosixPath(path.lower())
    word = _ONE_WORD.fullmatch(text)
    is_bare_value = word and file.suffix in ("", ".txt", ".key", ".token", ".secret")
    if word and is_bare_value and is_secret(f"{file.parent.name}_{file.name}".replace(".", "_"), word[1]):
        return _overwritten(text)
    if _SETTINGS_FILE.search(str(file)):
        return replace_named_secrets(text, _overwritten)
    return text


def _is_distinctive(secret: str) -> bool:
    """False for a word or a number, such as "bookshop" or "dummy-key", which code and data may hold by chance."""
    is_word = re.fullmatch(r"[A-Za-z_ -]+|\d+", secret) is not None
    return len(secret) >= _LONGER_THAN_A_WORD or not is_word


def _overwritten(secret: str) -> str:
    """Filler of the same length and kind, so that JSON, YAML, code and files with offsets in them stay valid."""
    if secret.isdecimal():
        return "1" * len(secret)
    return _NOT_SYNTAX.sub(lambda found: "x" * len(found[0]), secret)
