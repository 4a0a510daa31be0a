"""Failures that are explained to the user in a sentence, never with a traceback."""


class WorkbenchError(Exception):
    """Something could not be done, and the message says why."""

    exit_status = 1


class InputError(WorkbenchError):
    """A file, option or value that the user gave cannot be used."""

    exit_status = 2


class StorageError(WorkbenchError):
    """A session cannot be written. Its unsaved steps wait in memory for the next try."""


def missing_extra(feature: str, extra: str) -> InputError:
    """Make the error that says which optional dependencies a feature needs, and how to install them."""
    commands = f"`uv sync --extra {extra}` or `uv tool install '.[{extra}]'`"
    return InputError(f"{feature} needs the `{extra}` extra. In the workbench's checkout, run {commands}.")
