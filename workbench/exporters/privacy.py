"""A copy of a session without keys, e-mail addresses, phone numbers and card numbers."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

from msgspec import Struct, structs

from workbench.exporters.labels import is_labelled_secret, without_labelled
from workbench.session.steps import Fork, Reply
from workbench.session.tree import Session
from workbench.util.redaction import Masker, word_start

MAX_TRACED_SECRETS = 100  # each costs a pass over the text

_LOCAL = "[A-Za-z0-9À-ɏ._%+-]"
_DOMAIN = r"(?!\dx\.)(?:[A-Za-z0-9À-ɏ-]{1,63}+\.){1,8}[A-Za-z]{2,24}"
_ESCAPE = r"\\u[0-9a-f]{4}"
# Each pattern follows a quick sign that a text may hold it.
_EMAILS = [
    (re.compile(sign), re.compile(before + _DOMAIN))
    for sign, before in {
        # It begins where a run of such characters does, or after a JSON escape, of which it must not take the letter.
        "@": rf"(?={_LOCAL}{{1,64}}+@)(?:(?<!{_LOCAL})(?!(?<=\\)(?:[nrt]|u[0-9a-f]{{4}}))|(?<=\\[nrt])|(?<={_ESCAPE}))"
        rf"{_LOCAL}++@",
        # In another script. Many put no space before a word, so this takes only what the first one leaves.
        rf"@(?:(?<=[^\0-~]@)|(?<={_ESCAPE}@))": r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt]))"
        rf"(?:[\w.+\u0300-\u1dff-]|{_ESCAPE}){{1,64}}+@",
        "%40": rf"(?:(?<!{_LOCAL})|(?<=%[23][0-9A-F]))(?:[A-Za-z0-9._+-]|%2B){{1,64}}+%40",  # in a URL
    }.items()
]
_CARD = (
    r"(?:2[2-7]\d\d|[3-6]\d{3})(?P<gap>[ .-]?)"
    r"(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?:\d{3})?|\d{6}(?P=gap)\d{4,5})"
)
_PHONES = (
    r"\+(?!\d{4}-\d\d-\d\d|\d+\.\d+(?![.\d]))[1-9](?:[ .()-]{0,2}\d){7,14}",  # with a country code; no date or amount
    r"\(\d{2,4}\) ?\d{3,4}[ .-]?\d{4}",
    r"(?:1[.-])?\d{3}[.-]\d{3}[.-]\d{4}|[2-9]\d\d [2-9]\d\d \d{4}",  # North America
    r"0\d{1,3}[ .-]\d{3,4}[ .-]\d{4}|0\d{4} \d{6}|0\d(?:[ .]\d\d){4}|01[016789]\d{7,8}",  # with a trunk prefix
)
# A number that is joined to a word or to more digits is an id, a date or a version, unless the word says otherwise.
_CARD_LABELS = "|".join(f"(?<={word}.)" for word in ("card", "visa", "amex", r"\bcc"))
_ALONE = "(?:" + word_start("", "[A-Za-z0-9_#]") + rf"(?<![A-Za-z0-9]-)(?<!\d\.)|(?i:{_CARD_LABELS}|(?<=card #)))"
_NUMBER = re.compile(rf"(?=[\d+(]){_ALONE}(?:(?P<card>{_CARD})|{'|'.join(_PHONES)})(?![A-Za-z0-9_]|[.-]\d)", re.ASCII)
_PHONE_LABEL = r"(?=[pmtcf])(?:phones?|mobile|\b(?:tel|cell|fax|call me (?:on|at)))(?:[ _]?(?:number|no|e164))?"
_LABELLED_PHONE = re.compile(
    rf"""(?i)({_PHONE_LABEL}(?: is|[\\"':=.#\[ ]){{1,8}})(?!\d{{4}}-\d\d-)(\d(?:[ -]?\d){{6,14}})\b"""
)
_PHONE_FIELD = re.compile(rf"(?i){_PHONE_LABEL}$")
_MANY_DIGITS = re.compile(r"\d(?:[ .()-]{0,2}\d){6}")
# What typesetting puts between groups of digits, as it is or as a JSON escape.
_FINE_GAP = re.compile(r"[\xa0\u2007\u2009\u202f]|\\u(?:00a0|200[79]|202f)|(?P<hyphen>[\u2010-\u2012]|\\u201[012])")
_DIGITS_APART = re.compile(r"[\xa0\u2007-\u202f\\](?<=[\d)].)(?:u[0-9a-f]{4})?[\d(]")


class PersonalMasker(Masker):
    """Each different address or number keeps a label of its own, so that a diff still shows where two differ."""

    def __init__(self, *environments: Mapping[str, str]) -> None:
        super().__init__(*environments)
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._done: dict[str, str] = {}  # branches repeat most of their text

    def text(self, text: str) -> str:
        if text not in self._done:
            unkeyed = without_labelled(super().text(text), self._secret)
            self._done[text] = self._without_numbers(self._without_addresses(unkeyed))
        return self._done[text]

    def value(self, value: Any) -> Any:
        if isinstance(value, Struct):
            return type(value)(**{name: self.value(item) for name, item in structs.asdict(value).items()})
        if isinstance(value, tuple):
            return tuple(map(self.value, value))
        if isinstance(value, int) and value >= 10**13:  # a card number, sent as a number
            return value if (text := self.text(str(value))) == str(value) else text
        copy = super().value(value)
        if not isinstance(copy, dict):
            return copy
        name = str(copy.get("name"))  # where this is a pair of a name and a value
        return {key: self._field(name if key == "value" else key, item) for key, item in copy.items()}

    def trace_secrets(self) -> bool:
        """From now on, mask each labelled secret where it has no label too. Returns whether it occurs like that."""
        # One without a digit may be a word, and would take ordinary text with it.
        secrets = [secret for secret in self._numbers["secret"] if any(map(str.isdigit, secret))][:MAX_TRACED_SECRETS]
        before = self._done.copy()
        for secret in sorted(secrets, key=len, reverse=True):
            # A number is no secret where it is only part of a longer one.
            pattern = rf"(?<!\d){secret}(?!\d)" if secret.isdecimal() else re.escape(secret)
            mask = partial(re.compile(pattern).sub, self._secret(secret))
            self._done |= {text: mask(done) for text, done in self._done.items() if secret in done}
        return self._done != before

    def _field(self, name: str, item: Any) -> Any:
        if isinstance(item, list):
            return [self._field(name, each) for each in item]
        if isinstance(item, str | int):
            if _PHONE_FIELD.search(name) and _MANY_DIGITS.match(str(item)):
                return self._label("phone", str(item))
            if is_labelled_secret(name, str(item)):
                return self._secret(str(item))
        return item

    def _secret(self, secret: str) -> str:
        return self._label("secret", secret)

    def _without_addresses(self, text: str) -> str:
        for sign, address in _EMAILS:
            if sign.search(text):
                text = address.sub(lambda found: self._label("e-mail", unquote(found[0])), text)
        return text

    def _without_numbers(self, text: str) -> str:
        plain = _FINE_GAP.sub(lambda gap: "-" if gap["hyphen"] else " ", text) if _DIGITS_APART.search(text) else text
        if not _MANY_DIGITS.search(plain):
            return text
        done = _NUMBER.sub(self._number, plain)
        done = _LABELLED_PHONE.sub(lambda found: found[1] + self._label("phone", found[2]), done)
        return text if done == plain else done

    def _number(self, found: re.Match[str]) -> str:
        if not found["card"]:
            return self._label("phone", found[0])
        return self._label("card", found[0]) if _passes_luhn(found[0]) else found[0]

    def _label(self, kind: str, detail: str) -> str:
        known = self._numbers[kind]
        return f"[masked: {kind} {known.setdefault(detail, len(known) + 1)}]"


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def masked(session: Session, *environments: Mapping[str, str]) -> Session:
    """Masking the steps, not the report, leaves nothing for a writer to forget, escape or cut in two."""
    masker, copy = PersonalMasker(*environments), Session()
    steps = [structs.replace(step, wire=None) if isinstance(step, Reply) else step for step in session.steps.values()]
    cleaned = masker.value(steps)
    if masker.trace_secrets():
        cleaned = masker.value(steps)
    ids = {0: 0}
    for step, clean in zip(steps, cleaned, strict=True):
        if isinstance(clean, Fork):
            clean = structs.replace(clean, left=ids.get(clean.left, 0))
        ids[step.id] = copy.add(structs.replace(clean, source=ids.get(step.source, 0)), ids[step.parent]).id
    copy.switch(copy.branch_of(ids[session.head]))
    return copy
