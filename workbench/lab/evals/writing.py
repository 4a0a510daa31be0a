"""Writing a pinned test as TOML that is easy to read and to edit. tomlkit takes ten times as long."""

import json
import re
from typing import Any

import msgspec

from workbench.lab.evals.case import Case

_LONGEST_ONE_LINE_ARRAY = 70  # characters
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def as_toml(case: Case) -> str:
    data = msgspec.to_builtins(case)
    lines = [f"messages = {_array_of_texts(case.messages)}"]
    lines += [_pair(key, data[key]) for key in ("recording", "start") if key in data]
    lines += ["", "[expect]"]
    for key, value in data["expect"].items():
        lines.append(f"{key} = {_array_of_texts(value) if isinstance(value, tuple) else _inline(value)}")
    for name in ("recorded", "files"):
        for row in data.get(name, ()):
            lines += ["", f"[[{name}]]", *(_pair(key, value) for key, value in row.items())]
    return "\n".join(lines) + "\n"


def _array_of_texts(texts: tuple[str, ...]) -> str:
    if sum(map(len, texts)) <= _LONGEST_ONE_LINE_ARRAY:
        return _inline(texts)
    return "[\n" + "".join(f"    {_inline(text)},\n" for text in texts) + "]"


def _pair(key: str, value: Any) -> str:
    return f"{key if _BARE_KEY.fullmatch(key) else _quoted(key)} = {_inline(value)}"


def _inline(value: Any) -> str:
    """Write a JSON value that has no null in the most readable one-line form that every TOML 1.0 reader takes."""
    if isinstance(value, dict):
        return "{" + ", ".join(_pair(key, item) for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if not isinstance(value, str):
        return str(value).lower()  # a number or a boolean
    if '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return _quoted(value)


def _quoted(text: str) -> str:
    """JSON's escapes are valid in TOML 1.0."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
