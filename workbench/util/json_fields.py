"""Reading JSON that another program wrote, where any field may be missing, null or of another type."""

from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

_LARGEST = 10**12  # no real count or amount comes near it
_YEAR_3000 = 32_503_680_000  # in Unix time; a larger timestamp is taken for milliseconds


def as_dict(value: object) -> Json:
    """Return `value` if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[object]:
    """Return `value` if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def as_dicts(value: object) -> list[Json]:
    """Return the objects in a list, skipping its other items."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def as_text(value: object) -> str:
    """Return `value` if it is a string, and otherwise ""."""
    return value if isinstance(value, str) else ""


def as_id(value: object) -> str:
    """Return an id, which may be a string or an integer, as a string. Anything else gives ""."""
    if isinstance(value, str):
        return value
    return str(value) if isinstance(value, int) else ""


def as_count(value: object) -> int:
    """Return `value` if it is a plausible positive integer, and otherwise 0."""
    return value if type(value) is int and 0 < value < _LARGEST else 0


def as_amount(value: object) -> float | None:
    """Return `value` if it is a plausible number that is not negative, and otherwise None."""
    return float(value) if isinstance(value, (int, float)) and 0 <= value < _LARGEST else None


def as_time(value: object) -> float:
    """Return Unix time from ISO 8601 (UTC unless it names a zone), seconds or milliseconds. Anything else gives 0."""
    if value is None:
        return 0
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return 0
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        value = moment.timestamp()
    elif isinstance(value, int | float) and _YEAR_3000 < value < _YEAR_3000 * 1000:
        value /= 1000
    return float(value) if isinstance(value, int | float) and 0 < value < _YEAR_3000 else 0
