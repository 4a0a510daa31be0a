"""The string constants of a Python file. The file is parsed, and never run."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from workbench.session.spans import checksum
from workbench.sources.templates import MIN_PART_CHARS, CannotPatch

CONSTRUCTION_PREFIX = "built:"  # tells a construction from the other arguments of a span
_MIN_SIMILARITY = 0.5


class StringConstant(NamedTuple):
    name: str  # what it is assigned to or passed as, such as "ask.system"
    value: str  # an f-string's expressions are in braces
    line: int
    variables: tuple[str, ...]  # those expressions
    construction: str  # a checksum of the code around it that makes a text of it, such as `+ RULES` or `.format()`

    @property
    def source(self) -> str:
        """Its value, after enough empty lines to have the line numbers of the file."""
        return "\n" * (self.line - 1) + self.value


class _Expression(NamedTuple):
    """A value that is assigned, passed by keyword, put in a container or used in some other statement."""

    name: str
    node: ast.AST
    is_assigned: bool = False


@lru_cache(maxsize=256)
def constants_in(code: str) -> tuple[StringConstant, ...]:
    """Raises `CannotPatch` if the code is not valid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(sorted(_constants(ast.parse(code)), key=lambda constant: constant.line))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise CannotPatch(f"is not valid Python: {error}") from None


def _constants(module: ast.Module) -> Iterator[StringConstant]:
    # All that is assigned to one variable goes together, since `+=` or a second `=` changes its text too.
    groups: defaultdict[tuple[str, ast.AST | None], list[ast.AST]] = defaultdict(list)
    for expression in _expressions(module, ""):
        groups[expression.name, None if expression.is_assigned else expression.node] += _own_nodes(expression.node)
    for (name, _), nodes in groups.items():
        strings = [node for node in nodes if isinstance(node, ast.expr) and _value_of(node)]
        construction = _construction(nodes, has_one_string=len(strings) == 1) if strings else ""
        for node in strings:
            parts = node.values if isinstance(node, ast.JoinedStr) else []
            variables = tuple(_value_of(part) for part in parts if isinstance(part, ast.FormattedValue))
            yield StringConstant(name, _value_of(node), node.lineno, variables, construction)


def _expressions(node: ast.AST, name: str, *, is_inside: bool = False) -> Iterator[_Expression]:
    """Yield the expressions at or under a node. `is_inside` says that the node is part of one that was yielded."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            name = f"{name}.{node.name}"
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            for expression in _expressions(node.value, f"{name}.{ast.unparse(target)}") if node.value else ():
                yield expression._replace(is_assigned=expression.node is node.value)
            return
        case ast.keyword():
            yield from _expressions(node.value, f"{name}.{node.arg}" if node.arg else name)
            return
        case ast.Dict():
            for key, item in zip(node.keys, node.values, strict=True):
                yield from _expressions(item, f"{name}.{ast.unparse(key)}" if key else name)
            return
        case ast.List() | ast.Tuple() | ast.Set():
            pass
        case ast.expr() if not is_inside:
            yield _Expression(name, node)
            is_inside = True
    if not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from _expressions(child, name, is_inside=is_inside)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield an expression's nodes, but not its keyword arguments and dicts, which have names of their own."""
    if isinstance(node, ast.keyword | ast.Dict):
        return
    yield node
    if not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _construction(nodes: list[ast.AST], *, has_one_string: bool) -> str:
    """A string counts by its text only if it is too short for a span of its own, which would show a change of it."""
    words = []
    for node in nodes:
        if isinstance(node, ast.expr) and _value_of(node):
            value = _value_of(node)
            words.append("string" if has_one_string or len(value.strip()) >= MIN_PART_CHARS else repr(value))
        elif isinstance(node, ast.Name):
            words.append(node.id)
        elif isinstance(node, ast.Attribute):
            words.append(node.attr)
        elif isinstance(node, ast.expr):
            words.append(type(node).__name__)
    return CONSTRUCTION_PREFIX + str(checksum(" ".join(words)))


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


def successor(code: str, name: str, old: str, siblings: int, construction: str) -> StringConstant:
    """Find what a constant has become. Raises `CannotPatch` if only running the code would show the new text.

    `siblings` is how many constants had that name then, and `construction` is the constant's own, if it was stored.
    """
    label = name.lstrip(".") or "the recorded string"
    found = _most_like(constants_in(code), name, old, siblings)
    if found is None:
        raise CannotPatch(f"no longer has a string that can be recognised as {label}")
    if construction and found.construction != construction:
        raise CannotPatch(f"now builds {label} in another way, and only the program can follow that")
    for variable in found.variables:
        if variable not in old:
            raise CannotPatch(f"now has {variable}, for which the recording has no value")
    return found


def _most_like(constants: tuple[StringConstant, ...], name: str, old: str, siblings: int) -> StringConstant | None:
    """The constant with the same text, the only one of its name, or the most similar one."""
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
        return None
    return best
