"""Secrets that are known only by the name before them, told apart from code and prose that use the same names."""

import re
from collections.abc import Callable
from functools import lru_cache

from workbench.util.redaction.variables import is_secret

_LOOKAHEAD = 200  # characters; judging a name or a value by no more than this keeps the scan linear
_QUOTE = r"""\\{0,7}["'`]"""  # in JSON, perhaps inside JSON
_GAP = r"(?:[ \t]|\\t){0,40}+"
_WORDS = "key|token|secret|pass|pwd|pat(?![a-z])|credential|cookie|auth|webhook"
_SECRET_WORD = re.compile(f"{_WORDS}|bearer ".encode())  # in lower case, which is far quicker to search
# From the secret word in a name up to where its value begins: `PASSWORD=`, `key": "`, `token: Bearer `.
_LEAD_IN = re.compile(
    rf"(?:(?:{_WORDS})[\w-]{{0,40}}+"
    rf"(?:{_QUOTE}\]?)?"
    rf"(?P<separator>,?(?:\s|\\n){{1,40}}+(?:{_QUOTE})?value(?:{_QUOTE})?: ?"  # a name and value pair
    rf"|(?:: str)?{_GAP}(?:=>|:=|=(?!=)|:(?!:)){_GAP}| is:? |>| (?!bearer ))|(?=bearer ))"
    rf"(?P<quote>{_QUOTE})?(?P<scheme>(?:bearer|basic|token) )?",
    re.IGNORECASE | re.ASCII,
)
_NAME_BACKWARDS = re.compile(r"(?:(?![nrt]\\)[\w-])*", re.ASCII)  # for reversed text; it stops at a JSON escape
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_PASSWORD = re.compile(r"PASSW|PASSPHRASE|(^|_)(PASS|PWD)$")
# Any other key or token may be a dictionary's or a parser's.
_SURELY_SECRET = re.compile(
    rf"{_PASSWORD.pattern}|SECRET|AUTHORIZATION|(API|ACCESS|AUTH|REFRESH|BEARER|BOT|PRIVATE|SIGNING|ENCRYPTION)_?[KT]"
)

# How far a value without quotes reaches.
_BARE_VALUE = re.compile(r"""[^\s"'`\\,;&<>()\[\]{}]*(?<![.:])""")
_SHELL_VALUE = re.compile(r"""[^\s"'`\\]*(?<![,;.])""")
_WITH_SYMBOLS = re.compile(r"""[^\s"'`\\,;&<(]++[&(][^\s"'`\\=<]*+(?<![,;)])(?![=<])""")  # but no further field
_COOKIES = re.compile(r"""[\w.-]+=[^\r\n"'\\]*|""")

# What a value looks like.
_PLACEHOLDER = re.compile(
    r"[$%]?[{(<\[]|\$[A-Za-z_]+$|(.)\1+$|[A-Z]+(_[A-Z]+)+$|(?i:your\D*$|.*(\.\.\.|…|\*\*\*|xxxx|\[masked: ))"
)
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z0-9]{12})[A-Za-z]*+\d++[A-Za-z]++\d|-[0-9a-f]{4}-[0-9a-f]{12}")
_REFERENCE = re.compile(r"[*!]*[A-Za-z_]\w*[._][A-Za-z_][\w.]*!?$|[A-Za-z_-]+[!?]?$")
_CALL = re.compile(r"[A-Za-z_][\w.]*(\(|\[|::|->)")
_USUAL_WORDS = re.compile(r"string|boolean|number|hidden|missing|invalid|incorrect|optional|undefined|unknown|redacted")


def is_named_secret(name: str, value: str) -> bool:
    """Whether a value is a secret, going by its name. It must surely be data, like a quoted string or an argument."""
    variable, value = _as_secret_variable(name), value[:_LOOKAHEAD]
    if not variable or not is_secret(variable, value) or _PLACEHOLDER.match(value):
        return False
    if " " in value:  # a sentence, unless it is a passphrase or a list of cookies
        is_passphrase = _PASSWORD.search(variable) and "pass" not in value.lower() and not value[0].isupper()
        is_cookies = "COOKIE" in variable and "=" in value
        return bool(is_passphrase or is_cookies)
    is_environment_variable = name.isupper() and "_" in name
    return bool(is_environment_variable or _SURELY_SECRET.search(variable) or _RANDOM.search(value))


def replace_named_secrets(text: str, replace: Callable[[str], str]) -> str:
    """Replace the secret values in `NAME=value`, `"name": "value"`, `--name value`, headers and the like."""
    pieces = []
    copied_to = 0
    for word in _SECRET_WORD.finditer(text.encode("ascii", "replace").lower()):
        if word.start() < copied_to:
            continue
        lead_in = _LEAD_IN.match(text, word.start())
        if lead_in is None:
            continue
        if secret := _secret_after(lead_in):
            pieces += [text[copied_to : lead_in.end()], replace(secret)]
            copied_to = lead_in.end() + len(secret)
    return "".join([*pieces, text[copied_to:]])


@lru_cache(maxsize=4096)
def _as_secret_variable(name: str) -> str:
    """Spell a name as an environment variable ("apiKey" as "API_KEY"). Returns "" if it is no secret's name."""
    variable = _CAMEL_HUMP.sub("_", name).upper().replace("-", "_")
    return variable if is_secret(variable, "any long value") else ""


def _secret_after(lead_in: re.Match[str]) -> str:
    """Return the value that follows, or "" if it is no secret."""
    separator = lead_in["separator"]
    name = _whole_name(lead_in) if separator else "token"  # "Bearer ..." needs no name
    if not _as_secret_variable(name) or (separator == " " and not name.startswith("--")):
        return ""
    pattern = _value_pattern(name, lead_in)
    beginning = _matched_text(pattern, _text_after(lead_in))
    if not is_named_secret(name, beginning):
        return ""
    is_unquoted = pattern in (_BARE_VALUE, _SHELL_VALUE)
    if is_unquoted and not _RANDOM.search(beginning) and _is_code(name, beginning, lead_in, pattern):
        return ""
    return _matched_text(pattern, lead_in.string, lead_in.end())


def _whole_name(lead_in: re.Match[str]) -> str:
    """Return the name that the secret word is part of: "DB_PASSWORD" for "PASSWORD"."""
    text, start = lead_in.string, lead_in.start()
    before = text[max(0, start - _LOOKAHEAD) : start]
    prefix = _matched_text(_NAME_BACKWARDS, before[::-1])[::-1]
    return prefix + text[start : lead_in.start("separator")].rstrip("\\\"'`]")


def _value_pattern(name: str, lead_in: re.Match[str]) -> re.Pattern[str]:
    """Choose the pattern that tells where this value ends."""
    if lead_in["scheme"]:
        return _BARE_VALUE
    if quote := lead_in["quote"]:
        return re.compile(rf"(?:(?!{re.escape(quote)})(?:\\.|[^\r\n]))*+")
    if name.lower().endswith("cookie") and ":" in lead_in["separator"]:
        return _COOKIES
    if _PASSWORD.search(_as_secret_variable(name)) and _WITH_SYMBOLS.match(_text_after(lead_in)):
        return _SHELL_VALUE
    if name.isupper() and lead_in["separator"] == "=":
        return _SHELL_VALUE
    return _BARE_VALUE


def _is_code(name: str, value: str, lead_in: re.Match[str], pattern: re.Pattern[str]) -> bool:
    """Whether an unquoted value is an expression, a type or a word of a sentence."""
    ahead = _text_after(lead_in)
    if _CALL.match(ahead):
        return True
    if pattern is _SHELL_VALUE:
        return value.endswith(")")
    if lead_in["scheme"] and name.lower().endswith("authorization") and not value.islower():
        return False
    next_character = ahead[len(value) : len(value) + 1]
    ends_entry = next_character in "\r\n\\&<" and lead_in["separator"] in (": ", "=", ">")
    is_word = value.isalpha() and value.islower() and not _USUAL_WORDS.fullmatch(value)
    if ends_entry and is_word and _PASSWORD.search(_as_secret_variable(name)):  # as in YAML
        return False
    return bool(_REFERENCE.match(value))


def _text_after(lead_in: re.Match[str]) -> str:
    return lead_in.string[lead_in.end() : lead_in.end() + _LOOKAHEAD]


def _matched_text(pattern: re.Pattern[str], text: str, start: int = 0) -> str:
    found = pattern.match(text, start)
    return found[0] if found else ""
