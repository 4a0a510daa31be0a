"""Reads the files that go with a user's message, and refuses one that the API would not take."""

import base64
import codecs
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from workbench.errors import InputError
from workbench.session.api_rules.images import MAX_TOTAL_BYTES, image_problem
from workbench.session.steps import MessageFile, User
from workbench.util.json_fields import Json

_PDF = "application/pdf"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    _PDF: rb"\s*%PDF-",
}
_MAX_TEXT_CHARS = 2_500_000  # about a million tokens, which is the largest context window
_MB = 2**20


def read_message_files(
    paths: Sequence[Path], earlier: Iterable[User], mask: Callable[[str], str]
) -> tuple[MessageFile, ...]:
    """Read each file as an image, a PDF or text, by its content. `mask` hides the secrets in text.

    The files of the `earlier` messages count towards the limit, since every request carries them again.
    """
    if not paths:
        return ()
    files = tuple(MessageFile(path.name, _block_of(path, mask)) for path in dict.fromkeys(paths))
    earlier_files = [file for message in earlier for file in message.files]
    total = sum(len(file.data) for file in (*earlier_files, *files))
    if total > MAX_TOTAL_BYTES:
        raise InputError(
            f"With {files[-1].name}, this conversation's files take {total / _MB:.1f} MB when encoded, and a request "
            f"has room for {MAX_TOTAL_BYTES // _MB}. Attach less, or start a new session."
        )
    return files


def _block_of(path: Path, mask: Callable[[str], str]) -> Json:
    data = _read(path)
    media_type = next((name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if media_type is None:
        source = {"type": "text", "media_type": "text/plain", "data": mask(_as_text(path, data))}
        return {"type": "document", "source": source, "title": path.name}

    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    if media_type == _PDF:
        return {"type": "document", "source": source, "title": path.name}
    problem = image_problem(source)
    if problem:
        raise _refusal(path, problem)
    return {"type": "image", "source": source}


def _read(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if not path.is_file():  # reading a pipe or a device might never end
            raise _refusal(path, "it is a folder" if path.is_dir() else "it is not a regular file")
        if size > MAX_TOTAL_BYTES:
            raise _refusal(path, f"it has {size / _MB:.1f} MB, and a request has room for {MAX_TOTAL_BYTES // _MB}")
        return path.read_bytes()
    except OSError as error:
        raise _refusal(path, str(error.strerror).lower()) from error


def _as_text(path: Path, data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    unknown_kind = "it is not a PNG, JPEG, GIF or WebP image, a PDF, or text in UTF-8 or UTF-16"
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise _refusal(path, unknown_kind) from None
    if "\0" in text:
        raise _refusal(path, unknown_kind)
    if not text.strip():
        raise _refusal(path, "it is empty")
    if len(text) > _MAX_TEXT_CHARS:
        raise _refusal(path, f"it has {len(text):,} characters, and no model reads more than {_MAX_TEXT_CHARS:,}")
    return text


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"Cannot attach {path}: {reason}.")
