"""Telling that a tool failed in OpenAI's formats, which have no flag for it, by the words that programs use."""

import re

from workbench.importers.codex import FAILURE_HEADER
from workbench.session.steps import text_of
from workbench.util.json_fields import Json

_FAILURES = (
    FAILURE_HEADER,
    re.compile(r"An error occurred while (running the tool|parsing tool arguments)\."),  # the Agents SDK
    re.compile(r"Error(: | invoking tool ).*\n Please fix (your mistakes|the error and try again)\.$", re.DOTALL),
    re.compile(r"Error: \S+ is not a valid tool, try one of "),  # LangGraph, like the one before
)


def with_failures_marked(message: Json) -> Json:
    """A message in the stored form, with `is_error` on each result that reports a failure."""
    blocks = [block | {"is_error": True} if _reports_failure(block) else block for block in message["content"]]
    return message | {"content": blocks}


def _reports_failure(block: Json) -> bool:
    if block["type"] != "tool_result":
        return False
    text = text_of(block["content"])
    return any(pattern.match(text) for pattern in _FAILURES)
