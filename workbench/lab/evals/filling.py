"""Filling a test's {{column}} placeholders from one row of its dataset. What a row holds is never read as syntax."""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import structs

from workbench.analysis.query import as_text, split_words, word_for
from workbench.errors import InputError
from workbench.lab.evals.case import Case, Recorded
from workbench.lab.evals.datasets import DatasetRow
from workbench.session.blocks import map_text

_PLACEHOLDER = re.compile(r"\{\{\s*(?!skill:)([^{}\s\"][^{}\"]*?)\s*}}")
# While a query is split into words, this stands for a placeholder, whose column may have spaces in its name.
_MARK = re.compile("\ue000([0-9]+)\ue001")


def columns_of(case: Case) -> list[str]:
    """The columns that a test's placeholders name."""
    found: list[str] = []
    _map_strings(msgspec.to_builtins(case), lambda text: found.extend(_PLACEHOLDER.findall(text)))
    return list(dict.fromkeys(found))


def fill_case(case: Case, row: DatasetRow) -> Case:
    """Make the test of one row. Raises InputError where an empty cell would make a query match anything."""
    filler = _RowFiller(row)
    expect = structs.replace(
        case.expect,
        calls=tuple(map(filler.query, case.expect.calls)),
        never=tuple(map(filler.query, case.expect.never)),
        answer=filler.texts(case.expect.answer),
        judge=filler.texts(case.expect.judge),
        check=filler.text(case.expect.check),
    )
    return structs.replace(
        case,
        messages=filler.texts(case.messages),
        user=filler.text(case.user),
        expect=expect,
        recorded=tuple(map(filler.recorded, case.recorded)),
    )


class _RowFiller:
    def __init__(self, row: DatasetRow) -> None:
        self._row = row

    def _cell(self, column: str) -> Any:
        return self._row.values[self._row.column_named(column) or column]

    def text(self, template: str) -> str:
        return _PLACEHOLDER.sub(lambda found: _as_prose(self._cell(found[1])), template)

    def value(self, template: str) -> Any:
        """A placeholder that stands alone gives the cell itself, which may be a number or a list."""
        alone = _PLACEHOLDER.fullmatch(template)
        return self._cell(alone[1]) if alone else self.text(template)

    def texts(self, templates: tuple[str, ...]) -> tuple[str, ...]:
        """Fill a list of texts. A cell that holds a list gives an entry for each item, and an empty one gives none."""
        filled: list[str] = []
        for value in map(self.value, templates):
            filled += map(_as_prose, value if isinstance(value, list) else [value])
        return tuple(text for text in filled if text.strip())

    def recorded(self, recorded: Recorded) -> Recorded:
        if isinstance(recorded.input, str) and _PLACEHOLDER.fullmatch(recorded.input):
            arguments = as_text(self.value(recorded.input))
        else:
            arguments = json.dumps(_map_strings(recorded.arguments, self.value))
        return structs.replace(
            recorded,
            tool=self.text(recorded.tool),
            input=arguments,
            result=map_text(recorded.result, self.text),
            ignore=self.texts(recorded.ignore),
        )

    def query(self, template: str) -> str:
        """Fill each word by itself, so that a cell's spaces, quotes, stars and colons stay text."""
        columns: list[str] = []

        def mark(found: re.Match[str]) -> str:
            columns.append(found[1])
            return f"\ue000{len(columns) - 1}\ue001"

        marked = _PLACEHOLDER.sub(mark, template)
        if not columns:
            return template
        try:
            words = split_words(marked)
        except ValueError as error:
            raise InputError(f"Cannot read the query {template!r}: {str(error).lower()}.") from None
        return " ".join(self._word(word, columns) for word in words)

    def _word(self, marked: str, columns: list[str]) -> str:
        def unmarked(text: str) -> str:
            return _MARK.sub(lambda found: "{{" + columns[int(found[1])] + "}}", text)

        sign = "-" if marked.startswith("-") else ""
        body = marked.removeprefix(sign)
        key, colon, pattern = body.partition(":")
        if not _MARK.search(body):
            return shlex.quote(marked)
        if colon and key.startswith("input.") and not _MARK.search(key):
            value = self._json_argument(unmarked(pattern))
            if value is not None:
                return word_for(sign + key, value)
            return shlex.quote(f"{sign}{key}:{self._escaped(pattern, columns, '*')}")

        if not colon or key.lower() == "said":
            words = unmarked(pattern if colon else body)
            if not self.text(words).strip("* "):
                raise InputError(f"{words} is empty, so the query word {unmarked(marked)} would match anything.")
        filled = self._escaped(body, columns, "*:")
        # These beginnings would change what kind of word it is. A star before text that is looked for changes nothing.
        if _MARK.match(body) and not colon and filled.startswith(("-", "input.", "meta.")):
            filled = f"*{filled}"
        filled = re.sub(r"^(said:)(?=[/ ])", r"\1*", filled, flags=re.IGNORECASE)
        return shlex.quote(sign + filled)

    def _json_argument(self, pattern: str) -> Any:
        """The list or object that an argument is to equal, whether the test spells it out or a cell holds it."""
        with suppress(ValueError, RecursionError):
            if not _PLACEHOLDER.fullmatch(pattern):
                return _map_strings(json.loads(pattern), self.value) if pattern.startswith(("[", "{")) else None
            cell = self.text(pattern)
            if cell.startswith(("[", "{")) and ("*" in cell or "\\" in cell):  # once escaped, it would not be JSON
                return json.loads(cell)
        return None

    def _escaped(self, marked: str, columns: list[str], special: str) -> str:
        def cell(found: re.Match[str]) -> str:
            return re.sub(rf"[\\{special}]", r"\\\g<0>", as_text(self._cell(columns[int(found[1])])))

        return _MARK.sub(cell, marked)


def _as_prose(value: Any) -> str:
    return "" if value is None else as_text(value)


def _map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return value
