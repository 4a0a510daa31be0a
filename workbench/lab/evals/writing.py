"""Writing a pinned test as TOML that is easy to read and to edit."""

import json
from typing import Any

import msgspec
import tomlkit
from tomlkit.items import AoT, Array, String, StringType, Trivia

from workbench.lab.evals.case import Case

_LONGEST_ONE_LINE_ARRAY = 70  # characters


def as_toml(case: Case) -> str:
    data = msgspec.to_builtins(case)
    document = tomlkit.document()
    document["messages"] = _array_of_texts(case.messages)
    document.update({key: data[key] for key in ("recording", "start") if key in data})
    document["expect"] = {
        key: _array_of_texts(value) if isinstance(value, tuple) else value for key, value in data["expect"].items()
    }
    if case.recorded:
        document["recorded"] = _tables(data["recorded"])
    if case.files:
        document["files"] = _tables(data["files"])
    return tomlkit.dumps(document)


def _tables(rows: list[dict[str, Any]]) -> AoT:
    tables = tomlkit.aot()
    for row in rows:
        table = tomlkit.table()
        tables.append(table)
        table.update({key: _inline(value) for key, value in row.items()})
    return tables


def _array_of_texts(texts: tuple[str, ...]) -> Array:
    array: Array = _inline(texts)
    return array.multiline(sum(map(len, texts)) > _LONGEST_ONE_LINE_ARRAY)


def _inline(value: Any) -> Any:
    """Convert a JSON value to the most readable one-line form that every TOML 1.0 reader takes."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    if not isinstance(value, str):
        return value
    if '"' in value and "'" not in value and value.isprintable():
        return tomlkit.string(value, literal=True)
    # JSON's escapes are valid in TOML 1.0, and not all of tomlkit's own are.
    escaped = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")[1:-1]
    return String(StringType.SLB, value, escaped, Trivia())
