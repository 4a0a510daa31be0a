"""Failures that are explained to the user in a sentence, never with a traceback."""


class WorkbenchError(Exception):
    """Something could not be done, and the message says why."""

    exit_status = 1


class InputError(WorkbenchError):
    """A file, option or value that the user gave cannot be used."""

    exit_status = 2


class StorageError(WorkbenchError):
    """A session cannot be written. Its unsaved steps wait in memory for the next try."""
