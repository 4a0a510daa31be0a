"""Finding e-mail addresses, phone numbers and card numbers. The caller says what takes their place."""

import re
from collections.abc import Callable

from workbench.util.redaction.shapes import word_start

_NAME_CHAR = "[A-Za-z0-9À-ɏ._%+-]"
_DOMAIN = r"(?!\dx\.)(?:[A-Za-z0-9À-ɏ-]{1,63}+\.){1,8}[A-Za-z]{2,24}"
_ESCAPE = r"\\u[0-9a-f]{4}"
_LATIN_ESCAPE = r"\\u0(?:0[c-f]|1[0-9a-f]|2[0-4])[0-9a-f]"
# Pairs of a quick check that a text may hold such an address, and the slower pattern that finds it.
_EMAILS = [
    (re.compile(quick_check), re.compile(up_to_domain + _DOMAIN))
    for quick_check, up_to_domain in {
        # A Latin name with accented letters that JSON has escaped.
        _LATIN_ESCAPE: rf"(?:(?<!{_NAME_CHAR})(?<!\\)|(?<=\\[nrt]))(?:{_NAME_CHAR}|{_LATIN_ESCAPE}){{1,64}}+@",
        # Any other Latin name. It begins with its word, or after a JSON escape (without the "n" of "\n").
        "@": rf"(?={_NAME_CHAR}{{1,64}}+@)(?:(?<!{_NAME_CHAR})(?!(?<=\\)(?:[nrt]|u[0-9a-f]{{4}}))"
        rf"|(?<=\\[nrt])|(?<={_ESCAPE}))"
        rf"{_NAME_CHAR}++@",
        # A name in another script. Many scripts put no space between words, so the Latin pattern goes first.
        rf"@(?:(?<=[^\0-~]@)|(?<={_ESCAPE}@))": r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt]))"
        rf"(?:[\w.+\u0300-\u1dff-]|{_ESCAPE}){{1,64}}+@",
        "%40": rf"(?:(?<!{_NAME_CHAR})|(?<=%[23][0-9A-F]))(?:[A-Za-z0-9._+-]|%2B){{1,64}}+%40",  # in a URL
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
_CARD_WORDS = "|".join(f"(?<={word}.)" for word in ("card", "visa", "amex", r"\bcc"))
_ALONE = "(?:" + word_start("", "[A-Za-z0-9_#]") + rf"(?<![A-Za-z0-9]-)(?<!\d\.)|(?i:{_CARD_WORDS}|(?<=card #)))"
_NUMBER = re.compile(rf"(?=[\d+(]){_ALONE}(?:(?P<card>{_CARD})|{'|'.join(_PHONES)})(?![A-Za-z0-9_]|[.-]\d)", re.ASCII)
_PHONE_WORD = r"(?=[pmtcf])(?:phones?|mobile|\b(?:tel|cell|fax|call me (?:on|at)))(?:[ _]?(?:number|no|e164))?"
_NAMED_PHONE = re.compile(
    rf"""(?i)({_PHONE_WORD}(?: is|[\\"':=.#\[ ]){{1,8}})(?!\d{{4}}-\d\d-)(\d(?:[ -]?\d){{6,14}})\b"""
)
_PHONE_FIELD = re.compile(rf"(?i){_PHONE_WORD}$")
_MANY_DIGITS = re.compile(r"\d(?:[ .()-]{0,2}\d){6}")
# What typesetting puts between groups of digits, as it is or as a JSON escape.
_TYPOGRAPHIC_GAP = re.compile(
    r"[\xa0\u2007\u2009\u202f]|\\u(?:00a0|200[79]|202f)|(?P<hyphen>[\u2010-\u2012]|\\u201[012])"
)
_GAP_IN_NUMBER = re.compile(r"[\xa0\u2007-\u202f\\](?<=[\d)].)(?:u[0-9a-f]{4})?[\d(]")


def replace_emails(text: str, replace: Callable[[str], str]) -> str:
    for quick_check, address in _EMAILS:
        if quick_check.search(text):
            text = address.sub(lambda found: replace(found[0]), text)
    return text


def replace_numbers(text: str, *, phone: Callable[[str], str], card: Callable[[str], str]) -> str:
    """Replace phone and card numbers. In a text that holds one, typographic spaces and hyphens become plain ones."""

    def replace(found: re.Match[str]) -> str:
        if not found["card"]:
            return phone(found[0])
        return card(found[0]) if passes_luhn(found[0]) else found[0]

    plain = text
    if _GAP_IN_NUMBER.search(text):
        plain = _TYPOGRAPHIC_GAP.sub(lambda gap: "-" if gap["hyphen"] else " ", text)
    if not _MANY_DIGITS.search(plain):
        return text
    replaced = _NUMBER.sub(replace, plain)
    replaced = _NAMED_PHONE.sub(lambda found: found[1] + phone(found[2]), replaced)
    return text if replaced == plain else replaced


def is_phone_field(name: str, value: str) -> bool:
    """Whether a JSON field has a name such as "home_phone", and a value that begins with enough digits."""
    return bool(_PHONE_FIELD.search(name) and _MANY_DIGITS.match(value))


def passes_luhn(number: str) -> bool:
    """Whether a card number's check digit is right."""
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    doubled = [2 * digit for digit in digits[1::2]]
    total = sum(digits[::2]) + sum(each // 10 + each % 10 for each in doubled)
    return total % 10 == 0
