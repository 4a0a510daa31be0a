"""A copy of a session without keys, e-mail addresses, phone numbers and card numbers."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from workbench.session.secrets import Masker, word_start
from workbench.session.steps import Fork, Reply
from workbench.session.tree import Session

_LOCAL = "[A-Za-z0-9À-ɏ._%+-]"
_EMAIL = re.compile(
    # It begins where a run of such characters does, or after a JSON escape, of which it must not take the letter.
    rf"(?={_LOCAL}{{1,64}}+@)(?:(?<!{_LOCAL})(?!(?<=\\)(?:[nrt]|u[0-9a-f]{{4}}))|(?<=\\[nrt])|(?<=\\u[0-9a-f]{{4}}))"
    rf"{_LOCAL}++@(?!\dx\.)(?:[A-Za-z0-9À-ɏ-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}}"
)
_CARD = (
    r"(?:2[2-7]\d\d|[3-6]\d{3})(?P<gap>[ -]?)"
    r"(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?:\d{3})?|\d{6}(?P=gap)\d{4,5})"
)
_PHONES = (
    r"\+(?!\d{4}-\d\d-\d\d|\d+\.\d+(?![.\d]))[1-9](?:[ .()-]{0,2}\d){7,14}",  # with a country code; no date or amount
    r"\(\d{2,4}\) ?\d{3,4}[ .-]?\d{4}",
    r"(?:1[.-])?\d{3}[.-]\d{3}[.-]\d{4}|[2-9]\d\d [2-9]\d\d \d{4}",  # North America
    r"0\d{1,3}[ .-]\d{3,4}[ .-]\d{4}|0\d{4} \d{6}|0\d(?:[ .]\d\d){4}|01[016789]\d{7,8}",  # with a trunk prefix
)
# A number that is joined to a word or to more digits is an id, a date or a version.
_ALONE = word_start("", "[A-Za-z0-9_#]") + r"(?<![A-Za-z0-9]-)(?<!\d\.)"
_NUMBER = re.compile(rf"(?=[\d+(]){_ALONE}(?:(?P<card>{_CARD})|{'|'.join(_PHONES)})(?![A-Za-z0-9_]|[.-]\d)", re.ASCII)
_PHONE_LABEL = r"(?=[pmtcf])(?:phone|mobile|\b(?:tel|cell|fax))(?:[ _]?(?:number|no))?"
_LABELLED_PHONE = re.compile(
    rf"""(?i)({_PHONE_LABEL}(?: is|[\\"':=. ]){{1,8}})(?!\d{{4}}-\d\d-)(\d(?:[ -]?\d){{6,14}})\b"""
)
_PHONE_FIELD = re.compile(rf"(?i){_PHONE_LABEL}$")
_MANY_DIGITS = re.compile(r"\d(?:[ .()-]{0,2}\d){6}")


class PersonalMasker(Masker):
    """Each different address or number keeps a label of its own, so that a diff still shows where two differ."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        super().__init__(environment)
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._done: dict[str, str] = {}  # branches repeat most of their text

    def text(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = self._without_details(super().text(text))
        return self._done[text]

    def value(self, value: Any) -> Any:
        if isinstance(value, Struct):
            return type(value)(**{name: self.value(item) for name, item in structs.asdict(value).items()})
        if isinstance(value, tuple):
            return tuple(map(self.value, value))
        if isinstance(value, int) and value >= 10**13:  # a card number, sent as a number
            return value if (text := self.text(str(value))) == str(value) else text
        copy = super().value(value)
        for key, item in copy.items() if isinstance(copy, dict) else ():
            if isinstance(item, str | int) and _PHONE_FIELD.search(key) and _MANY_DIGITS.match(str(item)):
                copy[key] = self._label("phone", str(item))
        return copy

    def _without_details(self, text: str) -> str:
        if "@" in text:
            text = _EMAIL.sub(lambda found: self._label("e-mail", found[0]), text)
        if _MANY_DIGITS.search(text):
            text = _NUMBER.sub(self._number, text)
            text = _LABELLED_PHONE.sub(lambda found: found[1] + self._label("phone", found[2]), text)
        return text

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


def masked(session: Session, environment: Mapping[str, str]) -> Session:
    """Masking the steps, not the report, leaves nothing for a writer to forget, escape or cut in two."""
    masker, copy = PersonalMasker(environment), Session()
    ids = {0: 0}
    for step in session.steps.values():
        clean = masker.value(structs.replace(step, wire=None) if isinstance(step, Reply) else step)
        if isinstance(clean, Fork):
            clean = structs.replace(clean, left=ids.get(clean.left, 0))
        ids[step.id] = copy.add(structs.replace(clean, source=ids.get(step.source, 0)), ids[step.parent]).id
    copy.switch(copy.branch_of(ids[session.head]))
    return copy
