"""Text with variables filled in: finding it, and filling another version with the same values."""

import re
from collections import defaultdict
from typing import NamedTuple

# Jinja and Mustache, str.format, string.Template, printf, and a skill's !`command`.
VARIABLE = re.compile(r"(\{\{[^{}\n]+\}\}|\$\{\w+\}|\{(?:\w[^{}\n]*)?\}|\$[A-Za-z_]\w*|%(?:\(\w+\))?[sd]|!`[^`\n]+`)")
TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".mustache", ".hbs")
MIN_PART_CHARS = 24  # a shorter source is found by its content only where it is the whole text
_LOGIC = re.compile(r"\{%.*?%\}|\{\{[#/^].*?\}\}", re.DOTALL)  # conditions and loops
_EXPRESSION_OR_COMMENT = re.compile(r"\{\{.*?\}\}|\{#.*?#\}", re.DOTALL)
_MIN_FIXED_CHARS = 12  # a template with less of its own could match anything


class CannotPatch(Exception):
    """An edit cannot be carried over to recorded text. The message completes a sentence that begins with the file."""


class Filled(NamedTuple):
    """Where a template sits in a text, and the values that each variable had there, in order."""

    start: int
    end: int
    values: dict[str, list[str]]


def find_filled(text: str, template: str) -> Filled | None:
    """Find a template in `text`. A variable at its edge reaches to the end of the line, or of a text that it fills."""
    parts = VARIABLE.split(template)
    fixed, variables = parts[::2], parts[1::2]
    if not variables or len("".join(fixed).strip()) < _MIN_FIXED_CHARS:
        return None
    fixed = [_as_filled(part, text) for part in fixed]
    first = next(part for part in fixed if part)
    found = text.find(first)
    if found < 0:
        return None
    start = found if fixed[0] else text.rfind("\n", 0, found) + 1
    position = start + len(fixed[0])
    values = defaultdict(list)
    for count, (variable, following) in enumerate(zip(variables, fixed[1:], strict=True), 1):
        if count < len(variables):
            end = text.find(following, position)
        else:
            end = _end_of_last_value(text, position, following, fills_text=not text[:start].strip())
        if end < 0:
            return None
        values[variable].append(text[position:end])
        position = end + len(following)
    return Filled(start, position, dict(values))


def _as_filled(part: str, text: str) -> str:
    """`str.format` makes one brace of two."""
    return part if part in text else part.replace("{{", "{").replace("}}", "}")


def _end_of_last_value(text: str, start: int, following: str, *, fills_text: bool) -> int:
    if following:
        return text.find(following, start)
    if fills_text or "\n" not in text[start:]:
        return max(start, len(text.rstrip()))
    return text.index("\n", start)


def require_same_tags(file: str, text: str, old: str, new: str) -> None:
    """Raise `CannotPatch` if an engine such as Jinja made `text` of `old`, and would be needed for the edit."""
    is_template = file.lower().endswith(TEMPLATE_SUFFIXES) or _LOGIC.search(old)
    if not is_template or _LOGIC.search(text) or _EXPRESSION_OR_COMMENT.search(text):  # it was sent as it is
        return
    if _LOGIC.findall(old) != _LOGIC.findall(new):
        raise CannotPatch("has changed a condition or a loop, and only the program can follow that")
    for tag in _EXPRESSION_OR_COMMENT.findall(new):
        if tag not in old:
            raise CannotPatch(f"now has {tag}, for which the recording has no value")


def refill(text: str, old: str, new: str) -> str | None:
    """Return `text` with the template `new` in place of `old`, or None if it does not hold `old`."""
    filled = find_filled(text, old)
    if filled is None:
        return None
    was_filled = {name[0] for name, values in filled.values.items() if values[0] != name}
    halves_braces = any(part not in text for part in VARIABLE.split(old)[::2])
    pieces = []
    for position, part in enumerate(VARIABLE.split(new)):
        values = filled.values.get(part)
        if position % 2 == 0:
            pieces.append(part.replace("{{", "{").replace("}}", "}") if halves_braces else part)
        elif values:
            pieces.append(values.pop(0) if len(values) > 1 else values[0])
        elif part[0] in was_filled:
            raise CannotPatch(f"now has {part}, for which the recording has no value")
        else:
            pieces.append(part)
    return text[: filled.start] + "".join(pieces) + text[filled.end :]
