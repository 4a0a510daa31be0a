"""The built-in tools bash, read, write and edit."""

import base64
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.authoring import ToolError

KEPT_OUTPUT_BYTES = 40_000  # at each end
MAX_READ_BYTES = 20_000_000
MAX_IMAGE_BYTES = 3_750_000  # the API's limit of 5 MB, before base64
_MISSING_MODULE = re.compile(r"^ModuleNotFoundError: No module named '(\w+)", re.MULTILINE)
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


@contextmanager
def _search_path() -> Iterator[str]:
    """A PATH on which `python` and `python3` are the tools' own Python."""
    python = Path(sys.executable)
    directories = [str(python.parent), os.environ.get("PATH", os.defpath)]
    is_virtual_environment = sys.prefix != sys.base_prefix
    if is_virtual_environment:  # it has both names, and a link from elsewhere would lose its packages
        yield os.pathsep.join(directories)
        return
    with tempfile.TemporaryDirectory(prefix=".") as links:
        for name in ("python", "python3"):
            Path(links, name).symlink_to(python)
        yield os.pathsep.join([links, *directories])


def bash(command: str) -> str:
    # With a pipe for its output, we would wait for whatever it leaves in the background.
    with tempfile.TemporaryFile() as output, _search_path() as search_path:
        done = subprocess.run(
            ["bash", "-c", command], stdout=output, stderr=output, env={**os.environ, "PATH": search_path}, check=False
        )
        size = output.seek(0, os.SEEK_END)
        output.seek(0)
        data = output.read(KEPT_OUTPUT_BYTES)
        if size > 2 * KEPT_OUTPUT_BYTES:
            data += b"\n[%d bytes left out]\n" % (size - 2 * KEPT_OUTPUT_BYTES)
            output.seek(size - KEPT_OUTPUT_BYTES)
        text = (data + output.read(KEPT_OUTPUT_BYTES)).decode(errors="backslashreplace")
    if done.returncode:
        code = "missing_package" if _lacks_package(text) else "command_failed"
        raise ToolError(f"Exit status {done.returncode}.\n{text}", code=code)
    return text or "The command printed nothing."


def _lacks_package(output: str) -> bool:
    """Whether Python missed a package. A module of the folder's own is missed when a script is run the wrong way."""
    missing = _MISSING_MODULE.search(output)
    return missing is not None and not any(path.stem == missing[1] for path in Path().rglob(f"{missing[1]}*"))


def read(path: str, offset: int = 1, limit: int = 2000) -> str | list[dict[str, Any]]:
    data = _bytes_of(path)
    for signature, media_type in _IMAGE_TYPES.items():
        if data.startswith(signature) and len(data) <= MAX_IMAGE_BYTES:
            source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
            return [{"type": "image", "source": source}]
    lines = _decoded(path, data).splitlines(keepends=True)
    start = int(offset) - 1
    end = start + int(limit)
    text = "".join(lines[start:end])
    if end < len(lines):
        text += f"[The file has {len(lines)} lines. Read on from offset {end + 1}.]"
    return text or f"[The file has {len(lines)} lines.]"


def write(path: str, content: str) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode())
    return f"Wrote {path}."


def edit(path: str, old: str, new: str) -> str:
    text = _decoded(path, _bytes_of(path))
    if "\r\n" in text and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    count = text.count(old)
    if count != 1:
        suggestion = "Read the file, and give text that occurs in it exactly once."
        raise ToolError(f"That text occurs {count} times in {path}.", code="no_single_match", suggestion=suggestion)
    Path(path).write_bytes(text.replace(old, new).encode())
    return f"Edited {path}."


def _bytes_of(path: str) -> bytes:
    with Path(path).open("rb") as file:
        data = file.read(MAX_READ_BYTES + 1)
    if len(data) > MAX_READ_BYTES:
        raise ToolError(f"{path} is larger than {MAX_READ_BYTES // 10**6} MB.", suggestion="Use a command on it.")
    return data


def _decoded(path: str, data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text.", code="not_text", suggestion="Use a command on it.") from None


_TOOLS: dict[str, Callable[..., Any]] = {"bash": bash, "read": read, "write": write, "edit": edit}


def run_builtin(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Run one of these tools. The reply has `content` or `failure`, like that of any other tool."""
    try:
        return {"content": _TOOLS[name](**arguments)}
    except ToolError as error:
        return {"failure": {"error": error.code, "message": error.message, "suggestion": error.suggestion}}
    except (OSError, ValueError) as error:
        return {"failure": {"error": "file_error", "message": str(error)}}
