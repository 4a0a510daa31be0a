"""Opens files in the user's own editor."""

import asyncio
import os
import shlex
from pathlib import Path

from workbench.errors import InputError

# The editors that take FILE:LINE, each with the options that it needs for that. All others are given +LINE FILE.
_FILE_COLON_LINE = {"code": ["--goto"], "codium": ["--goto"], "cursor": ["--goto"], "hx": [], "subl": [], "zed": []}


async def run_editor(file: Path, line: int = 0) -> None:
    """Open a file in $VISUAL or $EDITOR, and wait for the editor to exit. Cancelling the task terminates it."""
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        command = shlex.split(setting)
        arguments = _file_arguments(Path(command[0]).name, file, line)
        process = await asyncio.create_subprocess_exec(*command, *arguments)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"Cannot start the editor {setting!r}: {error}. Set $EDITOR.") from error
    try:
        if status := await process.wait():
            raise InputError(f"The editor {setting!r} failed: it ended with status {status}. Check $EDITOR.")
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()


def _file_arguments(editor: str, file: Path, line: int) -> list[str]:
    if not line:
        return [str(file)]
    if editor in _FILE_COLON_LINE:
        return [*_FILE_COLON_LINE[editor], f"{file}:{line}"]
    return [f"+{line}", str(file)]


async def open_in_editor(folder: Path, name: str, line: int) -> None:
    """Open one of an agent's files. The name may come from a session, so one that leaves the folder is refused."""
    if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
        raise InputError(f"{name} is not a file of the agent in {folder}.")
    await run_editor(folder / name, line)
