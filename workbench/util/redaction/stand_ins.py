"""The masker for pinned tests, whose masked text is given to a model again.

The model passes values on from a message or a result to its next call, and that call must match the recorded one. So a
value that is found anywhere is replaced everywhere, and personal data gets a stand-in of the same form.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any
from urllib.parse import quote, unquote

from workbench.util.redaction.exports import ExportMasker, secret_pattern
from workbench.util.redaction.labels import label_for, labels_in
from workbench.util.redaction.maskers import Masker
from workbench.util.redaction.personal import passes_luhn, replace_emails
from workbench.util.redaction.variables import spellings

_PHONE_DIGITS = 7  # a phone is known by its last digits, which are the same with and without a country code
_FIRST_FICTIONAL_PHONE = 555_0100

_ESCAPE = r"\\u[0-9a-f]{4}"
_GAP = rf"(?:[ .()\xa0\u2007-\u202f-]|{_ESCAPE}){{0,2}}"
_LONG_NUMBER = re.compile(rf"\d(?:{_GAP}\d){{{_PHONE_DIGITS - 1},}}", re.ASCII)
_DIGIT_GROUP_OR_ESCAPE = re.compile(rf"{_ESCAPE}|(?P<digits>\d+)", re.ASCII)


class StandInMasker(Masker):
    """Masks what an export would. Secrets become labels, and personal data becomes stand-ins:

    | Value               | Stand-in            | What is kept                                         |
    |---------------------|---------------------|------------------------------------------------------|
    | ada@shop.io         | person1@example.com |                                                      |
    | +1 (415) 867-5309   | +1 (415) 555-0100   | The grouping, and all but the last seven digits      |
    | 4111 1111 1111 1111 | 4100 0000 0013 1111 | The grouping, the first two and the last four digits |
    """

    def __init__(self, *environments: Mapping[str, str], private: Any, public: Any) -> None:
        super().__init__(*environments)
        finder, public_finder = ExportMasker(*environments), ExportMasker(*environments)
        finder.value(private)
        public_finder.value(public)
        found, kept = finder.found, public_finder.found

        secrets = found["secret"] | kept["secret"]  # a secret is masked even if it is in `public`
        self._secrets = _secret_labels(secrets, taken=set(labels_in(str(private))))
        self._secrets |= _stand_ins(filter(str.isdecimal, secrets), (), _numeric_secret)
        self._emails = _stand_ins(map(_plain_email, found["e-mail"]), map(_plain_email, kept["e-mail"]), _email)
        phones = _stand_ins(_phone_endings(found["phone"]), _phone_endings(kept["phone"]), _phone_ending)
        cards = _stand_ins(map(_digits_of, found["card"]), map(_digits_of, kept["card"]), _card)
        self._numbers = phones | cards
        self._number_lengths = sorted(set(map(len, self._numbers)), reverse=True)
        self._used: set[str] = set()  # the labels and stand-ins put in since `replacements_in` began
        self._masked: dict[str, tuple[str, set[str]]] = {}  # each text so far: its masked form, and what that put in

    def text(self, text: str) -> str:
        if text not in self._masked:  # making a test goes over a run several times
            used_before, self._used = self._used, set()
            self._masked[text] = self._mask(text), self._used
            self._used = used_before
        masked, used = self._masked[text]
        self._used |= used
        return masked

    def _mask(self, text: str) -> str:
        without_keys = super().text(text)
        self._used |= set(labels_in(without_keys)) - set(labels_in(text))
        text = self._replace_secrets(without_keys)
        text = replace_emails(text, self._replace_email)
        return _LONG_NUMBER.sub(lambda number: self._replace_digits(number[0]), text)

    def value(self, value: Any) -> Any:
        if type(value) is int:  # a phone, a card or a PIN may be sent as a number
            masked = self.text(str(value))
            return masked if labels_in(masked) else int(masked)
        return super().value(value)

    def replacements_in(self, value: Any) -> set[str]:
        """Return the labels and stand-ins that masking puts into a JSON value, each in one fixed spelling."""
        self._used = set()
        self.value(value)
        return self._used.copy()

    def _replace_secrets(self, text: str) -> str:
        present = sorted((secret for secret in self._secrets if secret in text), key=len, reverse=True)
        if not present:
            return text
        return re.sub("|".join(map(secret_pattern, present)), self._replace_secret, text)

    def _replace_secret(self, secret: re.Match[str]) -> str:
        replacement = self._secrets[secret[0]]
        self._used.add(replacement)
        return replacement

    def _replace_email(self, address: str) -> str:
        plain = _plain_email(address)
        stand_in = self._emails.get(plain)
        if stand_in is None:  # it is public
            return address
        self._used.add(stand_in)
        return stand_in if "@" in address else quote(stand_in)

    def _replace_digits(self, number: str) -> str:
        """Replace each known phone or card that ends where a group of digits does, and keep what is between them."""
        characters = list(number)
        positions: list[int] = []  # of the digits so far
        for group in _DIGIT_GROUP_OR_ESCAPE.finditer(number):
            if not group["digits"]:
                continue
            positions += range(*group.span())
            for length in self._number_lengths:
                last = positions[-length:]
                stand_in = self._numbers.get("".join(number[position] for position in last))
                if stand_in:
                    self._used.add(stand_in)
                    for position, digit in zip(last, stand_in, strict=True):
                        characters[position] = digit
                    break
        return "".join(characters)


def _secret_labels(secrets: Iterable[str], taken: set[str]) -> dict[str, str]:
    """Give each secret a label that is not `taken`, and return the label of each of its spellings."""
    all_labels = (label_for(f"secret {number}") for number in count(1))
    free_labels = (label for label in all_labels if label not in taken)
    labels: dict[str, str] = {}
    for secret in secrets:
        if secret not in labels:
            labels = dict.fromkeys(spellings(secret) | spellings(_unescaped(secret)), next(free_labels)) | labels
    return labels


def _stand_ins(values: Iterable[str], kept: Iterable[str], make: Callable[[str, int], str]) -> dict[str, str]:
    """Give each value that is not `kept` a stand-in of its own, which is never one of the real values."""
    real, public = dict.fromkeys(values), set(kept)
    serials = count(1)
    stand_ins = {}
    for value in real:
        if value not in public:
            candidates = (make(value, serial) for serial in serials)
            stand_ins[value] = next(each for each in candidates if each not in real and each not in public)
    return stand_ins


def _numeric_secret(digits: str, serial: int) -> str:
    """A number stays a number, since a label in its place would break the JSON around it."""
    return "1" + str(serial).zfill(len(digits) - 1)


def _email(_address: str, serial: int) -> str:
    return f"person{serial}@example.com"


def _phone_ending(_ending: str, serial: int) -> str:
    return str(_FIRST_FICTIONAL_PHONE + serial - 1)


def _card(digits: str, serial: int) -> str:
    """Make a valid card number of the same brand and with the same last four digits, by which people name a card."""
    middle = str(serial).zfill(len(digits) - 7)
    candidates = (f"{digits[:2]}{middle}{check_digit}{digits[-4:]}" for check_digit in range(10))
    return next(filter(passes_luhn, candidates))


def _plain_email(address: str) -> str:
    return _unescaped(unquote(address)).lower()


def _phone_endings(phones: Iterable[str]) -> list[str]:
    """A field that is named "phone" may hold several numbers, or words beside one."""
    return [_digits_of(number)[-_PHONE_DIGITS:] for phone in phones for number in _LONG_NUMBER.findall(phone)]


def _digits_of(number: str) -> str:
    return "".join(_DIGIT_GROUP_OR_ESCAPE.findall(number))


def _unescaped(text: str) -> str:
    """Undo JSON's escapes, if the text is a valid inside of a JSON string."""
    try:
        return str(json.loads(f'"{text}"'))
    except ValueError:
        return text
