"""Finding the packages that a Python has installed as editable. Nothing is run."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MAPPING = re.compile(r"^MAPPING\b[^=]*= (\{.*})$", re.MULTILINE)  # in the module by which setuptools finds them


def editable_paths(python: Path) -> Iterator[tuple[Path, str]]:
    """Yield each directory that is put on the import path, with "", and each package that is mapped, with its name."""
    for prefix in (python.parent.parent, Path.home() / ".local"):
        for file in sorted(prefix.glob("lib/python3*/site-packages/*.pth")):
            yield from ((Path(line), "") for line in _text_of(file).splitlines() if line.startswith("/"))
        for file in sorted(prefix.glob("lib/python3*/site-packages/__editable__*_finder.py")):
            for mapping in _MAPPING.findall(_text_of(file)):
                with suppress(ValueError, SyntaxError):
                    yield from ((Path(path), name) for name, path in ast.literal_eval(mapping).items())


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
