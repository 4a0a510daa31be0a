"""Detects a transcript's format from its content, and hands it to the right importer."""

import hashlib
import os
from itertools import chain
from pathlib import Path

from workbench.errors import InputError
from workbench.importers import atif
from workbench.importers.claude_code.rows import is_message_row
from workbench.importers.claude_code.steps import add_claude_code_run
from workbench.importers.conversation_steps import add_conversations
from workbench.importers.conversations import find_conversations
from workbench.importers.records import JsonRecord, read_records, skipped_message
from workbench.importers.writer import StepWriter
from workbench.session.tree import Session
from workbench.util.json_fields import as_dict


def read_transcript(path: Path) -> Session:
    """Import a transcript of any supported format as a session in memory."""
    session = Session()
    records = read_records(path, session.problems)

    # Claude Code's files grow large, so stop collecting at the first sign of one and stream the rest.
    collected: list[JsonRecord] = []
    is_claude_code = False
    for location, value in records:
        collected.append((location, value))
        if is_message_row(value):
            is_claude_code = True
            break

    root = StepWriter(session, default_time=_default_time(path))
    if is_claude_code:
        add_claude_code_run(root, chain(collected, records), path)
    elif any(atif.is_atif(value) for _, value in collected):
        _add_trajectories(root, collected)
    else:
        add_conversations(root, find_conversations(collected, path.name, {}))

    if not session.steps:
        message = (
            f"{path} is neither a workbench session nor a transcript: it holds no Claude Code, Anthropic, OpenAI, "
            "LangChain, Vercel AI SDK, Bedrock or ATIF messages."
        )
        if session.problems:
            message += f" {session.problems[0]}"
        raise InputError(message)
    return session


def _default_time(path: Path) -> float:
    """Choose a time for steps that have none: the file's modification time.

    `stats` and OTLP identify a step by its time, so it must be the same on every import and differ between files.
    Files that were unpacked together share a time, so the fraction of the second is a hash of the name and content.
    """
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(path.name))).digest()
    whole_seconds = path.stat().st_mtime // 1
    fraction = int.from_bytes(digest[:3]) / 2**24
    return whole_seconds + fraction


def _add_trajectories(root: StepWriter, records: list[JsonRecord]) -> None:
    for location, value in records:
        if atif.is_atif(value):
            atif.add_trajectory(root, as_dict(value), location)
        else:
            root.session.problems.append(skipped_message(location, "it is not an ATIF trajectory"))
