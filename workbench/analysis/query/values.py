"""Arguments and fields as the text that a query sees, and matching text against a pattern with wildcards."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from workbench.session.steps import Call, canonical

MISSING = object()


def literal_parts(pattern: str) -> list[str]:
    """Split a pattern at its wildcards. A backslash makes the next star, colon or backslash literal."""
    parts = [""]
    for token in re.findall(r"\\[\\*:]|.", pattern, re.DOTALL):
        if token == "*":
            parts.append("")
        else:
            parts[-1] += token[-1]  # the character itself, without any backslash before it
    return parts


def contains_in_order(parts: list[str], text: str) -> bool:
    position = 0
    for part in parts:
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def matcher(pattern: str) -> Callable[[str], bool]:
    """Return a test of whether a whole text matches a pattern with `*` wildcards."""
    first, *rest = literal_parts(pattern)
    if not rest:
        return lambda text: text == first
    *middle, last = rest
    return lambda text: (
        len(text) >= len(first) + len(last)
        and text.startswith(first)
        and text.endswith(last)
        and contains_in_order(middle, text[len(first) : len(text) - len(last)])
    )


def value_at(value: Any, dotted_path: str) -> Any:
    """Follow a path such as "items.0.sku", or return `MISSING`. A key that itself has dots in it is tried first."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return MISSING
    name, _, rest = dotted_path.partition(".")
    if dotted_path in value or not rest:
        return value.get(dotted_path, MISSING)
    return value_at(value.get(name), rest)


def argument_text(call: Call, dotted_path: str) -> str | None:
    """Return an argument as a query would write it, or None if the call has no such argument."""
    value = value_at(call.input, dotted_path)
    return None if value is MISSING else as_text(value)


def call_text(call: Call) -> str:
    """Return a call's name and arguments, as plain text in a query sees them."""
    return canonical([call.name, call.input]).decode()


def text_forms(value: Any) -> list[str]:
    """Return the ways that a query may write an argument. A whole number is both "5" and "5.0"."""
    if value is MISSING:
        return []
    text = as_text(value)
    if type(value) in (int, float):
        whole = text.removesuffix(".0")
        if whole.lstrip("-").isdecimal():
            return [whole, f"{whole}.0"]
    return [text]


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else canonical(value).decode()


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
