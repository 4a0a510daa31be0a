"""What a program makes of a file before it sends it: one rule for each `SpanForm`."""

import hashlib
import re
import shlex
from functools import lru_cache
from itertools import zip_longest
from textwrap import dedent
from typing import Any

from workbench.agent.files import BrokenFile
from workbench.agent.frontmatter import split_document
from workbench.session.spans import SpanForm
from workbench.session.steps import Call
from workbench.sources.templates import CannotPatch
from workbench.util.json_fields import as_count, as_dict, as_text

ARGUMENTS_HEADING = "\n\nARGUMENTS: "  # follows a skill that has no variable for its arguments

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(?:.*?\n)??---[ \t]*(?:\n\s*|\Z)", re.DOTALL)
_FENCE_OR_COMMENT = re.compile(
    r"(^(```|~~~).*?^\2)|^ {0,3}<!--(?:(?!-->).)*-->(?:[ \t]*(?:\n+|\Z))?", re.DOTALL | re.MULTILINE
)
_ARGUMENT = re.compile(r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d+)\]|(?P<name>ARGUMENTS|\w+))")
_LINE_BREAK = re.compile(r"\s*\n\s*")
_MAX_LISTING_CHARS = 1536
_IMPORT = re.compile(r"(?<!\S)@((?:[\w./~-]|\\ )(?:[^\s\\#]|\\ )*)")


def header_of(source: str) -> str:
    """A file's frontmatter, with the blank lines after it."""
    found = _FRONTMATTER.match(source)
    return found[0] if found else ""


def body_of(source: str) -> str:
    return source[len(header_of(source)) :]


@lru_cache(maxsize=1024)
def imports_of(instructions: str) -> tuple[str, ...]:
    """The paths that an instruction file imports with `@path`, in order. One that names no file is plain text."""
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", instructions, flags=re.DOTALL)
    prose = re.sub(r"(\*{1,2})(@[^*\n]+)\1", r" \2 ", prose)  # emphasis
    return tuple(dict.fromkeys(path.replace("\\ ", " ") for path in _IMPORT.findall(prose)))


@lru_cache(maxsize=1024)
def render(form: SpanForm, source: str, arguments: tuple[str, ...] = ()) -> str:
    """Return the text that is sent for a file. Raises `CannotPatch` if its frontmatter is needed, and broken."""
    match form:
        case "file":
            return source.strip()
        case "constant":
            return _constant(source, dedented="dedented" in arguments)
        case "body":
            return body_of(source).strip()
        case "instructions":
            return _FENCE_OR_COMMENT.sub(lambda found: found[1] or "", body_of(source)).strip()
        case "skill":
            return _expanded_skill(source, *arguments[:3])
        case "description":
            return field_of(source, "description").replace("\\n", "\n").strip()
        case "listing":
            return _listing(source)
        case "numbered":
            return _numbered(source, *arguments[:2])
        case "output":
            return hashlib.sha256(source.encode(errors="replace")).hexdigest()


def _constant(source: str, *, dedented: bool) -> str:
    if not dedented:
        return source.strip()
    first, _, rest = source.strip().partition("\n")
    if source.lstrip("\n")[:1] in (" ", "\t"):
        return dedent(source).strip()
    return f"{first}\n{dedent(rest)}".strip()  # it begins on the line of its quotes, as a docstring does


@lru_cache(maxsize=1024)
def fields_of(source: str) -> dict[str, Any]:
    """A file's frontmatter, by names in lower case. Raises `CannotPatch` if it is broken."""
    try:
        return split_document(source, "").fields
    except BrokenFile as error:
        raise CannotPatch(f"cannot be used: {error.problem.message}") from None


def field_of(source: str, name: str) -> str:
    """A text field of a file's frontmatter, or "" if it has none."""
    value = fields_of(source).get(name)
    return value.strip() if isinstance(value, str) else ""


def _listing(source: str) -> str:
    """What Claude Code lists after a skill's name."""
    description = field_of(source, "description") or body_of(source).strip().partition("\n")[0].lstrip("# ")
    when = field_of(source, "when_to_use")
    line = _LINE_BREAK.sub(" ", f"{description} - {when}" if when else description)
    if len(line) > _MAX_LISTING_CHARS:
        line = line[: _MAX_LISTING_CHARS - 1] + "…"
    return line.replace("<", "&lt;").replace(">", "&gt;")


def _expanded_skill(source: str, folder: str = "", given: str = "", project: str = "") -> str:
    """A skill's body with the arguments that it was `given` in place of their variables."""
    try:
        words = shlex.split(given)
    except ValueError:
        words = given.split()

    values = dict(zip_longest(_argument_names(source), words, fillvalue=""))
    values |= {str(position): word for position, word in enumerate(words)}
    values["ARGUMENTS"] = given
    used = []

    def value(found: re.Match[str]) -> str:
        name = found["index"] or found["name"]
        if found["escape"]:
            return found[0][1:] if name in values or name.isdigit() else found[0]
        if name not in values:
            return found[0]
        used.append(name)
        return values[name]

    expanded = _ARGUMENT.sub(value, body_of(source))
    if given and not used:
        expanded += ARGUMENTS_HEADING + given
    if project:
        expanded = expanded.replace("${CLAUDE_PROJECT_DIR}", project)
    return expanded.replace("${CLAUDE_SKILL_DIR}", folder)


def _argument_names(source: str) -> list[str]:
    if "\narguments:" not in header_of(source):  # a skill with broken frontmatter still has a body
        return []
    return re.findall(r"\w+", str(fields_of(source).get("arguments", "")))


def read_range(call: Call) -> tuple[str, str] | None:
    """For Claude Code's Read, the arguments of the form "numbered": the first line, and how many. Otherwise None."""
    arguments = as_dict(call.input)
    if call.name != "Read" or not as_text(arguments.get("file_path")):
        return None
    return str(as_count(arguments.get("offset")) or 1), str(as_count(arguments.get("limit")) or 2000)


def _numbered(source: str, first: str = "1", count: str = "2000") -> str:
    """A file as Claude Code's Read gives it."""
    lines = list(enumerate(source.split("\n"), 1))[max(0, int(first) - 1) :][: int(count)]
    return "\n".join(f"{number}\t{line}" for number, line in lines)


def lines_of(form: SpanForm, source: str) -> tuple[int, int]:
    """The first and the last line of a file that go into a form."""
    if form in ("listing", "description"):
        found = re.search(r"^description:.*(\n[ \t]+\S.*)*", header_of(source), re.MULTILINE | re.IGNORECASE)
        start, end = found.span() if found else (0, 0)
    else:
        start = len(header_of(source)) if form in ("body", "instructions", "skill") else 0
        start += len(source[start:]) - len(source[start:].lstrip())
        end = max(start, len(source.rstrip()))
    return source.count("\n", 0, start) + 1, source.count("\n", 0, end) + 1
