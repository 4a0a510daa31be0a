"""A message with an image, a PDF or a text file."""

import base64
import json
import struct

import pytest

from tests.support.agents import workbench, write_files
from tests.support.openai_api import OpenAIApi
from tests.tui.seat import seated
from workbench import Debugger
from workbench.errors import InputError
from workbench.tui.mentions import mentioned_files

PDF = b"%PDF-1.4\n%%EOF\n"
SECRET = "hunter2-hunter2-hunter2"


def png(side=1):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, side) + b"\x08\x02\0\0\0" + bytes(20)


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, {"prompts/system.md": "Read what you get.", ".env": f"DB_PASSWORD={SECRET}"})
    (tmp_path / "shot.jpg").write_bytes(png())  # the content decides, not the name
    (tmp_path / "my bill.pdf").write_bytes(PDF)
    (tmp_path / "notes.txt").write_bytes(f"메모\r\nlog in with {SECRET}".encode("utf-16"))
    return tmp_path


def all_files(folder):
    return [folder / "shot.jpg", folder / "my bill.pdf", str(folder / "notes.txt")]


def files_sent(api):
    blocks = api.requests[-1]["messages"][0]["content"]
    return [(block["source"]["media_type"], block["source"]["data"]) for block in blocks if "source" in block]


async def test_files_outlast_an_edit_a_rerun_and_a_pin(folder, api):
    api.say(*["Seen."] * 4)
    async with Debugger(folder) as debugger:
        await debugger.send("Look", files=all_files(folder))
        sent = files_sent(api)
        notes = "메모\nlog in with [masked: DB_PASSWORD]"
        assert sent == [("image/png", encoded(png())), ("application/pdf", encoded(PDF)), ("text/plain", notes)]
        for file in ("shot.jpg", "my bill.pdf", "notes.txt"):
            (folder / file).unlink()

        debugger.edit_text(1, "Look again")
        await debugger.run()
        assert files_sent(api) == sent
        await debugger.rerun(start=1)
        assert files_sent(api) == sent
        assert debugger.branch.history.messages[0].file_names == ("shot.jpg", "my bill.pdf", "notes.txt")
        debugger.pin("look")
        assert [verdict.status for verdict in await debugger.test("look")] == ["passed"]
        assert files_sent(api) == sent and len(api.requests) == 4
        assert SECRET not in debugger.session.file.read_text()


@pytest.mark.parametrize(
    ("model", "types"),
    [
        ("openai:m", ["text", "image_url", "file", "text"]),
        ("openai-responses:m", ["input_text", "input_image", "input_file", "input_text"]),
    ],
)
async def test_files_in_openais_formats(folder, monkeypatch, model, types):
    server = OpenAIApi()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    server.say("Seen.")
    try:
        async with Debugger(folder, model=model) as debugger:
            assert (await debugger.send("Look", files=all_files(folder))).answer == "Seen."
    finally:
        server.stop()
    body = server.requests[-1]
    parts = (body.get("messages") or body["input"])[-1]["content"]
    assert [part["type"] for part in parts] == types
    assert f"data:image/png;base64,{encoded(png())}" in json.dumps(parts[1])
    assert f"data:application/pdf;base64,{encoded(PDF)}" in json.dumps(parts[2])
    assert parts[3]["text"].startswith('<file name="notes.txt">\n메모')


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (lambda: png(8001), "8001 pixels"),
        (lambda: png() + bytes(8 * 2**20), "the API takes 10"),
        (lambda: PDF + bytes(20 * 2**20), "a request has room for 24"),
        (lambda: b"PK\x03\x04\0\0", "not a PNG"),
        (lambda: b" \n", "it is empty"),
        (lambda: b"x" * 3_000_000, "3,000,000 characters"),
    ],
)
async def test_a_file_that_the_api_would_refuse_adds_no_message(folder, data, problem):
    (folder / "bad").write_bytes(data())
    async with Debugger(folder, model="offline") as debugger:
        with pytest.raises(InputError, match=problem):
            await debugger.send("Look", files=[folder / "bad"])
        assert not debugger.session.steps


def test_run_and_resume_take_files(folder):
    offline = "--model", "offline"
    workbench(folder, "run", "Look", "--file", "shot.jpg", "--file", "notes.txt", "--save", "run.jsonl", *offline)
    assert "Give a PROMPT" in workbench(folder, "resume", "run.jsonl", "--file", "shot.jpg", status=2).stderr
    done = workbench(folder, "resume", "run.jsonl", "And this", "--file", "my bill.pdf", *offline)
    assert "And this + my bill.pdf (PDF, 1 kB)" in done.stderr
    messages = Debugger(folder / "run.jsonl").branch.history.messages
    assert [message.file_names for message in messages] == [("shot.jpg", "notes.txt"), ("my bill.pdf",)]


def test_only_a_word_that_names_a_file_is_a_mention(folder):
    assert mentioned_files(f"kim@notes.txt @ @someone @prompts @{'x' * 5000} @\0", folder) == []
    found = mentioned_files('See (@notes.txt), @"my bill.pdf" and @notes.txt.', folder)
    assert found == [folder / "notes.txt", folder / "my bill.pdf"]


async def test_the_box_completes_a_path_and_the_chat_shows_a_row(folder):
    async with seated(folder) as seat:
        await seat.type("Ask kim@shop.kr about @bil.pdf and @my")
        await seat.see("tab completes: my bill.pdf")
        await seat.press("tab")
        await seat.see("attaches my bill.pdf", "no file bil.pdf")
        await seat.press("enter")
        await seat.rest("+ my bill.pdf (PDF, 1 kB)")
        await seat.press("escape", "home")
        await seat.see("file my bill.pdf (PDF, 1 kB)", within=seat.main.inspector)
        await seat.press("e")
        await seat.answer("Edit the message", "!", "ctrl+s")
        await seat.rest("edited", "+ my bill.pdf (PDF, 1 kB)")
        assert "[document]" not in seat.state.branch.history.messages[0].words


async def test_a_pdfs_bytes_are_not_counted_as_text(folder):
    (folder / "scan.pdf").write_bytes(PDF + bytes(1_000_000))
    async with Debugger(folder, model="offline") as debugger:
        await debugger.send("Look", files=[folder / "scan.pdf"])
        assert 10_000 < debugger.request_of(2).tokens < 50_000
