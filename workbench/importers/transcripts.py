"""Detects a transcript's format from its content, and hands it to the right importer."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from workbench.errors import InputError
from workbench.importers import atif, codex, inspect_logs, pi
from workbench.importers.claude_code.rows import is_message_row
from workbench.importers.claude_code.steps import add_claude_code_run
from workbench.importers.conversation_steps import add_conversations
from workbench.importers.conversations import find_conversations
from workbench.importers.records import (
    JsonRecord,
    left_out_messages,
    read_records,
    require_readable_size,
    skipped_message,
)
from workbench.importers.traces.langfuse import is_langfuse_export
from workbench.importers.traces.otel import is_otel_export
from workbench.importers.traces.runs import add_traces
from workbench.importers.writer import StepWriter
from workbench.session.tree import Session
from workbench.util.json_fields import as_dict


class _LogFormat(NamedTuple):
    """A format that one record is enough to recognise."""

    name: str
    recognises: Callable[[object], bool]
    add: Callable[[StepWriter, Iterable[JsonRecord], str], None]
    advice: str = ""  # for a file that holds no messages


_LOG_FORMATS = (
    _LogFormat("a Codex rollout", codex.is_rollout_row, codex.add_rollout),
    _LogFormat("a pi session", pi.is_session_header, pi.add_pi_session),
    _LogFormat("an Inspect log", inspect_logs.is_inspect_log, inspect_logs.add_json_logs),
    _LogFormat(
        "an OpenTelemetry trace",
        is_otel_export,
        add_traces,
        "Spans must follow the GenAI or OpenInference conventions, and record the content of messages.",
    ),
    _LogFormat(
        "a Langfuse export", is_langfuse_export, add_traces, "Export it with its observations' input and output."
    ),
)
_ZIP_SIGNATURE = b"PK\x03\x04"
_COMPRESSION_BY_SIGNATURE = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "Zstandard"}


def read_transcript(path: Path, into: Session | None = None) -> Session:
    """Import a transcript of any supported format as a session in memory: a new one, or the empty one given."""
    require_readable_size(path)
    with path.open("rb") as file:
        start = file.read(4)
    for signature, compression in _COMPRESSION_BY_SIGNATURE.items():
        if start.startswith(signature):
            raise InputError(f"{path} is compressed with {compression}. Unpack it first.")

    session = into or Session()
    root = StepWriter(session, default_time=file_time(path))
    if start == _ZIP_SIGNATURE:
        inspect_logs.add_archive(root, path)
    elif split_log := inspect_logs.split_json_log(path):
        inspect_logs.add_split_log(root, *split_log, path.name)
    else:
        _add_records(root, read_records(path, session.problems), path)
        return session
    _require_steps(session, f"{path} is an Inspect log, but it holds no messages that can be read.")
    return session


def has_own_format(value: object) -> bool:
    """Whether a record belongs to a format whose importer needs the whole file."""
    if is_message_row(value) or inspect_logs.is_model_event(value):
        return True
    return any(log_format.recognises(value) for log_format in _LOG_FORMATS)


def _add_records(root: StepWriter, records: Iterator[JsonRecord], path: Path) -> None:
    """Import records of the file `path`, or raise an error if they hold no messages."""
    session = root.session
    neither = (
        f"{path} is neither a workbench session nor a transcript: it holds no Claude Code, Codex, pi, Anthropic, "
        "OpenAI, LangChain, Vercel AI SDK, Bedrock, ATIF, Inspect, Langfuse or OpenTelemetry messages."
    )

    # Files grow large, so stop collecting at the first sign of a format and stream the rest.
    collected: list[JsonRecord] = []
    for location, value in records:
        collected.append((location, value))
        if is_message_row(value):
            add_claude_code_run(root, chain(collected, records), path)
            _require_steps(session, neither)
            return
        if inspect_logs.is_model_event(value):
            raise InputError(
                f"{path} holds Inspect's events without their log, which has the messages and texts that they refer "
                "to. Open the log itself, as .eval or JSON."
            )
        for log_format in _LOG_FORMATS:
            if log_format.recognises(value):
                log_format.add(root, chain(collected, records), path.name)
                refusal = f"{path} is {log_format.name}, but it holds no messages that can be read. {log_format.advice}"
                _require_steps(session, refusal.strip())
                return

    left_out: Counter[str] = Counter()
    add_plain_records(root, collected, path.name, left_out)
    _require_steps(session, neither)
    session.problems += left_out_messages(path.name, left_out)


def _require_steps(session: Session, refusal: str) -> None:
    if not session.steps:
        raise InputError(" ".join([refusal, *session.problems[:1]]))


def add_plain_records(root: StepWriter, records: list[JsonRecord], name: str, left_out: Counter[str]) -> None:
    """Import records of which none `has_own_format`, and count in `left_out` what they seem to hold and is not read."""
    if any(atif.is_atif(value) for _, value in records):
        _add_trajectories(root, records)
        return
    conversations = find_conversations(records, name, {})
    for conversation in conversations:
        conversation.unread.count(conversation.messages, left_out)
    add_conversations(root, conversations)


def file_time(path: Path) -> float:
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
