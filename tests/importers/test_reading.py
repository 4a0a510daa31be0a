import json
import os
import subprocess
import sys

import pytest

from tests.importers.checks import outline
from workbench.analysis.stats import collect
from workbench.errors import InputError
from workbench.exporters import export
from workbench.importers.reading import read_session
from workbench.importers.records import MAX_DAMAGED_LINES, MAX_FILE_BYTES
from workbench.session.steps import User, text_blocks
from workbench.session.tree import Session
from workbench.session.values import MAX_NESTING

MESSAGES = [{"role": "user", "content": "날씨?"}, {"role": "assistant", "content": "Sunny."}]
LINES = [json.dumps(message, ensure_ascii=False) for message in MESSAGES]


def test_a_session_opens_read_only_without_the_importers(tmp_path):
    session, path = Session(), tmp_path / "session.jsonl"
    session.save_to(path)
    session.add(User(content=text_blocks("Hi")))
    session.close()
    reopened = read_session(path)
    assert (reopened.file, reopened.title, bool(reopened.read_only)) == (path, "Hi", True)
    script = (
        "import sys, pathlib; from workbench.importers.reading import read_session;"
        "read_session(pathlib.Path(sys.argv[1])); print([m for m in sys.modules if 'importers.' in m])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, path], text=True) == "['workbench.importers.reading']\n"
    )


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(MESSAGES).encode("utf-8-sig"),
        json.dumps({"messages": MESSAGES}, indent=2).encode("utf-16"),
        "\r\n".join(LINES).encode("utf-16"),
        ("[\r\n" + ",\r\n".join(LINES) + "\r\n]\r\n").encode(),
        ('{"messages": [' + LINES[0] + "\n,\n" + LINES[1] + "\n]}").encode(),
        ("\r\n" + "\r\n\r\n".join(LINES) + "\r\n \r\n").encode("utf-8-sig"),
        "\n".join(LINES).replace('"user"', '"User"').encode(),
    ],
)
def test_a_file_opens_however_it_was_saved_and_is_left_alone(tmp_path, data):
    path = tmp_path / "run.txt"
    path.write_bytes(data)
    session = read_session(path)
    session.add(User(content=text_blocks("More")))
    assert (outline(session.path()), session.title, session.problems) == ("setup user reply user", "날씨?", [])
    assert (session.file, path.read_bytes()) == (None, data)


def nested(depth):
    return '[{"role": "user", "content": ' + "[" * depth + "]" * depth + "}]"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "is empty"),
        ("# Notes", "cannot be read as JSON"),
        (json.dumps(MESSAGES, indent=1)[:-9], r"cannot be read as JSON: .* line 8"),
        ("[\n" + ",\n".join(LINES) + "\n", "cannot be read as JSON"),
        ('{"name": "package"}', "neither a workbench session nor a transcript"),
        ('[{"role": "user", "parts": ["Hi"]}]', "neither"),
        ("[]", "neither"),
        (json.dumps(MESSAGES, indent=1) * 2, "a second value begins in line 10"),
        ('[{"role": "assistant", "content": "", "toolInvocations": [{}]}]', "UI messages cannot be read"),
        (nested(MAX_NESTING), "nested more than"),
        (nested(100_000), "nested more than"),
        (LINES[0] + "\nx" * (MAX_DAMAGED_LINES + 1), "lines that are not JSON"),
    ],
    ids=range(12),
)
def test_a_file_that_cannot_be_read_is_refused_with_the_reason(tmp_path, text, reason):
    (tmp_path / "run.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=reason):
        read_session(tmp_path / "run.json")


def test_what_is_missing_too_large_or_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for name, reason in {"gone": "No such file", ".": "a folder", "pipe": "a pipe", "huge": "up to 500"}.items():
        with pytest.raises(InputError, match=reason):
            read_session(tmp_path / name)


def test_utf_16_that_is_cut_short_is_refused_with_the_reason(tmp_path):
    (tmp_path / "run.jsonl").write_bytes("\n".join(LINES).encode("utf-16")[:-1])
    with pytest.raises(InputError, match="damaged UTF-16: truncated"):
        read_session(tmp_path / "run.jsonl")


def test_a_transcript_without_times_is_the_same_run_on_each_reading(tmp_path):
    one, other = tmp_path / "one.json", tmp_path / "other.json"
    for path in (one, other):
        path.write_text(json.dumps(MESSAGES))
        os.utime(path, (1e9, 1e9))
    first, again, apart = (export(read_session(path), "otlp", raw=True) for path in (one, one, other))
    assert first == again != apart

    session = read_session(one)
    assert {step.at // 1 for step in session.path()} == {1e9}
    session.save_to(tmp_path / "next.jsonl")
    session.add(User(content=text_blocks("More")))
    session.close()
    assert collect(map(read_session, [one, tmp_path / "next.jsonl", other])).usage.model_calls == 2
