"""Writing an edit into its files. Every byte outside the changed lines stays as it is."""

import os
import re
import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path

from workbench.agent.files import read_text
from workbench.errors import InputError, WorkbenchError
from workbench.lab.fix.candidates import CandidateEdit

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@contextmanager
def saving(candidate: CandidateEdit, folder: Path) -> Iterator[None]:
    """Save the edit as the block ends. If a file has changed or the block fails, no file is touched."""
    staged: dict[Path, Path] = {}
    try:
        for file, after in candidate.after.items():
            if not (folder / file).is_file() or read_text(folder, file) != candidate.before[file]:
                raise WorkbenchError(
                    f"{file} has changed since the edit was tried, so nothing was written. Run fix again."
                )
            target = (folder / file).resolve()  # so that a link stays a link
            if not os.access(target, os.W_OK):
                raise InputError(f"{file} is read-only, so nothing was written.")
            handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
            staged[target] = Path(name)
            with os.fdopen(handle, "wb") as draft:
                draft.write(_in_the_form_of(target.read_bytes(), candidate.before[file], after))
            shutil.copymode(target, name)
        yield
        for target, draft_path in staged.items():
            draft_path.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write the edit to {', '.join(candidate.after)}: {error.strerror}.") from error
    finally:
        for draft_path in staged.values():
            draft_path.unlink(missing_ok=True)


def _in_the_form_of(saved: bytes, before: str, after: str) -> bytes:
    """`after`, with the byte order mark and the line ends of `saved`. A new line ends as its neighbour does."""
    saved_lines = _LINE.findall(saved.decode("utf-8-sig"))
    new_lines = _LINE.findall(after)
    parts: list[str] = []
    matcher = SequenceMatcher(None, _LINE.findall(before), new_lines, autojunk=False)
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            parts += saved_lines[start:end]
        else:
            line_ends = re.findall(r"\r\n|\r|\n", "".join(saved_lines[: start + 1])) or ["\n"]
            parts += [line.replace("\n", line_ends[-1]) for line in new_lines[new_start:new_end]]
    mark = BOM_UTF8 if saved.startswith(BOM_UTF8) else b""
    return mark + "".join(parts).encode()
