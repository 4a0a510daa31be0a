"""Which tool files to import, and what to say of those that give no tool. Both are judged from their text."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

GIVES_NO_TOOL = "this file gives no tool, and no file that does imports it."
_DECLARES_A_TOOL = re.compile(
    r"""^\s*@[\w.]*tool|\w*[Tt]ool(set)?\(|^class \w+\(.*Tool\b|["'](input_schema|inputSchema|parameters)["']\s*:"""
    r"|^\w*(TOOLS|tools)\b.*= *[\[(]",
    re.MULTILINE,
)


def is_tool_file(path: str) -> bool:
    """Whether tools are looked for in a file. Tests are not."""
    file = PurePosixPath(path)
    return not file.name.startswith(("test_", "conftest")) and "tests" not in file.parts


def should_import(path: str, text: str) -> bool:
    """A file in a sub-folder may be a script that acts as soon as it is imported, so it must look like a tool's."""
    return is_tool_file(path) and (path.count("/") == 1 or bool(_DECLARES_A_TOOL.search(text)))


def unused_files(sources: dict[str, str], used: set[str]) -> Iterator[tuple[str, int, str]]:
    """The files that are neither in `used` nor imported from there, each with a line and what would make it a tool."""
    unused = {path for path in sources if path not in used and is_tool_file(path)}
    pending = set(used)
    while pending and unused:
        names = _imported_names(sources[pending.pop()])
        imported = {path for path in unused if _import_name(path) in names}
        unused -= imported
        pending |= imported
    for path in sorted(unused):
        statements = _parsed(sources[path]).body
        has_code = any(isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) for each in statements)
        if has_code or (statements and not path.endswith("__init__.py")):
            line, advice = _advice(statements)
            yield path, line, f"{GIVES_NO_TOOL} {advice}"


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _import_name(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem


def _imported_names(text: str) -> set[str]:
    """Every part of every name that a file imports, even inside a function."""
    names: set[str] = set()
    for node in ast.walk(_parsed(text)):
        if isinstance(node, ast.alias):
            names.update(node.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            names.update((node.module or "").split("."))
    return names


def _advice(statements: list[ast.stmt]) -> tuple[int, str]:
    marking = "add `from workbench import tool`, and `@tool` above"
    functions = [each for each in statements if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
    helpers = {node.id for function in functions for node in ast.walk(function) if isinstance(node, ast.Name)}
    for function in sorted(functions, key=lambda each: each.name in helpers):
        if not function.name.startswith("_") and function.name != "main":
            return function.lineno, f"To offer {function.name}, {marking} it"
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            return statement.lineno, f"To offer a method of {statement.name}, {marking} it"
    return 1, f"Move it out of tools/, or {marking} a function"
