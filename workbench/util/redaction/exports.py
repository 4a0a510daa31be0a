"""The masker for exports, which are read by other people and never by a model."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote

from msgspec import Struct, structs

from workbench.util.redaction.labels import label_for
from workbench.util.redaction.maskers import Masker
from workbench.util.redaction.named import is_named_secret, replace_named_secrets
from workbench.util.redaction.personal import is_phone_field, replace_emails, replace_numbers

_FEW_SECRETS = 100  # up to here, a search of the text for each is quicker than one slow pass for all
_SMALLEST_CARD_NUMBER = 10**13

PrivateKind = Literal["secret", "e-mail", "phone", "card"]


class ExportMasker(Masker):
    """Also masks secrets that are known by the name before them, e-mail addresses, phone numbers and card numbers.

    Each different value gets a numbered label of its own, so that a diff still shows where two of them differ.
    """

    def __init__(self, *environments: Mapping[str, str]) -> None:
        super().__init__(*environments)
        self.found: defaultdict[PrivateKind, dict[str, int]] = defaultdict(dict)  # each value, with its label's number
        self._cache: dict[str, str] = {}  # branches repeat most of their text

    def text(self, text: str) -> str:
        if text not in self._cache:
            masked = replace_named_secrets(super().text(text), partial(self._label, "secret"))
            masked = replace_emails(masked, lambda address: self._label("e-mail", unquote(address)))
            masked = replace_numbers(masked, phone=partial(self._label, "phone"), card=partial(self._label, "card"))
            self._cache[text] = masked
        return self._cache[text]

    def value(self, value: Any) -> Any:
        """Copy a JSON value or a struct, masked. A field's name can show that its value is private."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Struct):
            masked_fields = {name: self.value(item) for name, item in structs.asdict(value).items() if item}
            return structs.replace(value, **masked_fields)
        if isinstance(value, tuple):
            return tuple(map(self.value, value))
        if isinstance(value, int) and value >= _SMALLEST_CARD_NUMBER:
            masked = self.text(str(value))
            return value if masked == str(value) else masked
        copy = super().value(value)
        if not isinstance(copy, dict):
            return copy
        pair_name = str(copy.get("name"))  # as in {"name": "DB_PASSWORD", "value": "..."}
        return {key: self._mask_field(pair_name if key == "value" else key, item) for key, item in copy.items()}

    def trace_secrets(self) -> bool:
        """Mask each named secret also where the texts seen so far repeat it without its name.

        Returns whether any did, in which case the caller has to ask for those texts again.
        """
        # A secret without a digit may be a word, and would take ordinary text with it.
        secrets = {secret for secret in self.found["secret"] if any(map(str.isdigit, secret))}
        before = self._cache.copy()
        for text, held in zip(before, _secrets_held(before.values(), secrets), strict=True):
            for secret in sorted(held, key=lambda each: (-len(each), each)):
                self._cache[text] = re.sub(secret_pattern(secret), self._label("secret", secret), self._cache[text])
        return self._cache != before

    def _mask_field(self, name: str, item: Any) -> Any:
        if isinstance(item, list):
            return [self._mask_field(name, each) for each in item]
        if isinstance(item, str | int):
            if is_phone_field(name, str(item)):
                return self._label("phone", str(item))
            if is_named_secret(name, str(item)):
                return self._label("secret", str(item))
        return item

    def _label(self, kind: PrivateKind, value: str) -> str:
        numbers = self.found[kind]
        number = numbers.setdefault(value, len(numbers) + 1)
        return label_for(f"{kind} {number}")


def _secrets_held(texts: Iterable[str], secrets: set[str]) -> Iterator[set[str]]:
    """For each text, the secrets that occur in it."""
    if len(secrets) <= _FEW_SECRETS:
        for text in texts:
            yield {secret for secret in secrets if secret in text}
        return
    lengths = {len(secret) for secret in secrets}
    shortest = min(lengths)
    beginnings = {secret[:shortest] for secret in secrets}
    for text in texts:
        starts = (start for start in range(len(text)) if text[start : start + shortest] in beginnings)
        yield secrets.intersection(text[start : start + length] for start in starts for length in lengths)


def secret_pattern(secret: str) -> str:
    """Return a pattern that finds a secret. A number is not the secret where it is only part of a longer one."""
    return rf"(?<!\d){secret}(?!\d)" if secret.isdecimal() else re.escape(secret)
