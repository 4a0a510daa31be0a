"""Reading JSON that another program wrote, where any field may be missing, null or of another type."""

from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

_LARGEST = 10**12
_YEAR_3000 = 32_503_680_000


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def as_dicts(value: object) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_id(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""


def as_count(value: object) -> int:
    return value if type(value) is int and 0 < value < _LARGEST else 0


def as_amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < _LARGEST else None


def as_time(value: object) -> float:
    """Unix time from ISO 8601 (UTC unless it names a zone), seconds or milliseconds. 0 where there is none."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return 0
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    elif isinstance(value, int | float) and _YEAR_3000 < value < _YEAR_3000 * 1000:
        value /= 1000
    return float(value) if isinstance(value, int | float) and 0 < value < _YEAR_3000 else 0
