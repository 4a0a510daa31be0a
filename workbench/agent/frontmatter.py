"""The YAML header of a markdown file, read as leniently as people write it."""

import json
import re
from typing import Any, NamedTuple

from workbench.agent.files import BrokenFile

MAX_HEADER_CHARS = 100_000
_OPENING = re.compile(r"---[ \t\xa0]*\n")
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t\xa0]*$\s*", re.MULTILINE)
_ENTRY = re.compile(r"^([\w-]+):[ \t]+(\S.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


class Document(NamedTuple):
    """A markdown file, split at the end of its frontmatter."""

    header: str  # the frontmatter as written, with its --- lines
    body: str
    fields: dict[str, Any]  # keys in lower case, and every scalar a string
    lenient: tuple[str, ...] = ()  # keys whose values are not valid YAML, and were taken as plain text


def blank_lines_before(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")


def split_document(text: str, path: str) -> Document:
    """Split a file's text and parse its frontmatter, if it has any. `path` is for error messages."""
    leading_blank_lines = blank_lines_before(text)
    text = text.strip()
    opening = _OPENING.match(text)
    if not opening:
        return Document("", text, {})
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise BrokenFile(path, leading_blank_lines + 1, "the frontmatter has no closing ---")
    if closing.start() > MAX_HEADER_CHARS:
        raise BrokenFile(path, leading_blank_lines + 1, f"the frontmatter is longer than {MAX_HEADER_CHARS} characters")
    source = text[opening.end() : closing.start()].replace("\xa0", " ")  # as pasted from a web page
    fields, lenient = _read_fields(source, path, leading_blank_lines + 2)
    return Document(text[: closing.end()], text[closing.end() :], fields, lenient)


def _read_fields(source: str, path: str, first_line: int) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The frontmatter's fields, and the keys of those that had to be quoted to make it valid YAML."""
    import yaml  # an agent with no frontmatter starts without it

    lenient: list[str] = []

    def quoted_if_invalid(entry: re.Match[str]) -> str:
        try:
            yaml.load(entry[0], yaml.BaseLoader)
        except yaml.YAMLError:
            key, value = entry.groups()
            if _is_left_open(value):
                return entry[0]
            lenient.append(key)
            quoted = json.dumps(" ".join(value.split()), ensure_ascii=False)
            padding = "\n" * value.count("\n")  # keeps the line numbers of later errors right
            return f"{key}: {quoted}{padding}"
        return entry[0]

    try:
        try:
            fields = yaml.load(source, yaml.BaseLoader)
        except yaml.YAMLError:
            fields = yaml.load(_ENTRY.sub(quoted_if_invalid, source), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        line = first_line + (mark.line if mark else 0)
        raise BrokenFile(path, line, f"the frontmatter is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise BrokenFile(path, first_line, f"the frontmatter is not valid YAML: {error}") from None
    if not isinstance(fields, dict | None):
        raise BrokenFile(path, first_line, "the frontmatter must be lines of key: value")
    return {str(key).lower(): value for key, value in (fields or {}).items()}, tuple(lenient)


def _is_left_open(value: str) -> bool:
    """Whether a value opens a quote or bracket and never closes it. That is a mistake to report, not prose."""
    closer = {'"': '"', "'": "'", "[": "]", "{": "}"}.get(value[0])
    return closer is not None and closer not in value[1:]
