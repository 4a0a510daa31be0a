"""Errors that only a result's text shows. Most programs' logs have no flag for them."""

import re

from workbench.session.spec import AgentSpec
from workbench.session.steps import Result

_ERROR_TEXT = re.compile(
    r'\s*(error\b(?![-.]\w)|traceback \(most recent call last\)|\{\s*"error"\s*:\s*["{]\W*\w)', re.IGNORECASE
)


def is_inferred_error(result: Result, spec: AgentSpec) -> bool:
    """Whether another program's result reads as an error, although it is not flagged as one."""
    return spec.external and not result.is_error and _ERROR_TEXT.match(result.text) is not None
