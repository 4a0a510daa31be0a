"""Picks the plain fields of a record, such as a task's id or a reward, to be stored with the run that it holds."""

import re

from workbench.util.json_fields import Json

MAX_TEXT_CHARS = 200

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


def _is_plain(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= MAX_TEXT_CHARS
    return isinstance(value, int | float) and abs(value) < 2**63  # false of NaN too
