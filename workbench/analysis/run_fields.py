"""What the fields of a run's record mean, as far as their names and values tell."""

import re
from functools import cache

_VERDICT_NAMES = ("reward", "passed", "pass", "success", "resolved", "correct", "is_correct", "score")
_TASK_FIELD = re.compile(r"(.*\.)?(task|instance|case|problem|question|example|sample|test)([_-]?(id|name))?", re.I)
_UUID_OR_TIMESTAMP = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*", re.I)


def last_part(name: str) -> str:
    """The name of a nested field without those of the objects around it, in lower case."""
    return name.rpartition(".")[2].lower()


def is_verdict_field(name: str) -> bool:
    """Whether a field such as `reward` or `result.passed` says how the run went."""
    return last_part(name) in _VERDICT_NAMES


@cache
def is_task_field(name: str) -> bool:
    """Whether a field such as `task_id` says what the run was asked to do."""
    return _TASK_FIELD.fullmatch(name) is not None


def display_rank(name: str, value: object) -> int:
    """Order fields for a table: the task and the verdict first, and UUIDs and timestamps last."""
    if isinstance(value, str) and _UUID_OR_TIMESTAMP.fullmatch(value):
        return 2
    return 0 if is_task_field(name) or is_verdict_field(name) else 1
