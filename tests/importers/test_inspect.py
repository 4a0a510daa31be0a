import json
import tracemalloc
import zipfile
import zlib

import pytest
import zstandard

from tests.importers.checks import check_every_branch, of_kind, opened, outline
from workbench import read_runs
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.importers.records import MAX_FILE_BYTES
from workbench.session.steps import Reply, Result, User


def calling(call_id, name):
    call = {"id": call_id, "function": name, "arguments": {"city": "Oslo"}}
    return {"id": f"m{call_id}", "role": "assistant", "content": "", "tool_calls": [call]}


def model_event(message, span, **fields):
    output = {"choices": [{"message": message, "stop_reason": "stop"}], "usage": {"input_tokens": 60}}
    return {"event": "model", "span_id": span, "model": "openai/gpt-4o", "output": output} | fields


FAILED = {"role": "tool", "content": "", "tool_call_id": "b", "function": "weather", "error": {"message": "No city."}}
SCOUTED = {"role": "tool", "content": "Cold.", "tool_call_id": "a", "function": "scout"}
HEADER = {"version": 2, "status": "success", "eval": {"task": "forecast", "model": "openai/gpt-4o"}}
SAMPLE = {
    "id": 7,
    "epoch": 1,
    "messages": [{"role": "user", "content": "Weather?"}, calling("a", "scout"), SCOUTED],
    "scores": {"match": {"value": "I"}},
    "metadata": {"level": 2},
    "attachments": {"abc": "Check Oslo."},
    "events_data": {"messages": [{"role": "user", "content": "attachment://abc"}, calling("b", "weather"), FAILED]},
    "events": [
        model_event(calling("a", "scout"), "solver"),
        {"event": "span_begin", "id": "tool", "type": "tool", "name": "scout"},
        {"event": "tool", "id": "a", "function": "scout", "working_time": 2},
        {"event": "span_begin", "id": "agent", "parent_id": "tool", "type": "agent"},
        model_event(calling("b", "weather"), "agent", input_refs=[[0, 1]]),
        model_event({"id": "c", "role": "assistant", "content": "Cold."}, "agent", input_refs=[[0, 3]]),
        model_event({"id": "d", "role": "assistant", "content": "GRADE: I"}, "scorer"),
    ],
}


def write_archive(path, members, stated_size=None):
    """Write members packed with Zstandard, as Inspect does. `zipfile` cannot, so their entries are patched."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in members.items():
            data = json.dumps(value).encode()
            archive.writestr(name, zstandard.compress(data[:9]) + zstandard.compress(data[9:]))
            entry = archive.getinfo(name)
            entry.compress_type, entry.CRC, entry.file_size = 93, zlib.crc32(data), len(data)
            if stated_size and name.startswith("samples"):
                entry.file_size = stated_size
    return path


MEMBERS = {"header.json": HEADER, "samples/7_epoch_1.json": SAMPLE}


@pytest.mark.parametrize("packed", [False, True])
def test_a_sample_has_its_errors_usage_subagent_and_score(tmp_path, packed):
    if packed:
        session = read_session(write_archive(tmp_path / "run.json", MEMBERS))
    else:
        session = opened(tmp_path, HEADER | {"samples": [SAMPLE]})
    assert outline(session.path()) == "setup user reply /0:user /0:setup /0:reply /0:result /0:reply result"
    assert [user.text for user in of_kind(session, User)] == ["Weather?", "Check Oslo."]
    results = [(result.text, result.is_error, result.seconds) for result in of_kind(session, Result)]
    assert results == [("No city.", True, 0), ("Cold.", False, 2)]
    assert [call.name for reply in of_kind(session, Reply) for call in reply.calls] == ["scout", "weather"]
    assert [reply.usage for reply in of_kind(session, Reply)] == [{"input_tokens": 60}] * 3
    assert session.setups[0].meta.items() >= {"id": 7, "score": "I", "level": 2, "task": "forecast"}.items()
    [problem] = session.problems
    assert problem.endswith("such as a scorer's: 1 left out.")
    check_every_branch(session)


def test_messages_outside_a_log_keep_their_names_and_errors(tmp_path):
    session = opened(tmp_path, [{"role": "user", "content": "Weather?"}, calling("b", "weather"), FAILED])
    assert (of_kind(session, Reply)[0].calls[0].name, of_kind(session, Result)[0].is_error) == ("weather", True)


@pytest.mark.parametrize(
    ("members", "stated_size", "reason"),
    [
        (MEMBERS, MAX_FILE_BYTES, "unpacks to 500 MB"),
        (MEMBERS, 10, "checksum is wrong"),
        ({"notes.json": {}}, None, "not an Inspect log"),
        ({"header.json": HEADER}, None, "is an Inspect log, but it holds no messages"),
    ],
)
def test_an_archive_is_refused_with_the_reason(tmp_path, members, stated_size, reason):
    with pytest.raises(InputError, match=reason):
        read_session(write_archive(tmp_path / "log.eval", members, stated_size))


def test_attachments_count_towards_the_size_limit(tmp_path):
    messages = [{"role": "user", "content": "attachment://a"}] * 501
    with pytest.raises(InputError, match="once its attachments are filled in"):
        opened(tmp_path, HEADER | {"samples": [{"messages": messages, "attachments": {"a": "x" * 10**6}}]})


def test_a_log_in_json_is_parsed_a_sample_at_a_time(tmp_path):
    bulky = SAMPLE | {"store": ["x" * 1000] * 100}
    path = tmp_path / "log.json"
    path.write_text(json.dumps(HEADER | {"samples": [bulky | {"id": n} for n in range(40)]}))
    read_runs(path)  # for the imports
    tracemalloc.start()
    try:
        table = read_runs(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(table.rows) == 40
    assert peak < path.stat().st_size / 2


def test_a_log_with_nan_opens_whole(tmp_path):
    session = opened(tmp_path, HEADER | {"results": {"stderr": float("nan")}, "samples": [SAMPLE, SAMPLE | {"id": 8}]})
    assert [setup.meta["id"] for setup in session.setups if setup.meta] == [7, 8]
