"""The user's own editor."""

import asyncio
import os
import shlex
from pathlib import Path

from workbench.errors import InputError

_FILE_COLON_LINE = {"code": ["--goto"], "codium": ["--goto"], "cursor": ["--goto"], "hx": [], "subl": [], "zed": []}


async def run_editor(file: Path, line: int = 0) -> None:
    """Open a file in $VISUAL or $EDITOR, and wait for the editor to end. A cancel ends it."""
    setting = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        command = shlex.split(setting)
        flags = _FILE_COLON_LINE.get(Path(command[0]).name)
        place = [str(file)] if not line else [f"+{line}", str(file)] if flags is None else [*flags, f"{file}:{line}"]
        process = await asyncio.create_subprocess_exec(*command, *place)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"Cannot start the editor {setting!r}: {error}. Set $EDITOR.") from error
    try:
        if status := await process.wait():
            raise InputError(f"The editor {setting!r} failed: it ended with status {status}. $EDITOR names another.")
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()


async def open_in_editor(folder: Path, name: str, line: int) -> None:
    """Open one of an agent's files. The name may come from a session, so it cannot lead out of the folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
        raise InputError(f"{name} is not a file of the agent in {folder}.")
    await run_editor(folder / name, line)
