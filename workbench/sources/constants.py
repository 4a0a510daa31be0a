"""The string constants of a Python file. The file is parsed, and never run."""

import ast
import warnings
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from workbench.sources.templates import CannotPatch

_MIN_SIMILARITY = 0.5


class StringConstant(NamedTuple):
    name: str  # what it is assigned to or passed as, such as "ask.system"
    value: str  # an f-string's expressions are in braces
    line: int

    @property
    def source(self) -> str:
        """Its value, after enough empty lines to have the line numbers of the file."""
        return "\n" * (self.line - 1) + self.value


@lru_cache(maxsize=256)
def constants_in(code: str) -> tuple[StringConstant, ...]:
    """Raises `CannotPatch` if the code is not valid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(_walk(ast.parse(code), ""))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise CannotPatch(f"is not valid Python: {error}") from None


def _walk(node: ast.AST, name: str) -> Iterator[StringConstant]:
    if isinstance(node, ast.Constant | ast.JoinedStr):
        if value := _value_of(node):
            yield StringConstant(name, value, node.lineno)
        return
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            name = f"{name}.{node.name}"
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            name = f"{name}.{ast.unparse(target)}"
        case ast.keyword(arg=str(keyword)):
            name = f"{name}.{keyword}"
        case ast.Dict():
            for key, item in zip(node.keys, node.values, strict=True):
                yield from _walk(item, f"{name}.{ast.unparse(key)}" if key else name)
            return
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, name)


def _value_of(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr():
            return "".join(_value_of(part) for part in node.values)
        case ast.FormattedValue():
            expression = ast.unparse(node.value)
            return f"{{{expression}}}" if expression[0].isalnum() else f"{{_{expression}}}"
    return ""


def successor(code: str, name: str, old: str, siblings: int) -> StringConstant:
    """Find what a constant has become: the same text, the only one of its name, or the one most like it.

    `siblings` is how many constants had that name then.
    """
    constants = constants_in(code)
    named = [each for each in constants if each.name == name]
    for each in named or constants:
        if each.value.strip() == old.strip():
            return each
    if len(named) == 1 == siblings:
        return named[0]

    def similarity(constant: StringConstant) -> float:
        return SequenceMatcher(None, old.split(), constant.value.split(), autojunk=False).ratio()

    best = max(named or constants, key=similarity, default=None)
    if best is None or similarity(best) < _MIN_SIMILARITY or len(named) > siblings:
        raise CannotPatch(f"no longer has a string that can be recognised as {name.lstrip('.') or 'the recorded one'}")
    return best
