"""Secrets that are known only by the name before them, told apart from code and prose that use the same names."""

import re
from collections.abc import Callable
from functools import lru_cache

from workbench.util.redaction import is_secret

_JUDGED_CHARS = 200  # reading no further into a name or a value that stays keeps the scan linear
_QUOTE = r"""\\{0,7}["'`]"""  # in JSON, perhaps inside JSON
_GAP = r"(?:[ \t]|\\t){0,40}+"
_WORDS = "key|token|secret|pass|pwd|pat(?![a-z])|credential|cookie|auth|webhook"
_SIGN_OF_LABEL = re.compile(f"{_WORDS}|bearer ".encode())  # in lower case, which is far quicker to search
_LABEL = re.compile(
    rf"(?:(?:{_WORDS})[\w-]{{0,40}}+"
    rf"(?:{_QUOTE}\]?)?(?P<sign>,?(?:\s|\\n){{1,40}}+(?:{_QUOTE})?value(?:{_QUOTE})?: ?"  # a name and value pair
    rf"|(?:: str)?{_GAP}(?:=>|:=|=(?!=)|:(?!:)){_GAP}| is:? |>| (?!bearer ))|(?=bearer ))"
    rf"(?P<quote>{_QUOTE})?(?P<scheme>(?:bearer|basic|token) )?",
    re.IGNORECASE | re.ASCII,
)
_NAME_BACKWARDS = re.compile(r"(?:(?![nrt]\\)[\w-])*", re.ASCII)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_PASSWORD = re.compile(r"PASSW|PASSPHRASE|(^|_)(PASS|PWD)$")
# Any other key or token may be a dictionary's or a parser's.
_SURELY_SECRET = re.compile(
    rf"{_PASSWORD.pattern}|SECRET|AUTHORIZATION|(API|ACCESS|AUTH|REFRESH|BEARER|BOT|PRIVATE|SIGNING|ENCRYPTION)_?[KT]"
)

_BARE_VALUE = re.compile(r"""[^\s"'`\\,;&<>()\[\]{}]*(?<![.:])""")
_SHELL_VALUE = re.compile(r"""[^\s"'`\\]*(?<![,;.])""")
_WITH_SYMBOLS = re.compile(r"""[^\s"'`\\,;&<(]++[&(][^\s"'`\\=<]*+(?<![,;)])(?![=<])""")  # but no further field
_COOKIES = re.compile(r"""[\w.-]+=[^\r\n"'\\]*|""")

_PLACEHOLDER = re.compile(
    r"[$%]?[{(<\[]|\$[A-Za-z_]+$|(.)\1+$|[A-Z]+(_[A-Z]+)+$|(?i:your\D*$|.*(\.\.\.|…|\*\*\*|xxxx|\[masked: ))"
)
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z0-9]{12})[A-Za-z]*+\d++[A-Za-z]++\d|-[0-9a-f]{4}-[0-9a-f]{12}")
_REFERENCE = re.compile(r"[*!]*[A-Za-z_]\w*[._][A-Za-z_][\w.]*!?$|[A-Za-z_-]+[!?]?$")
_CALL = re.compile(r"[A-Za-z_][\w.]*(\(|\[|::|->)")
_USUAL_WORDS = re.compile(r"string|boolean|number|hidden|missing|invalid|incorrect|optional|undefined|unknown|redacted")


@lru_cache(maxsize=4096)
def _variable(name: str) -> str:
    """A name as a variable of the environment would spell it, or "" if it names no secret."""
    variable = _CAMEL_HUMP.sub("_", name).upper().replace("-", "_")
    return variable if is_secret(variable, "any long value") else ""


def is_labelled_secret(name: str, value: str) -> bool:
    """For a value that is surely data, such as a quoted string or a call's argument."""
    variable, value = _variable(name), value[:_JUDGED_CHARS]
    if not variable or not is_secret(variable, value) or _PLACEHOLDER.match(value):
        return False
    if " " in value:  # a sentence, unless it is a phrase to log in with
        is_phrase = _PASSWORD.search(variable) and "pass" not in value.lower() and not value[0].isupper()
        return bool(is_phrase or ("COOKIE" in variable and "=" in value))
    return bool((name.isupper() and "_" in name) or _SURELY_SECRET.search(variable) or _RANDOM.search(value))


def without_labelled(text: str, mask: Callable[[str], str]) -> str:
    """`NAME=value`, `"name": "value"`, `--name value`, headers and the like, with each secret value masked."""
    pieces, done = [], 0
    for word in _SIGN_OF_LABEL.finditer(text.encode("ascii", "replace").lower()):
        label = _LABEL.match(text, word.start()) if word.start() >= done else None
        if label and (secret := _secret_after(label)):
            pieces += [text[done : label.end()], mask(secret)]
            done = label.end() + len(secret)
    return "".join([*pieces, text[done:]])


def _secret_after(label: re.Match[str]) -> str:
    text, sign = label.string, label["sign"] or ""
    name = _name_in(label) if sign else "token"
    if not _variable(name) or (sign == " " and not name.startswith("--")):
        return ""
    shape = _shape_of_value(name, label)
    value = _read(shape, text, label.end(), label.end() + _JUDGED_CHARS)
    if not is_labelled_secret(name, value):
        return ""
    if shape in (_BARE_VALUE, _SHELL_VALUE) and not _RANDOM.search(value) and _is_code(name, value, label, shape):
        return ""
    return _read(shape, text, label.end(), len(text))


def _name_in(label: re.Match[str]) -> str:
    before = label.string[max(0, label.start() - _JUDGED_CHARS) : label.start()]
    rest = label.string[label.start() : label.start("sign")].rstrip("\\\"'`]")
    return _read(_NAME_BACKWARDS, before[::-1], 0, len(before))[::-1] + rest


def _shape_of_value(name: str, label: re.Match[str]) -> re.Pattern[str]:
    if label["scheme"]:
        return _BARE_VALUE
    if quote := label["quote"]:
        return re.compile(rf"(?:(?!{re.escape(quote)})(?:\\.|[^\r\n]))*+")
    if name.lower().endswith("cookie") and ":" in label["sign"]:
        return _COOKIES
    if _PASSWORD.search(_variable(name)) and _WITH_SYMBOLS.match(_ahead(label)):
        return _SHELL_VALUE
    return _SHELL_VALUE if name.isupper() and label["sign"] == "=" else _BARE_VALUE


def _ahead(label: re.Match[str]) -> str:
    return label.string[label.end() : label.end() + _JUDGED_CHARS]


def _read(shape: re.Pattern[str], text: str, start: int, end: int) -> str:
    found = shape.match(text, start, end)
    return found[0] if found else ""


def _is_code(name: str, value: str, label: re.Match[str], shape: re.Pattern[str]) -> bool:
    """Whether an unquoted value is an expression, a type or a word of a sentence."""
    ahead = _ahead(label)
    if _CALL.match(ahead):
        return True
    if shape is _SHELL_VALUE:
        return value.endswith(")")
    if label["scheme"] and name.lower().endswith("authorization") and not value.islower():
        return False
    ends_entry = ahead[len(value) : len(value) + 1] in "\r\n\\&<" and label["sign"] in (": ", "=", ">")
    is_word = value.isalpha() and value.islower() and not _USUAL_WORDS.fullmatch(value)
    if ends_entry and is_word and _PASSWORD.search(_variable(name)):  # as in YAML
        return False
    return bool(_REFERENCE.match(value))
