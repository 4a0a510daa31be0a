"""Writing to the terminal or a pipe. Results go to stdout, and everything else to stderr."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from workbench.debugger.library import is_session_file
from workbench.errors import InputError
from workbench.util.text import visible

_UNNOTICED_SECONDS = 0.4


def say(text: str = "", **style: Any) -> None:
    """Progress and warnings."""
    click.secho(visible(text), err=True, **style)


def warn(text: str) -> None:
    say(f"Warning: {text}", fg="yellow")


def show(text: str = "", **style: Any) -> None:
    """A result for people to read."""
    click.secho(visible(text), **style)


def emit(text: str) -> None:
    """A result that a script may be waiting for: a pipe gets it unchanged."""
    data = (visible(text) if sys.stdout.isatty() else text).encode(errors="backslashreplace")
    click.echo(data, nl=not text.endswith("\n"))


def emit_json(document: Any) -> None:
    emit(json.dumps(msgspec.to_builtins(document, enc_hook=str), indent=2, ensure_ascii=False))


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns, under a bold header."""
    from rich.cells import cell_len

    cells = [[visible(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    click.secho(lines[0], bold=True)
    click.echo("\n".join(lines[1:]))


def write_file(path: Path, text: str) -> None:
    """Write a report to a file, unless that would overwrite a session."""
    try:
        if path.is_file() and is_session_file(path):
            raise InputError(f"{path} is a session, and a session is never overwritten. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[[], None]]:
    """A bar on stderr, where that is a terminal. Yields the function that moves it on by one."""
    with click.progressbar(
        length=total, label=label, file=sys.stderr, hidden=total < 2 or not sys.stderr.isatty()
    ) as bar:
        yield lambda: bar.update(1)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """A spinner on stderr, where that is a terminal, once the work inside has taken long. It must print nothing."""
    done = threading.Event()

    def spin() -> None:
        if not done.wait(_UNNOTICED_SECONDS) and sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            with Console(stderr=True).status(Text(visible(label))):
                done.wait()

    spinner = threading.Thread(target=spin)
    spinner.start()
    try:
        yield
    finally:
        done.set()
        spinner.join()
