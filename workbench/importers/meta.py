"""Picks the plain fields of a record, such as a task's id or a reward, to be stored with the run that it holds."""

import re

from workbench.analysis.run_fields import is_verdict_field
from workbench.util.json_fields import Json

MAX_TEXT_CHARS = 200
_VERDICT_DEPTH = 3  # of objects within objects

_PROMPT_FIELDS = ("system", "instructions")  # the agent's spec has these
_CREDENTIAL = re.compile(
    r"(api.?key|secret|secret.?key|password|authorization|(^|[-_.])token|accesstoken)$", re.IGNORECASE
)


def plain_fields(record: Json, prefix: str = "") -> Json:
    """Return a record's numbers, booleans and short strings. Credentials are left out, as sessions get shared."""
    return {
        prefix + key: value
        for key, value in record.items()
        if _is_plain(value) and key not in _PROMPT_FIELDS and not _CREDENTIAL.search(key)
    }


def verdict_fields(record: Json) -> Json:
    """Return the least nested fields that say how the run went, by dotted names such as `reward_info.reward`."""
    objects = {"": record}  # by the prefix of their fields
    for _ in range(_VERDICT_DEPTH + 1):
        fields = {prefix + key: value for prefix, each in objects.items() for key, value in each.items()}
        verdicts = plain_fields({name: value for name, value in fields.items() if is_verdict_field(name)})
        if verdicts:
            return verdicts
        objects = {f"{name}.": value for name, value in fields.items() if isinstance(value, dict)}
    return {}


def _is_plain(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= MAX_TEXT_CHARS
    return isinstance(value, int | float) and abs(value) < 2**63  # false of NaN too
