"""Recognising a transcript by its content."""

import hashlib
import os
from itertools import chain
from pathlib import Path

from workbench.errors import InputError
from workbench.importers import atif
from workbench.importers.claude_code.rows import is_row
from workbench.importers.claude_code.steps import add_run
from workbench.importers.conversations import add_conversations, conversations_in
from workbench.importers.records import Record, read_records, skipped
from workbench.importers.writer import StepWriter
from workbench.session.tree import Session
from workbench.util.json_fields import as_dict


def read_transcript(path: Path) -> Session:
    session = Session()
    records = read_records(path, session.problems)
    seen: list[Record] = []
    for record in records:
        seen.append(record)
        if is_row(record[1]):  # these files grow large, so the rest is taken a line at a time
            add_run(_root(session, path), chain(seen, records), path)
            break
    else:
        _add_documents(_root(session, path), seen, path.name)
    if not session.steps:
        raise InputError(
            f"{path} is neither a workbench session nor a transcript: it holds no Claude Code, Anthropic, OpenAI, "
            "LangChain, Vercel AI SDK, Bedrock or ATIF messages."
            + "".join(f" {problem}" for problem in session.problems[:1])
        )
    return session


def _root(session: Session, path: Path) -> StepWriter:
    """Steps without a time get the file's, so that they are the same steps to `stats` and OTLP on every reading.

    Files that were unpacked together share a time, so the fraction of the second comes from the name and the content.
    """
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(path.name))).digest()
    return StepWriter(session, undated=path.stat().st_mtime // 1 + int.from_bytes(digest[:3]) / 2**24)


def _add_documents(root: StepWriter, records: list[Record], name: str) -> None:
    if not any(atif.is_atif(value) for _, value in records):
        add_conversations(root, conversations_in(records, name, {}))
        return
    for where, value in records:
        if atif.is_atif(value):
            atif.add_trajectory(root, as_dict(value), where)
        else:
            root.session.problems.append(skipped(where, "it is not an ATIF trajectory"))
