"""How a command ends when something goes wrong. With --json, stdout is still one document."""

import shlex
import sys
from contextlib import suppress
from typing import NoReturn

import click

from workbench.cli.narration import EXIT_STATUS, run_json
from workbench.cli.output import emit_json, say
from workbench.debugger import Debugger
from workbench.errors import StorageError, WorkbenchError


def fail(error: WorkbenchError | click.UsageError | OSError, debugger: Debugger | None, *, as_json: bool) -> NoReturn:
    """Print an error and exit. A session that could not be saved is first saved elsewhere."""
    reason = error.format_message() if isinstance(error, click.UsageError) else str(error)
    if debugger and isinstance(error, StorageError):
        try:
            _exit_if_rescued(debugger, reason, as_json=as_json)
        except StorageError as also:
            reason = f"{reason} {also}"
    if as_json:
        with suppress(OSError):  # stdout may be what failed
            emit_json({"status": "failed", "reason": reason, "answer": "", "session": None, "calls": []})
    if isinstance(error, click.UsageError):
        raise error
    say(f"Error: {reason}", fg="red")
    sys.exit(error.exit_status if isinstance(error, WorkbenchError) else 1)


def _exit_if_rescued(debugger: Debugger, reason: str, *, as_json: bool) -> None:
    moved = debugger.rescue()
    if not moved:
        return
    say(f"Paused: {reason} Nothing is lost. To go on: workbench resume {shlex.quote(str(moved))}", fg="yellow")
    if as_json:
        paused = {"status": "paused", "stop": "storage", "reason": f"storage: {reason}"}
        emit_json(run_json(debugger, debugger.result()) | paused)
    sys.exit(EXIT_STATUS["paused"])
