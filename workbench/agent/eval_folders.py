"""What an agent may see of an evals/ folder: its tests' input files, and none of their answers.

Both an agent's folder and a skill's can have an evals/. That folder is the `owner` here.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from workbench.session.values import parse_json
from workbench.util.json_fields import as_dict, as_list, as_text

EVALS_GLOB = "[eE][vV][aA][lL][sS]"
_INPUTS_FOLDER = "files"


def answer_paths(owner: Path) -> set[Path]:
    """The files and folders to hide from the agent: all of evals/ but its inputs, also by their real paths."""
    hidden: set[Path] = set()
    for evals in owner.glob(EVALS_GLOB):
        for path in _all_but(evals, input_paths(evals)):
            hidden.add(path)
            hidden.add(Path(os.path.realpath(evals), path.relative_to(evals)))
    return hidden


def input_paths(evals: Path) -> set[Path]:
    """evals/files/, and whatever skill-creator's files name as an input."""
    inputs = {evals / _INPUTS_FOLDER}
    for file in evals.glob("**/*.[jJ][sS][oO][nN]"):
        if file.is_file() and not file.is_relative_to(evals / _INPUTS_FOLDER):
            inputs.update(find_input(name, evals.parent, file) for name in _inputs_named_in(file))
    return {path for path in inputs if os.path.lexists(path)}


def find_input(name: str, owner: Path, named_in: Path) -> Path:
    """Where an input is. Its name is given from the owner or, if nothing is there, from the file that names it."""
    from_owner = os.path.normpath(owner / name)
    return Path(from_owner if os.path.lexists(from_owner) else os.path.normpath(named_in.parent / name))


def _inputs_named_in(file: Path) -> Iterator[str]:
    with suppress(OSError, ValueError):  # running the tests reports it
        document = parse_json(file.read_text(encoding="utf-8-sig").encode())
        entries = document.get("evals") if isinstance(document, dict) else document
        for entry in as_list(entries):
            yield from filter(None, map(as_text, as_list(as_dict(entry).get("files"))))


def _all_but(path: Path, kept: set[Path]) -> Iterator[Path]:
    """The fewest paths that cover `path`, apart from the `kept` ones inside it."""
    if not any(each.is_relative_to(path) for each in kept):
        yield path
    elif path not in kept:
        for child in path.iterdir():
            yield from _all_but(child, kept)
