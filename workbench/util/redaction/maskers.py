"""The maskers for what enters a session: what tools return, what a person types and what a program sends."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from workbench.util.redaction.labels import label_for
from workbench.util.redaction.shapes import MODEL_KEY_SHAPES, mask_all_shapes, mask_shapes
from workbench.util.redaction.variables import secrets_in, spellings

_API_KEY = "API key"
_SHORTEST_API_KEY = 12  # a shorter one is a placeholder such as "dummy", which may also be an ordinary word


class Masker:
    """Masks the values of the secret variables in some environments, and every key of a well-known shape."""

    def __init__(self, *environments: Mapping[str, str]) -> None:
        labels = {}
        for environment in environments:
            for name, value in environment.items():
                for secret in self._secrets_in(name, value.strip()):
                    labels.update(dict.fromkeys(spellings(secret), label_for(name)))
        # One secret may hold another, and must then be masked whole.
        self._longest_first = sorted(labels.items(), key=lambda pair: -len(pair[0]))

    def text(self, text: str) -> str:
        for secret, label in self._longest_first:
            text = text.replace(secret, label)
        return self._mask_shapes(text)

    def value(self, value: Any) -> Any:
        """Copy a JSON value with every string masked, except for the base64 data of an image or a document."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        is_binary = value.get("type") == "base64" and "media_type" in value
        return {
            self.value(key): item if is_binary and key == "data" else self.value(item) for key, item in value.items()
        }

    def _secrets_in(self, name: str, value: str) -> Iterable[str]:
        return secrets_in(name, value)

    def _mask_shapes(self, text: str) -> str:
        return mask_all_shapes(text)


class ModelKeyMasker(Masker):
    """Masks only the models' credentials: every variable that it is given, and Anthropic's and OpenAI's key shapes.

    Any other secret that a person types is left alone, since it is probably meant for the agent.
    """

    def _secrets_in(self, name: str, value: str) -> Iterable[str]:
        return [value] if len(value) >= _SHORTEST_API_KEY else []

    def _mask_shapes(self, text: str) -> str:
        return mask_shapes(text, MODEL_KEY_SHAPES)


def model_key_labels(variable_names: Iterable[str]) -> set[str]:
    """Return every label that `mask_api_keys`, or a `ModelKeyMasker` for these variables, can write."""
    return {label_for(name) for name in (_API_KEY, *variable_names, *MODEL_KEY_SHAPES)}


def mask_api_keys(data: bytes, keys: Iterable[bytes]) -> bytes:
    """Mask these keys in the body of an HTTP request or response. Every other byte stays as it is."""
    for key in keys:
        if len(key) >= _SHORTEST_API_KEY:
            for spelling in _byte_spellings(key):
                data = data.replace(spelling, label_for(_API_KEY).encode())
    return data


@lru_cache(maxsize=16)  # a program sends the same key with every request
def _byte_spellings(key: bytes) -> list[bytes]:
    texts = spellings(key.decode(errors="surrogateescape"))
    return sorted((text.encode(errors="surrogateescape") for text in texts), key=len, reverse=True)
