"""Telling a spreadsheet's rows of data from those that are about the data: totals, units and repeated headers.

A row that is passed over is a test that never runs, so a label is not enough. The other rows must bear it out.
"""

import re
from collections.abc import Iterator
from decimal import Decimal

CsvRow = dict[str, str]

_TOTAL = re.compile(
    r"((grand )?total(s|e)?|sum|summe|gesamt(summe|ergebnis)?|totaal|итого|[合总總][計计]|합계|총계"
    r"|(?P<subtotal>sub-? ?totals?|小[計计]|소계)) ?:?",
    re.IGNORECASE,
)
# With a currency or a unit, as in "USD 1,200" or "3 kg".
_AMOUNT = re.compile(r"([A-Z]{3} )?(?P<sign>\W*)(?P<digits>\d([\d.,'\s]*\d)?)\W*[^\W\d]{0,3}")
_UNIT = re.compile(r"[(\[](?=[^)\]]*([^\W\d]|[$€£¥₩%])).{1,20}[)\]]|[$€£¥₩%]")


def kinds_of_rows(rows: list[CsvRow]) -> Iterator[str]:
    """For each row what it is, such as "a total". Empty for a row of data."""
    data: list[CsvRow] = []
    last_total = 0  # how many rows of data are above it
    for position, row in enumerate(rows):
        if _is_header(row):
            yield "the header again"
        elif not data and _has_units_of(row, rows[position + 1 :]):
            yield "a row of units"
        elif _is_total(row, data, last_total):
            last_total = len(data)
            yield "a total"
        else:
            data.append(row)
            yield ""


def _is_header(row: CsvRow) -> bool:
    return len(row) > 1 and all(name == cell for name, cell in row.items())


def _filled(row: CsvRow) -> CsvRow:
    return {name: cell for name, cell in row.items() if cell}


def _has_units_of(row: CsvRow, below: list[CsvRow]) -> bool:
    """Whether a row has gaps, and otherwise only units such as "(kg)", each above a column of numbers."""
    units = _filled(row)
    if not 0 < len(units) < len(row) or not all(map(_UNIT.fullmatch, units.values())):
        return False
    columns = ([each[name] for each in below if each.get(name) and not _is_header(each)] for name in units)
    return all(cells and all(map(_AMOUNT.fullmatch, cells)) for cells in columns)


def _is_total(row: CsvRow, above: list[CsvRow], last_total: int) -> bool:
    """Whether a row has only a total's label and the sums of the rows above: all, or those since the last total."""
    amounts = _filled(row)
    label_column = next(iter(amounts), "")
    label = _TOTAL.fullmatch(amounts.pop(label_column, ""))
    if not label or any(each.get(label_column) == label[0] for each in above):
        return False
    fewest_rows = 1 if label["subtotal"] else 2  # a row may well have the numbers of the one before it
    groups = [group for group in (above[last_total:], above) if len(group) >= fewest_rows]
    return any(_are_sums(amounts, group, decimal_mark) for group in groups for decimal_mark in ".,")


def _are_sums(amounts: CsvRow, rows: list[CsvRow], decimal_mark: str) -> bool:
    totals = {name: _number(cell, decimal_mark) for name, cell in amounts.items()}
    for name, total in totals.items():
        numbers = [_number(row[name], decimal_mark) for row in rows if row.get(name)]
        if None in numbers or total != sum(filter(None, numbers)):
            return False
    return any(totals.values())  # sums of zeros show nothing


def _number(cell: str, decimal_mark: str) -> Decimal | None:
    amount = _AMOUNT.fullmatch(cell)
    if not amount:
        return None
    whole, _, fraction = amount["digits"].partition(decimal_mark)
    groups = re.split(r"\D", whole)
    if not re.fullmatch(r"\d*", fraction) or (len(groups) > 1 and len(groups[-1]) != 3):
        return None
    number = Decimal(f"{''.join(groups)}.{fraction}")
    return -number if set(amount["sign"]) & set("-\N{MINUS SIGN}(") else number
