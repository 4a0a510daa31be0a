"""How a command ends when something goes wrong. With --json, stdout is still one document."""

import shlex
import sys
from contextlib import suppress
from typing import NoReturn

import click

from workbench.cli.narration import EXIT_STATUS, outcome
from workbench.cli.output import emit_json, say
from workbench.errors import StorageError, WorkbenchError
from workbench.session.store import rescue
from workbench.session.tree import Session


def fail(error: WorkbenchError | click.UsageError | OSError, session: Session | None, *, as_json: bool) -> NoReturn:
    reason = error.format_message() if isinstance(error, click.UsageError) else str(error)
    try:
        if session and isinstance(error, StorageError) and (moved := rescue(session)):
            say(f"Paused: {reason} Nothing is lost. To go on: workbench resume {shlex.quote(str(moved))}", fg="yellow")
            if as_json:
                emit_json(outcome(session) | {"status": "paused", "stop": "storage", "reason": f"storage: {reason}"})
            sys.exit(EXIT_STATUS["paused"])
    except StorageError as also:
        reason = f"{reason} {also}"
    if as_json:
        with suppress(OSError):  # stdout may be what failed
            emit_json({"status": "failed", "reason": reason, "answer": "", "session": None, "calls": []})
    if isinstance(error, click.UsageError):
        raise error
    say(f"Error: {reason}", fg="red")
    sys.exit(error.exit_status if isinstance(error, WorkbenchError) else 1)
