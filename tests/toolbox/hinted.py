"""Functions with the standard library's type hints, each with a call. It runs on any Python from 3.10."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

try:
    from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12
except ImportError:
    from typing import TypedDict


class Seat(enum.Enum):
    """Where to sit."""

    AISLE = "aisle"
    WINDOW = "window"


class Level(enum.IntEnum):
    LOW = 1


@dataclass
class Leg:
    day: date
    seat: Seat = Seat.AISLE
    tags: list[str] = field(default_factory=list)


@dataclass
class Node:
    """A tree."""

    title: str
    children: "list[Node]"


class Filter(TypedDict, total=False):
    """What to look for."""

    since: datetime
    level: Level


def scalars(a: str, b: int, c: float, d, e: bool = True, f: Any = None, g: bytes = b"", **rest): ...
def strings(a: date, b: datetime, c: time, d: UUID, e: Path, f: Decimal, g: date = date(2030, 1, 1)): ...
def choices(a: Literal["x"], b: Literal[1, "y"], c: Level, d: Annotated[Seat, "The seat."] = Seat.WINDOW): ...
def unions(a: date | str, b: None | int | float, c: Leg | Filter, d: list[Seat] | None = None): ...  # noqa: RUF036
def lists(a: list, b: set[int], c: tuple[int, date], d: tuple[float, ...], e: Sequence[Leg], f: Node): ...
def objects(a: dict, b: dict[int, date], c: Mapping[str, Any], d: Filter): ...
def nothing(): ...


DAY = "2030-01-31"
CALLS = {
    scalars: {"a": "1", "b": 2.0, "c": 3, "d": [4], "g": "é", "other": 5},
    strings: {"a": DAY, "b": f"{DAY}T09:30:00.5Z", "c": "09:30:00", "d": "0" * 32, "e": "a/b", "f": 0.1},
    choices: {"a": "x", "b": 1, "c": 1, "d": "aisle"},
    unions: {"a": DAY, "b": 1.0, "c": {"level": 1}, "d": ["window"]},
    lists: {
        "a": [1],
        "b": [1],
        "c": [1, DAY],
        "d": [1],
        "e": [{"day": DAY, "seat": "window"}],
        "f": {"title": "a", "children": [{"title": "b", "children": []}]},
    },
    objects: {"a": {"k": 1}, "b": {"1": DAY}, "c": {"k": None}, "d": {"since": f"{DAY}T09:30:00+09:00"}},
    nothing: {},
}
