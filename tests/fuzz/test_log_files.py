"""The importers, on damaged bytes and on files as other systems save them. tests/importers mangles the values."""

import json
from contextlib import suppress

import pytest

from tests.fuzz.seeded import fuzz, randoms
from tests.importers.checks import check_every_branch
from tests.importers.test_fuzz import SAMPLES
from workbench.errors import InputError
from workbench.importers.reading import read_session

STRAY_BYTES = [b"", b"\n", b"\0", b"\xff", b"\xef\xbb\xbf", b'"', b"}", b"[" * 3000, b"\\ud83d", b"9" * 5000, b"NaN"]


def content_of(path):
    steps = read_session(path).steps.values()
    return [(type(step), step.parent, step.scope, getattr(step, "content", None)) for step in steps]


@pytest.mark.parametrize("name", SAMPLES)
@fuzz(25, random=randoms)
def test_damaged_bytes_are_refused_or_give_requests_that_the_api_accepts(tmp_path_factory, name, random):
    data = bytearray("\n".join(map(json.dumps, SAMPLES[name])).encode())
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        data[start : start + random.choice([0, 1, 20, 10_000])] = random.choice(STRAY_BYTES)
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    path.write_bytes(data)
    with suppress(InputError):
        check_every_branch(read_session(path))


@pytest.mark.parametrize("name", SAMPLES)
@fuzz(6, random=randoms)
def test_how_a_log_is_spelled_changes_no_step(tmp_path_factory, name, random):
    path = tmp_path_factory.getbasetemp() / "spelled.jsonl"
    path.write_text("\n".join(map(json.dumps, SAMPLES[name])))
    expected = content_of(path)
    separators = random.choice([(",", ":"), (" , ", " : ")])
    lines = [json.dumps(record, separators=separators, ensure_ascii=False) for record in SAMPLES[name]]
    between = random.choice(["\n", "\r\n", "\n\n", " \r\n\t\r\n"])
    spelled = random.choice(["", "\n"]) + between.join(lines) + random.choice(["", between])
    path.write_bytes(spelled.encode(random.choice(["utf-8", "utf-8-sig"])))
    assert content_of(path) == expected
