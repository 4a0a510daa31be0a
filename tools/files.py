"""Reading files, within bounds: the path comes from a model, which may have been misled."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from tools.storage import AGENT_FOLDER
from workbench import ToolError, tool

MAX_BYTES = 1_000_000


def is_readable(path: Path) -> bool:
    """Whether a path is inside the agent folder, even after links, and is not hidden as .env is."""
    target, root = path.resolve(), AGENT_FOLDER.resolve()
    return target.is_relative_to(root) and not any(part.startswith(".") for part in target.relative_to(root).parts)


@tool(read_only=True)
def read_file(path: Annotated[str, Field(min_length=1, max_length=250)]) -> str:
    """Read a text file in the agent's own folder.

    Args:
        path: Relative to that folder, such as prompts/system.md.
    """
    file = AGENT_FOLDER / path
    if not is_readable(file):
        message = f"{path} is hidden, or outside the agent's folder."
        raise ToolError(message, code="forbidden", suggestion="Ask the user to paste what you need from it.")
    if not file.is_file():
        folder = next(each for each in (file.resolve(), *file.resolve().parents) if each.is_dir())
        near = sorted(str(each.relative_to(AGENT_FOLDER.resolve())) for each in folder.iterdir() if is_readable(each))
        raise ToolError(f"{path} is not a file.", code="not_found", suggestion=f"Nearby: {', '.join(near[:50])}.")
    if file.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path} is over {MAX_BYTES} bytes.", code="too_large", suggestion="Ask the user for a part.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text.", code="not_text", suggestion="Tell the user.") from None
