"""Reading a dataset's rows, from JSON Lines or from CSV as spreadsheets save it."""

import csv
import io
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workbench.agent.files import BrokenFile, read_text
from workbench.lab.evals.summary_rows import kinds_of_rows
from workbench.session.values import parse_json
from workbench.util.json_fields import Json
from workbench.util.text import counted

DATASET_SUFFIXES = (".jsonl", ".csv", ".tsv")
_ONE_OBJECT = 'Each line must be one JSON object, such as {"name": "Ada"}'
_DELIMITERS = ",;\t|"
_ROWS_SEARCHED = 20  # for the header, which may have a title above it


class DatasetRow(NamedTuple):
    number: int  # among the rows that hold data, from 1
    line: int
    values: Json

    def column_named(self, name: str) -> str | None:
        """The row's own spelling of a column's name, which may be in another letter case."""
        if name in self.values:
            return name
        return next((column for column in self.values if column.casefold() == name.casefold()), None)


class _Record(NamedTuple):
    line: int
    cells: list[str]


def read_dataset(folder: Path, path: str, columns: Collection[str]) -> tuple[list[DatasetRow], list[str]]:
    """Read the rows, each of which must have these columns. Raises `BrokenFile`.

    Also returns a sentence for each of a spreadsheet's rows that holds no data.
    """
    text = read_text(folder, path)
    notices = []
    if path.lower().endswith(".jsonl"):
        found = list(_json_rows(text, path))
    else:
        found = []
        all_rows = dict(_csv_rows(text, path, columns))
        for (line, values), kind in zip(all_rows.items(), kinds_of_rows(list(all_rows.values())), strict=True):
            if kind:
                notices.append(f"{path}:{line} is {kind}, so it is not run as a test.")
            else:
                found.append((line, values))
    rows = [DatasetRow(number, line, values) for number, (line, values) in enumerate(found, start=1)]
    if not rows:
        raise BrokenFile(path, 1, "it has no rows")
    for row in rows:
        for column in columns:
            if row.column_named(column) is None:
                problem = f"row {row.number} has no column {column}. It has: {', '.join(row.values) or 'none'}"
                raise BrokenFile(path, row.line, problem)
    return rows, notices


def row_ids(rows: list[DatasetRow]) -> list[str]:
    """What each row is called: its `id`, if that tells all the rows apart, and otherwise its number."""
    ids = [str(row.values.get(row.column_named("id") or "id", "")).strip() for row in rows]
    if all(each and each.isprintable() for each in ids) and len(set(ids)) == len(ids):
        return ids
    return [str(row.number) for row in rows]


def _json_rows(text: str, path: str) -> Iterator[tuple[int, Json]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            value = parse_json(line.encode())
        except ValueError as error:
            raise BrokenFile(path, number, f"not JSON: {getattr(error, 'msg', error)}. {_ONE_OBJECT}") from None
        if not isinstance(value, dict):
            raise BrokenFile(path, number, f"not an object. {_ONE_OBJECT}")
        yield number, {name: None if _is_nan(cell) else cell for name, cell in value.items()}


def _is_nan(cell: object) -> bool:
    """pandas writes an empty cell so."""
    return isinstance(cell, float) and math.isnan(cell)


def _csv_rows(text: str, path: str, columns: Collection[str]) -> Iterator[tuple[int, Json]]:
    delimiter = max(_DELIMITERS, key=lambda each: _fit(text, path, each, columns))
    records = list(_records(text, path, delimiter))
    if not records:
        return
    header, *body = records[_header_position(records, columns) :]
    names = [name for name in header.cells if name]
    for name in names:
        if names.count(name) > 1:
            raise BrokenFile(path, header.line, f"two columns are named {name}")
    for record in body:
        if any(record.cells[len(header.cells) :]):
            sizes = f"{counted(len(record.cells), 'cell')}, and the header has {len(header.cells)}"
            raise BrokenFile(path, record.line, f"this row has {sizes}. Put quotes around text with {delimiter!r}")
        yield record.line, {name: cell for name, cell in zip(header.cells, record.cells, strict=False) if name}


def _records(text: str, path: str, delimiter: str) -> Iterator[_Record]:
    """The rows that are not blank, without the spaces around their cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            is_excel_hint = line == 1 and text.lower().startswith("sep=")
            if any(stripped) and not is_excel_hint:
                yield _Record(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise BrokenFile(path, line, f"not valid CSV, often because of a stray quote: {error}") from None


def _fit(text: str, path: str, delimiter: str, columns: Collection[str]) -> tuple[int, bool, bool]:
    """How well a delimiter fits: the wanted columns that it finds, if it splits the header, and if rows then fit."""
    records: list[_Record] = []
    with suppress(BrokenFile):
        for record in islice(_records(text, path, delimiter), _ROWS_SEARCHED):
            records.append(record)
    if not records:
        return 0, False, False
    header, *body = records[_header_position(records, columns) :]
    rows_fit = all(len(record.cells) == len(header.cells) for record in body)
    return _columns_in(header, columns), len(header.cells) > 1, rows_fit


def _header_position(records: list[_Record], columns: Collection[str]) -> int:
    """The first of the rows that name the most wanted columns."""
    counts = [_columns_in(record, columns) for record in records[:_ROWS_SEARCHED]]
    return counts.index(max(counts))


def _columns_in(record: _Record, columns: Collection[str]) -> int:
    return len({cell.casefold() for cell in record.cells} & {column.casefold() for column in columns})
