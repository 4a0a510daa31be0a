"""Changing the text of one string in a Python file, and nothing else.

An edit is about the string's value, and the file has its spelling: escapes, indentation, doubled braces, several
literals in a row. So likely spellings are tried, and one is taken only if the parsed file then differs as intended.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import product

from workbench.sources.constants import constants_in
from workbench.sources.templates import CannotPatch


def with_string_edited(code: str, old: str, new: str, *, within: str) -> str:
    """Replace `old` in the string whose words hold, or are held in, `within`. Raises `CannotPatch`."""
    values = [constant.value for constant in constants_in(code)]
    found = [
        (position, indent)
        for position, value in enumerate(values)
        for indent in _indents(value, old)
        if _squeezed(within) in _squeezed(value) or _squeezed(value) in _squeezed(within)
    ]
    if len(found) != 1:
        raise CannotPatch("has no single string with that text")
    position, indent = found[0]
    old, new = _indented(old, indent), _indented(new, indent)
    values[position] = values[position].replace(old, new, 1)
    shape = _shape(code)
    for edited in _rewritings(code, old, new):
        try:
            if [constant.value for constant in constants_in(edited)] == values and _shape(edited) == shape:
                return edited
        except CannotPatch:
            continue
    raise CannotPatch("cannot take that edit with its code unchanged. Edit within one line, and keep its variables")


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _indents(value: str, old: str) -> list[str]:
    """The indentation with which `old` is in a value, if there is one. A docstring is sent without its own."""
    margin = min(re.findall(r"\n([ \t]*)(?=\S)", value), key=len, default="")
    if _indented(old, margin) in value:
        return [margin]
    return [""] if old in value else []


def _indented(text: str, indent: str) -> str:
    """Indent the lines after the first, unless they are already."""
    if re.search(rf"\n(?!{indent}|\n|$)", text) is None:
        return text
    return re.sub(r"\n(?!\n|$)", "\n" + indent, text)


def _rewritings(code: str, old: str, new: str) -> Iterator[str]:
    for short_old, short_new in _narrowings(old, new):
        for spelled_old, spelled_new in product(_spellings(short_old), _spellings(short_new)):
            for found in re.finditer(re.escape(spelled_old), code):
                yield code[: found.start()] + spelled_new + code[found.end() :]
    # The text is spread over several literals, or is in a raw one. Then all of the string is written anew.
    for node in ast.walk(_parsed(code)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and old in node.value:
            literal = ast.get_source_segment(code, node) or ""
            yield code.replace(literal, _literals(node.value.replace(old, new, 1), node, literal), 1)


def _narrowings(old: str, new: str) -> Iterator[tuple[str, str]]:
    """The edit as given, and then without the words at its ends that stay, which may be in other literals."""
    yield old, new
    old_words, new_words = re.findall(r"\S+|\s", old), re.findall(r"\S+|\s", new)
    while len(old_words) > 1 and old_words[-1:] == new_words[-1:]:
        del old_words[-1], new_words[-1]
    while len(old_words) > 1 and old_words[:1] == new_words[:1]:
        del old_words[0], new_words[0]
    yield "".join(old_words), "".join(new_words)


def _spellings(text: str) -> list[str]:
    """Ways to write a text inside a literal, the plainest first."""
    escaped = text.replace("\\", "\\\\")
    quoted = [escaped, escaped.replace('"', '\\"'), escaped.replace("'", "\\'")]
    spellings = [text, *quoted, *(each.replace("\n", "\\n").replace("\t", "\\t") for each in quoted)]
    spellings += [each.replace("{", "{{").replace("}", "}}") for each in spellings]
    return list(dict.fromkeys(spellings))


def _literals(value: str, node: ast.Constant, replaced: str) -> str:
    """A literal for each line of a value where there were several in a row, and otherwise one."""
    are_several = "\n" in replaced and not replaced.endswith(('"""', "'''"))
    parts = value.splitlines(keepends=True) if are_several else [value]
    return ("\n" + " " * node.col_offset).join(map(repr, parts))


def _parsed(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def _shape(code: str) -> str:
    """The code without the text of its strings."""
    tree = _parsed(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            node.values = [part for part in node.values if not isinstance(part, ast.Constant)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)
