"""Parsing a .env file, and expanding the ${NAME} references in its values."""

import io
import os
from typing import NamedTuple

from workbench.agent.files import BrokenFile, line_of

MAX_VALUE_CHARS = 100_000  # Linux starts no process that has a variable of over 128 kB

Assignments = tuple[tuple[str, str], ...]  # each name with its unexpanded value, in the order of the file


class EnvValue(NamedTuple):
    """The value of one variable in a .env file."""

    expanded: str
    template: str  # the same text, with whatever came from the process's environment left as ${NAME}
    borrowed: frozenset[str]  # the names of those variables of the process


class _TooLong(Exception):
    """The message is the variable's name."""


def parse_env(text: str, path: str) -> Assignments:
    from dotenv.parser import parse_stream  # an agent with no .env starts without it

    assignments = []
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:  # the line itself may hold a secret, so it is not quoted
            source = binding.original.string
            blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
            raise BrokenFile(path, binding.original.line + blank_lines, "expected NAME=value")
        if binding.key is not None and binding.value is not None:
            assignments.append((binding.key, binding.value))
    try:
        expand(tuple(assignments))
    except _TooLong as error:
        message = f"{error} is longer than {MAX_VALUE_CHARS:,} characters"
        raise BrokenFile(path, line_of(text, f"{error}="), message) from None
    return tuple(assignments)


def expand(assignments: Assignments) -> dict[str, EnvValue]:
    """Expand references as python-dotenv does: from earlier lines first, then from the process's environment."""
    values: dict[str, EnvValue] = {}
    for name, text in assignments:
        parts = _parts(text, values)
        if sum(len(part.expanded) for part in parts) > MAX_VALUE_CHARS:
            raise _TooLong(name)
        values[name] = EnvValue(
            expanded="".join(part.expanded for part in parts),
            template="".join(part.template for part in parts),
            borrowed=frozenset(borrowed for part in parts for borrowed in part.borrowed),
        )
    return values


def _parts(text: str, earlier: dict[str, EnvValue]) -> list[EnvValue]:
    from dotenv.variables import Variable, parse_variables

    parts = []
    for atom in parse_variables(text):
        if isinstance(atom, Variable) and atom.name in earlier:
            parts.append(earlier[atom.name])
        elif isinstance(atom, Variable) and os.environ.get(atom.name):
            parts.append(EnvValue(os.environ[atom.name], f"${{{atom.name}}}", frozenset([atom.name])))
        else:  # plain text, or a reference that falls back on its default
            plain = atom.resolve(os.environ)
            parts.append(EnvValue(plain, plain, frozenset()))
    return parts
