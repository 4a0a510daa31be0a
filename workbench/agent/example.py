"""The example agent, and copying it."""

import shutil
from importlib.resources import files
from pathlib import Path

from workbench.errors import InputError


def example_folder() -> Path:
    return Path(str(files("workbench") / "example"))


def is_example_source(folder: Path) -> bool:
    """Whether a folder is a checkout of the workbench, whose top level is the example agent without its tests."""
    return (example_folder() / "tools").resolve() == folder / "tools"


def copy_example(folder: Path) -> tuple[list[str], list[str]]:
    """Copy the example into `folder`. Returns the files written, and those left alone because they exist."""
    example = example_folder()
    sources = [file for part in sorted(example.iterdir()) for file in sorted(part.rglob("*")) if file.is_file()]
    written: list[str] = []
    kept: list[str] = []
    for source in sources:
        name = source.relative_to(example)
        if "__pycache__" in name.parts or source.suffix == ".lock":
            continue
        target = folder / name
        if target.exists() or target.is_symlink():
            kept.append(name.as_posix())
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}.") from error
        written.append(name.as_posix())
    return written, kept
